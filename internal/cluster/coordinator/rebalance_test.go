package coordinator

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

func TestAgentsSendWhatOneWould(t *testing.T) {
	sim := visitors(t, "", "arrivals = curve.up")
	alone := newEngineCluster(t, sim, 1).finish()
	if len(alone) != 130 {
		t.Fatalf("a ramp from 1 to 25 a second over 10 s gave %d arrivals", len(alone))
	}
	wantSame(t, newEngineCluster(t, sim, 7).finish(), alone)
}

func TestTheMixHoldsOverAgents(t *testing.T) {
	f := newEngineCluster(t, visitors(t, `duration = "2s"`, "arrivals = 2500"), 5)
	f.finish()
	counts := map[string]int{}
	for _, v := range f.visits {
		counts[v.action]++
	}
	for action, percent := range map[string]int{"a": 35, "b": 55, "c": 10} {
		if off := counts[action] - percent*50; off < -100 || off > 100 {
			t.Errorf("%s had %d of 5000 sessions, want %d%%", action, counts[action], percent)
		}
	}
}

// withCores gives the agents these numbers of cores, and any further agent one core.
func (f *engineCluster) withCores(cores ...int) *engineCluster {
	for i, n := range cores {
		f.peers[i].cores = n
	}
	return f
}

func TestLoadFollowsCores(t *testing.T) {
	f := newEngineCluster(t, visitors(t, `duration = "4s"`, "arrivals = 512"), 2).withCores(2, 6)
	wantShares := func(want ...int) {
		t.Helper()
		f.visits = nil
		f.pass(time.Second)
		sent := map[string]int{}
		for _, v := range f.visits {
			sent[v.agent]++
		}
		for i, p := range f.peers {
			if off := sent[p.id] - want[i]; off < -2 || off > 2 {
				t.Errorf("the agent with %d cores sent %d in a second, want %d", p.cores, sent[p.id], want[i])
			}
		}
	}
	f.pass(500 * time.Millisecond)
	wantShares(128, 384)
	f.join(timeStep).cores = 8
	f.pass(time.Second)
	wantShares(64, 192, 256)
}

func TestSmallLimitsAreReachedAndNotPassed(t *testing.T) {
	const other = "population \"q\" {\nbehaviors = { a = 1 }\nclients = 5\n}\n"
	for _, cores := range [][]int{nil, {1, 1, 1, 4, 64}} {
		for _, c := range []struct {
			blocks, population string
			agents, want       int
		}{
			{"", "arrivals = 500\nmax_clients = 10\nmax_wait = \"0s\"", 7, 10},
			{"", "arrivals = 500\nmax_clients = 3\nmax_wait = \"0s\"", 7, 3},
			{other + "limits { max_clients = 10 }", "clients = 5", 7, 10},
		} {
			f := newEngineCluster(t, visitors(t, "duration = \"3s\"\n"+c.blocks, c.population), c.agents).withCores(cores...)
			f.finish()
			if f.peak != c.want {
				t.Errorf("%q on %v: the peak was %d, want %d", c.population, cores, f.peak, c.want)
			}
		}
		sim := visitors(t, "duration = \"10s\"\nlimits { max_per_second = 6 }", "clients = 2")
		if n := len(newEngineCluster(t, sim, 7).withCores(cores...).finish()); n < 57 || n > 64 {
			t.Errorf("2 clients on 7 agents with %v sent %d in 10 s at 6 a second", cores, n)
		}
	}
	// A client takes 100 ms, so each of the three has room for 10 arrivals a second.
	f := newEngineCluster(t, visitors(t, `duration = "5s"`, "arrivals = 21\nmax_clients = 3\nmax_wait = \"0s\""), 3)
	if n := len(f.withCores(1, 1, 64).finish()); n != 105 {
		t.Errorf("%d of 105 arrivals found room on agents of unequal size", n)
	}
}

// churn has agents come and go. One always stays, though it may not have started yet.
func churn(t *rapid.T, f *engineCluster, deaths bool) {
	delays := rapid.SampledFrom([]time.Duration{0, timeStep, 5 * timeStep, 20 * timeStep})
	for range rapid.IntRange(1, 4).Draw(t, "changes") {
		f.pass(time.Duration(rapid.IntRange(5, 110).Draw(t, "steps")) * timeStep)
		staying := slices.DeleteFunc(slices.Clone(f.peers), func(p *peer) bool { return p.leaving || p.dead })
		switch kind := rapid.IntRange(0, 2).Draw(t, "kind"); {
		case kind == 0 || len(staying) == 1:
			f.join(delays.Draw(t, "delay"))
		case kind == 1 && deaths:
			staying[rapid.IntRange(0, len(staying)-1).Draw(t, "dying")].dead = true
		case len(f.record.Assignments) > 0 && f.record.Assignments[staying[0].id].Serial > 0:
			staying[rapid.IntRange(0, len(staying)-1).Draw(t, "leaving")].leaving = true
		}
		if rapid.Bool().Draw(t, "succession") {
			f.pass(time.Duration(rapid.IntRange(0, 40).Draw(t, "steps into it")) * timeStep)
			f.failOver()
		}
	}
}

