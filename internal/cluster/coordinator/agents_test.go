package coordinator

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const second = time.Second

func TestElection(t *testing.T) {
	var e Election
	want := func(due bool, why string) {
		t.Helper()
		if e.ShouldCampaign() != due {
			t.Fatalf("due is %v %s", !due, why)
		}
	}
	want(true, "with no lease")
	lease := state.LeaderLease{Agent: "a", Epoch: 2, Timeout: 3 * second, Seen: epoch.Add(-time.Hour)}
	e.ObserveLease(epoch, new(lease))
	want(false, "by the store's clock, or with a watch that is behind")
	e.SetCaughtUp(epoch.Add(3*second - 1))
	want(false, "within the timeout")
	e.ObserveLease(epoch.Add(2*second), new(lease))
	e.SetCaughtUp(epoch.Add(3 * second))
	want(true, "after the same write was heard twice")
	lease.Seen = epoch
	e.ObserveLease(epoch.Add(3*second), new(lease))
	want(false, "after a renewal")
	e.ObserveLease(epoch.Add(3*second), &state.LeaderLease{Epoch: 1, Resigned: true})
	want(false, "on news of an earlier term")
	lease.Resigned = true
	e.ObserveLease(epoch.Add(3*second), new(lease))
	want(true, "after a resignation")
}

func TestAnAgentExpiresOnceAndForGood(t *testing.T) {
	f := newFakeCluster(t, 3*second)
	f.start("a", "b")
	f.pass(5*second-Tick, "a")
	if len(f.removed) > 0 {
		t.Fatalf("%v expired within the margin", f.removed)
	}
	f.pass(Tick, "a")
	if !slices.Equal(f.removed, []string{"b"}) {
		t.Fatalf("got %v", f.removed)
	}
	f.beat("b")
	f.pass(second, "a")
	if r := f.want(state.Running); r.HasAssignment("b") || len(r.Gaps) != 1 || len(f.store.Agents) != 1 {
		t.Errorf("got assignments %v, gaps %v and %d heartbeats", r.Assignments, r.Gaps, len(f.store.Agents))
	}
}

func TestAnAgentThatIsGoneExpiresAtOnce(t *testing.T) {
	f := newFakeCluster(t, 15*second)
	f.start("a", "b")
	f.edit = func(a *state.Agent) { a.Gone = a.ID == "b" }
	f.tick(Tick, "a", "b")
	if !slices.Equal(f.removed, []string{"b"}) {
		t.Errorf("got %v", f.removed)
	}
}

func TestTheEmbeddedAgentNeverExpires(t *testing.T) {
	w := running(t)
	w.SetCaughtUp(w.now.Add(time.Hour))
	w.pass(time.Minute)
	if r := w.want("r", state.Running); len(w.TakeExpired()) > 0 || !r.HasAssignment("a") {
		t.Errorf("got %+v", r)
	}
}

func TestAStoreOutageDoesNotCountAsSilence(t *testing.T) {
	for _, window := range []string{"2s", "20s"} {
		f := newFakeCluster(t, 15*second, guardrailBlock("metrics.per_second == 20", window, "halt"))
		f.start("a", "b")
		f.pass(25*second, "a", "b")
		f.editSpec(func(o *state.RunSpec) { o.Attached = []string{"x"} })
		f.outage(9 * second)
		f.pass(2*second, "a")
		f.ObserveAttached(f.now, "x")
		f.pass(10*second+figuresInterval, "a", "b")
		if r := f.want(state.Running); len(f.removed)+len(r.Gaps) > 0 || r.Live.Count != 46*20 {
			t.Errorf("removed %v, gaps %v, count %d", f.removed, r.Gaps, r.Live.Count)
		}
		f.pass(6*second, "a", "b")
		f.want(state.Draining) // now the attached apply has been silent for a heartbeat
	}
}

func TestADeadAgentNeitherBreachesNorBlindsAGuardrail(t *testing.T) {
	block := guardrailBlock("metrics.error_rate < 0.05", "5s", "drain")
	f := newFakeCluster(t, 15*second, block)
	f.start("a", "b")
	f.pass(30*second, "a")
	f.want(state.Running)

	f = newFakeCluster(t, 15*second, block)
	f.start("a", "b")
	f.requests(0, 20)
	f.pass(4*second, "a")
	f.want(state.Draining)
}

