package report

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/simload/simload/internal/state"
)

// Guardrail is a guardrail's verdict over the whole run.
type Guardrail struct {
	Name      string             `json:"name"`
	Condition string             `json:"condition"`
	OnBreach  state.BreachAction `json:"on_breach"`
	Verdict   state.Verdict      `json:"verdict"`
	// Summary is for people, and may be reworded.
	Summary string `json:"summary"`
}

// addGuardrails skips a guardrail whose verdict cannot be derived from the run's record.
func (r *Report) addGuardrails(run *state.Run) {
	r.Guardrails, r.GuardrailResults = map[string]state.Verdict{}, []Guardrail{}
	for _, g := range run.AllGuardrails() {
		if verdict := run.GuardrailVerdict(g); verdict != "" {
			r.Guardrails[g.Name] = verdict
			result := Guardrail{g.Name, g.Condition, g.OnBreach, verdict, GuardrailSummary(run, g)}
			r.GuardrailResults = append(r.GuardrailResults, result)
		}
	}
}

// GuardrailSummary explains a guardrail's verdict over the whole run.
func GuardrailSummary(run *state.Run, g state.GuardrailStatus) string {
	figures := conditionDetails(state.ThresholdResult{Condition: g.Condition, Figures: g.Figures})
	switch run.GuardrailVerdict(g) {
	case state.Passed:
		return "held each time that it was judged"
	case state.Pending:
		if g.Error != "" {
			return "pending: it could not be judged so far: " + g.Error
		}
		return "pending: it has had too little to judge so far"
	case state.Failed:
		if run.Breached(g.Name) {
			return breachSummary(run, g)
		}
		return strings.Join(slices.Insert(figures, 0, "false at the end of the run"), "; ")
	case state.NoData:
		if g.Error != "" {
			return "never judged: " + g.Error
		}
		empty := slices.DeleteFunc(figures, func(line string) bool { return !strings.HasSuffix(line, noSamples) })
		if len(empty) > 0 {
			return "never judged: " + strings.Join(empty, "; ")
		}
		return "never judged: the run ended before it had anything to judge"
	}
	return ""
}

// breachSummary says when and why a guardrail's latest breach began, and what has become of the guardrail.
func breachSummary(run *state.Run, g state.GuardrailStatus) string {
	var latest state.Breach
	for _, b := range run.Breaches {
		if b.Guardrail == g.Name {
			latest = b
		}
	}
	summary := "was breached at " + formatSeconds(Seconds(latest.At))
	if latest.Error != "" {
		summary += " because it could not be judged"
	}
	if details := NewBreach(latest).details; len(details) > 0 {
		summary += " (" + strings.Join(details, "; ") + ")"
	}
	switch {
	case !slices.ContainsFunc(run.Guardrails, func(now state.GuardrailStatus) bool { return now.Name == g.Name }):
		summary += ", and an apply has since removed it"
	case latest.Condition != g.Condition || latest.OnBreach != g.OnBreach:
		summary += ", and an apply has since changed it"
	case latest.Until > 0:
		summary += ", and recovered at " + formatSeconds(Seconds(latest.Until))
	}
	return summary
}

// Breach is an interval in which a guardrail's condition was false.
type Breach struct {
	Guardrail string             `json:"guardrail"`
	OnBreach  state.BreachAction `json:"on_breach"`
	AtS       float64            `json:"at_s"`
	// UntilS is nil if the condition did not become true again.
	UntilS    *float64 `json:"until_s"`
	Condition string   `json:"condition"`
	// Figures are the values that the condition read, by path. The response to a probe is a string.
	Figures map[string]json.RawMessage `json:"figures"`
	Overdue int64                      `json:"overdue"`
	Error   string                     `json:"error,omitempty"`

	details []string
}

// NewBreach converts a stored breach for a report.
func NewBreach(from state.Breach) Breach {
	b := Breach{
		Guardrail: from.Guardrail, OnBreach: from.OnBreach, AtS: Seconds(from.At), Condition: from.Condition,
		Figures: map[string]json.RawMessage{}, Overdue: from.Overdue, Error: from.Error,
		details: conditionDetails(state.ThresholdResult{Condition: from.Condition, Figures: from.Figures, Error: from.Error}),
	}
	if from.Until > 0 {
		b.UntilS = new(Seconds(from.Until))
	}
	for _, f := range from.Figures {
		text := json.RawMessage(f.Value)
		if f.Path == "result" || !json.Valid(text) {
			text, _ = json.Marshal(f.Value) // a string cannot fail
		}
		b.Figures[f.Path] = text
	}
	if b.Overdue > 0 {
		const overdue = " in flight for longer than the window counted as failed"
		b.details = append(b.details, Pluralize(b.Overdue, "action", "actions")+overdue)
	}
	return b
}

var breachEffects = map[state.BreachAction]string{
	state.OnBreachHalt:   "halted the workspace",
	state.OnBreachDrain:  "drained the run",
	state.OnBreachHold:   "froze the curves",
	state.OnBreachNotify: "left the load as it was",
}

func (b Breach) headline() string {
	return "broke at " + formatSeconds(b.AtS) + " and " + breachEffects[b.OnBreach]
}

// Sentence says on one line which guardrail was breached, when and why.
func (b Breach) Sentence() string {
	sentence := "guardrail " + b.Guardrail + " " + b.headline()
	if len(b.details) > 0 {
		sentence += ": " + strings.Join(b.details, "; ")
	}
	return sentence
}

// Details returns lines that say why the guardrail was breached.
func (b Breach) Details() []string { return b.details }

func (r *Report) breachesOf(guardrail string) []Breach {
	return slices.DeleteFunc(slices.Clone(r.Breaches), func(b Breach) bool { return b.Guardrail != guardrail })
}
