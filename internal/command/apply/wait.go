package apply

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/state"
)

// stuckAfter is how long clients may fail to start or to lease an item before the load counts as unreachable.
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

// runWait tracks one run that a command is waiting for.
type runWait struct {
	run string
	// revision is the revision of the run's spec that the command wrote, or 0.
	revision int
	goal     waitGoal
	// changedByUs is set for a run that this apply started or changed, as opposed to one that it stops.
	changedByUs bool
	// alreadyEnded is set for a run that had ended before the command began.
	alreadyEnded bool
	// scheduled is set if the change also applies to the schedule's next run, so this run may end without getting it.
	scheduled bool

	// peakClients is the highest number of active clients seen, and atPeak is the run's record at that time.
	peakClients int
	atPeak      *state.Run
	// atFullLoad is the run's record when it was first seen at its full load.
	atFullLoad *state.Run
	// breaches are the guardrail breaches that have been announced.
	breaches []state.Breach
}

func waitsFor(waits []*runWait, run string) bool {
	return slices.ContainsFunc(waits, func(w *runWait) bool { return w.run == run })
}

// update records the status of a run that has not ended, and reports whether the goal is met.
func (w *runWait) update(s status.Run) (met bool) {
	if w.goal == untilEnded && w.changedByUs && !s.Ends && s.Phase.Active() {
		w.goal = untilLoadReached // a later apply made the run endless
	}
	if !s.Phase.Active() || s.Revision < w.revision || w.goal == untilEnded {
		return false
	}
	if w.goal == untilStarted {
		return true
	}
	offTarget := func(t state.TargetStatus) bool { return !t.Reached }
	if w.atFullLoad == nil && s.Settled && !slices.ContainsFunc(slices.Collect(maps.Values(s.Targets)), offTarget) {
		w.atFullLoad = s.Run
	}
	switch {
	case w.atFullLoad == nil:
		return false
	case w.revision > 1 || s.Live.Count > s.Live.Unanswered:
		return true
	}
	// Active clients do not prove that the target is up, so wait until the first requests are answered or time out.
	return !s.Live.Awaiting && s.Elapsed-w.atFullLoad.Elapsed >= time.Second/2
}

// unreachableReason says why an endless run will never reach its load. It is empty if the run still may.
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
	for _, name := range slices.Sorted(maps.Keys(s.Targets)) {
		if target := s.Targets[name]; !target.Reached && target.OutOfReach != "" {
			return fmt.Sprintf("in population.%s, %s", name, target.OutOfReach)
		}
	}
	level := s.Level()
	if w.atPeak == nil || level.Active > w.peakClients {
		w.peakClients, w.atPeak = level.Active, s.Run
	}
	if s.Settled || s.Elapsed-w.atPeak.Elapsed < stuckAfter {
		return ""
	}
	if s.Live.FailedStarts > w.atPeak.Live.FailedStarts {
		return fmt.Sprintf("%d of %d clients are up, and on_start keeps failing: %s", level.Active, level.Desired,
			s.Live.Problem)
	}
	for _, p := range s.Pools {
		n := p.Counts
		mayGetMore := n.Dirty+n.Restoring > 0 && p.Problem == ""
		if n.Free == 0 && !mayGetMore {
			return fmt.Sprintf("%d of %d clients are up, and pool.%s has no more to lease; see `simload pool status`",
				level.Active, level.Desired, p.Name)
		}
	}
	return ""
}

// result returns what an ended run means for the exit code. failure may be set even though the run passed.
func (w *runWait) result(r *state.Run) (result state.Result, failure error) {
	switch {
	case w.alreadyEnded:
	case r.Stop != nil && r.Stop.Error:
		failure = fmt.Errorf("simulation %s: %s", r.Simulation, r.Stop.Reason)
	case r.Stop == nil && r.Revision < w.revision && !w.scheduled:
		failure = fmt.Errorf("simulation %s came to its end before the change reached it; apply again for a new run",
			r.Simulation)
	}
	switch {
	case !w.changedByUs:
		return resultOfStopping(r, w.alreadyEnded), failure
	case r.Stop != nil:
		return state.ResultStopped, failure
	}
	return r.Result, failure
}

// resultOfStopping returns the result of a run that the command asked to stop, or that had already ended. A run that is
// incomplete only because the command stopped it counts as passed, unless a threshold or an invariant had failed.
func resultOfStopping(r *state.Run, alreadyEnded bool) state.Result {
	planReasons := []string{reasonDestroyed, reasonRemoved, reasonReplaced}
	stoppedByPlan := r.Stop != nil && slices.Contains(planReasons, r.Stop.Reason)
	cutShort := stoppedByPlan && !alreadyEnded && len(r.Gaps) == 0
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
