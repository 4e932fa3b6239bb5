package metrics

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics/exemplar"
	"github.com/simload/simload/internal/state"
)

// Span is the sum of the samples in one second, minute or hour of a run.
type Span struct {
	// Start is a multiple of Width, on the run's clock. Elapsed is the end of the last sample, at most Start + Width.
	Start   time.Duration `json:"start_ns"`
	Width   time.Duration `json:"width_ns"`
	Elapsed time.Duration `json:"elapsed_ns"`
	// First and Last are the store's sequence numbers of the first and last samples.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// ClientSeconds adds up all agents' clients at the end of each second, and Populations is their mean over the span.
	// Both are by population, and nil for an incomplete second.
	ClientSeconds map[string]state.Level `json:"client_seconds,omitempty"`
	Populations   map[string]state.Level `json:"populations,omitempty"`
	Metrics       *Set                   `json:"-"`
	// Late holds the samples between First and Last that belong to earlier spans, to which a SpanSorter moves them.
	Late []*Span `json:"-"`
}

// SpanOf returns a one-second span with a single sample. It shares the sample's memory.
func SpanOf(sequence uint64, s Sample) *Span {
	start := time.Duration(s.Second) * time.Second
	span := &Span{Start: start, Width: time.Second, Elapsed: s.Elapsed, Metrics: s.Metrics}
	span.First, span.Last = sequence, sequence
	if s.Elapsed >= start+time.Second {
		span.ClientSeconds, span.Populations = s.Populations, s.Populations
	}
	return span
}

// Overlaps reports whether any of the span is in a window. The zero window is the whole run.
func (s *Span) Overlaps(w state.Window) bool {
	return s.Start+s.Width > w.After && (w.Until == 0 || s.Start < w.Until)
}

func (s *Span) contains(other *Span) bool {
	return s.Start <= other.Start && other.Start+other.Width <= s.Start+s.Width
}

func (s *Span) merge(other *Span) {
	s.Metrics.Merge(other.Metrics)
	s.Elapsed, s.Last = max(s.Elapsed, other.Elapsed), max(s.Last, other.Last)
	sums := make(map[string]state.Level, len(s.ClientSeconds))
	for _, levels := range []map[string]state.Level{s.ClientSeconds, other.ClientSeconds} {
		for name, level := range levels {
			sums[name] = sums[name].Plus(level)
		}
	}
	seconds := float64(max(min(s.Elapsed-s.Start, s.Width)/time.Second, 1))
	mean := func(n int) int { return int(math.Round(float64(n) / seconds)) }
	s.ClientSeconds, s.Populations = sums, make(map[string]state.Level, len(sums))
	for name, sum := range sums {
		s.Populations[name] = state.Level{Desired: mean(sum.Desired), Active: mean(sum.Active)}
	}
}

// Rollup sums one run's samples into spans of one width. It never reopens a span: a sample for an earlier one goes into
// the open span's Late. So each span covers consecutive sequence numbers, however far an agent lags.
type Rollup struct {
	Width time.Duration
	// After is the sequence number of the last sample added. Add ignores samples up to it.
	After uint64

	open *Span
}

// Add adds a sample. If that opens a new span, it returns the previous one.
func (r *Rollup) Add(sequence uint64, s Sample) (closed *Span) {
	if sequence <= r.After {
		return nil
	}
	second := SpanOf(sequence, s)
	start := second.Start.Truncate(r.Width)
	empty := func() *Span { return &Span{Start: start, Width: r.Width, First: sequence, Metrics: new(Set)} }
	if r.open == nil || start > r.open.Start {
		closed, r.open = r.open, empty()
	}
	into := r.open
	if start < into.Start {
		i := slices.IndexFunc(into.Late, func(late *Span) bool { return late.Start == start })
		if i < 0 {
			i = len(into.Late)
			into.Late = append(into.Late, empty())
		}
		into = into.Late[i]
	}
	into.merge(second)
	r.open.Last, r.After = sequence, sequence
	return closed
}

// Flush closes the open span and returns it, or nil if there is none.
func (r *Rollup) Flush() (closed *Span) {
	closed, r.open = r.open, nil
	return closed
}

// maxLateness is how far an agent's samples may lag behind the others and still be merged into the right span.
const maxLateness = 2 * time.Minute

// SpanSorter passes spans to Visit in time order, with late spans merged in. A sample that is more than maxLateness
// late is not lost, but is visited as a separate span.
type SpanSorter struct {
	Visit  func(*Span)
	buffer []*Span
}

