package client

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"
)

// dialPatience is how long an address may be silent when there is another to try.
const dialPatience = 2 * time.Second

// lookupFunc is net.Resolver's LookupNetIP.
type lookupFunc func(ctx context.Context, network, host string) ([]netip.Addr, error)

// dialer makes one channel's connections. Channels begin at consecutive turns, which spreads them over a name's addresses.
type dialer struct {
	lookup lookupFunc
	turn   atomic.Uint64
}

// dial tries each address until one accepts. The next dial begins at the address after that one,
// so a server that accepts connections and then drops them is left behind too.
func (d *dialer) dial(ctx context.Context, address string) (_ net.Conn, failure error) {
	host, port, _ := net.SplitHostPort(address) // it has been validated
	candidates, err := d.addressesOf(ctx, host)
	if err != nil {
		return nil, err
	}
	var blamed netip.Addr
	for left := len(candidates); left > 0; left-- {
		ip := candidates[d.turn.Add(1)%uint64(len(candidates))]
		var attempt net.Dialer
		if left > 1 {
			attempt.Timeout = dialPatience
		}
		socket, err := attempt.DialContext(ctx, "tcp", net.JoinHostPort(ip.String(), port))
		if err == nil {
			return socket, nil
		}
		// A machine without IPv6 gives the error of one that is out of ports.
		if !blamed.Is4() {
			failure, blamed = err, ip
		}
	}
	return nil, failure
}

// addressesOf sorts them, so that a name server which rotates its answers cannot cancel out the turns.
func (d *dialer) addressesOf(ctx context.Context, host string) ([]netip.Addr, error) {
	found, err := d.lookup(ctx, "ip", host)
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
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses), nil
}
