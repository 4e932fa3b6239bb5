package coordinator

import (
	"reflect"
	"testing"
	"time"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/traffic"
)

// interregnum passes time with no coordinator, and then begins a term.
func (f *fleet) interregnum(d time.Duration, ids ...string) {
	f.vacant = true
	f.pass(d, ids...)
	f.succeed()
}

func TestSuccessorsCountEverySampleOnce(t *testing.T) {
	f := newFleet(t, 3*second)
	f.start("a", "b")
	hands := f.stored().Hands
	f.requests(9, 1)
	for _, term := range []time.Duration{0, 4 * second, 53 * second, 0, 70 * second} {
		f.pass(term, "a", "b")
		f.interregnum(3*second, "a", "b")
		if r := f.want(model.Running); !reflect.DeepEqual(r.Hands, hands) || !r.StartedAt.Equal(epoch) || r.Epoch != f.options.Epoch {
			t.Fatalf("got %+v", r)
		}
	}
	f.send("a", model.StageDone)
	f.interregnum(0)
	f.send("b", model.StageDone)
	r, total, want := f.want(model.Finished), f.estate.Totals["r"].Tally.Total(), int64(10*len(f.history))
	if r.Live.Count != want || total.Count() != want || r.Live.Failed != want/10 || len(r.Gaps) > 0 {
		t.Errorf("got %+v, a total of %d and gaps %v, want %d", r.Live, total.Count(), r.Gaps, want)
	}
}

func TestASuccessorKnowsWhoWasDoneBeforeTheTotalsWereSaved(t *testing.T) {
	f := newFleet(t, 3*second)
	f.start("a", "b")
	f.send("a", model.StageDone)
	for range 62 {
		f.tick(second, "a", "b")
		f.send("b", model.StageDraining)
	}
	f.succeed()
	f.send("b", model.StageDone)
	f.want(model.Finished)
}

func TestADeadCoordinatorsShardsMoveOnTime(t *testing.T) {
	f := newFleet(t, 3*second)
	f.start("a", "b")
	f.pass(10*second, "a", "b")
	f.interregnum(4*second, "b")
	f.pass(second-Tick, "b")
	if !f.stored().Holds("a") {
		t.Fatal("they moved within the margin")
	}
	f.pass(Tick, "b")
	f.succeed()
	f.pass(second, "b")
	if r := f.want(model.Running); r.Holds("a") || len(r.Gaps) != 1 {
		t.Errorf("got hands %v and gaps %v", r.Hands, r.Gaps)
	}
}

func TestASuccessorRefillsTheWindows(t *testing.T) {
	f := newFleet(t, 3*second, guardrail("metrics.error_rate < 0.05", "10s", "drain"))
	f.start("a", "b")
	f.pass(75*second, "a", "b")
	f.requests(8, 2)
	f.pass(second, "a", "b")
	f.interregnum(second, "a", "b")
	f.want(model.Running)
	f.interregnum(second, "a", "b")
	if b := f.want(model.Draining).Breaches[0]; b.Figures[0].Value != "0.06" {
		t.Errorf("got %+v", b)
	}
}

func TestAHoldAndMaxDurationOutlastATerm(t *testing.T) {
	f := newFleet(t, 3*second, `duration = "75s"`, `limits { max_duration = "80s" }`, guardrail("metrics.error_rate < 0.05", "10s", "hold"))
	f.start("a")
	f.pass(59*second, "a")
	f.requests(0, 100)
	f.pass(second, "a")
	f.requests(100, 0)
	f.interregnum(3*second, "a")
	f.pass(6*second, "a")
	f.want(model.Holding)
	f.pass(second, "a")
	if r := f.want(model.Running); len(r.Breaches) != 1 || r.Breaches[0].Until != 70*second || r.Standing.Held != 10*second {
		t.Errorf("got %+v, held for %v", r.Breaches, r.Standing.Held)
	}
	f.interregnum(10*second, "a")
	if stop := f.want(model.Draining).Stop; !stop.Early {
		t.Errorf("the hold kept it from its end, yet: %+v", stop)
	}
}

func TestASuccessorSteersOnFromWhereItWas(t *testing.T) {
	f := newFleet(t, 3*second)
	f.simulation.Populations = []*compile.Population{{
		Name: "users", Load: traffic.Constant(5), MaxClients: 1000,
		Target: &compile.Target{Outcome: "sale", PerMinute: traffic.Constant(360), Settle: 2 * second},
	}}
	f.tally = func(string) *metrics.Tally {
		t := new(metrics.Tally)
		*t.Outcome("sale") = 3
		return t
	}
	f.start("a", "b")
	f.pass(30*second, "a", "b")
	f.interregnum(3*second, "a", "b")
	r := f.stored()
	if r.Steered["users"] != 10 || !r.Targets["users"].Reached || r.Standing.Lessons["users"].Clock != 33*second {
		t.Errorf("got %v, %+v and %+v", r.Steered, r.Targets, r.Standing)
	}
}

func TestATakeoverDoesNotTimeOutAHolder(t *testing.T) {
	f := newFleet(t, 3*second)
	f.start("a")
	f.ask(func(o *model.Order) { o.Holders = []string{"x"} })
	f.interregnum(5*second, "a")
	f.pass(3*second, "a")
	f.want(model.Running)
	f.pass(Tick, "a")
	f.want(model.Draining)
}

func TestLoadDoesNotComeBackAfterALongAbsence(t *testing.T) {
	for _, c := range []struct {
		away   time.Duration
		stop   *model.Stop
		held   bool
		ending model.Phase
	}{
		{away: 29 * second, ending: model.Running},
		{away: 31 * second, ending: model.Lost},
		{away: 31 * second, held: true, ending: model.Lost},
		{away: 31 * second, stop: &halt, ending: model.Halted},
	} {
		f := newFleet(t, 3*second)
		f.start("a")
		f.pass(5*second, "a")
		f.vacant = true
		f.tick(c.away)
		if f.beat("new"); c.held {
			f.beat("a") // a write that waited for the store
		}
		f.estate.Workspace.Orders[0].Stop = c.stop
		f.succeed()
		if r := f.want(c.ending); r.Live.Count != 50 || len(r.Gaps) == 0 {
			t.Errorf("got %+v", r)
		}
	}
}

func TestAnOrderThatWaitedTooLongForItsFirstAgentIsLost(t *testing.T) {
	for wait, phase := range map[time.Duration]model.Phase{29 * second: model.Running, 31 * second: model.Lost} {
		f := newFleet(t, 3*second)
		f.now, f.record = f.now.Add(wait), nil
		f.estate.Before = &model.Lease{Timeout: 3 * second, Seen: epoch}
		f.beat("a")
		f.succeed()
		f.want(phase)
	}
}
