package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
)

// comparedFigure is one column of the comparison's table.
type comparedFigure struct {
	Difference
	name   string
	format func(*float64) string
}

func (d Differences) figures() []comparedFigure {
	number := func(v *float64) string { return termfmt.Number(*v) }
	return []comparedFigure{
		{d.Count, "count", number}, {d.PerSecond, "rate/s", number}, {d.ErrorRate, "errors", formatPercent},
		{d.InterruptedRate, interruptedColumn, formatPercent},
		{d.P50, "p50", termfmt.Millis}, {d.P95, "p95", termfmt.Millis}, {d.P99, "p99", termfmt.Millis},
	}
}

const interruptedColumn = "interrupted"

// columns returns the figures to show. It leaves out interrupted attempts if neither run had any.
func (c *Comparison) columns(d Differences) []comparedFigure {
	above0 := func(v *float64) bool { return v != nil && *v > 0 }
	if all := c.Total.InterruptedRate; above0(all.A) || above0(all.B) {
		return d.figures()
	}
	return slices.DeleteFunc(d.figures(), func(f comparedFigure) bool { return f.name == interruptedColumn })
}

// Text returns the comparison for a terminal, starting with its result if it has one.
func (c Comparison) Text(color bool) string {
	w := &textWriter{Palette: termfmt.New(color)}
	w.compareResult(&c)
	w.comparedRun("A", c.A)
	w.comparedRun("B", c.B)
	header := []string{"Actions", ""}
	for _, f := range c.columns(c.Total) {
		header = append(header, f.name)
	}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(c.Actions)) {
		rows = append(rows, w.differenceRows(termfmt.Safe(name), c.columns(c.Actions[name]))...)
	}
	if len(c.Actions) != 1 || len(c.OnlyInA)+len(c.OnlyInB) > 0 {
		rows = append(rows, w.differenceRows(w.Bold("(all)"), c.columns(c.Total))...)
	}
	w.table(table{header: header, rows: rows})
	w.warningList("Only in A", c.OnlyInA)
	w.warningList("Only in B", c.OnlyInB)
	w.warningList("Not judged, with too few samples", listByAction(c.figuresWith(TooFew)))
	w.warningList("Doubts", c.Doubts)
	return w.String()
}

func (w *textWriter) compareResult(c *Comparison) {
	if c.FailOver == nil {
		return
	}
	label, limit := strings.ToUpper(string(c.Result))+"  ", termfmt.Number(*c.FailOver*100)+"%"
	switch c.Result {
	case Regressed:
		var reasons []string
		if worse := listByAction(c.figuresWith(Regressed)); len(worse) > 0 {
			reasons = append(reasons, "worse by over "+limit+": "+strings.Join(worse, "; "))
		}
		if c.newlyFailed() {
			reasons = append(reasons, "run B failed, where A passed: "+c.B.Reason)
		}
		w.wrap(w.Bold(w.Bad(label)), strings.Join(reasons, ". Also, "), unstyled)
	case Passed:
		w.wrap(w.Bold(w.Good(label)), "no judged figure is worse by over "+limit+" and beyond noise", unstyled)
	default:
		w.wrap(w.Bold(w.Warn(label)), "these runs cannot show that nothing regressed; see the doubts", unstyled)
	}
	w.line("")
}

func (w *textWriter) comparedRun(letter string, s ComparedRun) {
	text := fmt.Sprintf("simulation.%s, run %s, %s, %s", s.Simulation, s.Run, s.Result, formatSeconds(s.DurationS))
	if s.Window != nil {
		text += " from " + formatSeconds(s.Window.AfterS)
	}
	w.wrap(w.Bold(letter)+"  ", text, unstyled)
}

func (w *textWriter) differenceRows(name string, figures []comparedFigure) [][]string {
	a, b, changes := []string{name, w.Faint("A")}, []string{"", w.Faint("B")}, []string{"", ""}
	for _, f := range figures {
		cell := formatChange(f.Difference)
		switch f.Verdict {
		case Regressed:
			cell = w.Bad("✗ " + cell)
		case Inconclusive:
			cell = w.Warn("? " + cell)
		default:
			cell = w.Faint(cell)
		}
		a, b, changes = append(a, f.format(f.A)), append(b, f.format(f.B)), append(changes, cell)
	}
	return [][]string{a, b, changes}
}

func formatChange(d Difference) string {
	switch {
	case d.A == nil || d.B == nil:
		return "-"
	case d.Change == nil:
		return "from 0"
	case *d.Change == 0:
		return "same"
	case *d.Change < 0:
		return "-" + termfmt.Number(math.Abs(*d.Change)*100) + "%"
	}
	return "+" + termfmt.Number(*d.Change*100) + "%"
}

// listByAction returns an entry such as "buy (p95, p99)" for each action.
func listByAction(figures map[string][]string) []string {
	return mapSlice(slices.Sorted(maps.Keys(figures)), func(action string) string {
		return action + " (" + strings.Join(figures[action], ", ") + ")"
	})
}

func (w *textWriter) warningList(title string, lines []string) {
	w.heading(title, len(lines))
	for _, line := range lines {
		w.wrap("  ", line, w.Warn)
	}
}
