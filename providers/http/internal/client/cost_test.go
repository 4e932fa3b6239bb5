package client

import (
	"context"
	"net"
	"testing"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// allocationFreeServer answers on one connection without allocating.
func allocationFreeServer(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		c, err := listener.Accept()
		if err != nil {
			return
		}
		defer c.Close()
		for request, response := make([]byte, 4096), []byte(ok); err == nil; {
			if _, err = c.Read(request); err == nil {
				_, err = c.Write(response)
			}
		}
	}()
	return "http://" + listener.Addr().String()
}

// allocations returns the minimum over many calls, as the harness and the race detector add some at random.
func allocations(t *testing.T, p *sdktest.Provider, call sdktest.Call) float64 {
	call.Action, call.Reads = "request", [][]string{{"status"}}
	least := 1e9
	for range 300 {
		least = min(least, testing.AllocsPerRun(1, func() {
			if r := p.Do(call); r.Status != proto.Status_OK {
				t.Fatal(r)
			}
		}))
	}
	return least
}

func TestPlainGetAllocatesNoMoreThanDoingNothing(t *testing.T) {
	idle := sdk.New("http", "dev", func(context.Context, struct{}) (struct{}, error) { return struct{}{}, nil })
	sdk.Stream(idle, "request", func(_ struct{}, ctx context.Context, _ arguments, _ func(event) error) (result, error) {
		sdk.Describe(ctx, sdk.Attempt{Method: "GET", URL: "http://host/a", Status: 200, HasStatus: true, Reply: "ok"})
		return result{Status: 200, FirstByte: 1, BytesSent: 1}, nil
	})
	floor, p := sdktest.Start(t, idle, ""), start(t, allocationFreeServer(t), "")
	for _, c := range []struct {
		call  sdktest.Call
		extra float64
	}{
		{sdktest.Call{Constants: `{"path":"/a"}`}, 0},
		{sdktest.Call{Constants: `{"path":"/a"}`, Span: testSpan}, 0},
		{sdktest.Call{Varying: `{"path":"/a"}`, Span: testSpan}, 1},
		{sdktest.Call{Varying: `{"path":"/a"}`}, 1}, // the request's text
	} {
		if extra := allocations(t, p, c.call) - allocations(t, floor, c.call); extra > c.extra {
			t.Errorf("%+v takes %v allocations of its own, want %v", c.call, extra, c.extra)
		}
	}
}
