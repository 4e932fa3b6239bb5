package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
)

// This file has what the formats and a comparison show of queues.

const queueFootnote = "Age runs from put to take. Waiting for a value is not latency."

func hasLostValues(queues map[string]metrics.QueueFigures) bool {
	hasLost := func(q metrics.QueueFigures) bool { return q.Lost > 0 }
	return slices.ContainsFunc(slices.Collect(maps.Values(queues)), hasLost)
}

// queueTable has a column of lost values only if there are any.
func (w *textWriter) queueTable(title string, queues map[string]metrics.QueueFigures) table {
	header, withLost := []string{title, "put", "taken", "dropped", "left"}, hasLostValues(queues)
	if withLost {
		header = append(header, "lost")
	}
	cells := func(q metrics.QueueFigures) []string {
		counts := []string{termfmt.Count(q.Put), termfmt.Count(q.Taken), w.errorCount(q.Dropped), termfmt.Count(q.Left)}
		if withLost {
			counts = append(counts, w.errorCount(q.Lost))
		}
		return append(counts, termfmt.Millis(q.Age.P50), termfmt.Millis(q.Age.P99), termfmt.Millis(q.Age.Max))
	}
	return table{
		header: append(header, "age p50", "p99", "max"), rows: rowsByName(queues, cells), footnote: queueFootnote,
	}
}

// queueWaits returns a sentence for each queue that takers found empty.
func queueWaits(queues map[string]metrics.QueueFigures) (sentences []string) {
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		q := queues[name]
		if q.Waits == 0 {
			continue
		}
		sentence := fmt.Sprintf("Takers waited %s for queue.%s", Pluralize(q.Waits, "time", "times"), name)
		if q.Wait.Max != nil {
			sentence += fmt.Sprintf(": %s at p50, and %s at most", termfmt.Millis(q.Wait.P50), termfmt.Millis(q.Wait.Max))
		}
		sentences = append(sentences, sentence+".")
	}
	return sentences
}

func (w *textWriter) queues(queues map[string]metrics.QueueFigures) {
	w.table(w.queueTable("Queues", queues))
	for _, sentence := range queueWaits(queues) {
		w.wrap("  ", sentence, w.Faint)
	}
}

func (m *markdownWriter) queues(queues map[string]metrics.QueueFigures) {
	t := m.queueTable("Queue", queues)
	m.table(t.header, t.rows)
	for _, sentence := range queueWaits(queues) {
		m.paragraph(escapeSentence(sentence))
	}
}

// QueueDifferences holds the figures of one queue in both runs. They are never judged, since they follow from the
// proportion of producers to takers as much as from the target.
type QueueDifferences struct {
	Put     Difference `json:"put"`
	Taken   Difference `json:"taken"`
	Dropped Difference `json:"dropped"`
	Left    Difference `json:"left"`
	AgeP50  Difference `json:"age_p50_ms"`
	AgeP99  Difference `json:"age_p99_ms"`
}

// compareQueues covers the queues of either run. A run that lacks a queue has no figures for it.
func compareQueues(a, b map[string]metrics.QueueFigures) map[string]QueueDifferences {
	all := map[string]QueueDifferences{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)) {
		x, y := comparedQueueFigures(a, name), comparedQueueFigures(b, name)
		at := func(i int) Difference { return newDifference(x[i], y[i]) }
		all[name] = QueueDifferences{at(0), at(1), at(2), at(3), at(4), at(5)}
	}
	return all
}

// comparedQueueFigures returns a queue's figures in the order of QueueDifferences.
func comparedQueueFigures(queues map[string]metrics.QueueFigures, name string) (figures [6]*float64) {
	if q, used := queues[name]; used {
		count := func(n int64) *float64 { return new(float64(n)) }
		figures = [...]*float64{count(q.Put), count(q.Taken), count(q.Dropped), count(q.Left), q.Age.P50, q.Age.P99}
	}
	return figures
}

func (d QueueDifferences) figures() []comparedFigure {
	count := func(v *float64) string {
		if v == nil {
			return "-"
		}
		return termfmt.Count(int64(*v))
	}
	return []comparedFigure{
		{d.Put, "put", count}, {d.Taken, "taken", count}, {d.Dropped, "dropped", count}, {d.Left, "left", count},
		{d.AgeP50, "age p50", termfmt.Millis}, {d.AgeP99, "age p99", termfmt.Millis},
	}
}

func (w *textWriter) comparedQueues(queues map[string]QueueDifferences) {
	names := mapSlice(QueueDifferences{}.figures(), func(f comparedFigure) string { return f.name })
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		rows = append(rows, w.differenceRows(termfmt.Safe(name), queues[name].figures())...)
	}
	w.table(table{header: append([]string{"Queues", ""}, names...), rows: rows})
}
