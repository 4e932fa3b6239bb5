package report

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// maxListItems bounds the lists that can grow long, to keep a pull request comment short.
const maxListItems = 10

// markdownWriter embeds a textWriter without color, to reuse its table cells.
type markdownWriter struct{ textWriter }

// Markdown writes a summary for a pull request comment, in GitHub Flavored Markdown.
func (r Report) Markdown(w io.Writer) error {
	var m markdownWriter
	m.result(&r)
	m.list("Thresholds", mapSlice(r.thresholdResults, thresholdItem), len(r.thresholdResults))
	m.list("Invariants", mapSlice(r.InvariantResults, invariantItem), len(r.InvariantResults))
	m.list("Guardrails", mapSlice(r.GuardrailResults, guardrailItem), len(r.GuardrailResults))
	m.list("Breaches", mapSlice(r.Breaches, func(b Breach) string { return escapeSentence(b.Sentence()) }), maxListItems)
	m.list("Faults", mapSlice(r.Faults, faultItem), len(r.Faults))
	m.table(actionHeader("Action"), rowsByName(r.Metrics.Action, m.actionCells))
	if len(r.Metrics.Action) > 1 {
		m.row("**all**", m.actionCells(r.Metrics.Figures))
	}
	bytes := byteRows(r.Metrics.Action)
	m.table(bytesHeader("Bytes"), bytes)
	if len(bytes) > 1 {
		m.row("**all**", byteCells(r.Metrics.Figures))
	}
	m.table(actionHeader("Counted apart, in no total"), rowsByName(apartActions(r.Metrics.Apart), m.actionCells))
	if f := r.Forecast; f.hasFigure() {
		m.table(f.header(), rowsByName(f.Action, f.cells))
		m.paragraph(f.Caveat)
	}
	routeCells := func(route metrics.GroupFigures) []string { return m.actionCells(route.Figures) }
	m.table(actionHeader("Route"), rowsByName(r.Metrics.Route, routeCells))
	m.queues(r.Metrics.Queue)
	if coverage := r.coverageSummary(); coverage != "" {
		m.paragraph("**Coverage:** " + coverage + ".")
		m.list("Never reached", mapSlice(unreachedNames(r.Coverage), inlineCode), maxListItems)
	}
	for _, group := range groupProblems(r.Problems) {
		m.list(group.title, mapSlice(group.problems, problemItem), maxListItems)
	}
	failures := r.Metrics.Sessions.Failures
	failureItem := func(reason string) string { return termfmt.Count(failures[reason]) + " × " + inlineCode(reason) }
	m.list("Failed sessions", mapSlice(keysByCount(failures), failureItem), maxListItems)
	m.list("Changed while running", mapSlice(r.Revisions, revisionItem), maxListItems)
	m.list(gapsTitle, mapSlice(r.Gaps, gapItem), maxListItems)
	m.list("Notes", mapSlice(r.Notes, func(n Note) string { return escapeSentence(n.Text) }), len(r.Notes))
	_, err := io.WriteString(w, m.String())
	return err
}

func (m *markdownWriter) result(r *Report) {
	emoji := cmp.Or(map[state.Result]string{state.ResultPassed: "✅", state.ResultFailed: "❌"}[r.Result], "⚠️")
	m.line(fmt.Sprintf("### %s %s %s", emoji, inlineCode("simulation."+r.Simulation), r.Result))
	if r.Reason != "" {
		m.paragraph("Reason: " + escapeSentence(r.Reason))
	}
	if r.Halt != nil {
		m.paragraph(inlineCode(r.Halt.Attribution()))
	}
	m.paragraph(fmt.Sprintf("%s. Run %s, seed %d.", r.totalsSummary(), inlineCode(r.Run), r.Seed))
	if r.Workspace != "" {
		hosts := cmp.Or(strings.Join(mapSlice(r.Hosts, inlineCode), ", "), "no named host")
		m.paragraph("Workspace " + inlineCode(r.Workspace) + ", against " + hosts + ".")
	}
	if r.Window != nil {
		m.paragraph(r.Window.describe())
	}
}

