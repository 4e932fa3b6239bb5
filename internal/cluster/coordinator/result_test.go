package coordinator

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/verdict"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func TestResults(t *testing.T) {
	const passed, failed, stopped = state.ResultPassed, state.ResultFailed, state.ResultStopped
	gap := []state.Gap{{At: time.Second, For: time.Second, Reason: "a freeze"}}
	for _, c := range []struct {
		name, condition string
		ok, failed      int64
		gaps            []state.Gap
		verdict         state.Verdict
		result          state.Result
		reason          string
	}{
		{"held", "metrics.latency_ms.p99 < 11", 100, 0, nil, state.Passed, passed, "ran to its end"},
		{"errors at the limit", "metrics.count == 100", 99, 1, nil, state.Passed, passed, "ran to its end"},
		{"errors past it", "metrics.count == 100", 98, 2, nil, state.Passed, failed, "threshold errors did not hold"},
		{"two broken", "metrics.latency_ms.p99 < 9", 0, 5, nil, state.Failed, failed, "thresholds errors, mine did not hold"},
		{"an action that never ran", "metrics.action.rare.latency_ms.p99 < 9", 100, 0, nil, state.NoData, failed,
			"threshold mine did not hold"},
		{"no data under a negation", "!(metrics.action.rare.error_rate == 1)", 100, 0, nil, state.NoData, failed,
			"threshold mine did not hold"},
		{"nothing sent", "metrics.count == 0", 0, 0, nil, state.NoData, failed,
			"thresholds delivered, errors, mine, sessions did not hold"},
		{"a gap over a pass", "metrics.count == 100", 100, 0, gap, state.Passed, stopped, "incomplete: a freeze"},
		{"a gap over a failure", "metrics.count == 1", 100, 0, gap, state.Failed, stopped, "incomplete: a freeze"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := running(t)
			w.SetThresholds("r", thresholds(t, c.condition))
			w.pass(5 * time.Second)
			// Each sample repeats the gaps so far.
			for _, s := range []metrics.Sample{w.sample(state.StageSettled, c.ok, 0), w.sample(state.StageDone, 0, c.failed)} {
				s.Gaps = c.gaps
				w.add(s)
			}
			r := w.want("r", state.Finished)
			if r.Result != c.result || r.Reason != c.reason || !slices.Equal(r.Gaps, c.gaps) {
				t.Errorf("got %s (%s) with gaps %v, want %s (%s)", r.Result, r.Reason, r.Gaps, c.result, c.reason)
			}
			if !slices.ContainsFunc(r.Thresholds, func(j state.ThresholdResult) bool {
				return j.Name == "mine" && j.Verdict == c.verdict
			}) {
				t.Errorf("want mine %s, got %+v", c.verdict, r.Thresholds)
			}
		})
	}
}

func TestRunThatWasNotJudgedDoesNotPass(t *testing.T) {
	w := running(t)
	w.SetThresholds("r", nil)
	w.add(w.sample(state.StageDone, 0, 100))
	if r := w.want("r", state.Finished); r.Result != state.ResultStopped {
		t.Errorf("got %s (%s)", r.Result, r.Reason)
	}
}

func TestMarkLost(t *testing.T) {
	for _, c := range []struct {
		name    string
		started time.Time
		found   time.Duration
		gaps    []state.Gap
	}{
		{"running", epoch, 25 * time.Second,
			[]state.Gap{{At: 10 * time.Second, For: 15 * time.Second, Reason: "its agent died"}}},
		{"the clock was set back", epoch, -time.Hour, []state.Gap{{At: 10 * time.Second, Reason: "its agent died"}}},
		{"never started", time.Time{}, time.Minute, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := running(t)
			w.pass(10 * time.Second)
			s := w.sample(state.StageSettled, 100, 0)
			w.add(s)
			w.requestStop(destroy)
			var totals metrics.Totals
			totals.Add(1, s)
			r := w.stored["r"]
			r.StartedAt = c.started

			MarkLost(epoch.Add(c.found), &r, thresholds(t, ""), &totals)
			if r.Phase != state.Lost || r.Result != state.ResultStopped || !slices.Equal(r.Gaps, c.gaps) {
				t.Errorf("got %s and %s with gaps %v, want gaps %v", r.Phase, r.Result, r.Gaps, c.gaps)
			}
			if level := r.Populations["users"]; level != (state.Level{Desired: 5}) {
				t.Errorf("got %+v, want no client left", level)
			}
		})
	}
}

func TestAKindOfErrorThatDidNotOccurCountsAsZero(t *testing.T) {
	for _, c := range []struct {
		condition string
		kinds     int
		verdict   state.Verdict
	}{
		{"metrics.errors.timeout == 0", 0, state.Passed},
		{"metrics.action.work.errors.timeout == 0", 1, state.Passed},
		{"metrics.errors.status_400 == 0", 1, state.Failed},
		{"metrics.action.rare.errors.timeout == 0", 0, state.NoData}, // it never ran
		{"metrics.errors.status_439 == 0", 40, state.NoData},         // it is among the others
	} {
		var totals metrics.Totals
		work := totals.Metrics.Series(metrics.Key{Population: "users", Action: "work"})
		work.OK, work.Failed = 100, int64(c.kinds)
		for i := range c.kinds {
			work.RecordError(fmt.Sprint("status_", 400+i), "", time.Second)
		}
		r := &state.Run{Phase: state.Finished}
		r.Declared.Actions = map[string][]string{"users": {"work", "rare"}}
		verdict.Judge(r, thresholds(t, c.condition), &totals)
		if !slices.ContainsFunc(r.Thresholds, func(j state.ThresholdResult) bool {
			return j.Name == "mine" && j.Verdict == c.verdict
		}) {
			t.Errorf("%s: want %s, got %+v", c.condition, c.verdict, r.Thresholds)
		}
	}
}
