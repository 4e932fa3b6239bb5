package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// textWidth is in columns. Only a name that is itself longer exceeds it.
const textWidth = 80

const gapsTitle = "Gaps, in which load was not sent or not counted"

// Text returns the summary for a terminal: the result first, then the checks and the figures. It ends in a newline.
func (r Report) Text(color bool) string {
	w := &textWriter{Palette: termfmt.New(color)}
	w.result(&r)
	w.guardrails(&r)
	w.thresholds(r.thresholdResults)
	w.invariants(r.InvariantResults)
	w.faults(r.Faults)
	w.actions(&r.Metrics)
	w.forecast(r.Forecast)
	w.routes(r.Metrics.Route)
	w.times(&r.Metrics)
	w.bytes(&r.Metrics)
	w.timings(r.Metrics.Timing)
	w.counters(r.Metrics.Counter)
	w.behaviors(r.Metrics.Behavior)
	w.coverage(&r)
	w.sessions(&r.Metrics)
	w.queues(r.Metrics.Queue)
	w.outcomes(r.Metrics.Outcome)
	w.measures(r.Metrics.Measure)
	w.apart(r.Metrics.Apart)
	w.revisions(r.Revisions)
	w.gaps(r.Gaps)
	w.problems(r.Problems)
	w.notes(r.Notes)
	return w.String()
}

// InvariantsText returns only the Invariants section, or "" if there are none. The results cover less than a whole run,
// so an invariant that has not been checked, or has not come true, is shown as pending.
func InvariantsText(results []state.InvariantResult, palette termfmt.Palette) string {
	w := &textWriter{Palette: palette}
	w.invariants(mapSlice(results, func(r state.InvariantResult) Invariant { return newInvariant(r, state.Running) }))
	return w.String()
}

// textWriter accumulates a text report. It has a method for each section, which writes nothing if the section is empty.
type textWriter struct {
	strings.Builder
	termfmt.Palette
}

func (w *textWriter) line(s string) { w.WriteString(strings.TrimRight(s, " ") + "\n") }

// heading starts a section, unless that has no items.
func (w *textWriter) heading(title string, items int) {
	if items > 0 {
		w.line("\n" + w.Bold(title))
	}
}

// wrap writes prefix and then text, which it escapes, styles and wraps with a hanging indent.
func (w *textWriter) wrap(prefix, text string, style func(string) string) {
	const minWidth = 30
	for _, line := range termfmt.Wrap(termfmt.Safe(text), max(textWidth-termfmt.Width(prefix), minWidth)) {
		w.line(prefix + style(strings.TrimRight(line, " ")))
		prefix = spacesAsWideAs(prefix)
	}
}

func spacesAsWideAs(s string) string { return strings.Repeat(" ", termfmt.Width(s)) }

func unstyled(s string) string { return s }

// verdictMark returns the indented mark that precedes a check, and the style of its details.
func (w *textWriter) verdictMark(v state.Verdict) (mark string, style func(string) string) {
	switch v {
	case state.Passed:
		return "  " + w.Good("✓") + " ", w.Faint
	case state.Failed, state.NoData:
		return "  " + w.Bad("✗") + " ", w.Bad
	default:
		return "  " + w.Faint("-") + " ", w.Faint
	}
}

// check writes a check's verdict and title, and its details below.
func (w *textWriter) check(v state.Verdict, title string, details ...string) {
	mark, style := w.verdictMark(v)
	w.wrap(mark, title, unstyled)
	for _, line := range details {
		w.wrap("    ", line, style)
	}
}

func (w *textWriter) result(r *Report) {
	style := w.Warn
	switch r.Result {
	case state.ResultPassed:
		style = w.Good
	case state.ResultFailed:
		style = w.Bad
	default:
	}
	label := termfmt.Safe(strings.ToUpper(string(r.Result))) + "  "
	indent := spacesAsWideAs(label)
	w.line(w.Bold(style(label)) + w.Bold("simulation."+termfmt.Safe(r.Simulation)))
	if r.Reason != "" {
		w.wrap(indent, r.Reason, style)
	}
	if r.Halt != nil {
		w.wrap(indent, r.Halt.Attribution(), style)
	}
	if r.Window != nil {
		w.wrap(indent, r.Window.describe(), w.Warn)
	}
	w.wrap(indent, r.totalsSummary(), unstyled)
	if destination := r.Where(); destination != "" {
		w.wrap(indent, destination, unstyled)
	}
	w.wrap(indent, fmt.Sprintf("run %s, seed %d", r.Run, r.Seed), w.Faint)
	if r.StartedAt != nil {
		w.wrap(indent, "started "+r.StartedAt.Format("2006-01-02 15:04:05 MST"), w.Faint)
	}
}

// guardrails lists the breaches, and then the guardrails whose verdict no listed breach explains.
func (w *textWriter) guardrails(r *Report) {
	const maxListed = 10
	w.heading("Guardrails", len(r.Breaches)+len(r.GuardrailResults))
	listed, hidden := slices.Clone(r.Breaches), max(len(r.Breaches)-maxListed, 0)
	if hidden > 0 {
		listed = slices.Delete(listed, 1, 1+hidden) // the first and the latest ones stay
	}
	w.breaches(listed, hidden)
	for _, g := range r.GuardrailResults {
		isListed := slices.ContainsFunc(listed, func(b Breach) bool { return b.Guardrail == g.Name })
		if title := g.Name + ": " + oneLine(g.Condition); g.Verdict == state.Passed {
			w.check(g.Verdict, title)
		} else if g.Verdict != state.Failed || !isListed {
			w.check(g.Verdict, title, g.Summary)
		}
	}
}

