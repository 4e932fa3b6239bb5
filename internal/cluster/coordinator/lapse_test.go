package coordinator

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestARunIsOverOnceNoAgentHadTheRightToSend(t *testing.T) {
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
		"two others span it":            {map[string]*state.Agent{"a": right(0, 10), "c": right(14, 25), "b": right(9, 15)}, false},
		"another came too late":         {map[string]*state.Agent{"a": right(0, 10), "b": right(11, 25)}, true},
		"one with a wrong clock":        {map[string]*state.Agent{"a": right(0, 10), "b": refused}, true},
		"a record that does not say":    {map[string]*state.Agent{"a": {}}, false},
	} {
		e := StoredState{
			Agents: c.agents, PreviousLease: &state.LeaderLease{Agent: "a", Timeout: time.Minute, Seen: at(0)},
			Workspace: &state.Workspace{Schedules: map[string]state.Schedule{"main": {Spec: state.RunSpec{CreatedAt: at(1)}}}},
		}
		dealt, queued := &state.Run{Assignments: map[string]state.Assignment{"a": {}}}, &state.Run{}
		// A command's term, or one of the new agent itself, may have come between and done nothing.
		c.agents["new"] = right(20, 30)
		for _, between := range []string{"", "command", "new"} {
			if between != "" {
				e.PreviousLease.Agent, e.PreviousLease.PreviousLeader = between, "a"
			}
			got := [3]bool{e.runLapsed(dealt, at(20)), e.runLapsed(queued, at(20)), e.SchedulesLost(at(21), at(20))}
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
	f := newFleet(t, 3*second)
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
