package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
)

func actionHeader(title string) []string {
	return []string{title, "count", "rate/s", "errors", "p50", "p95", "p99", "max"}
}

func (p *page) actions(m *metrics.Summary) {
	if len(m.Action) == 0 {
		return
	}
	p.table(table{header: actionHeader("Actions"), rows: p.withTotal(byName(m.Action, p.actionCells), p.actionCells(m.Figures))})
	p.hang("  ", "Times are latency, counted from when each action was due.", p.Faint)
	p.mention(m.Refused, "action failed before it was sent, and is not in the count",
		"actions failed before they were sent, and are not in the count", p.Bad)
	p.mention(m.Interrupted, "action was interrupted", "actions were interrupted", p.Warn)
	p.mention(m.Skipped, "action was skipped", "actions were skipped", p.Faint)
}

func (p *page) actionCells(f metrics.Figures) []string {
	errors := percent(f.ErrorRate)
	if f.Failed > 0 {
		errors = p.Bad(errors)
	}
	return append([]string{termfmt.Count(f.Count), termfmt.Number(f.PerSecond), errors}, spread(f.Latency)...)
}

func spread(d metrics.Distribution) []string {
	return []string{termfmt.Millis(d.P50), termfmt.Millis(d.P95), termfmt.Millis(d.P99), termfmt.Millis(d.Max)}
}

// sideBySide gives the p50 and p99 of each, padded so that a title fits over them.
func sideBySide(distributions ...metrics.Distribution) []string {
	var cells []string
	for _, d := range distributions {
		for _, ms := range []*float64{d.P50, d.P99} {
			cell := termfmt.Millis(ms)
			cells = append(cells, strings.Repeat(" ", max(6-len(cell), 0))+cell)
		}
	}
	return cells
}

func (p *page) times(m *metrics.Summary) {
	if m.Count == 0 {
		return
	}
	cells := func(f metrics.Figures) []string { return sideBySide(f.Latency, f.Service, f.Lag) }
	ran := maps.Clone(m.Action)
	maps.DeleteFunc(ran, func(_ string, f metrics.Figures) bool { return f.Count == 0 })
	p.table(table{
		header: []string{"Times", "p50", "p99", "p50", "p99", "p50", "p99"},
		pairs:  []string{"latency", "service", "lag"},
		rows:   p.withTotal(byName(ran, cells), cells(m.Figures)),
	})
	p.hang("  ", "Service runs from sending to the last byte. Lag is simload's own lateness.", p.Faint)
}

func (p *page) timings(timings map[string]metrics.Distribution) {
	taken := map[string]metrics.Distribution{}
	for name, d := range timings {
		if d.Max != nil {
			taken[strings.TrimSuffix(name, "_ms")] = d
		}
	}
	p.table(table{header: []string{"Provider timings", "p50", "p95", "p99", "max"}, rows: byName(taken, spread)})
}

func (p *page) behaviors(behaviors map[string]metrics.BehaviorFigures) {
	if len(behaviors) == 0 {
		return
	}
	p.table(table{
		header: []string{"Behaviors", "count", "failed", "p50", "p99", "p50", "p99"},
		pairs:  []string{"duration", "active"},
		rows: byName(behaviors, func(b metrics.BehaviorFigures) []string {
			return append([]string{termfmt.Count(b.Count), p.trouble(b.Failed)}, sideBySide(b.Duration, b.Active)...)
		}),
	})
	p.hang("  ", "Active time leaves out thinking and waiting.", p.Faint)
}

func (p *page) apart(owners map[string]metrics.ApartFigures) {
	actions := map[string]metrics.Figures{}
	for owner, figures := range owners {
		for action, f := range figures.Action {
			actions[owner+" "+action] = f
		}
	}
	p.table(table{header: actionHeader("Counted apart"), rows: byName(actions, p.actionCells)})
}

// mention writes a sentence on what is usually 0, unless it is.
func (p *page) mention(n int64, one, many string, paint func(string) string) {
	if n > 0 {
		p.hang("  ", counted(n, one, many)+".", paint)
	}
}

// trouble is a count that ought to be 0.
func (p *page) trouble(n int64) string {
	if n > 0 {
		return p.Bad(termfmt.Count(n))
	}
	return "0"
}

func (p *page) sessions(m *metrics.Summary) {
	all := m.Sessions
	rows := byName(m.Population, func(f metrics.PopulationFigures) []string { return p.sessionCells(f.Sessions) })
	p.table(table{header: []string{"Sessions", "started", "completed", "failed", "interrupted"}, rows: p.withTotal(rows, p.sessionCells(all))})
	p.failures(all.Failures)
	p.mention(all.FailedStarts, "client failed in on_start", "clients failed in on_start", p.Bad)
	p.mention(all.Dropped, "arrival was dropped", "arrivals were dropped", p.Bad)
	p.mention(all.Missed, "paced session was missed", "paced sessions were missed", p.Warn)
	p.mention(all.TimedOutWaits, "wait timed out", "waits timed out", p.Warn)
	p.mention(all.MissedTicks, "background tick was missed", "background ticks were missed", p.Warn)
	if all.Shortfall > 0 {
		p.hang("  ", "Shortfall: "+percent(&all.Shortfall)+" of the client-time asked for was not delivered.", p.Warn)
	}
}

func (p *page) sessionCells(s metrics.SessionFigures) []string {
	return []string{termfmt.Count(s.Started), termfmt.Count(s.Completed), p.trouble(s.Failed), termfmt.Count(s.Interrupted)}
}

// byCount returns the keys, most frequent first.
func byCount(counts map[string]int64) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}

func (p *page) failures(counts map[string]int64) {
	for _, reason := range byCount(counts) {
		p.hang("  "+p.Bad(termfmt.Count(counts[reason])+" failed:")+" ", reason, plain)
	}
}

func (p *page) outcomes(outcomes map[string]metrics.OutcomeFigures) {
	const widest = 1e15
	p.table(table{
		header: []string{"Outcomes", "total", "per minute"},
		rows: byName(outcomes, func(o metrics.OutcomeFigures) []string {
			return []string{amount(o.Total, widest), amount(o.PerMinute, widest)}
		}),
	})
}

func (p *page) measures(measures map[string]metrics.MeasureFigures) {
	const widest = 1e7
	p.table(table{
		header: []string{"Measures", "count", "min", "mean", "p50", "p95", "p99", "max"},
		rows: byName(measures, func(m metrics.MeasureFigures) []string {
			cells := []string{termfmt.Count(m.Count)}
			for _, v := range []*float64{m.Min, m.Mean, m.P50, m.P95, m.P99, m.Max} {
				cells = append(cells, amount(v, widest))
			}
			return cells
		}),
	})
}

// amount uses an exponent for what is tiny, or as large as limit.
func amount(v *float64, limit float64) string {
	if v == nil {
		return "-"
	}
	if size := math.Abs(*v); size >= limit || size > 0 && size < 1e-4 {
		return strconv.FormatFloat(*v, 'g', 3, 64)
	}
	return termfmt.Number(*v)
}
