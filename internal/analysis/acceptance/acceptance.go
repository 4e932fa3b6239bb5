// Package acceptance judges the passes of a test, keeps track of its items from
// one pass to the next, and puts the results in text, JSON and JUnit.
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
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/state"
)

// FailureKind is what a failure is of.
type FailureKind string

// The kinds of failure.
const (
	ofAssertion   FailureKind = "assertion"
	ofSession     FailureKind = "session"
	ofInvariant   FailureKind = "invariant"
	ofTimeout     FailureKind = "timeout"
	ofForce       FailureKind = "force"
	ofAction      FailureKind = "action"
	ofWait        FailureKind = "wait"
	ofNothingSent FailureKind = "nothing_sent"
	ofItem        FailureKind = "item"
)

// Failure is one reason that a pass did not pass. Secrets are masked.
type Failure struct {
	Kind    FailureKind `json:"kind"`
	Message string      `json:"message"`
	// Location is an assertion's file and line.
	Location  string       `json:"place,omitempty"`
	Condition string       `json:"condition,omitempty"`
	Values    []NamedValue `json:"values,omitempty"`
	// Error is why the condition could not be evaluated.
	Error string `json:"error,omitempty"`
	// Remedy says how a test can expect an action or a wait to fail.
	Remedy string `json:"remedy,omitempty"`
	// Injected is the case that failed, in a test with faults, and Replay the command that runs just that.
	Injected cases.Case `json:"injected,omitzero"`
	Replay   string     `json:"replay,omitempty"`
}

// NamedValue is a value that a condition read, as JSON text that may be cut short.
type NamedValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// PassResult is the verdict on one pass. It passed if it has no Failures.
type PassResult struct {
	Failures []Failure
	// FailedActions are each client's last failed attempts, expected or not.
	FailedActions []string
	// Unchecked has a sentence for each always invariant that the pass never came to check.
	Unchecked []string
	// Connected is set if any client's attempt may have reached its target.
	Connected bool
}

// Pass is all that is known of one run of a test's clients.
type Pass struct {
	*engine.PassResult
	Incidents []Incident
}

// Judge holds a pass that is not void, and had no fault injected, to its test.
func Judge(t *program.Test, p Pass) PassResult {
	o := judgeClients(t, p.PassResult, nil)
	o.requireAnswers(t, p)
	return o
}

// requireAnswers fails a pass in which something went wrong that the test does not expect, or nothing was sent.
func (o *PassResult) requireAnswers(t *program.Test, p Pass) {
	o.Failures = append(o.Failures, unexpected(t, p.PassResult, p.Incidents)...)
	sent := p.Metrics.Summarize(p.Took, t.Simulation.Declared).Count
	if len(o.Failures) == 0 && sent == 0 {
		const message = "The test sent nothing, so it says nothing of the target."
		o.Failures = append(o.Failures, Failure{Kind: ofNothingSent, Message: message})
	}
}

// judgeClients judges the sessions, the invariants and the assertions. more gives those further root names.
func judgeClients(t *program.Test, end *engine.PassResult, more map[string]value.Value) (o PassResult) {
	for i, r := range t.Roles {
		final := end.Clients[i]
		o.Connected = o.Connected || final.Connected
		if f, failed := sessionFailure(t, r, final); failed {
			f.Message = end.Mask(f.Message)
			o.Failures = append(o.Failures, f)
		} else {
			o.Failures = append(o.Failures, unreached(r, final)...)
		}
		for _, mishap := range final.RecentErrors {
			o.FailedActions = append(o.FailedActions, r.Name+": "+mishap)
		}
	}
	o.Failures = append(o.Failures, violations(t, end)...)
	o.Unchecked = unchecked(t, end)
	if end.TimedOut {
		return o // the states are not final
	}
	f := facts{t, end, more}
	env := &expr.Env{Result: f.object(false)}
	for _, a := range t.Assertions {
		if held, err := a.Condition.Bool(env); !held || err != nil {
			o.Failures = append(o.Failures, assertionFailure(a, f.object(true), err))
		}
	}
	return o
}

