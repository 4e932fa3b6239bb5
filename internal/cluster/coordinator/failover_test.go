package coordinator

import (
	"reflect"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// passLeaderless passes time with no coordinator, and then begins a term.
func (f *fakeCluster) passLeaderless(d time.Duration, ids ...string) {
	f.leaderless = true
	f.pass(d, ids...)
	f.failOver()
}

func TestSuccessorsCountEverySampleOnce(t *testing.T) {
	f := newFakeCluster(t, 3*second)
	f.start("a", "b")
	assignments := f.stored().Assignments
	f.requests(9, 1)
	for _, term := range []time.Duration{0, 4 * second, 53 * second, 0, 70 * second} {
		f.pass(term, "a", "b")
		f.passLeaderless(3*second, "a", "b")
		if r := f.want(state.Running); !reflect.DeepEqual(r.Assignments, assignments) || !r.StartedAt.Equal(epoch) ||
			r.Epoch != f.options.Epoch {
			t.Fatalf("got %+v", r)
		}
	}
	f.send("a", state.StageDone)
	f.passLeaderless(0)
	f.send("b", state.StageDone)
	r, total, want := f.want(state.Finished), f.store.Totals["r"].Metrics.Total(), int64(10*len(f.history))
	if r.Live.Count != want || total.Count() != want || r.Live.Failed != want/10 || len(r.Gaps) > 0 {
		t.Errorf("got %+v, a total of %d and gaps %v, want %d", r.Live, total.Count(), r.Gaps, want)
	}
}

func TestASuccessorKnowsWhoWasDoneBeforeTheTotalsWereSaved(t *testing.T) {
	f := newFakeCluster(t, 3*second)
	f.start("a", "b")
	f.send("a", state.StageDone)
	for range 62 {
		f.tick(second, "a", "b")
		f.send("b", state.StageDraining)
	}
	f.failOver()
	f.send("b", state.StageDone)
	f.want(state.Finished)
}

func TestADeadCoordinatorsShardsMoveOnTime(t *testing.T) {
	f := newFakeCluster(t, 3*second)
	f.start("a", "b")
	f.pass(10*second, "a", "b")
	f.passLeaderless(4*second, "b")
	f.pass(second-Tick, "b")
	if !f.stored().HasAssignment("a") {
		t.Fatal("they moved within the margin")
	}
	f.pass(Tick, "b")
	f.failOver()
	f.pass(second, "b")
	if r := f.want(state.Running); r.HasAssignment("a") || len(r.Gaps) != 1 {
		t.Errorf("got assignments %v and gaps %v", r.Assignments, r.Gaps)
	}
}

func TestASuccessorRefillsTheWindows(t *testing.T) {
	f := newFakeCluster(t, 3*second, guardrailBlock("metrics.error_rate < 0.05", "10s", "drain"))
	f.start("a", "b")
	f.pass(75*second, "a", "b")
	f.requests(8, 2)
	f.pass(second, "a", "b")
	f.passLeaderless(second, "a", "b")
	f.want(state.Running)
	f.passLeaderless(second, "a", "b")
	if b := f.want(state.Draining).Breaches[0]; b.Figures[0].Value != "0.06" {
		t.Errorf("got %+v", b)
	}
}

func TestAHoldAndMaxDurationOutlastATerm(t *testing.T) {
	f := newFakeCluster(t, 3*second, `duration = "75s"`, `limits { max_duration = "80s" }`,
		guardrailBlock("metrics.error_rate < 0.05", "10s", "hold"))
	f.start("a")
	f.pass(59*second, "a")
	f.requests(0, 100)
	f.pass(second, "a")
	f.requests(100, 0)
	f.passLeaderless(3*second, "a")
	f.pass(6*second, "a")
	f.want(state.Holding)
	f.pass(second, "a")
	if r := f.want(state.Running); len(r.Breaches) != 1 || r.Breaches[0].Until != 70*second ||
		r.Checkpoint.Held != 10*second {
		t.Errorf("got %+v, held for %v", r.Breaches, r.Checkpoint.Held)
	}
	f.passLeaderless(10*second, "a")
	if stop := f.want(state.Draining).Stop; !stop.Early {
		t.Errorf("the hold kept it from its end, yet: %+v", stop)
	}
}

func TestASuccessorSteersOnFromWhereItWas(t *testing.T) {
	f := newFakeCluster(t, 3*second)
	f.simulation.Populations = []*program.Population{{
		Name: "users", Load: traffic.Constant(5), MaxClients: 1000,
		Target: &program.Target{Outcome: "sale", PerMinute: traffic.Constant(360), Settle: 2 * second},
	}}
	f.nextMetrics = func(string) *metrics.Set {
		t := new(metrics.Set)
		*t.Outcome("sale") = 3
		return t
	}
	f.start("a", "b")
	f.pass(30*second, "a", "b")
	f.passLeaderless(3*second, "a", "b")
	r := f.stored()
	if r.TargetClients["users"] != 10 || !r.Targets["users"].Reached ||
		r.Checkpoint.Controllers["users"].Clock != 33*second {
		t.Errorf("got %v, %+v and %+v", r.TargetClients, r.Targets, r.Checkpoint)
	}
}

func TestAFailoverDoesNotTimeOutAnAttachedApply(t *testing.T) {
	f := newFakeCluster(t, 3*second)
	f.start("a")
	f.editSpec(func(o *state.RunSpec) { o.Attached = []string{"x"} })
	f.passLeaderless(5*second, "a")
	f.pass(3*second, "a")
	f.want(state.Running)
	f.pass(Tick, "a")
	f.want(state.Draining)
}

func TestLoadDoesNotComeBackAfterALongAbsence(t *testing.T) {
	for _, c := range []struct {
		away   time.Duration
		stop   *state.Stop
		held   bool
		ending state.Phase
	}{
		{away: 29 * second, ending: state.Running},
		{away: 31 * second, ending: state.Lost},
		{away: 31 * second, held: true, ending: state.Lost},
		{away: 31 * second, stop: &halt, ending: state.Halted},
	} {
		f := newFakeCluster(t, 3*second)
		f.start("a")
		f.pass(5*second, "a")
		f.leaderless = true
		f.tick(c.away)
		f.beat("new")
		if c.held {
			f.beat("a") // a write that waited for the store
		}
		f.store.Workspace.Specs[0].Stop = c.stop
		f.failOver()
		if r := f.want(c.ending); r.Live.Count != 50 || len(r.Gaps) == 0 {
			t.Errorf("got %+v", r)
		}
	}
}

func TestARunThatWaitedTooLongForItsFirstAgentIsLost(t *testing.T) {
	for wait, phase := range map[time.Duration]state.Phase{29 * second: state.Running, 31 * second: state.Lost} {
		f := newFakeCluster(t, 3*second)
		f.now, f.record = f.now.Add(wait), nil
		f.store.PreviousLease = &state.LeaderLease{Timeout: 3 * second, Seen: epoch}
		f.beat("a")
		f.failOver()
		f.want(phase)
	}
}

func TestWhenAWorkspaceIsUnattended(t *testing.T) {
	now := epoch.Add(time.Hour)
	ago := func(seconds time.Duration) time.Time { return now.Add(-seconds * second) }
	agent := func(a state.Agent) map[string]*state.Agent {
		a.Timeout = 15 * second
		return map[string]*state.Agent{"a": &a}
	}
	ordered := func(at time.Time) *state.Workspace {
		return &state.Workspace{Specs: []state.RunSpec{{Run: "r", CreatedAt: at}}}
	}
	old := ordered(epoch)
	for name, c := range map[string]struct {
		StoredState
		atOnce, asLost bool
	}{
		"nobody":            {StoredState{Workspace: old}, true, true},
		"a new spec":        {StoredState{Workspace: ordered(ago(29))}, true, false},
		"a fresh record":    {StoredState{Workspace: old, Runs: map[string]*state.Run{"r": {Seen: ago(29)}}}, true, false},
		"within the margin": {StoredState{Workspace: old, Agents: agent(state.Agent{Seen: ago(16)})}, false, false},
		"expired":           {StoredState{Workspace: old, Agents: agent(state.Agent{Seen: ago(17)})}, true, false},
		"gone":              {StoredState{Workspace: old, Agents: agent(state.Agent{Seen: now, Gone: true})}, true, false},
		"long dead":         {StoredState{Workspace: old, Agents: agent(state.Agent{Seen: ago(30)})}, true, true},
		"a lease": {StoredState{
			Workspace: old, PreviousLease: &state.LeaderLease{Timeout: 15 * second, Seen: ago(14)},
		}, false, false},
	} {
		if atOnce, asLost := c.Unattended(now, 0), c.Unattended(now, state.LostAfter); atOnce != c.atOnce ||
			asLost != c.asLost {
			t.Errorf("%s: at once %v, as lost %v", name, atOnce, asLost)
		}
	}
}

func TestSchedulesAreLostWithTheLastAgent(t *testing.T) {
	now := epoch.Add(time.Hour)
	for name, c := range map[string]struct {
		lease state.LeaderLease
		armed time.Time
		lost  bool
	}{
		"a takeover":             {state.LeaderLease{Timeout: 15 * second, Seen: now.Add(-16 * second)}, epoch, false},
		"a slow takeover":        {state.LeaderLease{Timeout: time.Minute, Seen: now.Add(-61 * second)}, epoch, false},
		"nobody for long":        {state.LeaderLease{Timeout: 15 * second, Seen: now.Add(-31 * second)}, epoch, true},
		"armed before any agent": {state.LeaderLease{Resigned: true, Seen: epoch}, now.Add(-29 * second), false},
	} {
		w := &state.Workspace{Schedules: map[string]state.Schedule{"main": {Spec: state.RunSpec{CreatedAt: c.armed}}}}
		if got := (StoredState{Workspace: w, PreviousLease: &c.lease}).SchedulesLost(now, now); got != c.lost {
			t.Errorf("%s: lost is %v", name, got)
		}
	}
}

func TestARunIsOverOnceEverySendDeadlineHasPassed(t *testing.T) {
	at := func(seconds time.Duration) time.Time { return epoch.Add(seconds * second) }
	right := func(since, until time.Duration) *state.Agent {
		return &state.Agent{Since: at(since), SendUntil: at(until)}
	}
	refused := right(5, 40)
	refused.Refused = "its clock"
	// Agent a had the run, and the new coordinator began at 20 s.
	for name, c := range map[string]struct {
		agents map[string]*state.Agent
		lapsed bool
	}{
		"it began in time":              {map[string]*state.Agent{"a": right(0, 21)}, false},
		"it began as the right ran out": {map[string]*state.Agent{"a": right(0, 20)}, true},
		"another spans the time":        {map[string]*state.Agent{"a": right(0, 10), "b": right(9, 25)}, false},
		"two others span it": {map[string]*state.Agent{"a": right(0, 10), "c": right(14, 25), "b": right(9, 15)},
			false},
		"another came too late":      {map[string]*state.Agent{"a": right(0, 10), "b": right(11, 25)}, true},
		"one with a wrong clock":     {map[string]*state.Agent{"a": right(0, 10), "b": refused}, true},
		"a record that does not say": {map[string]*state.Agent{"a": {}}, false},
	} {
		e := StoredState{
			Agents: c.agents, PreviousLease: &state.LeaderLease{Agent: "a", Timeout: time.Minute, Seen: at(0)},
			Workspace: &state.Workspace{Schedules: map[string]state.Schedule{"main": {Spec: state.RunSpec{CreatedAt: at(1)}}}},
		}
		assigned, queued := &state.Run{Assignments: map[string]state.Assignment{"a": {}}}, &state.Run{}
		// A command's term, or one of the new agent itself, may have come between and done nothing.
		c.agents["new"] = right(20, 30)
		for _, between := range []string{"", "command", "new"} {
			if between != "" {
				e.PreviousLease.Agent, e.PreviousLease.PreviousLeader = between, "a"
			}
			got := [3]bool{e.runLapsed(assigned, at(20)), e.runLapsed(queued, at(20)), e.SchedulesLost(at(21), at(20))}
			if got != [3]bool{c.lapsed, c.lapsed, c.lapsed} {
				t.Errorf("%s, with %q between: for a run, a run without agents and a schedule, lapsed is %v", name, between, got)
			}
		}
	}
}

func TestALeaseThatRanOutBeforeAnAgentJoinedIsDueAtOnce(t *testing.T) {
	storeNow := epoch.Add(time.Hour) // the store's clock need not agree with the agent's
	for age, due := range map[time.Duration]bool{14 * second: false, 15 * second: true} {
		var e Election
		e.ObserveInitialLease(epoch, storeNow, &state.LeaderLease{Epoch: 1, Timeout: 15 * second, Seen: storeNow.Add(-age)})
		e.SetCaughtUp(epoch)
		if e.ShouldCampaign() != due {
			t.Errorf("with a lease that is %v old, due is %v", age, e.ShouldCampaign())
		}
	}
}

func TestACoordinatorThatHasLapsedGivesARunToNoNewcomer(t *testing.T) {
	f := newFakeCluster(t, 3*second)
	f.options.Agent, f.options.Since = "a", epoch
	rightUntil := epoch.Add(2 * second)
	f.edit = func(a *state.Agent) {
		a.Since, a.SendUntil = epoch, rightUntil
		if a.ID == "new" {
			a.Since = epoch.Add(2 * second)
		}
	}
	f.start("a")
	f.pass(2*second, "a")
	f.tick(second, "a", "new")
	if f.stored().HasAssignment("new") {
		t.Fatal("it began as the coordinator's right to send ran out, and was given the run")
	}
	rightUntil = f.now.Add(3 * second)
	f.tick(second, "a", "new")
	if !f.stored().HasAssignment("new") {
		t.Error("it began within the coordinator's right to send, and was left out")
	}
}
