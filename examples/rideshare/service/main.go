// Command service is a small ride marketplace to put load on. It keeps
// everything in memory and listens on loopback only.
package main

import (
	"flag"
	"time"

	"github.com/simload/simload/examples/internal/loopback"
)

func main() {
	m := newMarket(time.Now)
	m.openStandingAccounts()
	p := newPartners()
	flag.Var(p.pricing, "pricing", "`URL` through which to reach pricing (default: directly)")
	flag.Var(p.tariffs, "tariffs", "`URL` through which to reach the list prices, pricing's fallback (default: directly)")
	flag.Var(p.payments, "payments", "`URL` through which to reach payments (default: directly)")
	flag.BoolVar(&p.bug, "bug", false, "mishandle one kind of failure of one call, for a fault test to find")
	loopback.Main("rideshare", newAPI(m, p))
}
