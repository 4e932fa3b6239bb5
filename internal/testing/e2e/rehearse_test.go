package e2e

import (
	"strings"
	"testing"
)

func TestRideshareRehearsesTheSameOnAnyNumberOfCores(t *testing.T) {
	t.Parallel()
	w := newWorkspaceWith(t, noRaceBinary, t.TempDir())
	w.copyExample("rideshare")
	rehearse := func(cores string) string {
		w.env = append(w.env, "GOMAXPROCS="+cores)
		c := w.run(exitOK, "rehearse", "-seed", "7", "-for", "12s", "-json", "-trace", "trace.jsonl")
		if got := decode[report](c).Metrics.Action["drop_off"].OK; got < 10 {
			t.Errorf("got %d drop-offs, want 10 or more", got)
		}
		return c.stdout.String() + w.read("trace.jsonl")
	}
	if first := rehearse("1"); first != rehearse("2") || !strings.Contains(first, `"name":"drive.accept"`) {
		t.Error("the report or the trace differs on two cores, or the trace lacks a step")
	}
}

const doubleCharge = `
variable "key" { sensitive = true }
variable "note" {}
client "payer" {
  state = { charges = 0, receipt = null }
  invariant "charged_once" { always = state.charges < 2 }
}
action "http_request" "pay" {
  path = "/pay"
  set  = { receipt = result.body }
  mock { result = { body = "${var.key} ${env("PIN")}" } }
}
action "simload_set" "charge" { set = { charges = state.charges + 1 } }
behavior "checkout" {
  client = client.payer
  step "pay" {
    do         = [action.pay, action.charge, action.pay]
    on_failure = step.again
  }
  step "again" { do = [action.charge] }
}
simulation "shop" {
  duration = "10s"
  population "payers" {
    behaviors = { checkout = 1 }
    arrivals  = 5
  }
}`

func TestRehearsingSeedsPrintsACommandThatReplaysTheFailure(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("main.sim.hcl", doubleCharge)
	w.env = append(w.env, "PIN=pin-4321")
	inputs := []string{"rehearse", "-var", "key=hunter22", "-var", "note=x", "-seed", "1"}
	w.run(exitOK, inputs...).prints("PASSED", "nothing was sent")

	c := w.run(exitFailed, append(inputs, "-seeds", "20")...)
	c.prints("invariant charged_once did not hold", "The last steps of client", "mock_failure", "state.charges: 1 -> 2")
	out := c.stdout.String()
	c.omits("hunter22", "pin-4321")
	_, replay, _ := strings.Cut(out, "  simload rehearse")
	again := w.run(exitFailed,
		strings.Fields("rehearse"+strings.Replace(replay, "'key=(sensitive)'", "key=hunter22", 1))...)
	_, steps, _ := strings.Cut(out, "The last steps")
	again.prints(steps)
	w.wantNoFile(".simload")

	w.write("main.sim.hcl", strings.Replace(doubleCharge, "  mock {", "  # {", 1))
	w.run(exitError, inputs...).complains("Missing mock", "main.sim.hcl line 10", "mock { result = { body = ... } }")
}

func TestARehearsalFailsIfASimulationThatSharesItsQueueDoes(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("main.sim.hcl", watchedQueue+`
behavior "ask" {
  step "open" { do = [action.open_ticket] }
}
simulation "customers" {
  duration = "10s"
  population "p" {
    behaviors = { ask = 1 }
    arrivals  = 20
  }
  threshold "errors" { condition = metrics.queue.tickets.put == 200 }
}
simulation "staff" {
  duration = "10s"
  population "p" {
    behaviors = { support = 1 }
    clients   = 1
  }
  threshold "errors" { condition = metrics.queue.tickets.age_ms.max < 1000 }
}`)
	c := w.run(exitFailed, "rehearse", "-seed", "1")
	c.prints("PASSED  simulation.customers", "FAILED  simulation.staff")
	equal(t, "a second time", w.run(exitFailed, "rehearse", "-seed", "1").stdout.String(), c.stdout.String())
	result := decode[struct {
		Result, Reason string
		Partners       []struct{ Simulation string }
	}](w.run(exitFailed, "rehearse", "customers", "-json"))
	equal(t, "the reason", result.Result+": "+result.Reason, "failed: in simulation.staff, threshold errors did not hold")
	equal(t, "the partner", result.Partners[0].Simulation, "staff")
	w.target.wantUntouched()
}
