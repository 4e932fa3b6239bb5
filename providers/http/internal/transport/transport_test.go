package transport

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

func TestFailuresAreBlamedOnTheRightSide(t *testing.T) {
	dialing := func(errno error) error { return &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errno)} }
	for _, c := range []struct {
		cause        error
		kind, advice string
	}{
		{dialing(errnoNoPort), "generator_no_ports", "range of ports"},
		{dialing(errnoInUse), "generator_no_ports", "range of ports"},
		{dialing(errnoNoFiles), "generator_no_descriptors", "ulimit -n"},
		{&net.DNSError{Name: "a.test", Err: dialing(errnoNoFiles).Error()}, "generator_no_descriptors", "ulimit -n"},
		{&net.DNSError{Name: "a.test", Err: "read udp 127.0.0.1:40000: i/o timeout"}, "dns", "resolved: i/o timeout"},
		{dialing(errnoNoRoute), "unreachable", "no route"},
	} {
		type none struct{}
		p := sdk.New("test", "1", func(context.Context, none) (none, error) { return none{}, nil })
		sdk.Action(p, "fail", func(none, context.Context, none) (none, error) { return none{}, classify(c.cause, "127.0.0.1:80") })
		if r := sdktest.Start(t, p, "").Do(sdktest.Call{Action: "fail"}); r.ErrorKind != c.kind || !strings.Contains(r.Error, c.advice) {
			t.Errorf("%v gave %v", c.cause, r)
		}
	}
}

type countingResolver struct {
	addresses []string
	lookups   int
}

func (r *countingResolver) LookupNetIP(context.Context, string, string) (found []netip.Addr, _ error) {
	r.lookups++
	for _, a := range r.addresses {
		found = append(found, netip.MustParseAddr(a))
	}
	return found, nil
}

func TestNamesAreAskedForOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &countingResolver{addresses: []string{"127.0.0.2", "127.0.0.1"}}
		names := NewNames(r)
		var got []string
		for i := range 5 {
			addresses, err := names.inTurn(t.Context(), "a.test")
			got = append(got, fmt.Sprint(addresses, r.lookups, err))
			if i == 2 {
				r.addresses = []string{"127.0.0.3"}
			}
			time.Sleep(freshFor / 4)
		}
		const one, two = "[127.0.0.1 127.0.0.2] 1 <nil>|", "[127.0.0.2 127.0.0.1] 1 <nil>|"
		if got := strings.Join(got, "|"); got != one+two+one+two+"[127.0.0.3] 2 <nil>" {
			t.Error(got)
		}
	})
}
