package client

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

func onWorker(worker int, c sdktest.Call) sdktest.Call {
	c.Worker = worker
	return c
}

func TestAWorkerUsesTheIdleConnectionsOfAnother(t *testing.T) {
	const together = 7
	release := make(chan struct{})
	s := plainSite(t, func(http.ResponseWriter, *http.Request) { <-release })
	defer close(release)
	p := start(t, s.URL, "")
	for round, worker := range []int{3, 0, 5, 3} {
		var pending []*sdktest.Pending
		for i := range together {
			// One call at a time, since a call may miss the connections that another is moving between lists.
			client := round*together + i + 1
			pending = append(pending, p.Begin(onWorker(worker, call(uint64(client), ""))))
			eventually(t, "it arrives", func() bool { return int(s.requests.Load()) == client })
		}
		for range together {
			release <- struct{}{}
		}
		for _, c := range pending {
			equal(t, "status", c.Wait().Status, proto.Status_OK)
		}
		equal(t, "connections", s.opened.Load(), together)
	}
	p.Halt()
	eventually(t, "all closed", func() bool { return s.closed.Load() == together })
}

func TestMaxConnectionsHoldsOverAllWorkers(t *testing.T) {
	const workers, calls, limit = 8, 400, 3
	s := plainSite(t, mirror)
	p := start(t, s.URL, `,"max_connections":3`)
	var pending []*sdktest.Pending
	for i := range calls {
		pending = append(pending, p.Begin(onWorker(i%workers, call(uint64(i+1), ""))))
	}
	for _, c := range pending {
		equal(t, "status", c.Wait().Status, proto.Status_OK)
	}
	equal(t, "requests", s.requests.Load(), calls)
	if opened := s.opened.Load(); opened > limit {
		t.Errorf("%d connections were opened", opened)
	}
}

func TestAClientKeepsItsConnectionAndCookiesOnAnotherWorker(t *testing.T) {
	var withCookie atomic.Int32
	s := plainSite(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Cookie") == "from="+r.RemoteAddr {
			withCookie.Add(1)
		}
		w.Header().Set("Set-Cookie", "from="+r.RemoteAddr)
	})
	p := start(t, s.URL, `,"connections":"per_client"`)
	for worker := range 4 {
		for _, client := range []uint64{1, 2} {
			equal(t, "status", p.Do(onWorker(worker, call(client, ""))).Status, proto.Status_OK)
		}
	}
	equal(t, "connections", s.opened.Load(), 2)
	equal(t, "requests with the cookie of their own connection", withCookie.Load(), 6)
}
