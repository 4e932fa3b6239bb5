package store

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics/exemplar"
)

func wantExemplars(t *testing.T, log *exemplar.Log, err error, want ...string) {
	t.Helper()
	must(t, err)
	var got []string
	for _, x := range log.Exemplars {
		got = append(got, x.RequestID+x.Query+x.Reply)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func (r *longRun) sendFailure(at time.Duration, id string) {
	s := sample(r.ID, int64(at/time.Second)+1, 1)
	s.Second, r.Elapsed, r.sent = int64(at/time.Second), s.Elapsed, r.sent+1
	s.Exemplars = []exemplar.Exemplar{{Action: "work", Error: "timeout", Ended: at, RequestID: id}}
	must(r.t, r.store.PutSample(r.t.Context(), id, s))
}

func TestExemplarsOutliveTheirSecondsInOneEntry(t *testing.T) {
	r, ctx := newLongRun(t), t.Context()
	for i, at := range []time.Duration{0, time.Second, time.Hour, 3 * time.Hour, 5 * time.Hour} {
		r.sendFailure(at, strconv.Itoa(i))
		r.save()
		r.compactor = r.store.NewCompactor()
		r.compact(r.Elapsed)
	}
	r.sendFailure(6*time.Hour, "not compacted")
	r.wantHistory(map[time.Duration]int{time.Minute: 3, time.Second: 2})
	log, err := r.store.Exemplars(ctx, r.ID)
	wantExemplars(t, log, err, "0", "2", "3", "4", "not compacted")
	oldest, err := r.store.hours.next(ctx, r.store.hours.entryFilter(logKey(r.ID)), 0)
	must(t, err)
	newest, err := r.store.hours.latest(ctx, r.store.hours.entryFilter(logKey(r.ID)))
	if err != nil || oldest.Sequence != newest.Sequence {
		t.Errorf("the log has entries from %d to %d: %v", oldest.Sequence, newest.Sequence, err)
	}
}

func TestAPoolKeepsItsLastDayOfChecks(t *testing.T) {
	r, ctx := newLongRun(t), t.Context()
	for i, age := range []time.Duration{30 * time.Hour, 20 * time.Hour, 0} {
		x := exemplar.Exemplar{Action: "check", Error: "timeout", RequestID: strconv.Itoa(i)}
		x.SentAt = time.Now().Add(-age).UnixNano()
		must(t, r.store.PutCheckExemplars(ctx, "riders", []exemplar.Exemplar{x}))
		if age > 0 {
			r.compact(0)
		}
	}
	log, err := r.store.CheckExemplars(ctx, "riders")
	wantExemplars(t, log, err, "1", "2")
	log, err = r.store.CheckExemplars(ctx, "drivers")
	wantExemplars(t, log, err)
	if info, err := r.store.minutes.Info(ctx); err != nil || info.State.Msgs != 1 {
		t.Errorf("want only the entry that is not in the log: %+v, %v", info, err)
	}
	wantNoDamage(t, r.store.server.Folder)
}
