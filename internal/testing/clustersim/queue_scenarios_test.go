package clustersim

import (
	"slices"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func firstRun(w *world) *state.Run { return w.store.Runs[w.target.runs[0].id] }

// otherThan returns a machine that is none of the given ones.
func otherThan(w *world, machines ...*machine) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return !slices.Contains(machines, m) })]
}

// expectLoss checks, when the faults end, whether the runs have reported lost values.
func expectLoss(w *world, wanted bool) {
	w.schedule(faultPhase-w.now, func() {
		if missing := firstRun(w).Queues[queueName].Tally.TotalLost; wanted != (missing > 0) {
			w.fail("the script", "%d values are missing", missing)
		}
	})
}

func replaceRuns(w *world) {
	w.schedule(w.between(0, time.Second), func() {
		w.destroy()
		w.apply()
	})
}

var queueScenarios = []scenario{
	{
		name: "a queue goes from owner to owner as each leaves", shape: "queue between simulations", skews: threeAgents,
		script: func(w *world) {
			for i := range 4 {
				w.schedule(time.Duration(i)*2*time.Second, func() { w.queueOwner().leave(500 * ms) })
			}
			expectLoss(w, false)
		},
	},
	{
		name: "a queue's new owner leaves during the handover", shape: "long queue", skews: threeAgents,
		script: func(w *world) {
			first := w.queueOwner()
			first.slowUntil = w.now + 300*ms
			first.leave(time.Second)
			w.schedule(w.between(5*ms, 400*ms), func() { w.queueOwner().leave(time.Second) })
			expectLoss(w, false)
		},
	},
	{
		name: "a queue keeps its values when the leader dies", shape: "long queue", skews: threeAgents, level: 9,
		script: func(w *world) {
			owner := w.queueOwner()
			leader(w).process.dead = true
			w.schedule(faultPhase-w.now, func() {
				if status := firstRun(w).Queues[queueName]; w.queueOwner() != owner || status.Tally.TotalLost > 2*9 {
					w.fail("the script", "the queue is %+v", status)
				}
			})
		},
	},
	{
		name: "a queue's loss outlasts the leader that counted it", shape: "queue between simulations", level: 9,
		skews: []time.Duration{0, skewLimit, -skewLimit, 0},
		script: func(w *world) {
			w.schedule(time.Second, func() { w.queueOwner().process.dead = true })
			w.schedule(w.timeout+4*time.Second, func() { leader(w).leave(time.Second) })
			expectLoss(w, true)
		},
	},
	{
		name: "a run waits to learn that its queue's owner died at its end", shape: "timed with a queue", level: 13,
		skews: threeAgents,
		script: func(w *world) {
			owner := w.queueOwner()
			w.schedule(untilEnd(w)+w.between(0, grace), func() { owner.process.dead = true })
		},
	},
	{
		name: "a halt does not wait for a queue's dead owner to be replaced", shape: "long queue", skews: threeAgents,
		script: func(w *world) {
			owner := w.queueOwner()
			owner.process.dead = true
			w.schedule(500*ms, w.halt)
			w.schedule(800*ms, func() {
				last := map[string]state.Stage{}
				for _, s := range w.store.Samples {
					last[s.Agent] = s.Stage
				}
				if agent := otherThan(w, owner).process.agent; last[agent] != state.StageDone {
					w.fail("the script", "%s has not given its last sample", agent)
				}
			})
		},
	},
	{
		name: "a frozen agent reports values after a run has lost them", shape: "queue that outlasts a simulation",
		skews: threeAgents, level: 13,
		script: func(w *world) {
			m := otherThan(w, leader(w), w.queueOwner())
			w.schedule(w.between(0, time.Second), func() { m.frozenUntil = faultPhase })
		},
	},
	{
		name: "a queue of replaced runs starts empty", shape: "queue between simulations", skews: twoAgents,
		script: replaceRuns,
	},
	{
		name: "a queue of replaced runs starts empty on the embedded agent", shape: "queue between simulations",
		skews: oneAgent, embedded: true, script: replaceRuns,
	},
	{
		name: "a queue sends no batch while it has one agent", shape: "short queue", skews: oneAgent,
		script: func(w *world) {
			w.schedule(faultPhase-w.now, func() {
				if w.counts["queue batch"] > 0 || w.counts["value taken"] == 0 {
					w.fail("the script", "%d values took %d batches", w.counts["value taken"], w.counts["queue batch"])
				}
			})
		},
	},
}

// These take longer than the other scenarios, and so are played under fewer seeds.
func TestQueueScenarios(t *testing.T) {
	t.Parallel()
	playAll(t, queueScenarios, 5)
}

func TestAQueuesBatchesGrowWithItsValuesAndNotWithTheAgents(t *testing.T) {
	t.Parallel()
	for _, agents := range []int{4, 40} {
		s := shape{name: "queue", levels: []int{60}, open: true, queue: queueShape{capacity: 1000, think: ms}}
		w := newLargeWorld(t, 1, s, agents)
		w.applyLevel(s.levels[0])
		w.advance(5 * time.Second)
		// A value needs a batch to the owner, one from it, and one that asks for the next.
		batches, put, taken := w.counts["queue batch"], len(w.target.values), w.counts["value taken"]
		if w.broken != "" || taken < 300 || batches > put+2*taken+2*agents {
			t.Errorf("%d agents sent %d batches for %d puts and %d takes %s", agents, batches, put, taken, w.detail)
		}
	}
}