func TestAgentsComeAndGo(t *testing.T) {
	skipIfShort(t)
	rules := []func(*rapid.T){everyArrivalIsSentOnce(t), clientsNeverGoOverOrShareAnID(t), totalSessionsIsExact(t)}
	rapid.Check(t, func(t *rapid.T) { rules[rapid.IntRange(0, len(rules)-1).Draw(t, "rule")](t) })
}

func everyArrivalIsSentOnce(t *testing.T) func(*rapid.T) {
	var sims []*program.Simulation
	var alone [][]string
	for _, population := range []string{
		"arrivals = curve.up", "arrivals = 80\nspacing = \"poisson\"", "arrivals = 20\ntotal_sessions = 111",
	} {
		sims = append(sims, visitors(t, `duration = "8s"`, population))
		alone = append(alone, newEngineCluster(t, sims[len(sims)-1], 1).finish())
	}
	return func(t *rapid.T) {
		i := rapid.IntRange(0, len(sims)-1).Draw(t, "simulation")
		f := newEngineCluster(t, sims[i], rapid.IntRange(1, 4).Draw(t, "agents"))
		churn(t, f, false)
		// Only when the last agent leaves before another has started is there a gap.
		if got := f.finish(); len(f.record.Gaps) == 0 {
			wantSame(t, got, alone[i])
		} else if len(slices.Compact(got)) != len(f.visits) {
			t.Fatalf("an arrival was sent twice")
		}
	}
}

func clientsNeverGoOverOrShareAnID(t *testing.T) func(*rapid.T) {
	sim := visitors(t, `duration = "9s"`, "clients = 12\nsessions_per_client = 2")
	return func(t *rapid.T) {
		f := newEngineCluster(t, sim, rapid.IntRange(1, 4).Draw(t, "agents"))
		f.takes = rapid.SampledFrom([]time.Duration{300 * time.Millisecond, 4 * time.Second}).Draw(t, "takes")
		churn(t, f, true)
		f.finish()
		if f.peak > 12 {
			t.Fatalf("there were %d clients at once", f.peak)
		}
		f.wantUniqueIDs()
	}
}

func totalSessionsIsExact(t *testing.T) func(*rapid.T) {
	sims := []*program.Simulation{
		visitors(t, "", "clients = 2\ntotal_sessions = 101"),
		visitors(t, "", "clients = 9\nspawn_rate = 2\ntotal_sessions = 101"),
		visitors(t, "", "arrivals = 100\nmax_clients = 4\nmax_wait = \"0s\"\ntotal_sessions = 101"),
	}
	return func(t *rapid.T) {
		f := newEngineCluster(t, sims[rapid.IntRange(0, len(sims)-1).Draw(t, "simulation")],
			rapid.IntRange(1, 4).Draw(t, "agents"))
		churn(t, f, rapid.Bool().Draw(t, "deaths"))
		n := len(f.finish())
		if short, over := f.chargeError(); n < 101-short || n > 101+over {
			t.Fatalf("there were %d sessions, and gaps %v", n, f.record.Gaps)
		}
	}
}

func TestArrivalsThatAMoveSkipsAreMadeUp(t *testing.T) {
	sim := visitors(t, "", "arrivals = 100\nmax_clients = 4\nmax_wait = \"0s\"\ntotal_sessions = 101")
	f := newEngineCluster(t, sim, 1)
	f.pass(41 * timeStep)
	f.join(400 * time.Millisecond)
	f.pass(14 * timeStep)
	f.failOver()
	for _, steps := range []time.Duration{50, 11} {
		f.pass(steps * timeStep)
		f.join(100 * time.Millisecond)
	}
	if n := len(f.finish()); n != 101 {
		t.Errorf("there were %d sessions", n)
	}
}

func TestAJoinerContinuesTheNumberingAfterUpdatesAndHolds(t *testing.T) {
	skipIfShort(t)
	for _, spacing := range []string{"even", "poisson"} {
		at := func(rate int) *program.Simulation {
			return visitors(t, `duration = "12s"`, fmt.Sprintf("arrivals = %d\nspacing = %q", rate, spacing))
		}
		f := newEngineCluster(t, at(30), 1)
		f.pass(time.Second)
		f.apply(at(70))
		f.pass(5 * timeStep)
		if f.c.runs["r"].Revision != 2 {
			t.Error("a lone agent waited for a scheduled update")
		}
		f.join(20 * timeStep) // it learns of updates only after their time
		f.pass(3 * time.Second)
		f.apply(at(110))
		f.pass(2 * time.Second)
		r := f.c.runs["r"]
		r.Breaches = []state.Breach{{OnBreach: state.OnBreachHold}}
		r.guardrails = guardrail.NewMonitor(r.Run, 0) // it holds the run for the open breach
		f.pass(time.Second)
		last := f.join(timeStep)
		f.pass(3 * time.Second)
		r.guardrails.Configure(nil)
		f.finish()
		var ids []int64
		for _, v := range f.visits {
			ids = append(ids, v.id)
		}
		slices.Sort(ids)
		for i, id := range ids {
			if id != int64(i) {
				t.Fatalf("%s: arrival %d has id %d", spacing, i, id)
			}
		}
		if f.now < 16*time.Second || !slices.ContainsFunc(f.visits, func(v visit) bool { return v.agent == last.id }) {
			t.Errorf("%s: by the end at %s, it was not held for 4 s or the joiner had sent nothing", spacing, f.now)
		}
	}
}

