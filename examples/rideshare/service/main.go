// Command service is a small ride marketplace to put load on. It keeps
// everything in memory and listens on loopback only.
package main

import (
	"time"

	"github.com/simload/simload/examples/internal/loopback"
)

func main() {
	m := newMarket(time.Now)
	m.openStandingAccounts()
	loopback.Main("rideshare", newAPI(m))
}
