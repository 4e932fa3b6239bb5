package metrics

import "time"

// Totals is the sum of a run's samples up to some point. With the samples that
// came after, it gives the run's exact figures at any time.
type Totals struct {
	// Sequence is the store's number for the last sample that was added.
	Sequence uint64
	Elapsed  time.Duration
	Tally    Tally
}

// Add takes in a sample, unless it has been added before.
func (t *Totals) Add(sequence uint64, s Sample) {
	if sequence <= t.Sequence {
		return
	}
	t.Sequence, t.Elapsed = sequence, max(t.Elapsed, s.Elapsed)
	t.Tally.Merge(s.Tally)
}
