package runner

import (
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/cluster/membership"
)

// Deadline is an agent's right to send, which lasts only as long as its heartbeat.
// The zero Deadline has never been granted. One goroutine renews it.
type Deadline struct {
	latest atomic.Pointer[membership.Grant]
}

func (p *Deadline) current() membership.Grant {
	if g := p.latest.Load(); g != nil {
		return *g
	}
	return membership.Grant{}
}

// Set extends the permit.
func (p *Deadline) Set(until time.Time) {
	g := p.current().Renewed(time.Now(), until)
	p.latest.Store(&g)
}

// Overdue returns how long ago the permit ran out; it is negative while it holds.
func (p *Deadline) Overdue() time.Duration {
	until := p.current().Until
	return max(time.Since(until), time.Since(until.Round(0)))
}
