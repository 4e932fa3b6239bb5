package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/simload/simload/internal/ink"
	"github.com/simload/simload/internal/metrics"
)

func (p *page) actions(m *metrics.Summary) {
	if len(m.Action) == 0 {
		return
	}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(m.Action)) {
		rows = append(rows, p.actionRow(ink.Safe(name), m.Action[name]))
	}
	if len(rows) > 1 {
		rows = append(rows, p.actionRow(p.Bold("(all)"), m.Figures))
	}
	p.table([]string{"Actions", "count", "rate/s", "errors", "p50", "p95", "p99", "max"}, rows)
	p.hang("  ", "Times are latency, counted from when each action was due.", p.Faint)
	p.mention(m.Interrupted, "action was interrupted", "actions were interrupted", p.Warn)
	p.mention(m.Skipped, "action was skipped", "actions were skipped", p.Faint)
}

func (p *page) actionRow(name string, f metrics.Figures) []string {
	errors := percent(f.ErrorRate)
	if f.Failed > 0 {
		errors = p.Bad(errors)
	}
	return []string{
		name, ink.Count(f.Count), ink.Number(f.PerSecond), errors,
		ink.Millis(f.Latency.P50), ink.Millis(f.Latency.P95), ink.Millis(f.Latency.P99), ink.Millis(f.Latency.Max),
	}
}

// mention writes a sentence on what is usually 0, unless it is.
func (p *page) mention(n int64, one, many string, paint func(string) string) {
	if n > 0 {
		p.hang("  ", counted(n, one, many)+".", paint)
	}
}

func (p *page) sessions(m *metrics.Summary) {
	if len(m.Population) == 0 {
		return
	}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(m.Population)) {
		rows = append(rows, p.sessionRow(ink.Safe(name), m.Population[name].Sessions))
	}
	all := m.Sessions
	if len(rows) > 1 {
		rows = append(rows, p.sessionRow(p.Bold("(all)"), all))
	}
	p.table([]string{"Sessions", "started", "completed", "failed", "interrupted"}, rows)
	p.failures(all.Failures)
	p.mention(all.FailedStarts, "client failed in on_start", "clients failed in on_start", p.Bad)
	p.mention(all.Dropped, "arrival was dropped", "arrivals were dropped", p.Bad)
	p.mention(all.Missed, "session was missed", "sessions were missed", p.Warn)
	p.mention(all.TimedOutWaits, "wait timed out", "waits timed out", p.Warn)
	p.mention(all.MissedTicks, "background tick was missed", "background ticks were missed", p.Warn)
	if all.Shortfall > 0 {
		p.hang("  ", "Shortfall: "+percent(&all.Shortfall)+" of the client-time asked for was not delivered.", p.Warn)
	}
}

func (p *page) sessionRow(name string, s metrics.SessionFigures) []string {
	failed := ink.Count(s.Failed)
	if s.Failed > 0 {
		failed = p.Bad(failed)
	}
	return []string{name, ink.Count(s.Started), ink.Count(s.Completed), failed, ink.Count(s.Interrupted)}
}

func (p *page) failures(counts map[string]int64) {
	reasons := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	for _, reason := range reasons {
		p.hang("  "+p.Bad(ink.Count(counts[reason])+" failed:")+" ", reason, plain)
	}
}

func (p *page) outcomes(outcomes map[string]metrics.OutcomeFigures) {
	if len(outcomes) == 0 {
		return
	}
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(outcomes)) {
		rows = append(rows, []string{ink.Safe(name), amount(outcomes[name].Total), amount(outcomes[name].PerMinute)})
	}
	p.table([]string{"Outcomes", "total", "per minute"}, rows)
}

func amount(v *float64) string {
	if v == nil {
		return "-"
	}
	return ink.Number(*v)
}
