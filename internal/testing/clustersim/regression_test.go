package clustersim

import (
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestSeedsThatNeedRareTiming(t *testing.T) {
	programs := compileAll(t)
	for name, seed := range map[string]uint64{
		"an update does not start an agent's finished part again": 374,
		"a client gets the item that another agent gave back":     1310,
		"a taker with a slow clock waits for the giver's clients": 796,
		"a joiner follows a run that was begun afresh meanwhile":  9963,
	} {
		t.Run(name, func(t *testing.T) { passes(t, seed, programs) })
	}
}

// script plays some trouble on a few seeds, from when a run has started. end is the time until its own end.
func script(t *testing.T, shapeName string, machines int, trouble func(w *world, end time.Duration)) {
	t.Helper()
	programs := compileAll(t)
	for seed := range uint64(8) {
		w := newWorld(seed, programs, false)
		w.shape = shapes[slices.IndexFunc(shapes, func(s shape) bool { return s.name == shapeName })]
		for range machines {
			w.addMachine()
		}
		w.apply()
		w.schedule(2*time.Second, func() { trouble(w, w.target.runs[0].started+w.shape.duration-w.now) })
		if o := w.play(); o.broken != "" {
			t.Errorf("seed %d breaks %q: %s", seed, o.broken, o.how)
		}
		if stop := w.store.Runs[w.target.runs[0].id].Stop; w.shape.duration == 0 && stop == nil {
			t.Errorf("seed %d: a run with no end of its own ended unasked", seed)
		}
	}
}

func TestARunOutlivesALoneAgentThatIsReplacedInTime(t *testing.T) {
	script(t, "open", 1, func(w *world, _ time.Duration) {
		w.machines[0].restart(w.timeout/3, 0)
		w.schedule(3*w.timeout, func() { wantFirstRun(t, w, state.Running) })
	})
}

func TestARunEndsWithItsLoneAgentsRightToSend(t *testing.T) {
	script(t, "open", 1, func(w *world, _ time.Duration) {
		w.machines[0].cutUntil = w.now + w.timeout + time.Second
		w.schedule(3*w.timeout, func() { wantFirstRun(t, w, state.Lost) })
	})
}

func wantFirstRun(t *testing.T, w *world, phase state.Phase) {
	t.Helper()
	if r := w.store.Runs[w.target.runs[0].id]; r.Phase != phase {
		t.Errorf("the run is %s (%s), want %s", r.Phase, r.Reason, phase)
	}
}

func TestARunEndsThoughAJoinerAnswersOnlyAsItDrains(t *testing.T) {
	script(t, "timed", 2, func(w *world, end time.Duration) {
		w.schedule(end-700*ms, func() {
			joiner := w.addMachine()
			joiner.process.every(ms/4, func() {
				if a := joiner.agent; a != nil && len(a.queue) > 0 && joiner.cutUntil == 0 { // its first sample is on its way
					joiner.cutUntil = w.now + time.Second
				}
			})
		})
	})
}

func TestAJoinerDoesNotWaitForShardsThatLeftWithAFinishedAgent(t *testing.T) {
	script(t, "timed", 2, func(w *world, end time.Duration) {
		w.schedule(end-500*ms, func() { w.machines[0].process.over = true })
		w.schedule(end+700*ms, func() { w.addMachine() })
		w.schedule(end+time.Second, func() { w.machines[1].agent.leave(time.Second) })
	})
}
