package coordinator

import (
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

var (
	destroy   = state.Stop{Reason: "destroyed"}
	interrupt = state.Stop{Reason: "a signal", Early: true}
	halt      = state.Stop{Reason: "halted", Early: true, Halt: true}
)

func TestRunGoesThroughItsPhases(t *testing.T) {
	w := newWorld(t)
	w.addRun("r", "main")
	w.pass(time.Second)
	w.beat("a")
	if r := w.want("r", state.Starting); len(r.Assignments) != 1 || !r.StartedAt.IsZero() {
		t.Errorf("before the agent is ready: %d shares, started at %v", len(r.Assignments), r.StartedAt)
	}
	w.beat("a", "r")
	if r := w.want("r", state.Running); r.StartedAt.Sub(w.now) != options.StartDelay {
		t.Errorf("it starts in %v", r.StartedAt.Sub(w.now))
	}
	for _, step := range []struct {
		stage   state.Stage
		phase   state.Phase
		settled bool
	}{
		{state.StageRamping, state.Running, false},
		{state.StageSettled, state.Running, true},
		{state.StageRamping, state.Running, false},
		{state.StageDraining, state.Draining, false},
		{state.StageDone, state.Finished, false},
	} {
		w.reach(step.stage)
		if r := w.want("r", step.phase); r.Settled != step.settled || w.Idle() != step.phase.Ended() {
			t.Errorf("stage %d: settled is %v, idle is %v", step.stage, r.Settled, w.Idle())
		}
	}
}

func TestRunFollowsItsSlowestLiveAgent(t *testing.T) {
	w := newWorld(t)
	w.options.SharedStore = true
	w.beat("silent")
	w.pass(3*time.Second + Tick)
	w.SetCaughtUp(w.now)
	w.beat("a")
	w.beat("b")
	w.addRun("r", "main")
	w.beat("a", "r")
	w.want("r", state.Starting)
	w.beat("b", "r")
	w.reach(state.StageDone)
	w.want("r", state.Running)

	s := w.sample(state.StageDone, 7, 0)
	s.Agent = "b"
	w.add(s)
	if r := w.want("r", state.Finished); len(r.Assignments) != 2 || r.Live.Count != 17 ||
		r.Populations["users"].Desired != 10 {
		t.Errorf("got %d shares, a count of %d and %+v", len(r.Assignments), r.Live.Count, r.Populations)
	}
}

func TestAttachedApplies(t *testing.T) {
	long := time.Hour / time.Duration(stride(60))
	for _, c := range []struct {
		name     string
		attached []string
		then     func(*world)
		want     state.Phase
	}{
		{"none", nil, func(w *world) { w.pass(long) }, state.Running},
		{"heard", []string{"x"}, func(w *world) { w.pass(long, "x") }, state.Running},
		{"silent up to the limit", []string{"x"}, func(w *world) { w.pass(AttachTimeout) }, state.Running},
		{"silent past it", []string{"x"}, func(w *world) { w.pass(AttachTimeout + Tick) }, state.Draining},
		{"one of two silent", []string{"x", "y"}, func(w *world) { w.pass(AttachTimeout+Tick, "x") }, state.Draining},
		{"an apply does not renew it", []string{"x"}, func(w *world) {
			w.pass(AttachTimeout)
			w.addRun("other", "other")
			w.pass(Tick)
		}, state.Draining},
		{"let go", []string{"x"}, func(w *world) {
			w.edit(func(o *state.RunSpec) { o.Attached = nil })
			w.pass(time.Minute)
		}, state.Running},
		{"the coordinator was frozen", []string{"x"}, func(w *world) {
			w.now = w.now.Add(time.Minute)
			w.pass(AttachTimeout)
		}, state.Running},
		{"still silent after the freeze", []string{"x"}, func(w *world) {
			w.now = w.now.Add(time.Minute)
			w.pass(AttachTimeout + 2*Tick)
		}, state.Draining},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := running(t, c.attached...)
			c.then(w)
			if r := w.want("r", c.want); c.want == state.Draining && !r.Stop.Early {
				t.Errorf("the run could still pass: %+v", r.Stop)
			}
		})
	}
}

func TestRunWaitsForItsPredecessorAlone(t *testing.T) {
	w := running(t)
	w.requestStop(destroy)
	w.addRun("next", "main")
	w.addRun("other", "other")
	w.beat("a", "r", "next", "other")
	w.want("other", state.Running)
	if r := w.want("next", state.Starting); len(r.Assignments) > 0 {
		t.Error("it was assigned, so its provider settings would reach the draining run")
	}
	w.reach(state.StageDone)
	w.want("r", state.Finished)
	w.want("next", state.Running)
}

