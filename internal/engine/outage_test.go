package engine

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/model"
)

// refusesInTheThirdSecond stands for a provider whose calls came after their start_by.
func refusesInTheThirdSecond(r request) answer {
	if r.at >= 2*time.Second && r.at < 3*time.Second {
		return answer{after: ms, status: model.StatusNotSent}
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
	equal(t, "its reason", gaps[0].Reason, leftUnsent)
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
