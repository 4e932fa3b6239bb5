package coordinator

import (
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func (w *world) beatWith(agent, host string, p model.Proxies) {
	p.Process = agent
	w.HearAgent(w.now, &model.Agent{ID: agent, Host: host, Timeout: 3 * time.Second, Ready: []string{"r"}, Proxies: p})
	w.decide()
}

func TestHaltedRunEndsOnlyOnceEveryAgentHasLiftedItsFaults(t *testing.T) {
	w := running(t)
	w.edit(func(o *model.Order) { o.Config, o.Declared.Faults = "with a fault", []model.Fault{{Name: "f"}} })
	say := func(agent string, touched int64, over bool) {
		word := model.Injection{Tolls: map[string]model.Toll{"f": {Touched: touched}}, Over: over}
		w.beatWith(agent, agent, model.Proxies{Runs: map[string]model.Injection{"r": word}})
	}
	w.ask(halt)
	say("a", 5, true)
	say("without shards", 1, false)
	w.reach(model.StageDone)
	w.want("r", model.Draining)
	say("without shards", 2, true)
	if r := w.want("r", model.Halted); r.Toll("f").Touched != 7 {
		t.Errorf("got %+v, want 7 touched", r.Tolls)
	}
}

func TestRunStartsOnceEveryMachineServesTheDependency(t *testing.T) {
	for host, want := range map[string]model.Phase{"one": model.Running, "another": model.Finished} {
		w := newWorld(t)
		w.order("r", "main")
		w.SetWorkspace(w.now, &model.Workspace{Orders: w.orders, Dependencies: map[string]model.DependencyOrder{"d": {Serial: 1}}})
		w.beatWith("b", host, model.Proxies{})
		w.beatWith("a", "one", model.Proxies{Served: map[string]model.Served{"d": {Serial: 1}}})
		w.want("r", model.Starting)
		w.beatWith("b", host, model.Proxies{Served: map[string]model.Served{"d": {Serial: 1, Problem: "in use"}}})
		w.want("r", want)
	}
}
