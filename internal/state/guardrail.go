package state

import (
	"slices"
	"time"
)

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