// Add takes ownership of a span and its late spans.
func (sorter *SpanSorter) Add(span *Span) {
	for _, part := range append(span.Late, span) {
		part.Late = nil
		if i := slices.IndexFunc(sorter.buffer, func(s *Span) bool { return s.contains(part) }); i >= 0 {
			sorter.buffer[i].merge(part)
			continue
		}
		i, _ := slices.BinarySearchFunc(sorter.buffer, part, func(a, b *Span) int { return cmp.Compare(a.Start, b.Start) })
		sorter.buffer = slices.Insert(sorter.buffer, i, part)
	}
	for sorter.buffer[0].Start+sorter.buffer[0].Width+maxLateness < span.Start {
		sorter.Visit(sorter.buffer[0])
		sorter.buffer = slices.Delete(sorter.buffer, 0, 1)
	}
}

// Flush visits the spans that are still buffered.
func (sorter *SpanSorter) Flush() {
	for _, span := range sorter.buffer {
		sorter.Visit(span)
	}
	sorter.buffer = nil
}

// Sample is what one agent recorded in a run since its previous sample.
type Sample struct {
	state.Progress
	Metrics *Set
	// Exemplars are the attempts of this sample that may be worth keeping.
	Exemplars []exemplar.Exemplar
}

// MarshalBinary returns the progress as a line of JSON, followed by the metrics, for which JSON would be too slow.
func (s *Sample) MarshalBinary() ([]byte, error) {
	line, err := json.Marshal(s.Progress)
	if err != nil {
		return nil, err
	}
	set, err := s.Metrics.marshalWith(s.Exemplars)
	return append(append(line, '\n'), set...), err
}

// UnmarshalBinary replaces s by a stored sample.
func (s *Sample) UnmarshalBinary(data []byte) (err error) {
	line, set, _ := bytes.Cut(data, []byte{'\n'})
	*s = Sample{Metrics: new(Set)}
	if err := json.Unmarshal(line, &s.Progress); err != nil {
		return err
	}
	s.Exemplars, err = s.Metrics.unmarshalWith(set)
	return err
}

// Totals is the sum of a run's samples up to some point. Adding the later samples gives the run's exact figures.
type Totals struct {
	Sum
	// First is the store's sequence number of the run's first sample.
	First   uint64
	Elapsed time.Duration
	// Windows holds a separate sum for each window of the run that a threshold evaluates.
	Windows map[state.Window]*Sum
	// Progress holds the latest progress of each agent.
	Progress map[string]state.Progress
}

// Sum is the sum of a run's samples, or of those in one window.
type Sum struct {
	// Sequence is the store's sequence number of the last sample processed, whether or not it was in the window.
	Sequence uint64
	Metrics  Set
	// Partial marks a window that was added after some of its samples had expired. It has no figures.
	Partial bool
}

func (s *Sum) add(sequence uint64, set *Set, inWindow bool) {
	if sequence > s.Sequence && inWindow {
		s.Metrics.Merge(set)
	}
	s.Sequence = max(s.Sequence, sequence)
}

// Add adds a sample to each sum that has not processed it yet.
func (t *Totals) Add(sequence uint64, s Sample) {
	if t.Sequence == 0 {
		t.First = sequence
	}
	if sequence > t.Sequence {
		if t.Progress == nil {
			t.Progress = map[string]state.Progress{}
		}
		t.Progress[s.Agent] = s.Progress
	}
	t.add(sequence, s.Metrics, true)
	t.Elapsed = max(t.Elapsed, s.Elapsed)
	at := time.Duration(s.Second) * time.Second
	for w, sum := range t.Windows {
		sum.add(sequence, s.Metrics, at >= w.After && (w.Until == 0 || at < w.Until))
	}
}

// Track starts to keep a sum for a window, unless there is one already or the window is the whole run.
func (t *Totals) Track(w state.Window, sum *Sum) {
	if t.Windows == nil {
		t.Windows = map[state.Window]*Sum{}
	}
	if t.Windows[w] == nil && w != (state.Window{}) {
		t.Windows[w] = sum
	}
}

// CompleteThrough returns the sequence number of the last sample that every sum has processed.
func (t *Totals) CompleteThrough() uint64 {
	sequence := t.Sequence
	for _, sum := range t.Windows {
		sequence = min(sequence, sum.Sequence)
	}
	return sequence
}

// ForWindow returns the metrics of a tracked window, and how much of it has elapsed. The zero window is the whole run.
func (t *Totals) ForWindow(w state.Window) (*Set, time.Duration) {
	end := t.Elapsed
	if w.Until > 0 {
		end = min(end, w.Until)
	}
	if sum := t.Windows[w]; sum != nil && !sum.Partial {
		return &sum.Metrics, max(end-w.After, 0)
	} else if w != (state.Window{}) {
		return new(Set), 0
	}
	return &t.Metrics, end
}
