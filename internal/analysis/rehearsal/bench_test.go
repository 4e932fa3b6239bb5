package rehearsal

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/base/gctune"
	"github.com/simload/simload/internal/state"
)

const sixHours = `
client "shopper" {
  state    = { token = null, cart = null }
  on_start = [action.login]
  defaults "http_request" { bearer = state.token }
}
action "http_request" "login" {
  path = "/login"
  json = { id = self.id }
  set  = { token = result.json.token }
  mock { result = { json = { token = uuid() } } }
}
action "http_request" "look" {
  path = "/items/${random_int(1, 1000)}"
  set  = { cart = result.json.id }
  mock {
    latency      = lognormal("40ms", 0.5)
    result       = { status = 200, json = { id = random_int(1, 1000) } }
    fail_percent = 0.1
  }
}
action "http_request" "buy" {
  path     = "/orders"
  json     = { item = state.cart }
  outcomes = { sale = 1 }
  mock { latency = lognormal("90ms", 0.5) }
}
behavior "shop" {
  client = client.shopper
  step "look" {
    do    = [action.look]
    think = exponential("10s")
    branch {
      percent = 20
      to      = step.buy
    }
  }
  step "buy" {
    do    = [action.buy]
    think = uniform("5s", "15s")
  }
}
simulation "main" {
  duration = "6h"
  population "shoppers" {
    behaviors = { shop = 1 }
    clients   = 1000
  }
  guardrail "errors" { condition = metrics.error_rate < 0.05 }
}`

func BenchmarkSixHours(b *testing.B) {
	const target = 2000
	sim := simulation(b, sixHours)
	gctune.Tune() // as the command does
	for b.Loop() {
		r := Run(sim, Options{Seed: 1})
		equal(b, "result", r.Run.Result, state.ResultPassed)
		between(b, "attempts", float64(summary(r).Count), 2.1e6, 2.2e6)
	}
	speed := float64(b.N) * float64(6*time.Hour) / float64(b.Elapsed())
	if b.ReportMetric(speed, "x-real-time"); speed < target {
		b.Errorf("it ran at %.0f times real time, and the target is %d", speed, target)
	}
}