func sessionFailure(t *program.Test, r *program.Role, final engine.ClientResult) (Failure, bool) {
	where := "on_start"
	if n := len(final.Steps); n > 0 {
		where = "step " + final.Steps[n-1]
	}
	switch {
	case final.TimedOut:
		return Failure{Kind: ofTimeout, Message: fmt.Sprintf("%s was still in %s at the timeout, %s.", r.Name, where, value.FormatDuration(t.Timeout))}, true
	case len(final.Steps) == 0:
		return Failure{Kind: ofSession, Message: fmt.Sprintf("%s could not start: %s", r.Name, final.Failure)}, final.Failure != "" && !r.MayFail
	}
	return Failure{Kind: ofSession, Message: fmt.Sprintf("%s failed in %s: %s", r.Name, where, final.Failure)}, final.Failure != "" && !r.MayFail
}

// unreached fails the forces that never took effect, as the test then says nothing of the way that it names.
func unreached(r *program.Role, final engine.ClientResult) (failures []Failure) {
	for step := range r.ForcedExits {
		if !final.ForcedSteps[step] {
			failures = append(failures, Failure{Kind: ofForce, Message: fmt.Sprintf("%s never came to the branches of step %s, which is forced.", r.Name, step.Name)})
		}
	}
	slices.SortFunc(failures, func(a, b Failure) int { return strings.Compare(a.Message, b.Message) })
	return failures
}

// violations leaves out a sometimes that never came true, which is a claim about many sessions.
func violations(t *program.Test, end *engine.PassResult) (failures []Failure) {
	for _, finding := range end.Metrics.InvariantResults(t.Simulation.Declared.Invariants) {
		if len(finding.Violations) == 0 {
			continue
		}
		v := finding.Violations[0]
		f := Failure{
			Kind: ofInvariant, Condition: v.Condition, Error: v.Error,
			Message: fmt.Sprintf("%s broke the invariant %s in action.%s.", cmp.Or(v.Population, "client."+finding.Client), finding.Name, v.Action),
		}
		for _, s := range slices.DeleteFunc(slices.Clone(v.State), func(s state.StateChange) bool { return !s.Changed }) {
			f.Values = append(f.Values, NamedValue{"previous." + s.Name, s.Before}, NamedValue{"state." + s.Name, s.After})
		}
		failures = append(failures, f)
	}
	return failures
}

// unchecked fails nothing, since an invariant belongs to all of its client's behaviors, and a test runs one.
func unchecked(t *program.Test, end *engine.PassResult) (sentences []string) {
	for _, f := range end.Metrics.InvariantResults(t.Simulation.Declared.Invariants) {
		if f.Kind == state.Always && f.Verdict == state.NoData {
			const sentence = "invariant %s was not checked, as no client.%s set its state."
			sentences = append(sentences, fmt.Sprintf(sentence, f.Name, f.Client))
		}
	}
	return sentences
}

// assertionFailure is made from the masked facts alone.
func assertionFailure(a *program.Assertion, shown value.Value, err error) Failure {
	f := Failure{Kind: ofAssertion, Message: "The condition is false.", Condition: a.Source, Location: (&expr.Error{Range: a.Condition.Range()}).Location()}
	if err != nil {
		f.Message, f.Error = "The condition could not be evaluated.", err.Error()
	}
	if a.Message != nil && a.Message.Sensitive() {
		f.Message = "The error_message is not shown, as it reads a sensitive value."
	} else if a.Message != nil {
		v, _ := a.Message.Eval(&expr.Env{Result: shown}) // null, if it fails
		if text, err := v.AsString(); err == nil && text != "" {
			f.Message = text
		}
	}
	for _, path := range a.Reads {
		if r := read(shown, path); !slices.Contains(f.Values, r) {
			f.Values = append(f.Values, r)
		}
	}
	return f
}

// longestValue is in characters.
const longestValue = 1000

// read follows a path as far as it goes, so a null on the way is what is shown.
func read(v value.Value, path []string) NamedValue {
	n := 0
	for ; n < len(path); n++ {
		inner, ok := v.Field(path[n])
		if !ok {
			break
		}
		v = inner
	}
	text := v.String()
	if short := fmt.Sprintf("%.*s", longestValue, text); short != text {
		text = short + "…"
	}
	return NamedValue{strings.Join(path[:n], "."), text}
}
