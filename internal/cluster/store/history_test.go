package store

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// longRun simulates an agent and a coordinator on virtual time.
type longRun struct {
	*state.Run
	t         *testing.T
	store     *Store
	compactor *Compactor
	sent      int64
}

func newLongRun(t *testing.T) *longRun {
	skipIfShort(t)
	s, now := open(t, datadir.Folder(t.TempDir())), time.Now()
	run := &state.Run{ID: "r", Phase: state.Running, CreatedAt: now, StartedAt: now}
	r := &longRun{t: t, store: s, compactor: s.NewCompactor(), Run: run}
	must(t, lead(t, s).PutRun(t.Context(), r.Run))
	return r
}

func (r *longRun) send(at ...time.Duration) {
	for _, at := range at {
		second := int64(at / time.Second)
		s := sample(r.ID, second+1, second%89+1)
		s.Second, r.Elapsed, r.sent = second, s.Elapsed, r.sent+second%89+1
		must(r.t, r.store.PutSample(r.t.Context(), strconv.FormatInt(second, 10), s))
	}
}

func (r *longRun) save(windows ...state.Window) *metrics.Totals {
	totals, err := r.store.Totals(r.t.Context(), r.ID, windows...)
	must(r.t, err)
	must(r.t, lead(r.t, r.store).PutTotals(r.t.Context(), r.ID, totals))
	return totals
}

func (r *longRun) compact(at time.Duration) {
	must(r.t, r.compactor.Compact(r.t.Context(), r.StartedAt.Add(at)))
}

// wantHistory requires the given number of spans of each width, in order, holding all that was sent.
func (r *longRun) wantHistory(want map[time.Duration]int) {
	r.t.Helper()
	wantNoDamage(r.t, r.store.server.Folder)
	got, sum, before := map[time.Duration]int{}, int64(0), time.Duration(-1)
	must(r.t, r.store.History(r.t.Context(), r.ID, func(s *metrics.Span) {
		if s.Start <= before {
			r.t.Errorf("the span at %v follows that at %v", s.Start, before)
		}
		got[s.Width]++
		sum, before = sum+s.Metrics.Total().OK, s.Start
	}))
	if !maps.Equal(got, want) || sum != r.sent {
		r.t.Errorf("got spans %v holding %d, want %v holding %d", got, sum, want, r.sent)
	}
	for _, fine := range []bool{true, false} {
		sum = 0
		_, err := r.store.ChartPoints(r.t.Context(), r.ID, fine, func(o *metrics.ChartPoint) { sum += o.All.OK })
		if err != nil || sum != r.sent {
			r.t.Errorf("the chart points (fine: %t) hold %d, want %d: %v", fine, sum, r.sent, err)
		}
	}
}

func TestThirtyDaysOfHistoryStayExactAndCapped(t *testing.T) {
	r, ctx := newLongRun(t), t.Context()
	const day = 24 * time.Hour
	window, inWindow := state.Window{After: day}, int64(0)
	for at := time.Duration(0); at < 30*day; at += day {
		before := r.sent
		r.send(at, at+time.Second, at+time.Minute, at+23*time.Hour, at+23*time.Hour+time.Second)
		r.save(window)
		if at > 0 {
			inWindow += r.sent - before
		}
		r.compact(r.Elapsed)
		if info, err := r.store.seconds.Info(ctx); err != nil || info.State.Msgs != 2 {
			t.Fatalf("at %v, want only the last hour's two seconds: %+v, %v", at, info, err)
		}
	}
	// The server's clock is real, so this simulates the minutes' MaxAge.
	for _, entries := range []string{r.ID, chartKey(r.ID)} {
		must(t, r.store.minutes.drop(ctx, entries, 29*3*2))
	}
	r.wantHistory(map[time.Duration]int{time.Hour: 29 * 2, time.Minute: 2, time.Second: 2})
	totals := r.save(window)
	windowed, _ := totals.ForWindow(window)
	if all, part := totals.Metrics.Total().OK, windowed.Total().OK; all != r.sent || part != inWindow {
		t.Errorf("got %d, and %d in the window; want %d and %d", all, part, r.sent, inWindow)
	}

	var bytes int64
	for i, kept := range []tier{r.store.seconds, r.store.minutes, r.store.hours} {
		config := kept.CachedInfo().Config
		bytes += config.MaxBytes
		if config.MaxBytes <= 0 || config.MaxAge != []time.Duration{0, day, 30 * day}[i] {
			t.Errorf("%s keeps %d bytes for %v", config.Name, config.MaxBytes, config.MaxAge)
		}
	}
	if bytes != 2<<30 {
		t.Errorf("the caps add up to %d bytes", bytes)
	}
}

func TestSecondsOutliveTheHourUntilTheTotalsHaveThem(t *testing.T) {
	r := newLongRun(t)
	r.send(0, time.Minute)
	r.save()
	r.send(2*time.Minute, 5*time.Hour)
	r.compact(5 * time.Hour)
	r.wantHistory(map[time.Duration]int{time.Minute: 2, time.Second: 2})
	wantTotals(t, r.store, r.ID, 5*3600+1, r.sent)
}

func TestANewCompactorCountsNothingTwice(t *testing.T) {
	r := newLongRun(t)
	r.send(0, time.Minute, time.Hour, 61*time.Minute)
	r.compact(r.Elapsed)
	r.send(61*time.Minute + time.Second)
	r.save()
	r.Phase = state.Lost
	must(t, lead(t, r.store).PutRun(t.Context(), r.Run))
	for _, at := range []time.Duration{r.Elapsed, 3 * time.Hour} {
		r.compactor = r.store.NewCompactor()
		r.compact(at)
	}
	r.wantHistory(map[time.Duration]int{time.Minute: 4})
	must(t, r.store.minutes.Purge(t.Context()))
	r.wantHistory(map[time.Duration]int{time.Hour: 2})
}

