package coordinator

import (
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

var (
	destroy   = model.Stop{Reason: "destroyed"}
	interrupt = model.Stop{Reason: "a signal", Early: true}
	halt      = model.Stop{Reason: "halted", Early: true, Halt: true}
)

func TestRunGoesThroughItsPhases(t *testing.T) {
	w := newWorld(t)
	w.order("r", "main")
	w.pass(time.Second)
	w.beat("a")
	if r := w.want("r", model.Starting); len(r.Hands) != 1 || !r.StartedAt.IsZero() {
		t.Errorf("before the agent is ready: %d shares, started at %v", len(r.Hands), r.StartedAt)
	}
	w.beat("a", "r")
	if r := w.want("r", model.Running); r.StartedAt.Sub(w.now) != options.Lead {
		t.Errorf("it starts in %v", r.StartedAt.Sub(w.now))
	}
	for _, step := range []struct {
		stage   model.Stage
		phase   model.Phase
		settled bool
	}{
		{model.StageRamping, model.Running, false},
		{model.StageSettled, model.Running, true},
		{model.StageRamping, model.Running, false},
		{model.StageDraining, model.Draining, false},
		{model.StageDone, model.Finished, false},
	} {
		w.reach(step.stage)
		if r := w.want("r", step.phase); r.Settled != step.settled || w.Idle() != step.phase.Ended() {
			t.Errorf("stage %d: settled is %v, idle is %v", step.stage, r.Settled, w.Idle())
		}
	}
}

func TestRunFollowsItsSlowestLiveAgent(t *testing.T) {
	w := newWorld(t)
	w.options.Shared = true
	w.beat("silent")
	w.pass(3*time.Second + Tick)
	w.HearCurrent(w.now)
	w.beat("a")
	w.beat("b")
	w.order("r", "main")
	w.beat("a", "r")
	w.want("r", model.Starting)
	w.beat("b", "r")
	w.reach(model.StageDone)
	w.want("r", model.Running)

	s := w.sample(model.StageDone, 7, 0)
	s.Agent = "b"
	w.add(s)
	if r := w.want("r", model.Finished); len(r.Hands) != 2 || r.Live.Count != 17 || r.Populations["users"].Desired != 10 {
		t.Errorf("got %d shares, a count of %d and %+v", len(r.Hands), r.Live.Count, r.Populations)
	}
}

func TestHolders(t *testing.T) {
	for _, c := range []struct {
		name    string
		holders []string
		then    func(*world)
		want    model.Phase
	}{
		{"none", nil, func(w *world) { w.pass(time.Hour) }, model.Running},
		{"heard", []string{"x"}, func(w *world) { w.pass(time.Hour, "x") }, model.Running},
		{"silent up to the limit", []string{"x"}, func(w *world) { w.pass(HolderTimeout) }, model.Running},
		{"silent past it", []string{"x"}, func(w *world) { w.pass(HolderTimeout + Tick) }, model.Draining},
		{"one of two silent", []string{"x", "y"}, func(w *world) { w.pass(HolderTimeout+Tick, "x") }, model.Draining},
		{"an apply does not renew it", []string{"x"}, func(w *world) {
			w.pass(HolderTimeout)
			w.order("other", "other")
			w.pass(Tick)
		}, model.Draining},
		{"let go", []string{"x"}, func(w *world) {
			w.edit(func(o *model.Order) { o.Holders = nil })
			w.pass(time.Minute)
		}, model.Running},
		{"the coordinator was frozen", []string{"x"}, func(w *world) {
			w.now = w.now.Add(time.Minute)
			w.pass(HolderTimeout)
		}, model.Running},
		{"still silent after the freeze", []string{"x"}, func(w *world) {
			w.now = w.now.Add(time.Minute)
			w.pass(HolderTimeout + 2*Tick)
		}, model.Draining},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := running(t, c.holders...)
			c.then(w)
			if r := w.want("r", c.want); c.want == model.Draining && !r.Stop.Early {
				t.Errorf("the run could still pass: %+v", r.Stop)
			}
		})
	}
}

func TestRunWaitsForItsPredecessorAlone(t *testing.T) {
	w := running(t)
	w.ask(destroy)
	w.order("next", "main")
	w.order("other", "other")
	w.beat("a", "r", "next", "other")
	w.want("other", model.Running)
	if r := w.want("next", model.Starting); len(r.Hands) > 0 {
		t.Error("it was dealt, so its provider settings would reach the draining run")
	}
	w.reach(model.StageDone)
	w.want("r", model.Finished)
	w.want("next", model.Running)
}

