package cases

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/fault/proxymsg"
)

func siteOf(c proxymsg.Call) CallSite { return CallSite{c.Dependency, c.Name(), c.Occurrence} }

// CallLog is the calls of a pass. Those to one dependency are in the order that they came.
type CallLog []proxymsg.Call

func (l CallLog) where(keep func(proxymsg.Call) bool) CallLog {
	return slices.DeleteFunc(slices.Clone(l), func(c proxymsg.Call) bool { return !keep(c) })
}

func (l CallLog) to(dependency string) CallLog {
	return l.where(func(c proxymsg.Call) bool { return c.Dependency == dependency })
}

func (l CallLog) at(s CallSite) (proxymsg.Call, bool) {
	for _, c := range l {
		if c.Dependency == s.Dependency && (s.Call == AnyCall || siteOf(c) == s) {
			return c, true
		}
	}
	return proxymsg.Call{}, false
}

func (l CallLog) has(s CallSite) bool {
	_, found := l.at(s)
	return found
}

func (l CallLog) fired(f Fault) bool {
	c, _ := l.at(f.CallSite)
	return c.Injected != ""
}

// copies are the call at a site and the later ones that are just like it. A digest
// is never compared between passes, as a call may carry a new id in each.
func (l CallLog) copies(s CallSite) CallLog {
	first, found := l.at(s)
	return l.where(func(c proxymsg.Call) bool {
		return found && c.Dependency == first.Dependency && c.Digest == first.Digest && c.Occurrence >= first.Occurrence
	})
}

// Observed is what was measured of one dependency in a case. What was not seen is nil.
type Observed struct {
	Calls              int       `json:"calls"`
	Attempts           *int      `json:"attempts"`
	BackoffMS          []float64 `json:"backoff_ms"`
	GaveUpAfterMS      *float64  `json:"gave_up_after_ms"`
	CircuitOpenedAfter *int      `json:"circuit_opened_after"`
	RecoveredAfterMS   *float64  `json:"recovered_after_ms"`
}

// Observations are by the dependency's name.
type Observations map[string]Observed

// observe measures the first call that was failed, among those to one dependency.
func observe(calls, faultFree CallLog) Observed {
	o, failed := Observed{Calls: len(calls)}, calls.where(func(c proxymsg.Call) bool { return c.Injected != "" })
	if len(failed) == 0 {
		return o
	}
	first := failed[0]
	if first.GaveUp {
		o.GaveUpAfterMS = new(millis(first.End.Sub(first.Start)))
	}
	if len(faultFree.copies(siteOf(first))) > 1 {
		return o // a retry cannot be told from the session's own repeats
	}
	attempts := calls.copies(siteOf(first))
	o.Attempts = new(len(attempts))
	for i, next := range attempts[1:] {
		o.BackoffMS = append(o.BackoffMS, gap(attempts[i], next))
	}
	return o
}

// gap is in milliseconds, and 0 if the later call began before the earlier had ended, as a hedged one does.
func gap(earlier, later proxymsg.Call) float64 {
	if earlier.End.IsZero() {
		return 0
	}
	return millis(max(later.Start.Sub(earlier.End), 0))
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
