// Package acceptance decides whether a test block passed, and writes the results as text, JSON and JUnit.
// A pass is one run of the test's clients. A test with faults has a pass for each case; others have one.
package acceptance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/fault/cases"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/state"
)

// FailureKind is the cause of a failure.
type FailureKind string

const (
	kindAssertion   FailureKind = "assertion"
	kindSession     FailureKind = "session"
	kindInvariant   FailureKind = "invariant"
	kindTimeout     FailureKind = "timeout"
	kindForce       FailureKind = "force"
	kindAction      FailureKind = "action"
	kindWait        FailureKind = "wait"
	kindNothingSent FailureKind = "nothing_sent"
	kindItem        FailureKind = "item"
	kindQueue       FailureKind = "queue"
)

// Failure is one reason why a test failed. Secrets are masked.
type Failure struct {
	Kind    FailureKind `json:"kind"`
	Message string      `json:"message"`
	// Location is an assertion's file and line.
	Location  string       `json:"place,omitempty"`
	Condition string       `json:"condition,omitempty"`
	Values    []NamedValue `json:"values,omitempty"`
	// Error is why the condition could not be evaluated.
	Error string `json:"error,omitempty"`
	// Remedy says how to make the test expect this failure of an action or a wait.
	Remedy string `json:"remedy,omitempty"`
	// Injected is the fault case that failed, if any, and Replay is the command that runs just that case.
	Injected cases.Case `json:"injected,omitzero"`
	Replay   string     `json:"replay,omitempty"`
}

// NamedValue is a value that a condition read, as JSON text that may be truncated.
type NamedValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// PassVerdict is the result of judging one pass. The pass succeeded if there are no Failures.
type PassVerdict struct {
	Failures []Failure
	// FailedActions are each client's last failed attempts, expected or not.
	FailedActions []string
	// Unchecked has a warning for each `always` invariant that the pass never checked.
	Unchecked []string
	// Connected is set if any client's attempt may have reached its target.
	Connected bool
}

// Pass is what happened in one run of a test's clients.
type Pass struct {
	*trace.PassResult
	Incidents []Incident
}

// Judge returns the verdict on a pass that had no fault injected and was not aborted.
func Judge(t *program.Test, p Pass) PassVerdict {
	verdict := judgeClients(t, p.PassResult, nil)
	verdict.checkIncidents(t, p)
	return verdict
}

// JudgeCase is Judge for a test with faults. Under a fault, actions may fail and a session may miss the step of a force
// block; the fault-free pass has already shown that neither happens otherwise.
func JudgeCase(t *program.Test, p Pass, c cases.Case, observed cases.Observations) PassVerdict {
	staged := t
	if t.Faults.Stage == program.StageMechanism {
		staged = forMechanism(*t, len(c) > 0)
	}
	extra := fields{"injected": encode(append(cases.Case{}, c...)), "observed": encode(observed)}
	verdict := judgeClients(staged, p.PassResult, extra)
	if len(c) == 0 {
		verdict.checkIncidents(t, p)
	} else {
		verdict.Failures = slices.DeleteFunc(verdict.Failures, func(f Failure) bool { return f.Kind == kindForce })
	}
	return verdict
}

// forMechanism adapts a test to the mechanism stage, which measures retries and circuit breakers. Under a fault,
// sessions may fail. In the fault-free pass they must not, and the assertions are skipped.
func forMechanism(t program.Test, faulty bool) *program.Test {
	t.Roles = slices.Clone(t.Roles)
	for i, r := range t.Roles {
		role := *r
		role.MayFail, t.Roles[i] = faulty, &role
	}
	if !faulty {
		t.Assertions = nil
	}
	return &t
}

// checkIncidents fails a pass that had an incident that the test does not expect, or that sent nothing.
func (verdict *PassVerdict) checkIncidents(t *program.Test, p Pass) {
	verdict.Failures = append(verdict.Failures, incidentFailures(t, p.PassResult, p.Incidents)...)
	if len(verdict.Failures) == 0 {
		verdict.Failures = queueFailures(t, p.Metrics)
	}
	sent := p.Metrics.SummarizeSent(p.Took, t.Simulation.Declared).Count
	if len(verdict.Failures) == 0 && sent == 0 {
		const message = "The test sent nothing, so it says nothing of the target."
		verdict.Failures = append(verdict.Failures, Failure{Kind: kindNothingSent, Message: message})
	}
}

