package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
)

// PassResult is how a pass ended.
type PassResult struct {
	// Clients are indexed like Test.Roles.
	Clients []ClientResult
	// Metrics holds the metrics since the previous pass.
	Metrics *metrics.Set
	Took    time.Duration
	// TimedOut is set if the test's timeout ended a session. Aborted is set if a drain, a halt or an outage did, so that
	// the pass says nothing of the target.
	TimedOut, Aborted bool

	// Secrets are those that the pass has seen.
	Secrets []string
}

// Mask hides in a text every secret that the pass has seen.
func (r *PassResult) Mask(text string) string { return redact.Text(text, r.Secrets) }

// ClientResult is how one client of a pass ended.
type ClientResult struct {
	// State is the client's state by slot, as its last session left it, before on_stop.
	State []value.Value
	// Steps are the steps that it entered. A step of a called behavior is written "behavior.step".
	Steps []string
	// ForcedSteps holds the steps at which the client took the exit that the test prescribes.
	ForcedSteps map[*program.Step]bool
	// Failure is why it could not start, or why its session failed.
	Failure string
	// TimedOut is set if the test's timeout ended its session.
	TimedOut bool
	// Awaited names the queues that it was waiting for then.
	Awaited []string
	// RecentErrors are its last few failed attempts, masked.
	RecentErrors []string
	// Connected is set once an attempt may have reached its target.
	Connected bool
}

// Pass is one execution of a test, which runs each of its clients once. All passes draw the same random numbers.
type Pass struct {
	Test *program.Test
	// Items are the pool items, indexed like Test.Roles. The entry of a role without a pool is ignored.
	Items []pool.Grant
	// Done is called within a Step, once the clients are gone and their calls answered.
	Done func(PassResult)
}

const (
	// maxStepsWithoutThinking ends an endless session whose think times are skipped, which would otherwise be heavy load.
	// maxSteps bounds the memory of any other session.
	maxStepsWithoutThinking = 1000
	maxSteps                = 100_000

	maxRecentErrors = 5
)

// Record adds an event of a role's client, whose state is given. It reports whether the client has finished. The steps
// of on_start and on_stop must be left out.
func (r *ClientResult) Record(role *program.Role, event Event, state []value.Value) (finished bool) {
	switch {
	case event.Kind == Entered:
		r.Steps = append(r.Steps, strings.TrimPrefix(event.Name, role.Mix[0].Behavior.Name+"."))
		if len(r.Steps) == maxSteps || len(r.Steps) == maxStepsWithoutThinking && !role.KeepsThinkTimes {
			r.Failure = fmt.Sprintf("it had not ended after %d steps", len(r.Steps))
			return true
		}
	case event.Kind == Acted && event.Error != "":
		r.RecentErrors = append(r.RecentErrors, "action."+event.Name+": "+event.Error)
		r.RecentErrors = r.RecentErrors[max(len(r.RecentErrors)-maxRecentErrors, 0):]
	case event.Kind == FailedToStart:
		r.Failure = "on_start: " + event.Error
		return true
	case event.Kind == Finished:
		r.State, r.Failure = slices.Clone(state), cmp.Or(event.Error, r.Failure)
		return r.Failure != "" || !role.Repeats
	}
	return false
}