func TestStops(t *testing.T) {
	ask := func(stop state.Stop) func(*world) { return func(w *world) { w.requestStop(stop) } }
	ownEnd := func(w *world) { w.reach(state.StageDraining) }
	fail := func(w *world) {
		w.ObserveAgent(w.now, &state.Agent{ID: "a", Failures: map[string]string{"r": "no provider"}})
		w.decide()
	}
	type steps []func(*world)
	for _, c := range []struct {
		name   string
		steps  steps
		phase  state.Phase
		result state.Result
		reason string
	}{
		{"its own end", steps{ownEnd}, state.Finished, state.ResultPassed, "ran to its end"},
		{"destroy", steps{ask(destroy)}, state.Finished, state.ResultPassed, "destroyed"},
		{"a signal", steps{ask(interrupt)}, state.Finished, state.ResultStopped, "a signal"},
		{"a failure", steps{fail}, state.Finished, state.ResultStopped, "no provider"},
		{"a signal after its end", steps{ownEnd, ask(interrupt)}, state.Finished, state.ResultPassed, "ran to its end"},
		{"destroy after a failure", steps{fail, ask(destroy)}, state.Finished, state.ResultStopped, "no provider"},
		{"halt", steps{ask(halt)}, state.Halted, state.ResultStopped, "halted"},
		{"halt over a drain", steps{ask(destroy), ask(halt)}, state.Halted, state.ResultStopped, "halted"},
		{"halt over its own end", steps{ownEnd, ask(halt)}, state.Halted, state.ResultStopped, "halted"},
		{"destroy after a halt", steps{ask(halt), ask(destroy)}, state.Halted, state.ResultStopped, "halted"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := running(t)
			for _, step := range c.steps {
				step(w)
				w.want("r", state.Draining)
			}
			w.reach(state.StageDone)
			if r := w.want("r", c.phase); r.Result != c.result || r.Reason != c.reason {
				t.Errorf("got %s (%s), want %s (%s)", r.Result, r.Reason, c.result, c.reason)
			}
		})
	}
}

func TestRunStoppedBeforeItsStartNeverStartsOrPasses(t *testing.T) {
	for stop, phase := range map[state.Stop]state.Phase{destroy: state.Finished, halt: state.Halted} {
		w := newWorld(t)
		w.addRun("r", "main")
		w.beat("a")
		w.requestStop(stop)
		w.beat("a", "r")
		if r := w.want("r", phase); r.Result != state.ResultStopped || !r.StartedAt.IsZero() {
			t.Errorf("%s: got %s, started at %v", stop.Reason, r.Result, r.StartedAt)
		}
	}
}

func TestEndedRunNeverComesBack(t *testing.T) {
	w := running(t)
	w.reach(state.StageDone)
	w.requestStop(halt)
	w.reach(state.StageRamping)
	if r := w.want("r", state.Finished); r.Result != state.ResultPassed || r.Live.Count != 10 {
		t.Errorf("it became %s, with a count of %d", r.Result, r.Live.Count)
	}
	w.SetWorkspace(w.now, &state.Workspace{})
	if kept := len(w.runs) + len(w.ended) + len(w.attached); kept > 0 {
		t.Errorf("%d entries outlive their spec", kept)
	}

	w = newWorld(t, "r")
	w.addRun("r", "main")
	w.beat("a", "r")
	if len(w.stored) > 0 || !w.Idle() {
		t.Errorf("an earlier agent's run was taken up: %+v", w.stored)
	}
}

func TestRevisionIsRecordedOnceItIsRunning(t *testing.T) {
	w := running(t)
	w.reach(state.StageSettled)
	changes := []state.Change{{Address: "simulation.main", Action: "update"}}
	w.edit(func(o *state.RunSpec) { o.Revision, o.Changes = 2, changes })
	if r := w.stored["r"]; r.Revision != 1 || len(r.Revisions) > 0 {
		t.Errorf("too early: revision %d, %+v", r.Revision, r.Revisions)
	}
	for range 2 {
		w.pass(time.Second)
		s := w.sample(state.StageSettled, 1, 0)
		s.Revision = 2
		w.add(s)
	}
	if r := w.stored["r"]; r.Revision != 2 || len(r.Revisions) != 1 || r.Revisions[0].At != time.Second ||
		!slices.Equal(r.Revisions[0].Changes, changes) {
		t.Errorf("got revision %d, %+v", r.Revision, r.Revisions)
	}
}

func TestFiguresAreCountedOnceAndSavedEachMinuteAndAtTheEnd(t *testing.T) {
	w := running(t)
	for second := range int64(130) {
		w.pass(time.Second)
		s := w.sample(state.StageSettled, 9, 1)
		s.Second = second
		w.add(s)
		w.AddSample(w.sequence, s)
	}
	if live := w.stored["r"].Live; live.Count != 1300 || live.Failed != 130 || live.PerSecond != 10 ||
		live.Problem != "it broke" {
		t.Errorf("got %+v", live)
	}
	w.reach(state.StageDone)
	if want := []time.Duration{time.Minute, 2 * time.Minute, 130 * time.Second}; !slices.Equal(w.saves, want) {
		t.Errorf("saved at %v, want %v", w.saves, want)
	}
}
