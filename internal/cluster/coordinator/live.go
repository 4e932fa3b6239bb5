package coordinator

import (
	"cmp"
	"maps"
	"time"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// liveSeconds holds the seconds that a run's live figures have yet to show.
type liveSeconds struct {
	seconds map[int64]*liveSecond
	// started is of the second that is shown.
	started map[string]int64
	// next is the first second that may still be shown.
	next int64
}

type liveSecond struct {
	metrics.Attempts
	// started counts sessions by population.
	started map[string]int64
}

// completeSeconds is how many seconds every agent has told all of. It waits only so
// long for one that is behind, and then reports that it went on without it.
func (r *run) completeSeconds() (through int64, behind bool) {
	newest := int64(r.Elapsed / time.Second)
	through = newest
	for _, id := range r.activeAgents() {
		if p := r.progress[id]; p.Stage != state.StageDone {
			through = min(through, int64(p.Elapsed/time.Second))
		}
	}
	return max(through, newest-guardrail.MaxMisses), through < newest-guardrail.MaxMisses
}

// addLive takes in a sample, once the run's totals and progress have it.
func (r *run) addLive(s metrics.Sample) {
	t, live := &r.liveSeconds, &r.Live
	sum := t.seconds[s.Second]
	if sum == nil {
		sum = &liveSecond{started: map[string]int64{}}
		if t.seconds == nil {
			t.seconds = map[int64]*liveSecond{}
		}
		t.seconds[s.Second] = sum
	}
	count, failed, unanswered := sum.Count, sum.Failed, sum.Unanswered
	sum.Add(s.Metrics)
	live.Count += sum.Count - count
	live.Failed += sum.Failed - failed
	live.Unanswered += sum.Unanswered - unanswered
	for name := range s.Populations {
		live.FailedStarts += s.Metrics.Sessions(name).FailedStarts
		sum.started[name] += s.Metrics.Sessions(name).Started
	}
	if sum.Failed > failed {
		worst := r.totals.Metrics.Problems()[0]
		live.Problem = cmp.Or(worst.Message, worst.Kind)
	}
	r.showLatestSecond()
}

// showLatestSecond gives the live figures the newest whole second.
func (r *run) showLatestSecond() {
	t := &r.liveSeconds
	through, _ := r.completeSeconds()
	for second, sum := range t.seconds {
		if second >= t.next && second < through {
			t.next, r.Live.PerSecond, r.Live.P99Millis = second+1, sum.Count, sum.Latency.Distribution().P99
			t.started = sum.started
		}
	}
	maps.DeleteFunc(t.seconds, func(second int64, _ *liveSecond) bool { return second < max(through, t.next) })
}
