package coordinator

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func (w *world) beatWith(agent, host string, p state.Proxies) {
	p.Process = agent
	w.HearAgent(w.now, &state.Agent{ID: agent, Host: host, Timeout: 3 * time.Second, Ready: []string{"r"}, Proxies: p})
	w.decide()
}

func TestHaltedRunEndsOnlyOnceEveryAgentHasLiftedItsFaults(t *testing.T) {
	w := running(t)
	w.edit(func(o *state.Order) { o.Config, o.Declared.Faults = "with a fault", []state.Fault{{Name: "f"}} })
	say := func(agent string, touched int64, over bool) {
		word := state.Injection{Tolls: map[string]state.Toll{"f": {Touched: touched}}, Over: over}
		w.beatWith(agent, agent, state.Proxies{Runs: map[string]state.Injection{"r": word}})
	}
	w.ask(halt)
	say("a", 5, true)
	say("without shards", 1, false)
	w.reach(state.StageDone)
	w.want("r", state.Draining)
	say("without shards", 2, true)
	if r := w.want("r", state.Halted); r.Toll("f").Touched != 7 {
		t.Errorf("got %+v, want 7 touched", r.Tolls)
	}
}

func TestRunStartsOnceEveryMachineServesTheDependency(t *testing.T) {
	for host, want := range map[string]state.Phase{"one": state.Running, "another": state.Finished} {
		w := newWorld(t)
		w.order("r", "main")
		w.SetWorkspace(w.now, &state.Workspace{Orders: w.orders, Dependencies: map[string]state.DependencyOrder{"d": {Serial: 1}}})
		w.beatWith("b", host, state.Proxies{})
		w.beatWith("a", "one", state.Proxies{Served: map[string]state.Served{"d": {Serial: 1}}})
		w.want("r", state.Starting)
		w.beatWith("b", host, state.Proxies{Served: map[string]state.Served{"d": {Serial: 1, Problem: "in use"}}})
		w.want("r", want)
	}
}
