package report

import (
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// shownItems bounds a list, to keep a comment short.
const shownItems = 10

// markdown is a page without colour or wrapping.
type markdown struct{ page }

// Markdown writes a summary for a pull request, in GitHub's dialect.
func (r Report) Markdown(w io.Writer) error {
	var m markdown
	m.verdict(&r)
	m.list("Thresholds", each(r.judgements, thresholdItem), len(r.judgements))
	m.list("Invariants", each(r.InvariantResults, findingItem), len(r.InvariantResults))
	m.list("Guardrails", r.guardrailItems(), len(r.GuardrailResults))
	m.list("Breaches", each(r.Breaches, func(b Breach) string { return prose(b.Sentence()) }), shownItems)
	m.list("Faults", each(r.Faults, faultItem), len(r.Faults))
	m.figures("Action", r.Metrics.Action, &r.Metrics.Figures)
	m.forecast(r.Forecast)
	routes := map[string]metrics.Figures{}
	for name, route := range r.Metrics.Route {
		routes[name] = route.Figures
	}
	m.figures("Route", routes, nil)
	m.coverage(&r)
	m.list("Errors", each(r.Problems, problemItem), shownItems)
	failures := r.Metrics.Sessions.Failures
	m.list("Failed sessions", each(byCount(failures), func(reason string) string { return termfmt.Count(failures[reason]) + " × " + code(reason) }), shownItems)
	m.list("Gaps, in which load was not sent or not counted", each(r.Gaps, func(g Gap) string {
		return "at " + span(g.AtS) + " for " + span(g.ForS) + ": " + prose(g.Reason)
	}), shownItems)
	m.list("Notes", each(r.Notes, func(n Note) string { return prose(n.Text) }), len(r.Notes))
	_, err := io.WriteString(w, m.String())
	return err
}

func (m *markdown) verdict(r *Report) {
	m.line(fmt.Sprintf("### %s %s %s", mark(r.Result == state.ResultPassed, r.Result == state.ResultFailed), code("simulation."+r.Simulation), r.Result))
	if r.Reason != "" {
		m.line("\nReason: " + prose(r.Reason))
	}
	if r.Halt != nil {
		m.line("\n" + code(r.Halt.Attribution()))
	}
	m.line(fmt.Sprintf("\n%s. Run %s, seed %d.", r.extent(), code(r.Run), r.Seed))
	if r.Window != nil {
		m.line("\n" + r.Window.sentence())
	}
}

func mark(passed, failed bool) string {
	switch {
	case passed:
		return "✅"
	case failed:
		return "❌"
	}
	return "⚠️"
}

func thresholdItem(j state.ThresholdResult) string {
	item := emoji(j.Verdict) + " " + code(j.Name) + ": " + code(oneLine(j.Condition))
	for _, line := range grounds(j) {
		item += "\n  - " + code(line)
	}
	return item
}

func problemItem(p metrics.Problem) string {
	item := termfmt.Count(p.Count) + " × " + code(p.Kind) + " in " + code(someOf(p.Actions))
	if p.Message != "" {
		item += ": " + code(p.Message)
	}
	return item
}

func each[T, I any](all []T, item func(T) I) (items []I) {
	for _, one := range all {
		items = append(items, item(one))
	}
	return items
}

func (m *markdown) list(title string, items []string, most int) {
	if len(items) == 0 {
		return
	}
	m.line("\n**" + title + "**\n")
	for _, item := range items[:min(len(items), most)] {
		m.line("- " + item)
	}
	if len(items) > most {
		m.line(fmt.Sprintf("- and %d more", len(items)-most))
	}
}

func (m *markdown) figures(title string, named map[string]metrics.Figures, total *metrics.Figures) {
	if len(named) == 0 {
		return
	}
	row := func(name string, cells []string) { m.line("| " + name + " | " + strings.Join(cells, " | ") + " |") }
	header := actionHeader(title)[1:]
	m.line("")
	row(title, header)
	m.line("|---|" + strings.Repeat("--:|", len(header)))
	for _, name := range slices.Sorted(maps.Keys(named)) {
		row(strings.ReplaceAll(code(name), "|", `\|`), m.actionCells(named[name])) // a table is split before code is seen
	}
	if total != nil && len(named) > 1 {
		row("**all**", m.actionCells(*total))
	}
}

// code is the one form in which GitHub finds no markup, link or mention in outside text.
func code(s string) string {
	s = termfmt.Safe(s)
	fence := "`"
	for strings.Contains(s, fence) {
		fence += "`"
	}
	if fence != "`" || s == "" {
		s = " " + s + " "
	}
	return fence + s + fence
}

var plainSentence = regexp.MustCompile(`^\pL[\pL\d_ .,:;()%'-]*$`)

// prose is for simload's own sentences, which may quote outside text.
func prose(s string) string {
	if plainSentence.MatchString(s) && !strings.Contains(s, "www.") && !strings.Contains(s, " _") {
		return s
	}
	return code(s)
}
