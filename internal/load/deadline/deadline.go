// Package deadline enforces an agent's send deadline on an engine. After the deadline, nothing may be sent.
package deadline

import (
	"time"

	"github.com/simload/simload/internal/load/engine"
)

// GapReason is the reason of the gap that begins when the deadline passes.
const GapReason = "the agent missed its heartbeat"

// Overdue returns how long ago a deadline passed. It is negative until then. It reads both the monotonic clock, which
// stands still while a machine sleeps, and the wall clock, which can be set back.
func Overdue(now, deadline time.Time) time.Duration {
	return max(now.Sub(deadline), now.Round(0).Sub(deadline))
}

// Deadline is the time until which an agent may send. The zero value has never been set, and allows nothing.
type Deadline struct {
	Until time.Time
	// lapses counts the renewals that came too late.
	lapses int
}

// Allows reports whether anything may be sent now.
func (d Deadline) Allows(now time.Time) bool { return Overdue(now, d.Until) < 0 }

// Renewed returns the deadline that follows this one.
func (d Deadline) Renewed(now, until time.Time) Deadline {
	if !d.Until.IsZero() && !d.Allows(now) {
		d.lapses++
	}
	return Deadline{until, d.lapses}
}

// PollInterval is how often the driver of a suspended engine must call Enforce.
const PollInterval = 20 * time.Millisecond

// Gate suspends an engine while its deadline has passed.
type Gate struct {
	// Deadline is the one that was last enforced.
	Deadline  Deadline
	Suspended bool
}

// Enforce must be called before each step of an engine, with the time on the engine's clock and on the wall clock. A
// lapse suspends the engine even if the deadline has been renewed since, as on waking from a freeze, so that the run
// records a gap.
func (g *Gate) Enforce(e *engine.Engine, now time.Duration, wall time.Time, d Deadline) {
	allowed := d.Allows(wall)
	if !g.Suspended && (!allowed || d.lapses != g.Deadline.lapses) {
		g.Suspended = true
		e.Suspend(now, engine.AllProviders, GapReason)
	}
	if g.Suspended && allowed {
		g.Suspended = false
		e.Resume(now, engine.AllProviders)
	}
	g.Deadline = d
}

// Covers reports whether Enforce would neither suspend nor resume the engine. Only then may another goroutine step one
// of the engine's workers.
func (g *Gate) Covers(wall time.Time, d Deadline) bool {
	if g.Suspended {
		return !d.Allows(wall)
	}
	return d.Allows(wall) && d.lapses == g.Deadline.lapses
}
