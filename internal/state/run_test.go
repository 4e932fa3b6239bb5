package state

import (
	"testing"
	"time"
)

func TestGapsAndRevisionsStayBounded(t *testing.T) {
	var r Run
	for i := range time.Duration(1000) {
		r.Gaps = WithGap(r.Gaps, Gap{At: 10 * i, For: 2})
		r.Revisions = WithRevision(r.Revisions, Revision{At: i, Values: ChangedValues{make([]ChangedValue, 10), 1}})
	}
	if last := r.Gaps[len(r.Gaps)-1]; len(r.Gaps) != 100 || last.At != 990 || last.At+last.For != 9992 {
		t.Errorf("got %d gaps, the last %+v; want 100, the last from 990 to 9992", len(r.Gaps), last)
	}
	if len(r.Revisions) != 100 || r.Revisions[0].At != 900 || r.Revisions[99].At != 999 {
		t.Errorf("want the latest 100 revisions: %v", r.Revisions)
	}
	if older, newer := r.Revisions[79].Values, r.Revisions[80].Values; older.Omitted != 11 || len(newer.Listed) != 10 {
		t.Errorf("want the values of the latest 20 revisions: %v, then %v", older, newer)
	}
}
