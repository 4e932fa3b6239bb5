package runner

import (
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/cluster/membership"
)

// Permit is an agent's right to send, which lasts only as long as its heartbeat.
// The zero Permit has never been granted. One goroutine renews it.
type Permit struct {
	latest atomic.Pointer[membership.Grant]
}

func (p *Permit) current() membership.Grant {
	if g := p.latest.Load(); g != nil {
		return *g
	}
	return membership.Grant{}
}

// Renew extends the permit.
func (p *Permit) Renew(until time.Time) {
	g := p.current().Renewed(time.Now(), until)
	p.latest.Store(&g)
}

// Lapsed returns how long ago the permit ran out; it is negative while it holds.
func (p *Permit) Lapsed() time.Duration {
	until := p.current().Until
	return max(time.Since(until), time.Since(until.Round(0)))
}
