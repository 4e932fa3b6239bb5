package engine

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
)

func TestAShortenedGraceFailsOnlyAttemptsThatAreOverdue(t *testing.T) {
	slowThenHung := func(r request) answer {
		if r.at >= 2*time.Second {
			return answer{after: time.Hour}
		}
		return answer{after: 2500 * ms}
	}
	for name, c := range map[string]struct {
		target     func(request) answer
		unanswered int64
		endsBy     time.Duration
	}{
		"as slow as usual":             {takes(2900 * ms), 0, 6 * time.Second},
		"a slow first answer":          {takes(4500 * ms), 0, 5 * time.Second},
		"never answered":               {hangsFrom(0), 2, 6 * time.Second},
		"quick, then hung":             {hangsFrom(time.Second), 2, 5 * time.Second},
		"slow, then hung, is not lost": {slowThenHung, 2, 11 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			sim := simulation(t, pages("duration = \"3s\"\ngrace = \"1s\"", "clients = 2"))
			sim.FullGrace = 30 * time.Second
			w := startShare(t, sim, traffic.AllShards(), c.target)
			w.until(c.endsBy)
			equal(t, "attempts still out", w.engine.calls.len(), 0)
			sum := w.finish()
			same(t, "unanswered, failed and interrupted", []int64{sum.Errors["unanswered"], sum.Failed, sum.Interrupted},
				c.unanswered, c.unanswered, 0)
		})
	}
}
