package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/simload/simload/internal/metrics"
)

const digits = 3

// HistogramLog writes, for each span, an untagged histogram of all the load and a
// tagged one for each action. Values are in nanoseconds.
type HistogramLog struct {
	log *hdrhistogram.HistogramLogWriter
	// edges holds the highest time of each of the library's buckets, and counts is scratch space beside it.
	edges    []time.Duration
	counts   []uint64
	packed   *hdrhistogram.PackedHistogram
	attempts int64
	err      error
}

// NewHistogramLog writes the log's header. Intervals are timed from started.
func NewHistogramLog(out io.Writer, started time.Time) *HistogramLog {
	w := &HistogramLog{log: hdrhistogram.NewHistogramLogWriter(out), packed: hdrhistogram.NewPacked(1, int64(metrics.MaxTrackable), digits)}
	full := hdrhistogram.New(1, int64(metrics.MaxTrackable), digits)
	_ = full.RecordValue(int64(metrics.MaxTrackable)) // in range
	for _, bar := range full.Distribution() {
		w.edges = append(w.edges, time.Duration(bar.To))
	}
	w.counts = make([]uint64, len(w.edges))
	// The library's own lines for these drop the milliseconds.
	epoch := fmt.Sprintf("%.3f (seconds since epoch)", float64(max(started.UnixMilli(), 0))/1000)
	w.err = cmp.Or(
		w.log.OutputLogFormatVersion(),
		w.log.OutputComment("[StartTime: "+epoch+", "+started.UTC().Format(time.RFC3339)+"]"),
		w.log.OutputComment("[BaseTime: "+epoch+"]"),
		w.log.OutputComment("Latency in nanoseconds. A tag names an action; a line without one is all actions."),
		w.log.OutputLegend(),
	)
	return w
}

// Add writes a span. What is counted apart is left out, as it is from a report's totals.
func (w *HistogramLog) Add(span *metrics.Span) {
	var all metrics.Histogram
	actions := map[string]*metrics.Histogram{}
	for key, series := range span.Metrics.EachSeries() {
		if key.Apart != "" {
			continue
		}
		if w.attempts += series.Count(); series.Latency.Count() == 0 {
			continue
		}
		if actions[key.Action] == nil {
			actions[key.Action] = new(metrics.Histogram)
		}
		actions[key.Action].Merge(&series.Latency)
		all.Merge(&series.Latency)
	}
	w.interval(span, "", &all)
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		w.interval(span, url.PathEscape(name), actions[name]) // a tag cannot hold a comma or a space
	}
}

func (w *HistogramLog) interval(span *metrics.Span, tag string, h *metrics.Histogram) {
	if w.err != nil {
		return
	}
	low, _ := slices.BinarySearch(w.edges, min(h.Min(), metrics.MaxTrackable))
	high, _ := slices.BinarySearch(w.edges, min(h.Max(), metrics.MaxTrackable))
	edges, counts := w.edges[low:high+1], w.counts[low:high+1]
	clear(counts)
	h.AddToBuckets(edges, counts)
	w.packed.Reset()
	for i, n := range counts {
		if n > 0 {
			_ = w.packed.RecordValues(int64(edges[i]), int64(n)) // in range
		}
	}
	w.packed.SetTag(tag)
	w.packed.SetStartTimeMs(span.Start.Milliseconds())
	w.packed.SetEndTimeMs(max(min(span.Start+span.Width, span.Elapsed), span.Start+time.Millisecond).Milliseconds())
	w.err = w.log.OutputIntervalPackedHistogram(w.packed)
}

// Attempts returns how many the spans so far counted, with a latency or without.
func (w *HistogramLog) Attempts() int64 { return w.attempts }

// Err returns the first error in writing.
func (w *HistogramLog) Err() error { return w.err }