func (w *textWriter) breaches(listed []Breach, hidden int) {
	for _, b := range listed {
		title := b.Guardrail + " " + b.headline()
		if b.UntilS != nil {
			title += "; the breach ended at " + formatSeconds(*b.UntilS)
		}
		w.check(state.Failed, title)
		w.wrap("    ", oneLine(b.Condition), unstyled)
		for _, line := range b.details {
			w.wrap("    ", line, w.Bad)
		}
	}
	if hidden > 0 {
		w.wrap("  ", "and "+Pluralize(int64(hidden), "other breach", "other breaches")+", in `simload report -json`", w.Faint)
	}
}

// defaultThresholdText replaces the condition of a default threshold that has passed.
var defaultThresholdText = map[string]string{
	"metrics.error_rate <= 0.01":                     "at most 1% of actions failed",
	"metrics.sessions.failure_rate <= 0.01":          "at most 1% of sessions failed",
	"metrics.sessions.behavior_failure_rate <= 0.01": "at most 1% of sessions failed other than by a failed action",

	"metrics.sessions.dropped == 0 && metrics.sessions.shortfall <= 0.01": "the load that was asked for was sent",
}

func (w *textWriter) thresholds(results []state.ThresholdResult) {
	w.heading("Thresholds", len(results))
	width := 0
	for _, t := range results {
		width = max(width, termfmt.Width(termfmt.Safe(t.Name)))
	}
	for _, t := range results {
		mark, style := w.verdictMark(t.Verdict)
		prefix := mark + termfmt.Pad(termfmt.Safe(t.Name), width) + "  "
		text := defaultThresholdText[t.Condition]
		if text != "" && t.Verdict == state.Passed && t.Window == (state.Window{}) {
			w.wrap(prefix, text, unstyled)
			continue
		}
		w.wrap(prefix, oneLine(t.Condition), unstyled)
		for _, line := range conditionDetails(t) {
			w.wrap(spacesAsWideAs(prefix), line, style)
		}
	}
}

func (w *textWriter) invariants(invariants []Invariant) {
	w.heading("Invariants", len(invariants))
	for _, inv := range invariants {
		w.check(inv.Verdict, inv.Name+" of client."+inv.Client+": "+inv.statement(), inv.Summary)
		for _, v := range inv.Violations {
			w.wrap("    ", v.Summary, unstyled)
			for _, s := range v.State {
				if s.Changed {
					w.wrap("      ", stateLine(s), w.Warn)
				} else {
					w.wrap("      ", stateLine(s), w.Faint)
				}
			}
		}
	}
}

func (w *textWriter) faults(faults []Fault) {
	w.heading("Faults", len(faults))
	for _, f := range faults {
		w.check(f.Verdict, f.summary(), f.Outcome)
	}
}

func (w *textWriter) coverage(r *Report) {
	const maxListed = 5
	if r.Coverage.Steps.Total == 0 {
		return
	}
	w.heading("Coverage", r.Coverage.Steps.Total)
	w.wrap("  ", r.coverageSummary(), unstyled)
	names, prefix := unreachedNames(r.Coverage), "  never  "
	if len(names) > maxListed+1 {
		names = append(names[:maxListed], fmt.Sprintf("and %d more, which report -json lists", len(names)-maxListed))
	}
	for _, name := range names {
		w.wrap(prefix, name, w.Faint)
		prefix = spacesAsWideAs(prefix)
	}
}

func (w *textWriter) revisions(revisions []Revision) {
	w.heading("Changed while running", len(revisions))
	for _, v := range revisions {
		w.wrap("  at "+formatSeconds(v.AtS)+": ", v.headline(), unstyled)
		for _, line := range v.Details() {
			w.wrap("    ", line, w.Faint)
		}
	}
}

func (w *textWriter) gaps(gaps []Gap) {
	w.heading(gapsTitle, len(gaps))
	for _, g := range gaps {
		w.wrap("  "+g.describe()+": ", g.Reason, w.Warn)
	}
}

func (w *textWriter) problems(problems []metrics.Problem) {
	for _, group := range groupProblems(problems) {
		w.heading(group.title, len(group.problems))
		for _, problem := range group.problems {
			width := len(termfmt.Count(group.problems[0].Count)) // the most frequent comes first
			prefix := "  " + w.Bad(fmt.Sprintf("%*s", width, termfmt.Count(problem.Count))) + "  "
			w.wrap(prefix, problem.Kind+" in "+problemActions(problem)+problemTimes(problem), unstyled)
			if problem.Message != "" {
				w.wrap(spacesAsWideAs(prefix), problem.Message, w.Faint)
			}
		}
	}
}

func (w *textWriter) notes(notes []Note) {
	w.heading("Notes", len(notes))
	for _, n := range notes {
		if n.Kind == Uncorrected {
			w.wrap("  - ", n.Text, w.Faint)
		} else {
			w.wrap("  "+w.Warn("!")+" ", n.Text, w.Warn)
		}
	}
}
