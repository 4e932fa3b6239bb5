package state

import (
	"slices"
	"time"
)

// A run may last for months, and its record is written every second.
const (
	// maxGaps is the most gaps that one agent lists for a run.
	maxGaps = 100
	// maxRevisions is the most revisions that a run lists.
	maxRevisions = 100
)

// WithGap adds a gap. Past maxGaps the last one grows to take it in, so that no
// gap is ever passed off as a sound stretch.
func WithGap(gaps []Gap, g Gap) []Gap {
	if len(gaps) < maxGaps {
		return append(gaps, g)
	}
	last := &gaps[len(gaps)-1]
	last.For, last.Reason = g.At+g.For-last.At, "too many gaps to list fell in this stretch"
	return gaps
}

// WithRevision adds a revision, and drops the oldest past maxRevisions.
func WithRevision(revisions []Revision, r Revision) []Revision {
	return append(slices.Delete(revisions, 0, max(len(revisions)+1-maxRevisions, 0)), r)
}

// EndedBefore reports whether a run was over by a time.
func (r *Run) EndedBefore(t time.Time) bool {
	return r.Phase.Ended() && r.CreatedAt.Before(t) && r.StartedAt.Add(r.Elapsed).Before(t)
}
