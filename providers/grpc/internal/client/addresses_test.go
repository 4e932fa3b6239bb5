//go:build linux

package client

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

type rotatingResolver struct {
	addresses []netip.Addr
	lookups   atomic.Int32
}

func (r *rotatingResolver) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	first := int(r.lookups.Add(1)) % len(r.addresses)
	return slices.Concat(r.addresses[first:], r.addresses[:first]), nil
}

// startSpread starts a server on each of three addresses, and a provider whose name server rotates its answers.
func startSpread(t *testing.T, connections int) (*sdktest.Provider, []*server) {
	var servers []*server
	var addresses []netip.Addr
	port := "0"
	for _, ip := range []string{"127.0.0.2", "127.0.0.3", "127.0.0.4"} {
		s := serveOn(t, listen(t, net.JoinHostPort(ip, port)), nil)
		_, port, _ = net.SplitHostPort(s.address)
		servers, addresses = append(servers, s), append(addresses, netip.MustParseAddr(ip))
	}
	settings := fmt.Sprintf(`{"address":"shop.test:%s","connections":%d%s}`, port, connections, plain+protos)
	return sdktest.Start(t, newProvider("dev", &rotatingResolver{addresses: addresses}), settings), servers
}

func TestConnectionsSpreadOverANamesAddresses(t *testing.T) {
	p, servers := startSpread(t, 6)
	for range 60 {
		want(t, p.Do(call("shop.Shop/Echo", "")), proto.Status_OK, "", `"OK"`)
	}
	for _, s := range servers {
		if got := s.calls.Load(); got != 20 {
			t.Errorf("%s had %d of 60 calls", s.address, got)
		}
	}
}

func TestAnAddressThatRefusesCostsNoCall(t *testing.T) {
	p, servers := startSpread(t, 3)
	servers[0].Stop()
	for range 30 {
		want(t, p.Do(call("shop.Shop/Echo", "")), proto.Status_OK, "", `"OK"`)
	}
	if a, b := servers[1].calls.Load(), servers[2].calls.Load(); a == 0 || b == 0 || a+b != 30 {
		t.Errorf("the other servers had %d and %d of 30 calls", a, b)
	}
}

func TestABrokenConnectionMovesToAnotherAddress(t *testing.T) {
	p, servers := startSpread(t, 1)
	want(t, p.Do(call("shop.Shop/Echo", "")), proto.Status_OK, "", `"OK"`)
	used := servers[slices.IndexFunc(servers, func(s *server) bool { return s.calls.Load() == 1 })]
	used.Stop()
	// Its successor accepts connections, and drops them.
	broken := listen(t, used.address)
	go func() {
		for socket, err := broken.Accept(); err == nil; socket, err = broken.Accept() {
			socket.Close()
		}
	}()
	for began := time.Now(); p.Do(call("shop.Shop/Echo", "")).Status != proto.Status_OK; time.Sleep(5 * time.Millisecond) {
		if time.Since(began) > 20*time.Second {
			t.Fatal("no call reached another server")
		}
	}
}
