package client

import (
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

type countingListener struct {
	net.Listener
	accepted atomic.Int32
}

func (l *countingListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Add(1)
	}
	return socket, err
}

func TestEachWorkerHasAConnectionUnlessTheirNumberIsSet(t *testing.T) {
	const callsEach = 10
	workers := []int{5, 0, 2}
	for setting, connections := range map[string]int32{"": 3, `,"connections":1`: 1, `,"connections":4`: 4} {
		l := &countingListener{Listener: listen(t, "127.0.0.1:0")}
		s := serveOn(t, l, nil)
		p := sdktest.Start(t, Provider("dev"), fmt.Sprintf(`{"address":%q%s}`, s.address, plain+protos+setting))
		var pending []*sdktest.Pending
		for i := range callsEach * len(workers) {
			c := call("shop.Shop/Echo", "")
			c.Worker, c.Client = workers[i%len(workers)], uint64(i+1)
			pending = append(pending, p.Begin(c))
		}
		for _, c := range pending {
			want(t, c.Wait(), proto.Status_OK, "", `"OK"`)
		}
		if got := l.accepted.Load(); got != connections {
			t.Errorf("with %q there were %d connections, want %d", setting, got, connections)
		}
	}
}
