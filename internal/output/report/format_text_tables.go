package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// table is a section of figures in the text format. Names are aligned left and figures right.
type table struct {
	// header begins with the section's title, and each row with its name.
	header []string
	rows   [][]string
	// pairs are titles above the last columns. Each spans two columns.
	pairs    []string
	footnote string
}

func (w *textWriter) withTotal(rows [][]string, cells []string) [][]string {
	if len(rows) < 2 {
		return rows
	}
	return append(rows, append([]string{w.Bold("(all)")}, cells...))
}

func (w *textWriter) table(t table) {
	if len(t.rows) == 0 {
		return
	}
	head := append([]string{w.Bold(t.header[0])}, mapSlice(t.header[1:], w.Faint)...)
	rows := [][]string{head}
	for _, row := range t.rows {
		rows = append(rows, append([]string{"  " + row[0]}, row[1:]...))
	}
	widths, gap := columnWidths(rows)
	w.line("")
	if len(t.pairs) > 0 {
		w.line(w.Faint(pairTitles(t.pairs, widths, gap)))
	}
	for _, row := range rows {
		line := row[0]
		if termfmt.Width(line) > widths[0] {
			w.line(line)
			line = ""
		}
		line = termfmt.Pad(line, widths[0])
		for i := 1; i < len(row); i++ {
			line += strings.Repeat(" ", gap+widths[i]-termfmt.Width(row[i])) + row[i]
		}
		w.line(line)
	}
	if t.footnote != "" {
		w.wrap("  ", t.footnote, w.Faint)
	}
}

// columnWidths fits a table into textWidth. It first narrows the gap between columns. Names that still do not fit are
// ignored for the first column's width, and get a line of their own.
func columnWidths(rows [][]string) (widths []int, gap int) {
	widths = make([]int, len(rows[0]))
	spare, gaps := textWidth, len(widths)-1
	for i := 1; i < len(widths); i++ {
		for _, row := range rows {
			widths[i] = max(widths[i], termfmt.Width(row[i]))
		}
		spare -= widths[i]
	}
	for _, row := range rows {
		if w := termfmt.Width(row[0]); w <= spare-gaps {
			widths[0] = max(widths[0], w)
		}
	}
	return widths, min(max((spare-widths[0])/gaps, 1), 3)
}

// pairTitles centres each title in a rule that spans its two columns.
func pairTitles(titles []string, widths []int, gap int) string {
	first := len(widths) - 2*len(titles)
	line := strings.Repeat(" ", widths[0])
	for _, w := range widths[1:first] {
		line += strings.Repeat(" ", gap+w)
	}
	for i, title := range titles {
		rule := max(widths[first+2*i]+gap+widths[first+2*i+1]-len(title)-2, 0)
		line += strings.Repeat(" ", gap) + strings.Repeat("─", rule/2) + " " + title + " " + strings.Repeat("─", rule-rule/2)
	}
	return strings.TrimRight(line, " ")
}

func actionHeader(title string) []string {
	return []string{title, "count", "rate/s", "errors", "p50", "p95", "p99", "max"}
}

func (w *textWriter) actions(m *metrics.Summary) {
	if len(m.Action) == 0 {
		return
	}
	w.table(table{
		header: actionHeader("Actions"), rows: w.withTotal(rowsByName(m.Action, w.actionCells), w.actionCells(m.Figures)),
		footnote: "Times are latency, counted from when each action was due.",
	})
	w.countLine(m.Refused, "action failed before it was sent, and is not in the count",
		"actions failed before they were sent, and are not in the count", w.Bad)
	w.countLine(m.Interrupted, "action was interrupted", "actions were interrupted", w.Warn)
	w.countLine(m.Skipped, "action was skipped", "actions were skipped", w.Faint)
}

func (w *textWriter) actionCells(f metrics.Figures) []string {
	errors := formatPercent(f.ErrorRate)
	if f.Failed > 0 {
		errors = w.Bad(errors)
	}
	return append([]string{termfmt.Count(f.Count), termfmt.Number(f.PerSecond), errors}, percentileCells(f.Latency)...)
}

func percentileCells(d metrics.Distribution) []string {
	return []string{termfmt.Millis(d.P50), termfmt.Millis(d.P95), termfmt.Millis(d.P99), termfmt.Millis(d.Max)}
}

// pairCells returns the p50 and p99 of each distribution, padded so that a title fits over the two.
func pairCells(distributions ...metrics.Distribution) (cells []string) {
	for _, d := range distributions {
		cells = append(cells, fmt.Sprintf("%6s", termfmt.Millis(d.P50)), fmt.Sprintf("%6s", termfmt.Millis(d.P99)))
	}
	return cells
}

func (w *textWriter) forecast(f *Forecast) {
	if f.hasFigure() {
		w.table(table{header: f.header(), rows: rowsByName(f.Action, f.cells), footnote: f.Caveat})
	}
}

// routes has a row for each route, the default first. If there are several actions, it adds one for each on each route.
func (w *textWriter) routes(routes map[string]metrics.GroupFigures) {
	names := slices.Sorted(maps.Keys(routes))
	if i := slices.Index(names, state.DefaultRoute); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, state.DefaultRoute)
	}
	var rows [][]string
	addRow := func(name string, f metrics.Figures) {
		rows = append(rows, append([]string{termfmt.Safe(name)}, w.actionCells(f)...))
	}
	actions := map[string]metrics.Figures{}
	for _, name := range names {
		addRow(name, routes[name].Figures)
		maps.Copy(actions, routes[name].Action)
	}
	if len(actions) > 1 {
		for _, action := range slices.Sorted(maps.Keys(actions)) {
			for _, name := range names {
				addRow(action+" via "+name, routes[name].Action[action])
			}
		}
	}
	w.table(table{header: actionHeader("Routes"), rows: rows})
}

