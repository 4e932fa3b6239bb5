package rehearsal

import (
	"testing"

	"github.com/simload/simload/internal/state"
)

func TestARunThatEndsBeforeItsFirstProbeWaitsForIt(t *testing.T) {
	for latency, want := range map[string]state.Result{"2s": state.ResultPassed, "1m": state.ResultFailed} {
		r := Run(simulation(t, `
action "http_request" "work" { path = "/" }
action "http_request" "health" {
  path = "/"
  mock {
    latency = "`+latency+`"
    result  = { status = 200 }
  }
}
behavior "b" {
  step "s" { do = [action.work] }
}
simulation "main" {
  population "p" {
    behaviors      = { b = 1 }
    clients        = 1
    total_sessions = 1
  }
  guardrail "up" {
    probe     = action.health
    condition = result.status == 200
  }
}`), Options{})
		equal(t, "the result with a probe that takes "+latency, r.Run.Result, want)
		equal(t, "probes", summary(r).Apart["guardrail.up"].Count, 1)
	}
}
