//go:build unix

package natstest

import (
	"net"
	"strings"
	"sync/atomic"

	"github.com/simload/simload/internal/state"
)

// Relay is a way to the servers that can be cut, so that only its clients lose them.
type Relay struct {
	servers *Servers
	urls    []string
	// breaks counts the mends. A connection that has lost bytes ends at the next one.
	breaks          atomic.Int64
	muted, deafened atomic.Bool
}

// Relay opens a port for each node. The nodes advertise no address, so its clients know no other way.
func (s *Servers) Relay() *Relay {
	s.t.Helper()
	r := &Relay{servers: s}
	for _, n := range s.Nodes {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(s.t, err)
		s.t.Cleanup(func() { listener.Close() })
		r.urls = append(r.urls, s.url(listener.Addr().String()))
		go r.accept(listener, n.Address)
	}
	return r
}

// URL is the relay's addresses, as --backend takes them.
func (r *Relay) URL() string { return strings.Join(r.urls, ",") }

// Backend reaches a workspace through the relay.
func (r *Relay) Backend(workspace string) state.Backend {
	b := r.servers.Backend(workspace)
	b.URLs = r.urls
	return b
}

// Cut drops all that is sent either way and tells nobody, as a failed network does.
func (r *Relay) Cut() {
	r.muted.Store(true)
	r.deafened.Store(true)
}

// Deafen drops only what the servers send, so that writes are made and never acknowledged.
func (r *Relay) Deafen() { r.deafened.Store(true) }

// Mend lets new connections through. Those from before end as soon as they are used.
func (r *Relay) Mend() {
	r.breaks.Add(1)
	r.muted.Store(false)
	r.deafened.Store(false)
}

func (r *Relay) accept(listener net.Listener, address string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", address)
		if err != nil {
			client.Close()
			continue
		}
		breaks := r.breaks.Load()
		go r.carry(client, server, &r.muted, breaks)
		go r.carry(server, client, &r.deafened, breaks)
	}
}

func (r *Relay) carry(from, to net.Conn, dropping *atomic.Bool, breaks int64) {
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		drop := dropping.Load()
		if err != nil || r.breaks.Load() != breaks {
			return
		}
		if drop {
			continue
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
