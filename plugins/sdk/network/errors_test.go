package network

import (
	"context"
	"net"
	"os"
	"strings"
	"testing"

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
		sdk.Action(p, "fail", func(none, context.Context, none) (none, error) {
			return none{}, Classify(c.cause, "127.0.0.1:80")
		})
		if r := sdktest.Start(t, p, "").Do(sdktest.Call{Action: "fail"}); r.ErrorKind != c.kind ||
			!strings.Contains(r.Error, c.advice) {
			t.Errorf("%v gave %v", c.cause, r)
		}
	}
}
