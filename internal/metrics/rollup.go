package metrics

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// Span is the sum of samples that fell in one second, minute or hour of a run.
type Span struct {
	// Start is a multiple of Width, on the run's clock. Elapsed is how far the
	// samples reach, which at a run's end is short of Start + Width.
	Start   time.Duration `json:"start_ns"`
	Width   time.Duration `json:"width_ns"`
	Elapsed time.Duration `json:"elapsed_ns"`
	// First and Last are the store's numbers for the samples at either end.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// ClientSeconds sums each agent's levels at the end of each second, and
	// Populations is their mean. A second that has not ended has neither.
	ClientSeconds map[string]state.Level `json:"client_seconds,omitempty"`
	Populations   map[string]state.Level `json:"populations,omitempty"`
	Metrics       *Set                   `json:"-"`
	// Late holds the samples between First and Last that belong to earlier spans, until a Sorter puts them there.
	Late []*Span `json:"-"`
}

// SpanOf returns the second that holds one sample. It shares the sample's memory.
func SpanOf(sequence uint64, s Sample) *Span {
	start := time.Duration(s.Second) * time.Second
	span := &Span{Start: start, Width: time.Second, Elapsed: s.Elapsed, First: sequence, Last: sequence, Metrics: s.Metrics}
	if s.Elapsed >= start+time.Second {
		span.ClientSeconds, span.Populations = s.Populations, s.Populations
	}
	return span
}

// Overlaps reports whether any of the span is in a window. The zero window is the whole run.
func (s *Span) Overlaps(w state.Window) bool {
	return s.Start+s.Width > w.After && (w.Until == 0 || s.Start < w.Until)
}

func (s *Span) holds(other *Span) bool {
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

// Rollup adds one run's samples up into spans of one width. It never goes back, so it makes
// one span for each start, of consecutive samples, however far apart the agents are.
type Rollup struct {
	Width time.Duration
	// After is the number of the last sample taken. Earlier ones are ignored.
	After uint64

	open *Span
}

// Add takes a sample, and returns the span that it closes, if any.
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
			i, into.Late = len(into.Late), append(into.Late, empty())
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

// patience is how far behind the others an agent's samples may be and still be sorted in.
const patience = 2 * time.Minute

// SpanSorter gives spans to Visit in order of time, each stretch once. A sample that
// is over two minutes late is not lost: it makes a further span.
type SpanSorter struct {
	Visit func(*Span)
	held  []*Span
}

// Add takes a span over, with its late parts.
func (o *SpanSorter) Add(span *Span) {
	for _, part := range append(span.Late, span) {
		part.Late = nil
		if i := slices.IndexFunc(o.held, func(s *Span) bool { return s.holds(part) }); i >= 0 {
			o.held[i].merge(part)
			continue
		}
		i, _ := slices.BinarySearchFunc(o.held, part.Start, func(s *Span, at time.Duration) int { return cmp.Compare(s.Start, at) })
		o.held = slices.Insert(o.held, i, part)
	}
	for o.held[0].Start+o.held[0].Width+patience < span.Start {
		o.Visit(o.held[0])
		o.held = slices.Delete(o.held, 0, 1)
	}
}

// Flush visits the spans that are still held.
func (o *SpanSorter) Flush() {
	for _, span := range o.held {
		o.Visit(span)
	}
	o.held = nil
}

// Sample is what one agent counted in a run since its sample before.
type Sample struct {
	state.Progress
	Metrics *Set
}

// MarshalBinary returns a line of JSON and then the stored tally, which would
// take longer to read as JSON than to add up.
func (s *Sample) MarshalBinary() ([]byte, error) {
	line, err := json.Marshal(s.Progress)
	if err != nil {
		return nil, err
	}
	tally, err := s.Metrics.MarshalBinary()
	return append(append(line, '\n'), tally...), err
}

// UnmarshalBinary replaces s by a stored sample.
func (s *Sample) UnmarshalBinary(data []byte) error {
	line, tally, _ := bytes.Cut(data, []byte{'\n'})
	*s = Sample{Metrics: new(Set)}
	if err := json.Unmarshal(line, &s.Progress); err != nil {
		return err
	}
	return s.Metrics.UnmarshalBinary(tally)
}

// Totals is the sum of a run's samples up to some point. With the samples that
// came after, it gives the run's exact figures at any time.
type Totals struct {
	Sum
	// First is the store's number for the run's first sample.
	First   uint64
	Elapsed time.Duration
	// Windows sum the parts of the run that thresholds judge by themselves.
	Windows map[state.Window]*Sum
	// Progress is the last word of each agent.
	Progress map[string]state.Progress
}

// Sum is some of a run's samples added up.
type Sum struct {
	// Sequence is the store's number for the last sample that it has been offered.
	Sequence uint64
	Metrics  Set
	// Partial marks a window that was added when some of its samples were gone. It has no figures.
	Partial bool
}

func (s *Sum) add(sequence uint64, t *Set, wanted bool) {
	if sequence > s.Sequence && wanted {
		s.Metrics.Merge(t)
	}
	s.Sequence = max(s.Sequence, sequence)
}

// Add takes a sample into each sum that has not had it.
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

// Track keeps a sum for a window, unless there is one.
func (t *Totals) Track(w state.Window, sum *Sum) {
	if t.Windows == nil {
		t.Windows = map[state.Window]*Sum{}
	}
	if t.Windows[w] == nil && w != (state.Window{}) {
		t.Windows[w] = sum
	}
}

// CompleteThrough returns the last sample that every sum has been offered.
func (t *Totals) CompleteThrough() uint64 {
	sequence := t.Sequence
	for _, sum := range t.Windows {
		sequence = min(sequence, sum.Sequence)
	}
	return sequence
}

// ForWindow returns the figures of a tracked window, and how much of it the run
// has covered. The zero window is the whole run.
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