func TestADeadAgentsClientsComeBackAtTheSpawnRate(t *testing.T) {
	f := newEngineCluster(t, visitors(t, "", "clients = 300"), 3)
	f.takes = time.Second
	f.pass(4 * time.Second)
	f.peers[1].dead = true
	f.pass(agentTimeout + state.ExpiryMargin)
	for passed := time.Duration(0); passed < 1200*time.Millisecond; passed += timeStep {
		if limit := 200 + int(passed.Seconds()*100); f.clients() > limit {
			t.Fatalf("%d clients %s after the rebalance, want at most %d", f.clients(), passed, limit)
		}
		f.pass(timeStep)
	}
	f.pass(time.Second)
	if f.peak != 300 || f.clients() != 300 || f.record.Populations["p"].Active != 300 {
		t.Errorf("%d clients, a peak of %d, and levels %+v", f.clients(), f.peak, f.record.Populations)
	}
}

func TestLoadInAGapIsReportedAndNeverSent(t *testing.T) {
	f := newEngineCluster(t, visitors(t, `duration = "10s"`, "arrivals = 100"), 2)
	f.pass(2 * time.Second)
	f.peers[0].dead = true
	f.finish()
	start := f.record.StartedAt.Sub(epoch)
	for _, v := range f.visits {
		if late := v.at - start - time.Duration(v.id)*10*time.Millisecond; late > 100*time.Millisecond {
			t.Fatalf("arrival %d was sent %s late", v.id, late)
		}
	}
	if gaps, n := f.record.Gaps, len(f.visits); len(gaps) != 1 || gaps[0].For < 3*time.Second || n < 845 || n > 855 {
		t.Errorf("%d of 1000 were sent, with half lost for 3 s; the gaps are %+v", n, gaps)
	}
}

func TestADrainingRunOutlivesItsAgents(t *testing.T) {
	for _, dying := range []int{1, 2} {
		f := newEngineCluster(t, visitors(t, "", "clients = 4"), 2)
		f.takes = 2 * time.Second
		f.pass(time.Second)
		f.spec.RequestStop(state.Stop{Reason: "destroyed"})
		f.publish()
		f.pass(5 * timeStep)
		for _, p := range f.peers[:dying] {
			p.dead = true
		}
		f.finish()
		if len(f.record.Gaps) != dying {
			t.Errorf("%d died, and the gaps are %+v", dying, f.record.Gaps)
		}
	}
}

func TestProbesMoveWithTheFirstShard(t *testing.T) {
	const guardrail = "guardrail \"g\" {\nprobe = action.health\nevery = \"1s\"\ncondition = result.status == 200\n}"
	f := newEngineCluster(t, visitors(t, "duration = \"10s\"\n"+guardrail, "arrivals = 1"), 3)
	f.pass(4500 * time.Millisecond)
	f.peers[0].leaving = true
	f.finish()
	var agents []string
	for _, v := range f.visits {
		if v.action == "health" {
			agents = append(agents, v.agent)
		}
	}
	if n := len(agents); n < 10 || n > 12 || len(slices.Compact(agents)) != 2 {
		t.Errorf("there were %d probes in 10 s, from %v", n, agents)
	}
}

func TestIDsStayUniqueThroughReplacements(t *testing.T) {
	skipIfShort(t)
	f := newEngineCluster(t, visitors(t, "", "arrivals = 600"), 2)
	for i, population := range []string{"arrivals = 600", "clients = 6\nsessions_per_client = 1", "arrivals = 50"} {
		f.pass(time.Second)
		f.join(15 * timeStep)
		f.pass(2 * time.Second)
		f.spec.Generations = map[string]int{"p": i + 1}
		f.apply(visitors(t, `duration = "12s"`, population))
	}
	f.finish()
	ids := map[int64]bool{}
	for _, v := range f.visits {
		ids[v.id] = true
	}
	if len(ids) != len(f.visits) || f.record.Revision != 4 {
		t.Errorf("%d clients had %d ids, by revision %d", len(f.visits), len(ids), f.record.Revision)
	}
}
