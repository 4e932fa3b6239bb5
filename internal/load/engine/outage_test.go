package engine

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// refusesInTheThirdSecond acts like a provider that gets its calls after their start_by.
func refusesInTheThirdSecond(r request) answer {
	if r.at >= 2*time.Second && r.at < 3*time.Second {
		return answer{after: ms, status: call.StatusNotSent}
	}
	return answer{after: ms}
}

func TestCallsThatWereLeftUnsentAreOneGap(t *testing.T) {
	w := start(t, visitors(`duration = "5s"`, `arrivals = 10`), refusesInTheThirdSecond)
	sum := w.finish()
	equal(t, "count, of three actions a session", sum.Count, 3*40)
	gaps := w.last().Gaps
	equal(t, "gaps", len(gaps), 1)
	same(t, "its start and length", []time.Duration{gaps[0].At.Round(ms), gaps[0].For.Round(ms)}, 2050*ms, 901*ms)
	equal(t, "its reason", gaps[0].Reason, "actions were left unsent, as simload or a provider had stalled")
}

func TestAnOutageExplainsTheUnsentCallsBeforeIt(t *testing.T) {
	w := start(t, visitors(`duration = "5s"`, `arrivals = 10`), refusesInTheThirdSecond)
	w.until(3 * time.Second)
	w.engine.Suspend(w.now, 0, "crashed")
	w.until(4 * time.Second)
	w.engine.Resume(w.now, 0)
	w.finish()
	gaps := w.last().Gaps
	equal(t, "gaps", len(gaps), 1)
	same(t, "its start and length", []time.Duration{gaps[0].At.Round(ms), gaps[0].For.Round(ms)}, 2050*ms, 1950*ms)
	equal(t, "its reason", gaps[0].Reason, "crashed")
}

func TestAGapCoversTheSilenceBeforeAnOutageWasNoticed(t *testing.T) {
	w := start(t, pages(`duration = "8s"`, `arrivals = 10`), hangsFrom(2*time.Second))
	w.until(5 * time.Second)
	w.pending, w.target = nil, takes(ms)
	w.engine.SuspendSince(w.now, 2*time.Second, 0, "frozen")
	w.engine.DiscardCalls(w.now, 2500*ms, 0)
	w.engine.AbandonCalls(w.now, 0)
	w.until(6 * time.Second)
	w.engine.Resume(w.now, 0)
	sum := w.finish()
	same(t, "gaps", w.last().Gaps, state.Gap{At: 2 * time.Second, For: 4 * time.Second, Reason: "frozen"})
	same(t, "answered, and perhaps sent", []int64{sum.OK, sum.Interrupted}, 40, 5)
}
