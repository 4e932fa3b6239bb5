package search

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// tolerance is how far a trial's load may be from its level: the search's own tolerance.
	tolerance = 0.05
	// A queue shows as a rise of at least minQueueRiseMs, between halves of the hold that each have minQueueSamples attempts.
	minQueueRiseMs  = 100
	minQueueSamples = 10
)

// stepLoad is what the population that a search varies did in one trial.
type stepLoad struct {
	population string
	open       bool
	level      float64
	hold       time.Duration
	// judged is all of the trial after its ramp. early is the first half of its hold, and late what follows.
	judged, early, late metrics.PopulationFigures
}

// checkLoad fails a trial whose thresholds held, if the target did not carry the trial's level.
func (s *searcher) checkLoad(ctx context.Context, t *Step) error {
	return s.workspace.View(ctx, func(st *store.Store, stored *state.Records) error {
		run, p := status.OfRun(stored, t.Run).Run, s.plan
		judged := run.SearchStep.Judged
		middle := judged.After + max((p.Hold/2).Truncate(time.Second), time.Second)
		early, late := state.Window{After: judged.After, Until: middle}, state.Window{After: middle}
		totals, err := st.Totals(ctx, run.ID, judged, early, late)
		if err != nil {
			return err
		}
		within := func(window state.Window) metrics.PopulationFigures {
			tally, over := totals.ForWindow(window)
			return tally.Summarize(over, run.Declared).Population[p.Population]
		}
		load := stepLoad{
			population: p.Population, open: p.Per > 0, level: t.Level, hold: p.Hold,
			judged: within(judged), early: within(early), late: within(late),
		}
		return load.judge(t)
	})
}

// judge returns a stopError if no trial of this length can tell anything.
func (l stepLoad) judge(t *Step) error {
	const limited = "max_per_second held the load back. Raise it to find the target's limit."
	sessions := l.judged.Sessions
	switch {
	case l.judged.OK == 0:
		return stopError(fmt.Sprintf("no action of population.%s succeeded during the hold; raise -hold or -min",
			l.population))
	case l.open && sessions.Completed+sessions.Failed == 0:
		return stopError(fmt.Sprintf("no session of population.%s ended, so its load never reached the level; "+
			"set -hold to several times the length of a session", l.population))
	case !l.open && l.judged.Waits.Limit > tolerance*l.level*l.hold.Seconds():
		t.Passed, t.Reason, t.Bottleneck = false, "its clients queued behind max_per_second", limited
	case l.open:
		action, riseMs := l.growingQueue()
		if action == "" {
			return nil
		}
		early, late := l.early.Action[action], l.late.Action[action]
		t.Passed = false
		t.Reason = fmt.Sprintf("a queue grew: the quickest %s took %s in the first half, and %s in the second",
			action, termfmt.Millis(early.Latency.Min), termfmt.Millis(late.Latency.Min))
		if 1000*late.Waits.Limit/float64(late.Count) >= riseMs/2 {
			t.Bottleneck = limited
		} else if lag := late.Lag.P50; lag != nil && *lag >= riseMs/2 {
			t.Bottleneck = "simload itself fell behind. Give it more cores or a machine of its own."
		}
	}
	return nil
}

// growingQueue finds an action whose every late attempt waited well longer than the early ones. A target that
// gets 5% more than it can serve adds 5% of the time that passes to its latency, and may never give an error.
func (l stepLoad) growingQueue() (action string, riseMs float64) {
	minRise := max(tolerance*float64(l.hold.Milliseconds())/2, minQueueRiseMs)
	for _, name := range slices.Sorted(maps.Keys(l.late.Action)) {
		early, late := l.early.Action[name], l.late.Action[name]
		if min(early.OK, late.OK) < minQueueSamples || early.Latency.Min == nil || late.Latency.Min == nil {
			continue
		}
		rise := *late.Latency.Min - *early.Latency.Min
		if rise >= minRise && *late.Latency.Min > *early.Latency.P50 {
			return name, rise
		}
	}
	return "", 0
}