func verdictEmoji(v state.Verdict) string {
	return cmp.Or(map[state.Verdict]string{state.Passed: "✅", state.Failed: "❌", state.NoData: "❌"}[v], "⏳")
}

// checkItem returns the list item of a check, with a nested item for each detail.
func checkItem(v state.Verdict, title, condition string, details ...string) string {
	item := verdictEmoji(v) + " " + title + ": " + inlineCode(condition)
	for _, line := range details {
		item += "\n  - " + inlineCode(line)
	}
	return item
}

func thresholdItem(t state.ThresholdResult) string {
	return checkItem(t.Verdict, inlineCode(t.Name), oneLine(t.Condition), conditionDetails(t)...)
}

func guardrailItem(g Guardrail) string {
	return checkItem(g.Verdict, inlineCode(g.Name), oneLine(g.Condition), g.Summary)
}

// invariantItem shows only the first violation, to keep the comment short.
func invariantItem(inv Invariant) string {
	title := inlineCode(inv.Name) + " of " + inlineCode("client."+inv.Client)
	item := checkItem(inv.Verdict, title, inv.statement(), inv.Summary)
	if len(inv.Violations) > 0 {
		item += "\n  - " + inlineCode(inv.Violations[0].Summary)
		for _, s := range inv.Violations[0].State {
			item += "\n    - " + inlineCode(stateLine(s))
		}
	}
	return item
}

func faultItem(f Fault) string {
	return verdictEmoji(f.Verdict) + " " + escapeSentence(f.summary()+"; "+f.Outcome)
}

func revisionItem(v Revision) string {
	item := "at " + formatSeconds(v.AtS) + ": " + inlineCode(v.headline())
	for _, line := range v.Details() {
		item += "\n  - " + inlineCode(line)
	}
	return item
}

func gapItem(g Gap) string { return g.describe() + ": " + escapeSentence(g.Reason) }

func problemItem(p metrics.Problem) string {
	item := termfmt.Count(p.Count) + " × " + inlineCode(p.Kind) + " in " + inlineCode(problemActions(p)) + problemTimes(p)
	if p.Message != "" {
		item += ": " + inlineCode(p.Message)
	}
	return item
}

func (m *markdownWriter) paragraph(text string) {
	if text != "" {
		m.line("\n" + text)
	}
}

func (m *markdownWriter) list(title string, items []string, limit int) {
	if len(items) == 0 {
		return
	}
	m.line("\n**" + title + "**\n")
	for _, item := range items[:min(len(items), limit)] {
		m.line("- " + item)
	}
	if len(items) > limit {
		m.line(fmt.Sprintf("- and %d more", len(items)-limit))
	}
}

// table writes a table unless it has no rows. The first cell of each row is a name.
func (m *markdownWriter) table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	m.line("")
	m.row(header[0], header[1:])
	m.line("|---|" + strings.Repeat("--:|", len(header)-1))
	for _, row := range rows {
		m.row(strings.ReplaceAll(inlineCode(row[0]), "|", `\|`), row[1:]) // a pipe ends the cell even inside code
	}
}

func (m *markdownWriter) row(name string, cells []string) {
	m.line("| " + name + " | " + strings.Join(cells, " | ") + " |")
}

// inlineCode quotes untrusted text as code, the only form in which GitHub interprets no markup, link or mention.
func inlineCode(s string) string {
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

var safeSentence = regexp.MustCompile(`^\pL[\pL\d_ .,:;()%'-]*$`)

// escapeSentence is for simload's own sentences, which may quote untrusted text. It leaves harmless ones as they are.
func escapeSentence(s string) string {
	if safeSentence.MatchString(s) && !strings.Contains(s, "www.") && !strings.Contains(s, " _") {
		return s
	}
	return inlineCode(s)
}
