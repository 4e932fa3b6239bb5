// Package roundrobin dials the addresses of a host name in rotation, so that load reaches all of them.
package roundrobin

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// cacheTTL is how long a lookup is cached, so that a flood of new connections does not cause a flood of lookups.
	cacheTTL = time.Second
	// maxHosts bounds the cache, which a wildcard in allowed_hosts could otherwise grow without limit.
	maxHosts = 1024
	// fallbackTimeout is how long one address gets to answer when there is another to try.
	fallbackTimeout = 2 * time.Second
)

// Resolver is the part of net.Resolver that a Dialer uses.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// Dialer spreads new connections over all the addresses of a host name.
type Dialer struct {
	resolver Resolver
	start    int
	mu       sync.Mutex
	cache    map[string]*cacheEntry
}

type cacheEntry struct {
	addresses []netip.Addr
	expires   time.Time
	next      int
}

// New returns a Dialer that looks names up with r. Each name's rotation begins at index start, which may wrap around.
func New(r Resolver, start int) *Dialer {
	return &Dialer{resolver: r, start: start, cache: map[string]*cacheEntry{}}
}

// Dial tries each address of a host:port, starting with the next in rotation, until one accepts.
func (d *Dialer) Dial(ctx context.Context, dialer net.Dialer, address string) (_ *net.TCPConn, dialErr error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	candidates, err := d.addresses(ctx, host)
	if err != nil {
		return nil, err
	}
	var failedIP netip.Addr
	for i, ip := range candidates {
		attempt := dialer
		if i < len(candidates)-1 {
			attempt.Timeout = fallbackTimeout
		}
		socket, err := attempt.DialContext(ctx, "tcp", net.JoinHostPort(ip.String(), port))
		if err == nil {
			return socket.(*net.TCPConn), nil
		}
		// Prefer an IPv4 address's error: on a machine without IPv6, an IPv6 error looks like running out of ports.
		if !failedIP.Is4() {
			dialErr, failedIP = err, ip
		}
	}
	return nil, dialErr
}

// addresses returns a host's addresses, with a different one first each time.
func (d *Dialer) addresses(ctx context.Context, host string) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip.Unmap()}, nil
	}
	if addresses := d.rotate(host, nil); addresses != nil {
		return addresses, nil
	}
	found, err := d.resolver.LookupNetIP(ctx, "ip", host)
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
	// Sorted, so that a DNS server which rotates its answers cannot cancel out our rotation.
	slices.SortFunc(addresses, netip.Addr.Compare)
	return d.rotate(host, slices.Compact(addresses)), nil
}

// rotate stores fresh, unless it is nil. It returns the cached addresses in their next order, or nil if they expired.
func (d *Dialer) rotate(host string, fresh []netip.Addr) []netip.Addr {
	d.mu.Lock()
	defer d.mu.Unlock()
	entry, now := d.cache[host], time.Now()
	if entry == nil {
		if len(d.cache) == maxHosts {
			clear(d.cache)
		}
		entry = &cacheEntry{next: d.start}
		d.cache[host] = entry
	}
	if fresh != nil {
		entry.addresses, entry.expires = fresh, now.Add(cacheTTL)
	}
	if !now.Before(entry.expires) {
		return nil
	}
	first := entry.next % len(entry.addresses)
	entry.next = first + 1
	return slices.Concat(entry.addresses[first:], entry.addresses[:first])
}
