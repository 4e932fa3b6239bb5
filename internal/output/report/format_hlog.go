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

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/metrics"
)

// HistogramLog writes a run's latencies in the HdrHistogram log format, in nanoseconds. A Report has no histograms, so
// it is fed the run's history, one span (a second, minute or hour) at a time. For each span it writes an untagged
// histogram of all actions, and a tagged one for each action.
type HistogramLog struct {
	log *hdrhistogram.HistogramLogWriter
	// bounds has the upper bound of each HdrHistogram bucket. counts and packed are buffers for writeInterval.
	bounds   []time.Duration
	counts   []uint64
	packed   *hdrhistogram.PackedHistogram
	attempts int64
	err      error
}

// NewHistogramLog writes the log's header. The intervals' times are relative to started.
func NewHistogramLog(out io.Writer, started time.Time, destination Destination) *HistogramLog {
	const highest, digits = int64(metrics.MaxTrackable), 3
	w := &HistogramLog{log: hdrhistogram.NewHistogramLogWriter(out), packed: hdrhistogram.NewPacked(1, highest, digits)}
	full := hdrhistogram.New(1, highest, digits)
	_ = full.RecordValue(highest) // in range; makes Distribution list every bucket
	w.bounds = mapSlice(full.Distribution(), func(bar hdrhistogram.Bar) time.Duration { return time.Duration(bar.To) })
	w.counts = make([]uint64, len(w.bounds))
	// The library's methods for StartTime and BaseTime drop the milliseconds.
	epoch := fmt.Sprintf("%.3f (seconds since epoch)", float64(max(started.UnixMilli(), 0))/1000)
	w.err = cmp.Or(
		w.log.OutputLogFormatVersion(),
		w.log.OutputComment("[StartTime: "+epoch+", "+started.UTC().Format(time.RFC3339)+"]"),
		w.log.OutputComment("[BaseTime: "+epoch+"]"),
		w.log.OutputComment("Latency in nanoseconds. A tag names an action; a line without one is all actions."),
	)
	if text := destination.Where(); text != "" {
		w.err = cmp.Or(w.err, w.log.OutputComment("Run in "+termfmt.Safe(text)))
	}
	w.err = cmp.Or(w.err, w.log.OutputLegend())
	return w
}

// Add writes a span. Like a report's totals, it leaves out what is counted apart.
func (w *HistogramLog) Add(span *metrics.Span) {
	var total metrics.Histogram
	actions := map[string]*metrics.Histogram{}
	for key, series := range span.Metrics.EachSeries() {
		if key.Auxiliary != "" {
			continue
		}
		w.attempts += series.Count()
		if series.Latency.Count() == 0 {
			continue
		}
		if actions[key.Action] == nil {
			actions[key.Action] = new(metrics.Histogram)
		}
		actions[key.Action].Merge(&series.Latency)
		total.Merge(&series.Latency)
	}
	w.writeInterval(span, "", &total)
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		w.writeInterval(span, url.PathEscape(name), actions[name]) // a tag cannot hold a comma or a space
	}
}

func (w *HistogramLog) writeInterval(span *metrics.Span, tag string, h *metrics.Histogram) {
	if w.err != nil {
		return
	}
	low, _ := slices.BinarySearch(w.bounds, min(h.Min(), metrics.MaxTrackable))
	high, _ := slices.BinarySearch(w.bounds, min(h.Max(), metrics.MaxTrackable))
	bounds, counts := w.bounds[low:high+1], w.counts[low:high+1]
	clear(counts)
	h.AddToBuckets(bounds, counts)
	w.packed.Reset()
	for i, n := range counts {
		if n > 0 {
			_ = w.packed.RecordValues(int64(bounds[i]), int64(n)) // in range
		}
	}
	w.packed.SetTag(tag)
	w.packed.SetStartTimeMs(span.Start.Milliseconds())
	w.packed.SetEndTimeMs(max(min(span.Start+span.Width, span.Elapsed), span.Start+time.Millisecond).Milliseconds())
	w.err = w.log.OutputIntervalPackedHistogram(w.packed)
}

// Attempts returns the number of attempts in the spans so far, including those without a latency.
func (w *HistogramLog) Attempts() int64 { return w.attempts }

// Err returns the first write error.
func (w *HistogramLog) Err() error { return w.err }
