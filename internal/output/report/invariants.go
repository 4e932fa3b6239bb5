package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/output/junit"
	"github.com/simload/simload/internal/state"
)

// Invariant is the verdict on one, with its grounds.
type Invariant struct {
	state.Invariant
	Verdict  state.Verdict `json:"verdict"`
	Checked  int64         `json:"checked"`
	Held     int64         `json:"held"`
	Violated int64         `json:"violated"`
	// Summary says the counts in words.
	Summary string `json:"summary"`
	// Violations are the earliest few.
	Violations []Violation `json:"violations"`
}

// Violation is one set that broke an invariant.
type Violation struct {
	AtS float64 `json:"at_s"`
	// Population is empty for a shared client.
	Population string `json:"population"`
	ClientID   int64  `json:"client_id"`
	Session    int64  `json:"session"`
	Seed       int64  `json:"seed"`
	Action     string `json:"action"`
	Condition  string `json:"condition"`
	Error      string `json:"error"`
	// Summary says all that in words.
	Summary string              `json:"summary"`
	State   []state.StateChange `json:"state"`
}

// worstFirst orders the verdicts of invariants that share a name.
var worstFirst = []state.Verdict{state.Failed, state.NoData, state.Pending, state.Passed}

// addFindings gives a name the worst verdict of any client's invariant that bears it.
func (r *Report) addFindings(findings []state.InvariantResult, phase state.Phase) {
	r.InvariantResults = []Invariant{}
	for _, f := range findings {
		f.Verdict = f.VerdictInPhase(phase)
		r.InvariantResults = append(r.InvariantResults, newFinding(f))
		other, shared := r.Invariants[f.Name]
		if !shared || slices.Index(worstFirst, f.Verdict) < slices.Index(worstFirst, other) {
			r.Invariants[f.Name] = f.Verdict
		}
	}
}

func newFinding(from state.InvariantResult) Invariant {
	f := Invariant{from.Invariant, from.Verdict, from.Checked, from.Held, from.Violated, summarize(from), []Violation{}}
	for _, v := range from.Violations {
		who := "shared client." + f.Client
		if v.Population != "" {
			who = fmt.Sprintf("client %d of population.%s, session %d", v.ClientID, v.Population, v.Session)
		}
		summary := fmt.Sprintf("at %s, after action.%s: %s, seed %d", span(Seconds(v.At)), v.Action, who, v.Seed)
		if v.Condition != f.Condition {
			summary += "; the condition was then " + v.Condition
		}
		if v.Error != "" {
			summary += "; it could not be evaluated: " + v.Error
		}
		f.Violations = append(f.Violations, Violation{Seconds(v.At), v.Population, v.ClientID, v.Session, v.Seed, v.Action, v.Condition, v.Error, summary, v.State})
	}
	return f
}

func summarize(f state.InvariantResult) string {
	checks := counted(f.Checked, "check", "checks")
	switch {
	case f.Checked == 0:
		return "never checked: no client." + f.Client + " set its state"
	case f.Violated > int64(len(f.Violations)):
		return fmt.Sprintf("%s violations in %s; the first %d are kept", termfmt.Count(f.Violated), checks, len(f.Violations))
	case f.Violated > 0:
		return counted(f.Violated, "violation", "violations") + " in " + checks
	case f.Held == 0:
		return "never true in " + checks
	}
	return "true in " + termfmt.Count(f.Held) + " of " + checks
}

func (f Invariant) address() string { return "client." + f.Client + ".invariant." + f.Name }

func (f Invariant) claim() string { return string(f.Kind) + " " + f.Condition }

func stateLine(s state.StateChange) string {
	if s.Changed {
		return "state." + s.Name + ": " + s.Before + " -> " + s.After
	}
	return "state." + s.Name + ": " + s.After
}

// InvariantsText returns the part of a report that tells of invariants, which is empty without any.
// It is for less than a whole run, so one that has not been checked, or has not come true, is pending.
func InvariantsText(findings []state.InvariantResult, palette termfmt.Palette) string {
	p := &page{Palette: palette}
	p.invariants(each(findings, func(f state.InvariantResult) Invariant {
		f.Verdict = f.VerdictInPhase(state.Running)
		return newFinding(f)
	}))
	return p.String()
}

func (p *page) invariants(findings []Invariant) {
	if len(findings) > 0 {
		p.heading("Invariants")
	}
	for _, f := range findings {
		mark, paint := p.sign(f.Verdict)
		p.hang("  "+mark+" ", f.Name+" of client."+f.Client+": "+f.claim(), plain)
		p.hang("    ", f.Summary, paint)
		for _, v := range f.Violations {
			p.hang("    ", v.Summary, plain)
			for _, s := range v.State {
				if s.Changed {
					p.hang("      ", stateLine(s), p.Warn)
				} else {
					p.hang("      ", stateLine(s), p.Faint)
				}
			}
		}
	}
}

// findingItem shows only the first violation, to keep a comment short.
func findingItem(f Invariant) string {
	item := emoji(f.Verdict) + " " + code(f.Name) + " of " + code("client."+f.Client) + ": " + code(f.claim())
	item += "\n  - " + code(f.Summary)
	for _, v := range f.Violations[:min(len(f.Violations), 1)] {
		item += "\n  - " + code(v.Summary)
		for _, s := range v.State {
			item += "\n    - " + code(stateLine(s))
		}
	}
	return item
}

func (r *Report) invariantCase(f Invariant) junit.Case {
	c := junit.Case{Name: termfmt.Safe(f.address())}
	switch {
	case r.Result == state.ResultRunning && f.Violated == 0:
		c.Skipped = &junit.Cause{Message: notEnded}
	case f.Verdict != state.Passed:
		lines := []string{f.claim()}
		for _, v := range f.Violations {
			lines = slices.Concat(lines, []string{v.Summary}, each(v.State, stateLine))
		}
		c.Failure = &junit.Cause{Message: termfmt.Safe(f.Summary), Detail: strings.Join(each(lines, termfmt.Safe), "\n")}
	}
	return c
}
