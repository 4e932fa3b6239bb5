package rehearsal

import (
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestWhatARehearsalLeavesOutIsListed(t *testing.T) {
	sim := working(t, "", `
duration = "1h"
guardrail "g" { condition = metrics.error_rate < 0.5 }
threshold "late" {
  condition = metrics.failed == 0
  after     = "30m"
}`)
	addresses := func(o Options) string {
		var all []string
		for _, check := range SkippedChecks(sim, o) {
			all = append(all, check.Address)
		}
		return strings.Join(all, " ")
	}
	equal(t, "in a whole rehearsal", addresses(Options{}), "")
	equal(t, "in a short one", addresses(Options{For: time.Minute}), "threshold.late")
	if got := addresses(Options{Variation: Variation{Vary: true}}); !strings.Contains(got, "guardrail.g") {
		t.Errorf("in a varied one, got %q", got)
	}
}

func TestAGuardrailThatIsNeverJudgedFailsEverySeed(t *testing.T) {
	sim := working(t, "", `
duration = "20s"
guardrail "g" {
  condition   = metrics.error_rate < 0.5
  min_samples = 1000
}`)
	equal(t, "one seed", Run(sim, Options{}).Run.Result, state.ResultFailed)
	x := Explore(sim, Options{}, 2, func(n int, do func(int)) {
		for i := range n {
			do(i)
		}
	})
	if x.Failure == nil || x.Failure.Reason != "guardrail g could never be judged" {
		t.Errorf("got %+v", x.Failure)
	}
}
