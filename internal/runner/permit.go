package runner

import (
	"sync/atomic"
	"time"
)

// Permit is an agent's right to send, which lasts only as long as its heartbeat.
// The zero Permit has never been granted. One goroutine renews it.
type Permit struct{ latest atomic.Pointer[grant] }

type grant struct {
	until time.Time
	// lapses counts the renewals that came too late.
	lapses int
}

// covers consults both clocks: the monotonic one stands still while a machine
// sleeps, and the wall clock can be set back.
func (g grant) covers(now time.Time) bool {
	return now.Before(g.until) && now.UnixNano() < g.until.UnixNano()
}

func (p *Permit) current() grant {
	if g := p.latest.Load(); g != nil {
		return *g
	}
	return grant{}
}

// Renew extends the permit.
func (p *Permit) Renew(until time.Time) {
	g := p.current()
	if !g.until.IsZero() && !g.covers(time.Now()) {
		g.lapses++
	}
	p.latest.Store(&grant{until, g.lapses})
}

// Lapsed returns how long ago the permit ran out; it is negative while it holds.
func (p *Permit) Lapsed() time.Duration {
	until := p.current().until
	return max(time.Since(until), time.Since(until.Round(0)))
}
