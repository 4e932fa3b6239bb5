package apply

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/state"
)

// stuckAfter is how long clients may fail to start, with none gained, before
// the load is judged out of reach.
const stuckAfter = 5 * time.Second

// The reasons for which a plan ends a run.
const (
	reasonDestroyed = "destroyed"
	reasonRemoved   = "removed from the configuration"
	reasonReplaced  = "replaced by a new run"
)

// waitGoal is the point in a run at which a command stops waiting for it.
type waitGoal uint8

const (
	untilStarted waitGoal = iota
	untilLoadReached
	untilEnded
)

// runWait is a command's interest in one run.
type runWait struct {
	run      string
	revision int
	goal     waitGoal
	// own is set for a run that this apply started or changed.
	own bool
	// alreadyEnded is set for a run that had ended before the command began.
	alreadyEnded bool
	// scheduled is set if the change also waits for the next firing, should the run end first.
	scheduled bool

	// peakClients is the most clients seen; gained, the run's record when that last rose.
	peakClients int
	atPeak      *state.Run
	// settled is the run's record when the load was first seen reached.
	settled *state.Run
	// breaches are those that the watcher has been told of.
	breaches []state.Breach
}

func (w *runWait) goalMet(s status.Run) bool {
	if w.goal == untilEnded && w.own && !s.Ends && s.Phase.Active() {
		w.goal = untilLoadReached // a later apply took away the run's end
	}
	if !s.Phase.Active() || s.Revision < w.revision || w.goal == untilEnded {
		return false
	}
	if w.goal == untilStarted {
		return true
	}
	if w.settled == nil && s.Settled && onTarget(s) {
		w.settled = s.Run
	}
	switch {
	case w.settled == nil:
		return false
	case w.revision > 1 || s.Live.Count > s.Live.Unanswered:
		return true
	}
	// Clients are no proof of a target, so a new run stays until its first requests are answered or time out.
	return !s.Live.Awaiting && s.Elapsed-w.settled.Elapsed >= time.Second/2
}

// unreachableReason says why a run without an end will not get to its load, if it will not.
func (w *runWait) unreachableReason(s status.Run) string {
	if w.goal != untilLoadReached || !s.Phase.Active() || s.Revision < w.revision {
		return ""
	}
	if s.Live.Count == 0 && s.Live.Failed > 0 {
		return "no action could be sent: " + s.Live.Problem
	}
	if s.Live.Count > 0 && s.Live.Unanswered == s.Live.Count && s.Elapsed >= time.Second {
		return "the target has not answered at all: " + s.Live.Problem
	}
	if why := missedTarget(s); why != "" {
		return why
	}
	level := s.Level()
	if w.atPeak == nil || level.Active > w.peakClients {
		w.peakClients, w.atPeak = level.Active, s.Run
	}
	if !s.Settled && s.Live.FailedStarts > w.atPeak.Live.FailedStarts && s.Elapsed-w.atPeak.Elapsed >= stuckAfter {
		return fmt.Sprintf("%d of %d clients are up, and on_start keeps failing: %s", level.Active, level.Desired, s.Live.Problem)
	}
	for _, p := range s.Pools {
		n := p.Counts
		if hopeless := n.Dirty+n.Restoring == 0 || p.Problem != ""; !s.Settled && n.Free == 0 && hopeless && s.Elapsed-w.atPeak.Elapsed >= stuckAfter {
			return fmt.Sprintf("%d of %d clients are up, and pool.%s has no more to lease; see `simload pool status`", level.Active, level.Desired, p.Name)
		}
	}
	return ""
}

// result is what the end of a run means to the command that waited for it. A
// run may pass without the command having got what it asked for.
func (w *runWait) result(r *state.Run) (result state.Result, failure error) {
	switch {
	case w.alreadyEnded:
	case r.Stop != nil && r.Stop.Error:
		failure = fmt.Errorf("simulation %s: %s", r.Simulation, r.Stop.Reason)
	case r.Stop == nil && r.Revision < w.revision && !w.scheduled:
		failure = fmt.Errorf("simulation %s came to its end before the change reached it; apply again for a new run", r.Simulation)
	}
	switch {
	case !w.own:
		return resultOfStopping(r, w.alreadyEnded), failure
	case r.Stop != nil:
		return state.ResultStopped, failure
	}
	return r.Result, failure
}

// resultOfStopping is a run's result for a command that set out to end it, or found it over.
// That the command cut it short is not held against it; what went wrong before is.
func resultOfStopping(r *state.Run, over bool) state.Result {
	planned := r.Stop != nil && slices.Contains([]string{reasonDestroyed, reasonRemoved, reasonReplaced}, r.Stop.Reason)
	cutShort := planned && !over && len(r.Gaps) == 0
	if r.Result != state.ResultStopped || !cutShort {
		return r.Result
	}
	failed := slices.ContainsFunc(r.Thresholds, func(j state.ThresholdResult) bool { return j.Verdict == state.Failed })
	violated := slices.ContainsFunc(r.Invariants, func(f state.InvariantResult) bool { return f.Violated > 0 })
	if failed || violated {
		return state.ResultFailed
	}
	return state.ResultPassed
}

// onTarget reports whether every population with a target has met it.
func onTarget(s status.Run) bool {
	for _, target := range s.Targets {
		if !target.Reached {
			return false
		}
	}
	return true
}

// missedTarget says why a population will not meet its target, if one will not.
func missedTarget(s status.Run) string {
	for _, name := range slices.Sorted(maps.Keys(s.Targets)) {
		if target := s.Targets[name]; !target.Reached && target.OutOfReach != "" {
			return fmt.Sprintf("in population.%s, %s", name, target.OutOfReach)
		}
	}
	return ""
}