func TestALiveAgentWithoutFiguresBreachesAfterAHeartbeat(t *testing.T) {
	f := newFakeCluster(t, 15*second, guardrailBlock("metrics.error_rate < 0.05", "5s", "drain"))
	f.start("a")
	f.tick(15*second, "a")
	f.want(state.Running)
	f.tick(Tick, "a")
	if b := f.want(state.Draining).Breaches[0]; b.Error != "no figures came from agent a for 15 seconds" {
		t.Errorf("got %+v", b)
	}
}

func TestRefusedAndUnableAgentsTakeNoShards(t *testing.T) {
	f := newFakeCluster(t, 3*second)
	f.edit = func(a *state.Agent) {
		switch a.ID {
		case "skewed":
			a.Refused, a.Ready = "its clock is off", nil
		case "arm":
			a.CannotRun, a.Ready = map[string]string{"r": "another platform"}, nil
		}
	}
	f.start("a", "skewed", "arm")
	if assignments := f.stored().Assignments; assignments["a"].Shards.Len() != 1024 ||
		assignments["skewed"].Shards.Len()+assignments["arm"].Shards.Len() > 0 {
		t.Errorf("got %v", assignments)
	}
	f.tick(5*second, "skewed", "arm")
	if r := f.want(state.Finished); !r.Stop.Error || r.Reason != "no agent can run it: another platform" {
		t.Errorf("got %s", r.Reason)
	}
}

func TestARunWithNoAgentIsLostForGood(t *testing.T) {
	for _, started := range []bool{false, true} {
		f, phase := newFakeCluster(t, 3*second), state.Starting
		if started {
			f.start("a")
			phase = state.Running
		}
		f.tick(state.LostAfter - Tick)
		f.want(phase)
		f.tick(3*second + Tick)
		f.tick(second, "b")
		if r := f.want(state.Lost); r.Result != state.ResultStopped ||
			strings.Contains(r.Reason, "simload agent") == started {
			t.Errorf("got %s (%s)", r.Result, r.Reason)
		}
	}
}

func TestAHaltEndsOnceEveryAgentHasConfirmedOrExpired(t *testing.T) {
	f := newFakeCluster(t, 3*second)
	f.start("a", "b")
	f.pass(second, "a", "b")
	f.editSpec(func(o *state.RunSpec) { o.RequestStop(halt) })
	f.send("a", state.StageDone)
	f.tick(5*second-Tick, "a")
	f.want(state.Draining)
	f.tick(Tick, "a")
	if r := f.want(state.Halted); len(r.Gaps) != 1 {
		t.Errorf("got gaps %v", r.Gaps)
	}
}

func TestLiveFiguresAreOfWholeSecondsAndWrittenTwiceASecond(t *testing.T) {
	f := newFakeCluster(t, 15*second)
	ids := strings.Split("a b c d e f g h", " ")
	f.nextMetrics = func(id string) *metrics.Set {
		t := new(metrics.Set)
		s := t.Series(metrics.Key{Population: "users", Action: "work"})
		s.OK = 1
		s.Latency.Record(time.Duration('i'-id[0]) * time.Millisecond)
		return t
	}
	f.start(ids...)
	f.pass(2*second, ids...)
	f.writes = 0
	for i := range 10 * len(ids) {
		f.now = f.now.Add(second / 8)
		f.beat(ids...)
		f.send(ids[i%len(ids)], state.StageSettled)
		if live := f.stored().Live; live.PerSecond != 8 || *live.P99Millis != 8 {
			t.Fatalf("got %d a second, with a p99 of %v", live.PerSecond, *live.P99Millis)
		}
	}
	if f.writes < 19 || f.writes > 21 {
		t.Errorf("%d records in 10 s", f.writes)
	}
	f.editSpec(func(o *state.RunSpec) { o.RequestStop(halt) })
	f.want(state.Draining)
}