func TestALateSampleIsReadInItsOwnMinuteAndHour(t *testing.T) {
	r := newLongRun(t)
	r.send(time.Hour-3*time.Second, time.Hour, time.Hour-2*time.Second, time.Hour+time.Second, time.Hour-time.Second)
	r.wantHistory(map[time.Duration]int{time.Second: 5})
	r.save()
	r.Phase = state.Finished
	must(t, lead(t, r.store).PutRun(t.Context(), r.Run))
	r.compact(3 * time.Hour)
	if info, err := r.store.hours.Info(t.Context()); err != nil || info.State.Msgs != 2 {
		t.Fatalf("want two stored hours: %+v, %v", info, err)
	}
	r.wantHistory(map[time.Duration]int{time.Minute: 2})
	must(t, r.store.minutes.Purge(t.Context()))
	r.wantHistory(map[time.Duration]int{time.Hour: 2})
}

func TestALateWindowHasAllItsDataOrNone(t *testing.T) {
	r := newLongRun(t)
	r.send(0, time.Minute, 2*time.Hour)
	before := r.sent
	r.send(2*time.Hour + time.Minute)
	early, late := state.Window{Until: 3 * time.Hour}, state.Window{After: time.Minute}
	kept := state.Window{After: 2*time.Hour + time.Second}
	r.save(early)
	r.compact(r.Elapsed)
	r.save(late, kept)
	totals := r.save()
	for w, want := range map[state.Window]int64{early: r.sent, late: 0, kept: r.sent - before} {
		if set, over := totals.ForWindow(w); set.Total().OK != want || (over == 0) != (want == 0) {
			t.Errorf("%+v: got %d over %v, want %d", w, set.Total().OK, over, want)
		}
	}
}

func TestExpireDeletesOnlyWhatIsUnused(t *testing.T) {
	skipIfShort(t)
	s, ctx, now := open(t, datadir.Folder(t.TempDir())), t.Context(), time.Now()
	digests := map[string]string{}
	for _, name := range []string{"old", "latest", "long", "recent", "applied", "pool", "unused"} {
		digest, err := s.PutBlob(ctx, []byte(name))
		must(t, err)
		digests[name] = digest
	}
	must(t, s.Expire(ctx, now.Add(time.Hour)))
	_, err := s.Blob(ctx, digests["unused"])
	must(t, err) // an apply may be about to name it

	for id, phase := range map[string]state.Phase{
		"old": state.Finished, "latest": state.Finished, "long": state.Running, "recent": state.Halted,
	} {
		run := &state.Run{ID: id, Phase: phase, CreatedAt: now, StartedAt: now, Config: digests[id]}
		if id == "recent" {
			run.Elapsed = 48 * time.Hour
		}
		must(t, lead(t, s).PutRun(ctx, run))
		must(t, s.PutSample(ctx, id, sample(id, 1, 5)))
		must(t, lead(t, s).PutTotals(ctx, id, wantTotals(t, s, id, 1, 5)))
	}
	_, err = s.UpdateWorkspace(ctx, func(w *state.Workspace) error {
		w.Specs = []state.RunSpec{{Run: "latest", Applied: digests["applied"]}}
		w.Pools = map[string]state.PoolSpec{"p": {Checks: digests["pool"]}}
		return nil
	})
	must(t, err)
	must(t, s.Expire(ctx, now.Add(31*24*time.Hour)))

	if records, err := s.Read(ctx); err != nil || len(records.Runs) != 3 || records.Runs["old"] != nil {
		t.Errorf("want all runs but the old one: %+v, %v", records, err)
	}
	wantTotals(t, s, "old", 0, 0)
	wantTotals(t, s, "recent", 1, 5)
	for name, digest := range digests {
		if _, err := s.Blob(ctx, digest); (err != nil) != (name == "old" || name == "unused") {
			t.Errorf("reading blob %q: got the error %v", name, err)
		}
	}
}

func TestABlobStoredAgainSurvivesAnExpiryUnderWay(t *testing.T) {
	s, ctx := open(t, datadir.Folder(t.TempDir())), t.Context()
	digest, err := s.PutBlob(ctx, []byte("a"))
	must(t, err)
	listed, err := s.listObjects(ctx)
	must(t, err)
	err = s.putObject(ctx, listed[0].Name, nil, strings.NewReader("a"), func([]byte) error { return nil })
	must(t, err)
	must(t, s.removeObject(ctx, listed[0]))
	_, err = s.Blob(ctx, digest)
	must(t, err)
}

func TestADigestThatIsNoBlobNamesNoBinary(t *testing.T) {
	s, ctx := open(t, datadir.Folder(t.TempDir())), t.Context()
	config, err := s.PutSources(ctx, &Sources{Providers: map[string]string{"bank": "its checksum"}}, nil)
	must(t, err)
	spec := state.DependencySpec{Config: config, Digest: strings.Repeat("a", 64)}
	w := &state.Workspace{Dependencies: map[string]state.DependencySpec{"pricing": spec}}
	if got, err := s.BinariesFor(ctx, w); err != nil || !slices.Equal(got, []string{"its checksum"}) {
		t.Errorf("got %q, %v", got, err)
	}
}
