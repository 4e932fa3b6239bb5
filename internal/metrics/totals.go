package metrics

import (
	"time"

	"github.com/simload/simload/internal/state"
)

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
