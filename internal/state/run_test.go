package state

import (
	"testing"
	"time"
)

func TestGapsAndRevisionsStayBounded(t *testing.T) {
	var r Run
	for i := range time.Duration(1000) {
		r.Gaps = WithGap(r.Gaps, Gap{At: 10 * i, For: 2})
		r.Revisions = WithRevision(r.Revisions, Revision{At: i})
	}
	if last := r.Gaps[len(r.Gaps)-1]; len(r.Gaps) != 100 || last.At != 990 || last.At+last.For != 9992 {
		t.Errorf("got %d gaps, the last %+v; want 100, the last from 990 to 9992", len(r.Gaps), last)
	}
	if len(r.Revisions) != 100 || r.Revisions[0].At != 900 || r.Revisions[99].At != 999 {
		t.Errorf("want the latest 100 revisions: %v", r.Revisions)
	}
}
