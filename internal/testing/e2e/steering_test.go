//go:build unix

package e2e

import (
	"fmt"
	"testing"
	"time"
)

// writeSalesTarget writes a simulation that wants 3,000 sales a minute, from 5 clients that bring about 120 each.
func (w *workspace) writeSalesTarget(maxClients int) {
	w.t.Helper()
	w.write("sell.sim.hcl", `
action "http_request" "buy" {
  path     = "/buy"
  outcomes = { sale = 1 }
}
behavior "buy" {
  step "buy" {
    do    = [action.buy]
    think = uniform("400ms", "600ms")
  }
}`)
	w.simulate("buy", fmt.Sprintf(`max_clients = %d
    target {
      outcome    = "sale"
      per_minute = 3000
      start      = 5
      settle     = "2s"
    }`, maxClients))
}

func TestATargetIsMetWithinTwentySeconds(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.writeSalesTarget(200)
	w.apply(exitOK)
	requests := w.target.requests("/buy")
	start := requests[0].at
	perMinute := func(from, to time.Duration) (rate float64) {
		for _, r := range requests {
			if at := r.at.Sub(start); at >= from && at < to {
				rate += 1 / (to - from).Minutes()
			}
		}
		return rate
	}
	if rate := perMinute(time.Since(start)-3*time.Second, time.Since(start)); rate < 2400 {
		t.Errorf("apply returned at %.0f a minute, before the target was met", rate)
	}

	await(t, "23 s of load", func() bool {
		requests = w.target.requests("/buy")
		return requests[len(requests)-1].at.Sub(start) >= 23*time.Second
	})
	w.run(exitOK, "status").prints("target: sale at 3000.0 a minute; last measured at")
	w.destroy()
	rate := perMinute(17*time.Second, 23*time.Second)
	t.Logf("%.0f a minute around 20 s", rate)
	if rate < 2700 || rate > 3300 {
		t.Errorf("the server counted %.0f a minute around 20 s, want 3,000 within a tenth", rate)
	}
	for from := time.Duration(0); from < 20*time.Second; from += 5 * time.Second {
		if rate := perMinute(from, from+5*time.Second); rate > 3300 {
			t.Errorf("it overshot to %.0f a minute after %v", rate, from)
		}
	}
}

func TestATargetOutOfReachFailsTheApply(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.writeSalesTarget(10)
	apply := w.apply(exitError)
	apply.prints("The target of population.users was out of reach")
	apply.complains("cannot reach its load", "max_clients (10)")
	equal(t, "the phase", w.phase(), "finished")
}

func TestStatusShowsATargetOutOfReachUntilItIsGivenRoom(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.writeSalesTarget(10)
	w.apply(exitOK, "-detach")
	await(t, "the target to be out of reach", func() bool {
		return w.status().Simulations["main"].Targets["users"].OutOfReach != ""
	})
	w.run(exitOK, "status").prints("target out of reach", "max_clients (10)")
	// Ten clients take 4 s for 80 sales. That is well over 5% of the run, so the verdict is the same on a slow machine.
	w.target.awaitCount("/buy", w.target.count("/buy")+80)

	w.writeSalesTarget(200)
	w.apply(exitOK)
	if clients := w.status().Simulations["main"].Populations["users"].Desired; clients < 22 || clients > 30 {
		t.Errorf("got %d clients, want about 25", clients)
	}
	w.run(exitFailed, "destroy", "-auto-approve").prints("was out of reach for", "population.users missed its target")
}