func (w *textWriter) times(m *metrics.Summary) {
	if m.Count == 0 {
		return
	}
	cells := func(f metrics.Figures) []string { return pairCells(f.Latency, f.Service, f.Lag) }
	ran := maps.Clone(m.Action)
	maps.DeleteFunc(ran, func(_ string, f metrics.Figures) bool { return f.Count == 0 })
	w.table(table{
		header:   []string{"Times", "p50", "p99", "p50", "p99", "p50", "p99"},
		pairs:    []string{"latency", "service", "lag"},
		rows:     w.withTotal(rowsByName(ran, cells), cells(m.Figures)),
		footnote: "Service runs from sending to the last byte. Lag is simload's own lateness.",
	})
}

func (w *textWriter) bytes(m *metrics.Summary) {
	w.table(table{header: bytesHeader("Bytes"), rows: w.withTotal(byteRows(m.Action), byteCells(m.Figures))})
}

func (w *textWriter) counters(counters map[string]metrics.CounterFigures) {
	reported := maps.Clone(counters)
	maps.DeleteFunc(reported, func(_ string, c metrics.CounterFigures) bool { return c.Total == nil })
	w.table(table{
		header: []string{"Provider counters", "total", "rate/s"},
		rows: rowsByName(reported, func(c metrics.CounterFigures) []string {
			return []string{termfmt.Count(*c.Total), termfmt.Number(*c.PerSecond)}
		}),
	})
}

func (w *textWriter) timings(timings map[string]metrics.Distribution) {
	measured := map[string]metrics.Distribution{}
	for name, d := range timings {
		if d.Max != nil {
			measured[strings.TrimSuffix(name, "_ms")] = d
		}
	}
	header := []string{"Provider timings", "p50", "p95", "p99", "max"}
	w.table(table{header: header, rows: rowsByName(measured, percentileCells)})
}

func (w *textWriter) behaviors(behaviors map[string]metrics.BehaviorFigures) {
	w.table(table{
		header: []string{"Behaviors", "count", "failed", "p50", "p99", "p50", "p99"},
		pairs:  []string{"duration", "active"},
		rows: rowsByName(behaviors, func(b metrics.BehaviorFigures) []string {
			return append([]string{termfmt.Count(b.Count), w.errorCount(b.Failed)}, pairCells(b.Duration, b.Active)...)
		}),
		footnote: "Active time leaves out thinking and waiting.",
	})
}

func (w *textWriter) apart(sources map[string]metrics.GroupFigures) {
	w.table(table{
		header: actionHeader("Counted apart"), rows: rowsByName(apartActions(sources), w.actionCells),
		footnote: "These are in no other figure.",
	})
}

func (w *textWriter) countLine(n int64, one, many string, style func(string) string) {
	if n > 0 {
		w.wrap("  ", Pluralize(n, one, many)+".", style)
	}
}

// errorCount formats a count that should be 0, in red if it is not.
func (w *textWriter) errorCount(n int64) string {
	if n > 0 {
		return w.Bad(termfmt.Count(n))
	}
	return "0"
}

func (w *textWriter) sessions(m *metrics.Summary) {
	total := m.Sessions
	rows := rowsByName(m.Population, func(f metrics.PopulationFigures) []string { return w.sessionCells(f.Sessions) })
	header := []string{"Sessions", "started", "completed", "failed", "interrupted"}
	w.table(table{header: header, rows: w.withTotal(rows, w.sessionCells(total))})
	for _, reason := range keysByCount(total.Failures) {
		w.wrap("  "+w.Bad(termfmt.Count(total.Failures[reason])+" failed:")+" ", reason, unstyled)
	}
	w.countLine(total.FailedStarts, "client failed in on_start", "clients failed in on_start", w.Bad)
	w.countLine(total.Dropped, "arrival was dropped", "arrivals were dropped", w.Bad)
	w.countLine(total.Missed, "paced session was missed", "paced sessions were missed", w.Warn)
	w.countLine(total.TimedOutWaits, "wait timed out", "waits timed out", w.Warn)
	w.countLine(total.MissedTicks, "background tick was missed", "background ticks were missed", w.Warn)
	if total.Shortfall > 0 {
		w.wrap("  ", "Shortfall: "+formatPercent(&total.Shortfall)+" of the client-time asked for was not delivered.", w.Warn)
	}
}

func (w *textWriter) sessionCells(s metrics.SessionFigures) []string {
	return []string{
		termfmt.Count(s.Started), termfmt.Count(s.Completed), w.errorCount(s.Failed), termfmt.Count(s.Interrupted),
	}
}

func (w *textWriter) outcomes(outcomes map[string]metrics.OutcomeFigures) {
	const exponentFrom = 1e15
	w.table(table{
		header: []string{"Outcomes", "total", "per minute"},
		rows: rowsByName(outcomes, func(o metrics.OutcomeFigures) []string {
			return []string{formatAmount(o.Total, exponentFrom), formatAmount(o.PerMinute, exponentFrom)}
		}),
	})
}

func (w *textWriter) measures(measures map[string]metrics.MeasureFigures) {
	const exponentFrom = 1e7
	format := func(v *float64) string { return formatAmount(v, exponentFrom) }
	w.table(table{
		header: []string{"Measures", "count", "min", "mean", "p50", "p95", "p99", "max"},
		rows: rowsByName(measures, func(m metrics.MeasureFigures) []string {
			figures := []*float64{m.Min, m.Mean, m.P50, m.P95, m.P99, m.Max}
			return append([]string{termfmt.Count(m.Count)}, mapSlice(figures, format)...)
		}),
	})
}
