package coordinator

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func (w *world) beatWith(agent, host string, p state.Proxies) {
	p.Process = agent
	w.ObserveAgent(w.now, &state.Agent{ID: agent, Host: host, Timeout: 3 * time.Second, Ready: []string{"r"}, Proxies: p})
	w.decide()
}

func TestHaltedRunEndsOnlyOnceEveryAgentHasLiftedItsFaults(t *testing.T) {
	w := running(t)
	w.edit(func(o *state.RunSpec) { o.Config, o.Declared.Faults = "with a fault", []state.Fault{{Name: "f"}} })
	say := func(agent string, touched int64, over bool) {
		word := state.FaultReport{Stats: map[string]state.FaultStats{"f": {Injected: touched}}, Final: over}
		w.beatWith(agent, agent, state.Proxies{Runs: map[string]state.FaultReport{"r": word}})
	}
	w.requestStop(halt)
	say("a", 5, true)
	say("without shards", 1, false)
	w.reach(state.StageDone)
	w.want("r", state.Draining)
	say("without shards", 2, true)
	if r := w.want("r", state.Halted); r.FaultTotal("f").Injected != 7 {
		t.Errorf("got %+v, want 7 touched", r.FaultStats)
	}
}

func TestRunStartsOnceEveryMachineServesTheDependency(t *testing.T) {
	for host, want := range map[string]state.Phase{"one": state.Running, "another": state.Finished} {
		w := newWorld(t)
		w.addRun("r", "main")
		w.SetWorkspace(w.now, &state.Workspace{
			Specs: w.specs, Dependencies: map[string]state.DependencySpec{"d": {Serial: 1}},
		})
		w.beatWith("b", host, state.Proxies{})
		w.beatWith("a", "one", state.Proxies{Status: map[string]state.ProxyStatus{"d": {Serial: 1}}})
		w.want("r", state.Starting)
		w.beatWith("b", host, state.Proxies{Status: map[string]state.ProxyStatus{"d": {Serial: 1, Problem: "in use"}}})
		w.want("r", want)
	}
}
