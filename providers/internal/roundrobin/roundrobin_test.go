package roundrobin

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type countingResolver struct {
	addresses []string
	lookups   int
}

func (r *countingResolver) LookupNetIP(context.Context, string, string) (found []netip.Addr, _ error) {
	r.lookups++
	for _, entry := range r.addresses {
		found = append(found, netip.MustParseAddr(entry))
	}
	return found, nil
}

func TestNamesAreLookedUpOnceASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &countingResolver{addresses: []string{"127.0.0.2", "127.0.0.1"}}
		names := New(r, 0)
		var got []string
		for i := range 5 {
			addresses, err := names.addresses(t.Context(), "a.test")
			got = append(got, fmt.Sprint(addresses, r.lookups, err))
			if i == 2 {
				r.addresses = []string{"127.0.0.3"}
			}
			time.Sleep(cacheTTL / 4)
		}
		const one, two = "[127.0.0.1 127.0.0.2] 1 <nil>|", "[127.0.0.2 127.0.0.1] 1 <nil>|"
		if got := strings.Join(got, "|"); got != one+two+one+two+"[127.0.0.3] 2 <nil>" {
			t.Error(got)
		}
	})
}
