package metrics

import (
	"time"

	"github.com/simload/simload/internal/model"
)

// Span is the sum of consecutive samples that fell in one second, minute or hour
// of a run. Samples that came out of order make further spans with the same Start.
type Span struct {
	// Start is a multiple of Width, on the run's clock. Elapsed is how far the
	// samples reach, which at a run's end is short of Start + Width.
	Start   time.Duration `json:"start_ns"`
	Width   time.Duration `json:"width_ns"`
	Elapsed time.Duration `json:"elapsed_ns"`
	// First and Last are the store's numbers for the samples at either end.
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Populations are as of each agent's last sample.
	Populations map[string]model.Level `json:"populations,omitempty"`
	Tally       *Tally                 `json:"-"`
}

// Overlaps reports whether any of the span is in a window. The zero window is the whole run.
func (s *Span) Overlaps(w model.Window) bool {
	return s.Start+s.Width > w.After && (w.Until == 0 || s.Start < w.Until)
}

// Rollup adds one run's samples up into spans of one width. It holds one span at a time.
type Rollup struct {
	Width time.Duration
	// After is the number of the last sample taken. Earlier ones are ignored.
	After uint64

	open   *Span
	levels map[string]map[string]model.Level
}

// Add takes a sample, and returns the span that it closes, if any.
func (r *Rollup) Add(sequence uint64, s Sample) (closed *Span) {
	if sequence <= r.After {
		return nil
	}
	start := (time.Duration(s.Second) * time.Second).Truncate(r.Width)
	if r.open == nil || r.open.Start != start {
		closed = r.Flush()
		r.open = &Span{Start: start, Width: r.Width, First: sequence, Tally: new(Tally)}
		r.levels = map[string]map[string]model.Level{}
	}
	r.open.Tally.Merge(s.Tally)
	r.open.Elapsed, r.open.Last = max(r.open.Elapsed, s.Elapsed), sequence
	r.levels[s.Agent], r.After = s.Populations, sequence
	return closed
}

// Flush closes the open span and returns it, or nil if there is none.
func (r *Rollup) Flush() *Span {
	span := r.open
	if span == nil {
		return nil
	}
	span.Populations = map[string]model.Level{}
	for _, levels := range r.levels {
		for name, level := range levels {
			sum := span.Populations[name]
			span.Populations[name] = model.Level{Desired: sum.Desired + level.Desired, Active: sum.Active + level.Active}
		}
	}
	r.open, r.levels = nil, nil
	return span
}
