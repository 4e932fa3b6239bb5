// Package window decides which faults of the runs are in force at a time, and keeps
// count of what they came to. Records and times go in; it reads no clock and does no I/O.
package window

import (
	"time"

	"github.com/simload/simload/internal/fault/proxymsg"
	"github.com/simload/simload/internal/state"
)

// ActiveFault is a fault that is in force, but only until a time.
type ActiveFault struct {
	Run string
	state.Fault
	// Started is the zero of the run's clock.
	Started time.Time
	Until   time.Time
}

// Key tells a fault from those of every run, and stays the same when an apply changes it.
func (l ActiveFault) Key() string { return l.Run + "/" + l.Name }

// Rule is the lease as a proxy takes it now. Its Lifetime is not above 0 if the lease has run out.
func (l ActiveFault) Rule(now time.Time) proxymsg.Rule {
	rule := proxymsg.Rule{
		ID: l.Key(), Run: l.Run, Percent: l.Percent, Kind: l.Kind, Status: l.Status, Delay: l.Delay,
		Hold: l.Kind == state.FaultTimeout, Lifetime: l.Until.Sub(now),
	}
	if l.AllTraffic {
		rule.Run = ""
	}
	return rule
}

// StatsBetween is what the lease came to between two readings of its proxy.
func (l ActiveFault) StatsBetween(before, after proxymsg.Counts) state.FaultStats {
	t := state.FaultStats{
		Calls: after.Calls - before.Calls, Eligible: after.Marked - before.Marked,
		Touched: after.ByRule[l.Key()] - before.ByRule[l.Key()], Overflowed: after.Overflowed - before.Overflowed,
	}
	if l.AllTraffic {
		t.Eligible = t.Calls
	}
	return t
}

// Input are the store's, as far as an agent has heard.
type Input struct {
	Workspace *state.Workspace
	Runs      map[string]*state.Run
}

// ActiveFaults returns the faults that apply now, none for longer than the agent's permit to
// send. next is when the earliest window that is yet to open does, or zero.
func (r Input) ActiveFaults(now, permit time.Time) (leases []ActiveFault, next time.Time) {
	for i := range r.Workspace.Specs {
		order := &r.Workspace.Specs[i]
		run := r.Runs[order.Run]
		// A guardrail that holds the curves has found that the service has had enough.
		if run == nil || run.Phase != state.Running || r.FaultsEnded(order) {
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
				leases = append(leases, ActiveFault{order.Run, f, run.StartedAt, until})
			}
		}
	}
	return leases, next
}

// FaultsEnded reports whether a run's faults will never be in force again.
func (r Input) FaultsEnded(order *state.RunSpec) bool {
	run := r.Runs[order.Run]
	return r.Workspace.Halted() || order.Stop != nil || run != nil && (run.Phase == state.Draining || run.Phase.Ended())
}

// AnyDraining reports whether a run has been stopped and has yet to end.
func (r Input) AnyDraining() bool {
	for i := range r.Workspace.Specs {
		order := &r.Workspace.Specs[i]
		if run := r.Runs[order.Run]; run != nil && !run.Phase.Ended() && r.FaultsEnded(order) {
			return true
		}
	}
	return false
}
