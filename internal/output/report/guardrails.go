package report

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/output/junit"
	"github.com/simload/simload/internal/state"
)

// Guardrail is the verdict on one over the whole run, with its grounds.
type Guardrail struct {
	Name      string             `json:"name"`
	Condition string             `json:"condition"`
	OnBreach  state.BreachAction `json:"on_breach"`
	Verdict   state.Verdict      `json:"verdict"`
	// Summary is for people, and may be reworded.
	Summary string `json:"summary"`
}

// addGuardrails leaves out a guardrail of which the run's record does not say how it fared.
func (r *Report) addGuardrails(run *state.Run) {
	r.Guardrails, r.GuardrailResults = map[string]state.Verdict{}, []Guardrail{}
	for _, reading := range run.Guardrails {
		verdict := run.GuardrailVerdict(reading)
		if verdict == "" {
			continue
		}
		r.Guardrails[reading.Name] = verdict
		r.GuardrailResults = append(r.GuardrailResults, Guardrail{
			Name: reading.Name, Condition: reading.Condition, OnBreach: reading.OnBreach,
			Verdict: verdict, Summary: GuardrailSummary(run, reading),
		})
	}
}

// GuardrailSummary says in words how a guardrail has fared over the whole run.
func GuardrailSummary(run *state.Run, g state.GuardrailStatus) string {
	figures := grounds(state.ThresholdResult{Condition: g.Condition, Figures: g.Figures})
	switch run.GuardrailVerdict(g) {
	case state.Passed:
		return "held each time that it was judged"
	case state.Pending:
		return "pending: it has had too little to judge so far"
	case state.Failed:
		if run.Breached(g.Name) {
			return "was breached"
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

// unbreached returns the guardrails that no entry of Breaches speaks for.
func (r *Report) unbreached() []Guardrail {
	return slices.DeleteFunc(slices.Clone(r.GuardrailResults), func(g Guardrail) bool {
		return g.Verdict == state.Failed && len(r.breachesOf(g.Name)) > 0
	})
}

func (r *Report) breachesOf(guardrail string) []Breach {
	return slices.DeleteFunc(slices.Clone(r.Breaches), func(b Breach) bool { return b.Guardrail != guardrail })
}

func (p *page) guardrails(r *Report) {
	others := r.unbreached()
	if len(r.Breaches)+len(others) == 0 {
		return
	}
	p.heading("Guardrails")
	p.breaches(r.Breaches)
	for _, g := range others {
		mark, paint := p.sign(g.Verdict)
		p.hang("  "+mark+" ", g.Name+": "+oneLine(g.Condition), plain)
		if g.Verdict != state.Passed {
			p.hang("    ", g.Summary, paint)
		}
	}
}

// guardrailItems lists each guardrail's verdict in Markdown.
func (r *Report) guardrailItems() []string {
	return each(r.GuardrailResults, func(g Guardrail) string {
		return emoji(g.Verdict) + " " + code(g.Name) + ": " + code(oneLine(g.Condition)) + "\n  - " + code(g.Summary)
	})
}

func (r *Report) guardrailCase(g Guardrail) junit.Case {
	lines := append([]string{oneLine(g.Condition)}, each(r.breachesOf(g.Name), Breach.Sentence)...)
	cause := junit.Cause{Message: termfmt.Safe(g.Summary), Detail: strings.Join(each(lines, termfmt.Safe), "\n")}
	return r.checkCase("guardrail."+termfmt.Safe(g.Name), g.Verdict, cause)
}
