//go:build unix

package natstest

import (
	"net"
	"strings"
	"sync/atomic"

	"github.com/simload/simload/internal/state"
)

// Relay is a TCP proxy in front of the servers. Cutting it partitions only its own clients from them.
type Relay struct {
	servers *Servers
	urls    []string
	// generation counts the calls to Mend. Connections from an earlier generation may have lost bytes, and are closed.
	generation                atomic.Int64
	dropRequests, dropReplies atomic.Bool
}

// Relay opens a port for each node. The nodes advertise no addresses, so its clients cannot bypass it.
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

// URL returns the relay's addresses, in the form that --backend takes.
func (r *Relay) URL() string { return strings.Join(r.urls, ",") }

// Backend returns the backend for a workspace, reached through the relay.
func (r *Relay) Backend(workspace string) state.Backend {
	b := r.servers.Backend(workspace)
	b.URLs = r.urls
	return b
}

// Cut silently drops the traffic in both directions, as a failed network does.
func (r *Relay) Cut() {
	r.dropRequests.Store(true)
	r.dropReplies.Store(true)
}

// Deafen drops only what the servers send, so that writes succeed but are never acknowledged.
func (r *Relay) Deafen() { r.dropReplies.Store(true) }

// Mend lets new connections through. Existing ones are closed as soon as they are used.
func (r *Relay) Mend() {
	r.generation.Add(1)
	r.dropRequests.Store(false)
	r.dropReplies.Store(false)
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
		generation := r.generation.Load()
		go r.forward(client, server, &r.dropRequests, generation)
		go r.forward(server, client, &r.dropReplies, generation)
	}
}

func (r *Relay) forward(from, to net.Conn, dropping *atomic.Bool, generation int64) {
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		drop := dropping.Load()
		if err != nil || r.generation.Load() != generation {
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
