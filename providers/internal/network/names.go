package network

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// freshFor keeps a flood of new connections from becoming one of lookups.
	freshFor = time.Second
	// maxNames bounds what is remembered when allowed_hosts has a wildcard.
	maxNames = 1024
	// patience is how long one address gets to answer when there is another to try.
	patience = 2 * time.Second
)

// Resolver is the part of net.Resolver that Names uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Names spreads new connections over all the addresses of a name.
type Names struct {
	resolver  Resolver
	firstTurn int
	mu        sync.Mutex
	known     map[string]*answer
}

type answer struct {
	addresses []netip.Addr
	expires   time.Time
	turn      int
}

// NewNames returns Names that asks r again when an answer is a second old.
// The first connection to a name goes to the address at firstTurn, counted round them.
func NewNames(r Resolver, firstTurn int) *Names {
	return &Names{resolver: r, firstTurn: firstTurn, known: map[string]*answer{}}
}

// Dial tries each address of a host:port, from the one whose turn it is, until one accepts.
func (n *Names) Dial(ctx context.Context, dialer net.Dialer, address string) (_ *net.TCPConn, failure error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	candidates, err := n.inTurn(ctx, host)
	if err != nil {
		return nil, err
	}
	var blamed netip.Addr
	for i, ip := range candidates {
		attempt := dialer
		if i < len(candidates)-1 {
			attempt.Timeout = patience
		}
		socket, err := attempt.DialContext(ctx, "tcp", net.JoinHostPort(ip.String(), port))
		if err == nil {
			return socket.(*net.TCPConn), nil
		}
		// A machine without IPv6 gives the error of one that is out of ports.
		if !blamed.Is4() {
			failure, blamed = err, ip
		}
	}
	return nil, failure
}

// inTurn returns a host's addresses, with a different one first each time.
func (n *Names) inTurn(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip.Unmap()}, nil
	}
	if addresses := n.next(host, nil); addresses != nil {
		return addresses, nil
	}
	found, err := n.resolver.LookupNetIP(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, &net.DNSError{Name: host, Err: "no such host"}
	}
	addresses := make([]netip.Addr, len(found))
	for i, ip := range found {
		addresses[i] = ip.Unmap()
	}
	// Sorted, so that a server which rotates its answers cannot cancel out the turns.
	slices.SortFunc(addresses, netip.Addr.Compare)
	return n.next(host, slices.Compact(addresses)), nil
}

// next takes a turn among fresh addresses, or else the known ones; it is nil if those are too old.
func (n *Names) next(host string, fresh []netip.Addr) []netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	a, now := n.known[host], time.Now()
	if a == nil {
		if len(n.known) == maxNames {
			clear(n.known)
		}
		a = &answer{turn: n.firstTurn}
		n.known[host] = a
	}
	if fresh != nil {
		a.addresses, a.expires = fresh, now.Add(freshFor)
	}
	if !now.Before(a.expires) {
		return nil
	}
	first := a.turn % len(a.addresses)
	a.turn = first + 1
	return slices.Concat(a.addresses[first:], a.addresses[:first])
}