// judgeClients judges the sessions, the invariants and the assertions. extra has more variables for the assertions.
func judgeClients(t *program.Test, result *trace.PassResult, extra map[string]value.Value) (verdict PassVerdict) {
	for i, r := range t.Roles {
		client := result.Clients[i]
		verdict.Connected = verdict.Connected || client.Connected
		if f, failed := sessionFailure(t, r, client); failed {
			f.Message = result.Mask(f.Message)
			verdict.Failures = append(verdict.Failures, f)
		} else {
			verdict.Failures = append(verdict.Failures, forceFailures(r, client)...)
		}
		for _, message := range client.RecentErrors {
			verdict.FailedActions = append(verdict.FailedActions, r.Name+": "+message)
		}
	}
	verdict.checkInvariants(result.Metrics.InvariantResults(t.Simulation.Declared.Invariants))
	if result.TimedOut {
		return verdict // the states are not final
	}
	scope := assertionScope{t, result, extra}
	env := &expr.Env{Result: scope.root(false)}
	for _, a := range t.Assertions {
		if held, err := a.Condition.Bool(env); !held || err != nil {
			verdict.Failures = append(verdict.Failures, assertionFailure(a, scope.root(true), err))
		}
	}
	return verdict
}

// sessionFailure describes why a client's session failed, and reports whether that fails the test.
func sessionFailure(t *program.Test, r *program.Role, client trace.ClientResult) (Failure, bool) {
	where, what := "on_start", "could not start"
	if n := len(client.Steps); n > 0 {
		where = "step " + client.Steps[n-1]
		what = "failed in " + where
	}
	if len(client.Awaited) > 0 {
		where += ", waiting for " + trace.NameQueues(client.Awaited) + ","
	}
	if client.TimedOut {
		message := fmt.Sprintf("%s was still in %s at the timeout, %s.", r.Name, where, value.FormatDuration(t.Timeout))
		return Failure{Kind: kindTimeout, Message: message}, true
	}
	message := fmt.Sprintf("%s %s: %s", r.Name, what, client.Failure)
	return Failure{Kind: kindSession, Message: message}, client.Failure != "" && !r.MayFail
}

// forceFailures reports each force block that never took effect, since the path that it names went untested.
func forceFailures(r *program.Role, client trace.ClientResult) (failures []Failure) {
	for step := range r.ForcedExits {
		if !client.ForcedSteps[step] {
			message := fmt.Sprintf("%s never reached the branches of step %s, which is forced.", r.Name, step.Name)
			failures = append(failures, Failure{Kind: kindForce, Message: message})
		}
	}
	slices.SortFunc(failures, func(a, b Failure) int { return strings.Compare(a.Message, b.Message) })
	return failures
}

// checkInvariants adds a failure for each violated invariant. It ignores a `sometimes` invariant that never came true,
// as that needs many sessions. An unchecked invariant is only a warning, as a test runs just one behavior.
func (verdict *PassVerdict) checkInvariants(results []state.InvariantResult) {
	for _, result := range results {
		if result.Kind == state.Always && result.Verdict == state.NoData {
			const sentence = "invariant %s was not checked, as no client.%s set its state."
			verdict.Unchecked = append(verdict.Unchecked, fmt.Sprintf(sentence, result.Name, result.Client))
		}
		if len(result.Violations) == 0 {
			continue
		}
		v := result.Violations[0]
		client := cmp.Or(v.Population, "client."+result.Client)
		f := Failure{Kind: kindInvariant, Condition: v.Condition, Error: v.Error}
		f.Message = fmt.Sprintf("%s broke the invariant %s in action.%s.", client, result.Name, v.Action)
		for _, s := range slices.DeleteFunc(slices.Clone(v.State), func(s state.ValueChange) bool { return !s.Changed }) {
			f.Values = append(f.Values, NamedValue{"previous." + s.Name, s.Before}, NamedValue{"state." + s.Name, s.After})
		}
		verdict.Failures = append(verdict.Failures, f)
	}
}