func TestStops(t *testing.T) {
	ask := func(stop model.Stop) func(*world) { return func(w *world) { w.ask(stop) } }
	ownEnd := func(w *world) { w.reach(model.StageDraining) }
	fail := func(w *world) {
		w.HearAgent(w.now, &model.Agent{ID: "a", Failures: map[string]string{"r": "no provider"}})
		w.decide()
	}
	type steps []func(*world)
	for _, c := range []struct {
		name   string
		steps  steps
		phase  model.Phase
		result model.Result
		reason string
	}{
		{"its own end", steps{ownEnd}, model.Finished, model.ResultPassed, "ran to its end"},
		{"destroy", steps{ask(destroy)}, model.Finished, model.ResultPassed, "destroyed"},
		{"a signal", steps{ask(interrupt)}, model.Finished, model.ResultStopped, "a signal"},
		{"a failure", steps{fail}, model.Finished, model.ResultStopped, "no provider"},
		{"a signal after its end", steps{ownEnd, ask(interrupt)}, model.Finished, model.ResultPassed, "ran to its end"},
		{"destroy after a failure", steps{fail, ask(destroy)}, model.Finished, model.ResultStopped, "no provider"},
		{"halt", steps{ask(halt)}, model.Halted, model.ResultStopped, "halted"},
		{"halt over a drain", steps{ask(destroy), ask(halt)}, model.Halted, model.ResultStopped, "halted"},
		{"halt over its own end", steps{ownEnd, ask(halt)}, model.Halted, model.ResultStopped, "halted"},
		{"destroy after a halt", steps{ask(halt), ask(destroy)}, model.Halted, model.ResultStopped, "halted"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := running(t)
			for _, step := range c.steps {
				step(w)
				w.want("r", model.Draining)
			}
			w.reach(model.StageDone)
			if r := w.want("r", c.phase); r.Result != c.result || r.Reason != c.reason {
				t.Errorf("got %s (%s), want %s (%s)", r.Result, r.Reason, c.result, c.reason)
			}
		})
	}
}

func TestRunStoppedBeforeItsStartNeverStartsOrPasses(t *testing.T) {
	for stop, phase := range map[model.Stop]model.Phase{destroy: model.Finished, halt: model.Halted} {
		w := newWorld(t)
		w.order("r", "main")
		w.beat("a")
		w.ask(stop)
		w.beat("a", "r")
		if r := w.want("r", phase); r.Result != model.ResultStopped || !r.StartedAt.IsZero() {
			t.Errorf("%s: got %s, started at %v", stop.Reason, r.Result, r.StartedAt)
		}
	}
}

func TestEndedRunNeverComesBack(t *testing.T) {
	w := running(t)
	w.reach(model.StageDone)
	w.ask(halt)
	w.reach(model.StageRamping)
	if r := w.want("r", model.Finished); r.Result != model.ResultPassed || r.Live.Count != 10 {
		t.Errorf("it became %s, with a count of %d", r.Result, r.Live.Count)
	}
	w.SetWorkspace(w.now, &model.Workspace{})
	if kept := len(w.runs) + len(w.ended) + len(w.holders); kept > 0 {
		t.Errorf("%d entries outlive their order", kept)
	}

	w = newWorld(t, "r")
	w.order("r", "main")
	w.beat("a", "r")
	if len(w.stored) > 0 || !w.Idle() {
		t.Errorf("an earlier agent's run was taken up: %+v", w.stored)
	}
}

func TestRevisionIsRecordedOnceItIsRunning(t *testing.T) {
	w := running(t)
	w.reach(model.StageSettled)
	changes := []model.Change{{Address: "simulation.main", Action: "update"}}
	w.edit(func(o *model.Order) { o.Revision, o.Changes = 2, changes })
	if r := w.stored["r"]; r.Revision != 1 || len(r.Revisions) > 0 {
		t.Errorf("too early: revision %d, %+v", r.Revision, r.Revisions)
	}
	for range 2 {
		w.pass(time.Second)
		s := w.sample(model.StageSettled, 1, 0)
		s.Revision = 2
		w.add(s)
	}
	if r := w.stored["r"]; r.Revision != 2 || len(r.Revisions) != 1 || r.Revisions[0].At != time.Second || !slices.Equal(r.Revisions[0].Changes, changes) {
		t.Errorf("got revision %d, %+v", r.Revision, r.Revisions)
	}
}

func TestFiguresAreCountedOnceAndSavedEachMinuteAndAtTheEnd(t *testing.T) {
	w := running(t)
	for second := range int64(130) {
		w.pass(time.Second)
		s := w.sample(model.StageSettled, 9, 1)
		s.Second = second
		w.add(s)
		w.AddSample(w.sequence, s)
	}
	if live := w.stored["r"].Live; live.Count != 1300 || live.Failed != 130 || live.PerSecond != 10 || live.Problem != "it broke" {
		t.Errorf("got %+v", live)
	}
	w.reach(model.StageDone)
	if want := []time.Duration{time.Minute, 2 * time.Minute, 130 * time.Second}; !slices.Equal(w.saves, want) {
		t.Errorf("saved at %v, want %v", w.saves, want)
	}
}
