package state

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Result is the verdict on a whole run.
type Result string

// The results of a run.
const (
	ResultRunning Result = "running"
	ResultPassed  Result = "passed"
	ResultFailed  Result = "failed"
	ResultStopped Result = "stopped"
)

// Verdict is the outcome of one check, such as a threshold.
type Verdict string

// The verdicts on a check. NoData fails the run, as Failed does. Pending is for a
// check that is not due yet, in a run that has not ended.
const (
	Passed  Verdict = "passed"
	Failed  Verdict = "failed"
	NoData  Verdict = "no_data"
	Pending Verdict = "pending"
)

// InPhase returns the verdict as it stands in a phase of a run. A check that has judged nothing is
// pending until the run has ended, and has no data from then on.
func (v Verdict) InPhase(p Phase) Verdict {
	switch {
	case v != Pending && v != NoData:
		return v
	case p.Ended():
		return NoData
	}
	return Pending
}

// Window is a part of a run, in whole seconds of its clock. An Until of 0 is the run's end.
type Window struct {
	After time.Duration `json:"after_ns"`
	Until time.Duration `json:"until_ns"`
}

// ThresholdResult is a threshold's verdict with the grounds for it.
type ThresholdResult struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	// Condition is the threshold's source text.
	Condition string `json:"condition"`
	Window    Window `json:"window,omitzero"`
	// Figures are those that the condition read, or why it could not be judged.
	Figures []Figure `json:"figures,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// Figure is one value under metrics, as JSON text.
type Figure struct {
	Path  string `json:"path"`
	Value string `json:"value"`
}

// A figure is shown with at least so many digits and decimals, which are all that rates and times have.
const (
	shownDigits   = 6
	shownDecimals = 3
)

var (
	fraction = regexp.MustCompile(`^(-?\d+)\.(\d+)(e[-+]?\d+)?$`)
	literal  = regexp.MustCompile(`\b\d[\d.]*`)
)

// Format is the value for people to read beside the condition that read it. A long fraction
// is cut and marked, as in 0.111111…, and never rounded, which could take it to its limit.
// It keeps more digits than any number in the condition has, and ends in one that is not 0.
func (f Figure) Format(condition string) string {
	parts := fraction.FindStringSubmatch(f.Value)
	if parts == nil {
		return f.Value
	}
	digits := shownDigits
	for _, number := range literal.FindAllString(condition, -1) {
		digits = max(digits, significantDigits(number)+1)
	}
	whole, decimals, exponent := parts[1], parts[2], parts[3]
	for n := shownDecimals; n < len(decimals); n++ {
		if cut := whole + "." + decimals[:n]; significantDigits(cut) >= digits && decimals[n-1] != '0' {
			return cut + "…" + exponent
		}
	}
	return f.Value
}

func significantDigits(number string) int {
	return len(strings.TrimLeft(strings.ReplaceAll(number, ".", ""), "-0"))
}

// BreachAction is what a guardrail does when it is breached.
type BreachAction string

// The responses to a breach.
const (
	OnBreachHalt   BreachAction = "halt"
	OnBreachDrain  BreachAction = "drain"
	OnBreachHold   BreachAction = "hold"
	OnBreachNotify BreachAction = "notify"
)

// Breach is a stretch of a run in which a guardrail did not hold.
type Breach struct {
	Guardrail string        `json:"guardrail"`
	OnBreach  BreachAction  `json:"response"`
	At        time.Duration `json:"at_ns"`
	// Until is 0 if it has not been true again.
	Until time.Duration `json:"until_ns,omitempty"`
	// Condition is its source text, and Figures what that read.
	Condition string   `json:"condition"`
	Figures   []Figure `json:"figures,omitempty"`
	// Overdue counts the attempts that Figures take as failed for having been out longer than the window.
	Overdue int64 `json:"overdue,omitempty"`
	// Error is set if it could not be judged, which is a breach too.
	Error string `json:"error,omitempty"`
}

// GuardrailStatus is how a guardrail stood when it was last judged.
type GuardrailStatus struct {
	Name      string       `json:"name"`
	Condition string       `json:"condition"`
	OnBreach  BreachAction `json:"response"`
	// Holds is nil until it has been judged, and while it has too little to read.
	Holds   *bool    `json:"holds"`
	Figures []Figure `json:"figures,omitempty"`
	// Margin is the room between a figure and its limit, as a share of the limit: 0.25 for 375 < 500, and
	// below 0 beyond it. It is nil unless the condition compares a figure by size with a limit other than 0.
	Margin *float64 `json:"margin"`
	// Error says why it could not be judged, if it is breached for that or has no data.
	Error string `json:"error,omitempty"`
	// Verdict covers the whole run so far. Read it with Run.GuardrailVerdict.
	Verdict Verdict `json:"verdict,omitempty"`
}

// GuardrailVerdict returns the verdict on a guardrail over the whole run. A stored record may lack
// one, and then it is "" unless a breach or the last reading tells.
func (r *Run) GuardrailVerdict(g GuardrailStatus) Verdict {
	switch {
	case g.Verdict != "":
		return g.Verdict.InPhase(r.Phase)
	case r.Breached(g.Name):
		return Failed
	case g.Holds != nil && *g.Holds:
		return Passed
	}
	return ""
}

// FalseAtEnd reports whether a guardrail fails the run for being false when it was too late to stop or hold the load.
func (r *Run) FalseAtEnd(g GuardrailStatus) bool {
	return g.Verdict == Failed && g.OnBreach != OnBreachNotify && !r.Breached(g.Name)
}

// Breached reports whether a guardrail has been breached at any time in the run.
func (r *Run) Breached(guardrail string) bool {
	return slices.ContainsFunc(r.Breaches, func(b Breach) bool { return b.Guardrail == guardrail })
}

// Overdue counts the attempts of one action that have been out for longer than
// a guardrail's window.
type Overdue struct {
	Window     time.Duration `json:"window_ns"`
	Population string        `json:"population"`
	Route      string        `json:"route,omitempty"`
	Action     string        `json:"action"`
	Count      int64         `json:"count"`
}

// Probe is the result of one probe of a guardrail.
type Probe struct {
	Guardrail string `json:"guardrail"`
	// Error is set if the probe failed, or its condition could not be evaluated.
	Error string `json:"error,omitempty"`
	// Empty is set if Error says that the answer held nothing for the condition to judge.
	Empty bool `json:"empty,omitempty"`
	Held  bool `json:"held"`
	// Margin is as in a Reading.
	Margin *float64 `json:"margin,omitempty"`
	// Figures are the parts of the result that the condition names.
	Figures []Figure `json:"figures,omitempty"`
	// Result is the start of the reply, in samples that the first release stored. It is never written or shown.
	Result string `json:"result,omitempty"`
}

// InvariantKind says when an invariant's condition must be true.
type InvariantKind string

// The kinds of invariant. Both are judged after each set.
const (
	Always    InvariantKind = "always"
	Sometimes InvariantKind = "sometimes"
)

// InvariantKey tells invariants apart, across the revisions of a run too.
type InvariantKey struct {
	Name string `json:"name"`
	// Client names the client block.
	Client string        `json:"client"`
	Kind   InvariantKind `json:"kind"`
}

// Compare orders invariants by name.
func (k InvariantKey) Compare(other InvariantKey) int {
	return cmp.Or(cmp.Compare(k.Name, other.Name), cmp.Compare(k.Client, other.Client), cmp.Compare(k.Kind, other.Kind))
}

// Invariant is one as it is written.
type Invariant struct {
	InvariantKey
	Condition string `json:"condition"`
	// Removed is set in a run whose latest apply does not have it.
	Removed bool `json:"removed,omitempty"`
}

// Violation is a set after which an always was false, or either kind could not be evaluated.
type Violation struct {
	// Condition is the one in force then, which an apply may since have changed.
	Condition string `json:"condition"`
	// Population is empty for a shared client. With ClientID and the run's Seed, it decides the client's draws.
	Population string `json:"population"`
	ClientID   int64  `json:"client_id"`
	Session    int64  `json:"session"`
	Seed       int64  `json:"seed"`
	// At is on the run's clock.
	At     time.Duration `json:"at_ns"`
	Action string        `json:"action"`
	Error  string        `json:"error,omitempty"`
	State  []StateChange `json:"state"`
}

// StateChange is a state name around a set, as JSON text that is masked and may be cut short.
type StateChange struct {
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
	// Changed is of the values, whose texts may be the same all the same.
	Changed bool `json:"changed"`
}

// InvariantResult is an invariant's verdict with the grounds for it.
type InvariantResult struct {
	Invariant
	Verdict Verdict `json:"verdict"`
	// Checked counts the times that it was judged, Held those when it was true, and Violated every violation.
	Checked  int64 `json:"checked"`
	Held     int64 `json:"held"`
	Violated int64 `json:"violated"`
	// Violations are the earliest few.
	Violations []Violation `json:"violations"`
}

// VerdictInPhase is the verdict as it stands in a phase of a run: a sometimes may come true until the run has ended.
func (f InvariantResult) VerdictInPhase(p Phase) Verdict {
	if f.Verdict == Failed && f.Violated == 0 && !p.Ended() {
		return Pending
	}
	return f.Verdict.InPhase(p)
}

// laterInvariants keeps an always that has been removed, since what it found stands.
// A sometimes that has been removed can no longer come true, and is dropped.
func laterInvariants(earlier, later []Invariant) []Invariant {
	all := slices.Clone(later)
	for _, old := range earlier {
		if old.Kind == Always && !slices.ContainsFunc(later, func(i Invariant) bool { return i.InvariantKey == old.InvariantKey }) {
			old.Removed = true
			all = append(all, old)
		}
	}
	slices.SortFunc(all, func(a, b Invariant) int { return a.Compare(b.InvariantKey) })
	return all
}
