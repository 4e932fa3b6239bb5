package epoll

import (
	"errors"
	"io"
	"net"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/nettest"
)

var poller Poller

// pair returns both ends of a loopback connection, adopted by the one poller.
func pair() (near, far *Conn, err error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, nil, err
	}
	defer listener.Close()
	dialed, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		return nil, nil, err
	}
	accepted, err := listener.AcceptTCP()
	if err != nil {
		return nil, nil, err
	}
	near, nearErr := poller.Adopt(dialed)
	far, farErr := poller.Adopt(accepted)
	return near, far, errors.Join(nearErr, farErr)
}

func TestItIsANetConn(t *testing.T) {
	nettest.TestConn(t, func() (net.Conn, net.Conn, func(), error) {
		near, far, err := pair()
		return near, far, func() { _, _ = near.Close(), far.Close() }, err
	})
}

func TestCloseEndsEveryWaitAndReachesThePeer(t *testing.T) {
	var group sync.WaitGroup
	var nears []*Conn
	for range 300 { // more than the events of one poll
		near, far, err := pair()
		if err == nil {
			err = far.SetDeadline(time.Now().Add(time.Minute))
		}
		if err != nil {
			t.Fatal(err)
		}
		nears = append(nears, near)
		for c, want := range map[*Conn]error{near: net.ErrClosed, far: io.EOF} {
			group.Go(func() {
				defer c.Close()
				if _, err := c.Read(make([]byte, 1)); !errors.Is(err, want) {
					t.Errorf("reading gave %v, want %v", err, want)
				}
			})
		}
	}
	for _, near := range nears {
		near.Close()
	}
	group.Wait()
	poller.mu.Lock()
	defer poller.mu.Unlock()
	for _, near := range nears {
		if poller.conns[int32(near.fd)] == near {
			t.Fatal("the poller still has a closed connection")
		}
	}
}
