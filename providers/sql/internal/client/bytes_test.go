//go:build unix

package client

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/dbtest"
	"github.com/simload/simload/internal/testing/nettest"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// countingRelay passes connections on to address, and counts them.
func countingRelay(t *testing.T, address string, counter *nettest.Counter) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	relay := func(near net.Conn) {
		defer near.Close()
		far, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer far.Close()
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go relay(counter.Conn(near))
		}
	}()
	return listener.Addr().String()
}

func (d *dialect) testBytes(t *testing.T) {
	var counter nettest.Counter
	dsn := strings.Replace(d.DSN, d.Address, countingRelay(t, d.Address, &counter), 1)
	p := sdktest.Start(t, Provider("dev"), fmt.Sprintf(`{"driver":%q,"dsn":%q}`, d.Driver, dsn))
	first := p.Do(d.call("SELECT 1", "")).Counters
	total := counter.Bytes()
	if first[0] == 0 || first[0] >= total.Sent {
		t.Errorf("the first statement was charged %v of %+v, which include the login", first, total)
	}
	for _, c := range []sdktest.Call{
		d.call("SELECT 1", ""), d.call("SELECT REPEAT(?, 50000)", `"ab"`, "row_count"), d.call("SELECT nothing", ""),
		d.call("DELETE FROM notes WHERE id = ?", "-1"),
	} {
		total.Add(p.Do(c).Counters)
		if total != counter.Bytes() {
			t.Errorf("after %s the count is %+v, and the relay's %+v", c.Constants, total, counter.Bytes())
		}
	}
}

func (d *dialect) testDescriptions(t *testing.T) {
	p := d.start(t, "")
	url := d.Driver + "://" + d.Address + "/"
	for _, c := range []struct {
		call          sdktest.Call
		method, reply string
	}{
		{d.call(" select 7 AS n WHERE 'a' <> ?", `"private"`, "rows"), "SELECT", `[{"n":7}]`},
		{d.call("DELETE FROM missing", ""), "DELETE", "(SQLSTATE 42"},
	} {
		details := p.Do(c.call).Details
		all := details.String()
		if string(details.Method) != c.method || !strings.HasPrefix(string(details.Url), url) ||
			!strings.Contains(string(details.Reply), c.reply) || strings.Contains(all, "private") ||
			strings.Contains(all, dbtest.Password) {
			t.Errorf("%s is described as %v", c.call.Constants, details)
		}
	}
}
