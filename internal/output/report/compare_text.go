package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
)

// figure is a difference with the way that it is written.
type figure struct {
	Difference
	name  string
	write func(*float64) string
}

func (d Differences) figures() []figure {
	number := func(v *float64) string { return termfmt.Number(*v) }
	return []figure{
		{d.Count, "count", number}, {d.PerSecond, "rate/s", number}, {d.ErrorRate, "errors", percent},
		{d.InterruptedRate, interruptedColumn, percent},
		{d.P50, "p50", termfmt.Millis}, {d.P95, "p95", termfmt.Millis}, {d.P99, "p99", termfmt.Millis},
	}
}

const interruptedColumn = "interrupted"

// columns leaves out that of interrupted attempts if neither run had any.
func (c *Comparison) columns(d Differences) []figure {
	above0 := func(v *float64) bool { return v != nil && *v > 0 }
	if all := c.Total.InterruptedRate; above0(all.A) || above0(all.B) {
		return d.figures()
	}
	return slices.DeleteFunc(d.figures(), func(f figure) bool { return f.name == interruptedColumn })
}

// Text returns the comparison for people, led by its result if it has one.
func (c Comparison) Text(color bool) string {
	p := &page{Palette: termfmt.New(color)}
	p.conclusion(&c)
	p.side("A", c.A)
	p.side("B", c.B)
	header := []string{"Actions", ""}
	for _, f := range c.columns(c.Total) {
		header = append(header, f.name)
	}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(c.Actions)) {
		rows = append(rows, p.differenceRows(termfmt.Safe(name), c.columns(c.Actions[name]))...)
	}
	if len(c.Actions) != 1 || len(c.OnlyInA)+len(c.OnlyInB) > 0 {
		rows = append(rows, p.differenceRows(p.Bold("(all)"), c.columns(c.Total))...)
	}
	p.table(table{header: header, rows: rows})
	p.remarks("Only in A", c.OnlyInA)
	p.remarks("Only in B", c.OnlyInB)
	p.remarks("Not judged, with too few samples", listed(c.found(TooFew)))
	p.remarks("Doubts", c.Doubts)
	return p.String()
}

func (p *page) conclusion(c *Comparison) {
	if c.FailOver == nil {
		return
	}
	lead, limit := strings.ToUpper(string(c.Result))+"  ", termfmt.Number(*c.FailOver*100)+"%"
	switch c.Result {
	case Regressed:
		var grounds []string
		if worse := listed(c.found(Regressed)); len(worse) > 0 {
			grounds = append(grounds, "worse by over "+limit+": "+strings.Join(worse, "; "))
		}
		if c.newlyFailed() {
			grounds = append(grounds, "run B failed, where A passed: "+c.B.Reason)
		}
		p.hang(p.Bold(p.Bad(lead)), strings.Join(grounds, ". Also, "), plain)
	case Passed:
		p.hang(p.Bold(p.Good(lead)), "no judged figure is worse by over "+limit+" and beyond noise", plain)
	default:
		p.hang(p.Bold(p.Warn(lead)), "these runs cannot show that nothing regressed; see the doubts", plain)
	}
	p.line("")
}

func (p *page) side(letter string, s ComparedRun) {
	text := fmt.Sprintf("simulation.%s, run %s, %s, %s", s.Simulation, s.Run, s.Result, span(s.DurationS))
	if s.Window != nil {
		text += " from " + span(s.Window.AfterS)
	}
	p.hang(p.Bold(letter)+"  ", text, plain)
}

func (p *page) differenceRows(name string, figures []figure) [][]string {
	a, b, changes := []string{name, p.Faint("A")}, []string{"", p.Faint("B")}, []string{"", ""}
	for _, f := range figures {
		cell := change(f.Difference)
		switch f.Verdict {
		case Regressed:
			cell = p.Bad("✗ " + cell)
		case Inconclusive:
			cell = p.Warn("? " + cell)
		default:
			cell = p.Faint(cell)
		}
		a, b, changes = append(a, f.write(f.A)), append(b, f.write(f.B)), append(changes, cell)
	}
	return [][]string{a, b, changes}
}

func change(d Difference) string {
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

func listed(figures map[string][]string) []string {
	return each(slices.Sorted(maps.Keys(figures)), func(action string) string { return action + " (" + strings.Join(figures[action], ", ") + ")" })
}

func (p *page) remarks(title string, lines []string) {
	if len(lines) > 0 {
		p.heading(title)
	}
	for _, line := range lines {
		p.hang("  ", line, p.Warn)
	}
}
