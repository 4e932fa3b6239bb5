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

// The verdicts. NoData fails the run, as Failed does. Pending is for a check that is not due yet in a live run.
const (
	Passed  Verdict = "passed"
	Failed  Verdict = "failed"
	NoData  Verdict = "no_data"
	Pending Verdict = "pending"
)

// InPhase returns the verdict to show in a phase. A check without data is Pending until the run ends, and then NoData.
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

// ThresholdResult is a threshold's verdict, with the evidence for it.
type ThresholdResult struct {
	Name      string  `json:"name"`
	Verdict   Verdict `json:"verdict"`
	Condition string  `json:"condition"` // source text
	Window    Window  `json:"window,omitzero"`
	// Figures are the values that the condition read. Error says why it could not be evaluated.
	Figures []Figure `json:"figures,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// Figure is the value of one metric, as JSON text, with its path in a report's metrics.
type Figure struct {
	Path  string `json:"path"`
	Value string `json:"value"`
}

// Figure.Format keeps at least this many significant digits and decimals. Rates and times never have more.
const (
	minDigits   = 6
	minDecimals = 3
)

var (
	fractionPattern = regexp.MustCompile(`^(-?\d+)\.(\d+)(e[-+]?\d+)?$`)
	numberPattern   = regexp.MustCompile(`\b\d[\d.]*`)
)

// Format returns the value for display beside a condition that uses it. A long fraction is truncated, as in 0.111111…,
// because rounding could make it equal to the condition's limit. The result has more digits than any number in the
// condition, and does not end in 0.
func (f Figure) Format(condition string) string {
	parts := fractionPattern.FindStringSubmatch(f.Value)
	if parts == nil {
		return f.Value
	}
	digits := minDigits
	for _, number := range numberPattern.FindAllString(condition, -1) {
		digits = max(digits, significantDigits(number)+1)
	}
	whole, decimals, exponent := parts[1], parts[2], parts[3]
	for n := minDecimals; n < len(decimals); n++ {
		if truncated := whole + "." + decimals[:n]; significantDigits(truncated) >= digits && decimals[n-1] != '0' {
			return truncated + "…" + exponent
		}
	}
	return f.Value
}

func significantDigits(number string) int {
	return len(strings.TrimLeft(strings.ReplaceAll(number, ".", ""), "-0"))
}

// BreachAction is what a guardrail does when it is breached.
type BreachAction string

// The values of on_breach.
const (
	OnBreachHalt   BreachAction = "halt"
	OnBreachDrain  BreachAction = "drain"
	OnBreachHold   BreachAction = "hold"
	OnBreachNotify BreachAction = "notify"
)

// Breach is a period in which a guardrail's condition was false. The key "response" is the spelling of stored format 1.
type Breach struct {
	Guardrail string        `json:"guardrail"`
	OnBreach  BreachAction  `json:"response"`
	At        time.Duration `json:"at_ns"`
	// Until is 0 if the condition has not become true again.
	Until time.Duration `json:"until_ns,omitempty"`
	// Condition is the condition's source text, and Figures are the values that it read.
	Condition string   `json:"condition"`
	Figures   []Figure `json:"figures,omitempty"`
	// Overdue is how many attempts Figures count as failed because they were unanswered for the guardrail's whole window.
	Overdue int64 `json:"overdue,omitempty"`
	// Error is set if the condition could not be evaluated, which also counts as a breach.
	Error string `json:"error,omitempty"`
}

// GuardrailStatus is the result of the latest evaluation of a guardrail.
type GuardrailStatus struct {
	Name      string       `json:"name"`
	Condition string       `json:"condition"`
	OnBreach  BreachAction `json:"response"`
	// Holds is the condition's value. It is nil before the first evaluation, and while there is too little data.
	Holds   *bool    `json:"holds"`
	Figures []Figure `json:"figures,omitempty"`
	// Margin is the distance from a figure to its limit, as a fraction of the limit: 0.25 for 375 < 500, and negative
	// beyond the limit. It is nil unless the condition is an inequality between a figure and a non-zero limit.
	Margin *float64 `json:"margin"`
	// Error says why the condition could not be evaluated, if that is the cause of a breach or of a lack of data.
	Error string `json:"error,omitempty"`
	// Verdict covers the time since an apply last changed the guardrail. Run.GuardrailVerdict covers the whole run.
	Verdict Verdict `json:"verdict,omitempty"`
}

// AllGuardrails returns the run's guardrails, and then those that were breached before an apply removed them.
func (r *Run) AllGuardrails() []GuardrailStatus {
	all := slices.Clone(r.Guardrails)
	for _, b := range slices.Backward(r.Breaches) {
		if !slices.ContainsFunc(all, func(g GuardrailStatus) bool { return g.Name == b.Guardrail }) {
			all = append(all, GuardrailStatus{Name: b.Guardrail, Condition: b.Condition, OnBreach: b.OnBreach})
		}
	}
	return all
}

// GuardrailVerdict returns a guardrail's verdict for the whole run, as every output shows it. A guardrail that was
// breached cannot pass, even if an apply has changed it since. For a stored record without a verdict, it derives one
// from the last evaluation, and otherwise returns "".
func (r *Run) GuardrailVerdict(g GuardrailStatus) Verdict {
	switch recorded := g.Verdict.InPhase(r.Phase); {
	case r.Breached(g.Name) && recorded != NoData:
		return Failed
	case recorded != "":
		return recorded
	case g.Holds != nil && *g.Holds:
		return Passed
	}
	return ""
}

// FalseAtEnd reports whether a guardrail failed the run by turning false when it was too late to stop or hold the load.
func (r *Run) FalseAtEnd(g GuardrailStatus) bool {
	return g.Verdict == Failed && g.OnBreach != OnBreachNotify && !r.Breached(g.Name)
}

// Breached reports whether a guardrail has been breached at any time in the run.
func (r *Run) Breached(guardrail string) bool {
	return slices.ContainsFunc(r.Breaches, func(b Breach) bool { return b.Guardrail == guardrail })
}

// Overdue counts the attempts of one action that have been unanswered for longer than a guardrail's window.
type Overdue struct {
	Window     time.Duration `json:"window_ns"`
	Population string        `json:"population"`
	Route      string        `json:"route,omitempty"`
	Action     string        `json:"action"`
	Apart      bool          `json:"apart,omitempty"`
	Count      int64         `json:"count"`
}

// Probe is the result of one probe of a guardrail.
type Probe struct {
	Guardrail string `json:"guardrail"`
	// Error is set if the probe failed, or its condition could not be evaluated.
	Error string `json:"error,omitempty"`
	// Empty is set if the cause of Error is that the response had no data for the condition.
	Empty bool `json:"empty,omitempty"`
	Held  bool `json:"held"`
	// Margin is the distance to the condition's limit, as in GuardrailStatus.
	Margin *float64 `json:"margin,omitempty"`
	// Figures are the parts of the result that the condition names.
	Figures []Figure `json:"figures,omitempty"`
	// Result is the start of the response. Only the first release stored it; it is no longer written or shown.
	Result string `json:"result,omitempty"`
}

// InvariantKind says when an invariant's condition must be true.
type InvariantKind string

// The kinds of invariant. Both are evaluated whenever an action's `set` argument changes a client's state.
const (
	Always    InvariantKind = "always"
	Sometimes InvariantKind = "sometimes"
)

// InvariantKey identifies an invariant, also across the revisions of a run.
type InvariantKey struct {
	Name string `json:"name"`
	// Client is the name of the client block that declares the invariant.
	Client string        `json:"client"`
	Kind   InvariantKind `json:"kind"`
}

// Compare orders invariants by name.
func (k InvariantKey) Compare(other InvariantKey) int {
	return cmp.Or(cmp.Compare(k.Name, other.Name), cmp.Compare(k.Client, other.Client), cmp.Compare(k.Kind, other.Kind))
}

// Invariant is an invariant as the configuration declares it.
type Invariant struct {
	InvariantKey
	Condition string `json:"condition"`
	// Removed is set if a later apply removed the invariant while the run was in progress.
	Removed bool `json:"removed,omitempty"`
}

// Violation records a state change after which an Always invariant was false, or any invariant failed to evaluate.
type Violation struct {
	// Condition is the source text at that time. A later apply may have changed it.
	Condition string `json:"condition"`
	// Population is empty for a shared client. With ClientID and Seed, it determines the client's random draws.
	Population string `json:"population"`
	ClientID   int64  `json:"client_id"`
	Session    int64  `json:"session"`
	Seed       int64  `json:"seed"`
	// At is on the run's clock.
	At     time.Duration `json:"at_ns"`
	Action string        `json:"action"`
	Error  string        `json:"error,omitempty"`
	State  []ValueChange `json:"state"`
}

// ValueChange is one state value before and after a change, as JSON text that is masked and may be truncated.
type ValueChange struct {
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
	// Changed compares the real values. Before and After may be equal even when it is set.
	Changed bool `json:"changed"`
}

// InvariantResult is an invariant's verdict, with the evidence for it.
type InvariantResult struct {
	Invariant
	Verdict Verdict `json:"verdict"`
	// Checked counts the evaluations, Held those that were true, and Violated the violations.
	Checked    int64       `json:"checked"`
	Held       int64       `json:"held"`
	Violated   int64       `json:"violated"`
	Violations []Violation `json:"violations"` // the earliest few
}

// VerdictInPhase returns the verdict to show in a phase. A Sometimes invariant can still pass until the run has ended.
func (r InvariantResult) VerdictInPhase(p Phase) Verdict {
	if r.Verdict == Failed && r.Violated == 0 && !p.Ended() {
		return Pending
	}
	return r.Verdict.InPhase(p)
}

// mergeInvariants returns the later invariants and the removed Always ones, whose violations still count. A removed
// Sometimes invariant can no longer become true, and is dropped.
func mergeInvariants(earlier, later []Invariant) []Invariant {
	merged := slices.Clone(later)
	for _, old := range earlier {
		hasSameKey := func(i Invariant) bool { return i.InvariantKey == old.InvariantKey }
		if old.Kind == Always && !slices.ContainsFunc(later, hasSameKey) {
			old.Removed = true
			merged = append(merged, old)
		}
	}
	slices.SortFunc(merged, func(a, b Invariant) int { return a.Compare(b.InvariantKey) })
	return merged
}

// ListOverdue gives each key its count, and sorts them.
func ListOverdue(counts map[Overdue]int64) (overdue []Overdue) {
	for key, count := range counts {
		key.Count = count
		overdue = append(overdue, key)
	}
	slices.SortFunc(overdue, func(a, b Overdue) int {
		return cmp.Or(cmp.Compare(a.Window, b.Window), cmp.Compare(a.Population, b.Population),
			cmp.Compare(a.Route, b.Route), cmp.Compare(a.Action, b.Action))
	})
	return overdue
}
