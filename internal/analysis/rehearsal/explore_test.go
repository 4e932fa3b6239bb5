package rehearsal

import (
	"fmt"
	"reflect"
	"testing"
	"time"
)

func inOrder(n int, do func(int)) {
	for i := range n {
		do(i)
	}
}

func backwards(n int, do func(int)) { inOrder(n, func(i int) { do(n - 1 - i) }) }

// shop refunds twice after two rare branches and a failure, unless the second branch is closed.
func shop(invariant, second string) string {
	return fmt.Sprintf(`
client "c" {
  state = { refunds = 0 }
  invariant "once" { %s }
}
action "http_request" "pay" { path = "/" }
action "simload_set" "refund" { set = { refunds = state.refunds + 1 } }
behavior "b" {
  client = client.c
  step "buy" {
    do = [action.pay]
    branch {
      percent = 0.001
      to      = step.doubt
    }
  }
  step "doubt" {
    branch {
      %s
      to = step.return
    }
  }
  step "return" {
    do         = [action.refund, action.pay]
    on_failure = step.again
  }
  step "again" { do = [action.refund] }
}
simulation "main" {
  duration = "10s"
  population "p" {
    behaviors = { b = 1 }
    arrivals  = 5
  }
}`, invariant, second)
}

func TestLeaningFindsAFaultBehindRareBranches(t *testing.T) {
	sim := simulation(t, shop("always = state.refunds < 2", "percent = 0.001"))
	x := Explore(sim, Options{Seed: 1}, 20, inOrder)
	if x.Failure == nil || x.Failure.Reason != "invariant once did not hold" {
		t.Fatalf("got %+v after %d seeds", x.Failure, x.Tried)
	}
	if other := Explore(sim, Options{Seed: 1}, 20, backwards); !reflect.DeepEqual(other.Options, x.Options) {
		t.Fatalf("in another order the failing seed is %+v, not %+v", other.Options, x.Options)
	}
	replay := Options{Seed: x.Options.Seed, Variation: Variation{Vary: true}}
	equal(t, "a failure without leaning", Run(sim, replay).ClientFailure, nil)
	for _, w := range x.Options.FavoredEdges {
		way, err := ParseEdge(sim, w.String())
		equal(t, "error", err, nil)
		replay.FavoredEdges = append(replay.FavoredEdges, way)
	}
	if got := Run(sim, replay).ClientFailure; !reflect.DeepEqual(got, x.Failure) {
		t.Fatalf("the replay has %+v, not %+v", got, x.Failure)
	}
}

func TestLeaningTakesNoBranchThatCannotBeTaken(t *testing.T) {
	for _, closed := range []string{"percent = 0", "when = state.refunds > 0"} {
		sim := simulation(t, shop("always = state.refunds < 2", closed))
		x := Explore(sim, Options{}, 10, inOrder)
		// Only the step behind the closed branch sets any state.
		equal(t, "failure", *x.Failure, Failure{Reason: "invariant once had nothing to check, with any seed"})
		equal(t, "steps reached", x.Metrics.Coverage(sim.Declared).Steps.Reached, 2)
	}
}

func TestSometimesIsJudgedOverAllSeeds(t *testing.T) {
	x := Explore(simulation(t, shop("sometimes = state.refunds == 1", "percent = 0.001")), Options{}, 10, inOrder)
	equal(t, "failure", x.Failure, nil)
	x = Explore(simulation(t, shop("sometimes = state.refunds == 3", "percent = 0.001")), Options{}, 10, inOrder)
	equal(t, "unmet", x.NeverChecked, true)
}

func TestInjectedFailuresAloneFailNoSeed(t *testing.T) {
	o := Options{For: 10 * time.Second}
	equal(t, "failure", Explore(working(t, "mock { fail_percent = 30 }", ""), o, 8, inOrder).Failure, nil)

	x := Explore(working(t, "expect = result.status == 200\nmock {\nfail_percent = 30\nresult = { status = 201 }\n}", ""),
		o, 8, inOrder)
	equal(t, "with other errors", x.Failure.Reason, "threshold errors did not hold")
	x = Explore(working(t, "mock { fail_percent = 30 }", `threshold "mine" { condition = metrics.failed == 0 }`), o, 8,
		inOrder)
	equal(t, "with a written threshold", x.Failure.Reason, "threshold mine did not hold")
}

func TestAFailPercentOfZeroIsNeverVaried(t *testing.T) {
	injections := func(action string) int64 {
		return Explore(working(t, action, ""), Options{For: 10 * time.Second}, 16, inOrder).Metrics.Summarize(0,
			working(t, action, "").Declared).Errors[injectedKind]
	}
	between(t, "failures without a mock", float64(injections("")), 1, 400)
	equal(t, "failures", injections("mock { fail_percent = 0 }"), 0)
}
