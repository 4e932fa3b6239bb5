package report

import (
	"cmp"
	"encoding/csv"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
)

// A row fills either the columns of attempts or those of a queue.
var (
	attemptColumns = slices.Concat(strings.Fields("count ok failed interrupted skipped per_second error_rate"),
		distributionColumns("latency", "service", "lag"), strings.Fields("refused bytes_sent bytes_received"))
	queueColumns = slices.Concat(strings.Fields("put taken dropped lost left waits"), distributionColumns("age", "wait"))
)

func distributionColumns(names ...string) (columns []string) {
	for _, name := range names {
		for _, figure := range strings.Fields("min mean p50 p90 p95 p99 p999 max") {
			columns = append(columns, name+"_"+figure+"_ms")
		}
	}
	return columns
}

// CSV writes a row of figures for the whole load, and then for each population, route and source of auxiliary traffic
// (scope "apart"). Each is followed by a row for each of its actions. A row for each queue comes last.
func (r Report) CSV(w io.Writer) error {
	header := slices.Concat(strings.Fields("run simulation after_s until_s scope name action"), attemptColumns,
		[]string{"workspace", "hosts"}, queueColumns)
	m, rows := &r.Metrics, [][]string{header}
	rows = append(rows, r.csvRows("all", "", m.Figures, m.Action)...)
	for _, name := range slices.Sorted(maps.Keys(m.Population)) {
		rows = append(rows, r.csvRows("population", name, m.Population[name].Figures, m.Population[name].Action)...)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Route)) {
		rows = append(rows, r.csvRows("route", name, m.Route[name].Figures, m.Route[name].Action)...)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Apart)) {
		rows = append(rows, r.csvRows("apart", name, m.Apart[name].Figures, m.Apart[name].Action)...)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Queue)) {
		rows = append(rows, r.csvRow("queue", name, "", make([]string, len(attemptColumns)), queueCells(m.Queue[name])))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

func (r *Report) csvRows(scope, name string, total metrics.Figures, actions map[string]metrics.Figures) [][]string {
	noQueue := make([]string, len(queueColumns))
	rows := [][]string{r.csvRow(scope, name, "", figureCells(total), noQueue)}
	for _, action := range slices.Sorted(maps.Keys(actions)) {
		rows = append(rows, r.csvRow(scope, name, action, figureCells(actions[action]), noQueue))
	}
	return rows
}

func (r *Report) csvRow(scope, name, action string, attempts, queue []string) []string {
	w := cmp.Or(r.Window, &Window{UntilS: r.DurationS})
	run := []string{textCell(r.Run), textCell(r.Simulation), numberCell(&w.AfterS), numberCell(&w.UntilS)}
	destination := []string{textCell(r.Workspace), textCell(strings.Join(r.Hosts, ", "))}
	return slices.Concat(run, []string{scope, textCell(name), textCell(action)}, attempts, destination, queue)
}

func figureCells(f metrics.Figures) []string {
	cells := mapSlice([]int64{f.Count, f.OK, f.Failed, f.Interrupted, f.Skipped}, countCell)
	cells = append(cells, numberCell(&f.PerSecond), numberCell(f.ErrorRate))
	cells = append(cells, distributionCells(f.Latency, f.Service, f.Lag)...)
	return append(cells, countCell(f.Refused), optionalCountCell(f.Bytes.Sent), optionalCountCell(f.Bytes.Received))
}

func queueCells(q metrics.QueueFigures) []string {
	counts := mapSlice([]int64{q.Put, q.Taken, q.Dropped, q.Lost, q.Left, q.Waits}, countCell)
	return append(counts, distributionCells(q.Age, q.Wait)...)
}

func distributionCells(distributions ...metrics.Distribution) (cells []string) {
	for _, d := range distributions {
		figures := []*float64{d.Min, d.Mean, d.P50, d.P90, d.P95, d.P99, d.P999, d.Max}
		cells = append(cells, mapSlice(figures, numberCell)...)
	}
	return cells
}

func optionalCountCell(n *int64) string {
	if n == nil {
		return ""
	}
	return countCell(*n)
}

func countCell(n int64) string { return strconv.FormatInt(n, 10) }

func numberCell(v *float64) string {
	if v == nil {
		return ""
	}
	return strconv.FormatFloat(*v, 'f', -1, 64)
}

// textCell puts an apostrophe before text that a spreadsheet would evaluate as a formula.
func textCell(s string) string {
	s = termfmt.Safe(s)
	if strings.IndexAny(strings.TrimSpace(s), "=+-@") == 0 {
		return "'" + s
	}
	return s
}
