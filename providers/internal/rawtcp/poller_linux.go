package rawtcp

import (
	"net"

	"github.com/simload/simload/providers/internal/epoll"
	"github.com/simload/simload/providers/internal/perworker"
)

var pollers perworker.Values[epoll.Poller]

// forWorker moves a connection to its worker's poller. A lone worker keeps Go's poller, and so does a connection for
// whose move there is no free descriptor.
func forWorker(tcp *net.TCPConn, worker int) socket {
	if worker == 0 && len(pollers.All()) == 0 {
		return tcp
	}
	adopted, err := pollers.Of(worker).Adopt(tcp)
	if err != nil {
		return tcp
	}
	return adopted
}
