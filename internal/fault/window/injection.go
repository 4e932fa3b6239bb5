// Package window decides which faults of the runs are in force at a time, and keeps
// count of what they came to. Records and times go in; it reads no clock and does no I/O.
package window

import (
	"time"

	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/state"
)

// Lease is a fault that is in force, but only until a time.
type Lease struct {
	Run string
	state.Fault
	// Started is the zero of the run's clock.
	Started time.Time
	Until   time.Time
}

// Key tells a fault from those of every run, and stays the same when an apply changes it.
func (l Lease) Key() string { return l.Run + "/" + l.Name }

// Rule is the lease as a proxy takes it now. Its Lifetime is not above 0 if the lease has run out.
func (l Lease) Rule(now time.Time) proxymsg.Rule {
	rule := proxymsg.Rule{
		ID: l.Key(), Run: l.Run, Percent: l.Percent, Kind: l.Kind, Status: l.Status, Delay: l.Delay,
		Hold: l.Kind == state.FaultTimeout, Lifetime: l.Until.Sub(now),
	}
	if l.AllTraffic {
		rule.Run = ""
	}
	return rule
}

// Toll is what the lease came to between two readings of its proxy.
func (l Lease) Toll(before, after proxymsg.ProxyCounts) state.FaultStats {
	t := state.FaultStats{
		Calls: after.Calls - before.Calls, Eligible: after.Marked - before.Marked,
		Touched: after.ByRule[l.Key()] - before.ByRule[l.Key()], Overflowed: after.Overflowed - before.Overflowed,
	}
	if l.AllTraffic {
		t.Eligible = t.Calls
	}
	return t
}

// Records are the store's, as far as an agent has heard.
type Records struct {
	Workspace *state.Workspace
	Runs      map[string]*state.Run
}

// InForce returns the faults that apply now, none for longer than the agent's permit to
// send. next is when the earliest window that is yet to open does, or zero.
func (r Records) InForce(now, permit time.Time) (leases []Lease, next time.Time) {
	for i := range r.Workspace.Specs {
		order := &r.Workspace.Specs[i]
		run := r.Runs[order.Run]
		// A guardrail that holds the curves has found that the service has had enough.
		if run == nil || run.Phase != state.Running || r.Over(order) {
			continue
		}
		for _, f := range order.Faults {
			from, until := run.StartedAt.Add(f.After), permit
			if end := from.Add(f.Lasts); f.Lasts > 0 && end.Before(until) {
				until = end
			}
			if now.Before(from) {
				if next.IsZero() || from.Before(next) {
					next = from
				}
			} else if now.Before(until) {
				leases = append(leases, Lease{order.Run, f, run.StartedAt, until})
			}
		}
	}
	return leases, next
}

// Over reports whether a run's faults will never be in force again.
func (r Records) Over(order *state.RunSpec) bool {
	run := r.Runs[order.Run]
	return r.Workspace.Halted() || order.Stop != nil || run != nil && (run.Phase == state.Draining || run.Phase.Ended())
}

// Draining reports whether a run has been stopped and has yet to end.
func (r Records) Draining() bool {
	for i := range r.Workspace.Specs {
		order := &r.Workspace.Specs[i]
		if run := r.Runs[order.Run]; run != nil && !run.Phase.Ended() && r.Over(order) {
			return true
		}
	}
	return false
}
