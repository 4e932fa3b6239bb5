package pool

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
)

// fixPauses has an entry for each time that a check's fix may run on an item: how long to wait before checking again.
var fixPauses = [...]time.Duration{0, 250 * time.Millisecond, time.Second}

// Restoration is the progress of one item through its pool's checks and fixes.
type Restoration struct {
	// Result is inconclusive until a step is Done.
	Result Return
	// ProviderReason is why a provider's check has just found the item unhealthy.
	ProviderReason string

	checks []*program.PoolCheck
	// The checks repeat until all of them pass in a row, since a fix may break what an earlier check found healthy.
	checkIndex, passedInARow int
	// fixes counts the runs of each check's fix; fixFailure is why the last one failed.
	fixes      []int
	fixFailure string
	fixing     bool
	// failureCause is why the last action failed. inconclusive is set if that says nothing of the item.
	failureCause string
	inconclusive bool
}

// RestorationStep is what to do next with an item.
type RestorationStep struct {
	// Done is set once the restoration has its Result.
	Done bool
	// If Pauses is set, call BeginCheck after Pause. Otherwise run Behavior, which may be nil, and call AfterBehavior.
	Pauses   bool
	Pause    time.Duration
	Behavior *program.Behavior
}

// NewRestoration returns the restoration of an item, which starts with BeginCheck.
func NewRestoration(t Ticket, checks []*program.PoolCheck) *Restoration {
	return &Restoration{Result: Return{Ticket: t, Outcome: Inconclusive}, checks: checks, fixes: make([]int, len(checks))}
}

// Finish gives the restoration its result.
func (r *Restoration) Finish(outcome Outcome, reason string) RestorationStep {
	r.Result.Outcome, r.Result.Reason = outcome, reason
	return RestorationStep{Done: true}
}

// BeginCheck starts the next check, unless all have passed.
func (r *Restoration) BeginCheck() RestorationStep {
	r.fixing, r.failureCause, r.inconclusive, r.ProviderReason = false, "", false, ""
	if r.passedInARow == len(r.checks) {
		return r.Finish(Healthy, "")
	}
	return RestorationStep{Behavior: r.checks[r.checkIndex].Do}
}

// NoteFailure records why an action has failed, and the kind of its error. A failure that is about the whole target or
// about simload says nothing of the item.
func (r *Restoration) NoteFailure(cause, kind string, unanswered bool) {
	overloaded := []string{"status_408", "status_429", "status_502", "status_503", "status_504"}
	r.failureCause, r.inconclusive = cause, unanswered || slices.Contains(overloaded, kind)
}

// NoteVerdict records the result of a provider's check, which is JSON.
func (r *Restoration) NoteVerdict(result string) error {
	verdict := value.Parse(result)
	healthy, _ := verdict.Field("healthy")
	isHealthy, err := healthy.AsBool()
	if err != nil {
		return errors.New("the provider's check gave no verdict")
	}
	if !isHealthy {
		reason, _ := verdict.Field("reason")
		text, _ := reason.AsString()
		r.ProviderReason = cmp.Or(text, "unhealthy")
	}
	return nil
}

// AfterBehavior goes on once a check's actions, or its fix, have finished or failed. isHealthy evaluates a check's
// condition.
func (r *Restoration) AfterBehavior(failure string, isHealthy func(*program.PoolCheck) (bool, error)) RestorationStep {
	check := r.checks[r.checkIndex]
	if r.inconclusive && failure != "" {
		return r.Finish(Inconclusive, r.failureCause)
	}
	if failure != "" {
		failure = cmp.Or(r.failureCause, failure)
	}
	if r.fixing {
		return r.afterFix(check, failure)
	}
	failure = cmp.Or(failure, r.ProviderReason)
	if failure == "" {
		if healthy, err := isHealthy(check); err != nil {
			failure = err.Error()
		} else if !healthy {
			failure = "healthy is false"
		}
	}
	switch {
	case failure == "":
		r.checkIndex, r.passedInARow, r.fixFailure = (r.checkIndex+1)%len(r.checks), r.passedInARow+1, ""
		return r.BeginCheck()
	case r.fixes[r.checkIndex] == len(fixPauses):
		return r.Finish(Unhealthy, "check "+check.Name+": "+failure+r.fixFailure)
	}
	r.passedInARow, r.fixing, r.failureCause, r.fixFailure = 0, true, "", ""
	return RestorationStep{Behavior: check.Fix}
}

func (r *Restoration) afterFix(check *program.PoolCheck, failure string) RestorationStep {
	if failure != "" {
		r.fixFailure = "; its fix: " + failure
	} else if check.Fix != nil && !slices.Contains(r.Result.Fixed, check.Name) {
		r.Result.Fixed = append(r.Result.Fixed, check.Name)
	}
	pause := fixPauses[r.fixes[r.checkIndex]]
	r.fixes[r.checkIndex]++
	return RestorationStep{Pauses: true, Pause: pause}
}
