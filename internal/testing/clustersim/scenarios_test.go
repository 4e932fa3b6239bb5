package clustersim

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/memstore"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// scenario is a scripted regression. Unlike a seed, it keeps its meaning when the code changes.
type scenario struct {
	name, shape string
	// skews has the clock of each machine that is there from the start, and level is the first that is applied.
	skews    []time.Duration
	level    int
	embedded bool
	// script runs 2 s after the apply, when the run has started. Every rule of the seeds applies to what follows.
	script func(w *world)
}

const skewLimit = state.MaxSkew - 5*ms

var (
	oneAgent    = []time.Duration{0}
	twoAgents   = []time.Duration{0, 0}
	threeAgents = []time.Duration{0, 0, 0}
)

// untilEnd returns the time until the first run's own end.
func untilEnd(w *world) time.Duration { return w.target.runs[0].startedAt + w.shape.duration - w.now }

// expect checks the phase of the first run after a time, and that its reason contains a text.
func expect(w *world, after time.Duration, phase state.Phase, reason string) {
	w.schedule(after, func() {
		if r := w.store.Runs[w.target.runs[0].id]; r.Phase != phase || !strings.Contains(r.Reason, reason) {
			w.fail("the script", "the run is %s (%s), want %s (%s)", r.Phase, r.Reason, phase, reason)
		}
	})
}

func leader(w *world) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return w.store.IsLeader(m.process.agent) })]
}

func follower(w *world) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m != leader(w) })]
}

// onFirst calls a function when a machine's agent first makes a request of some name.
func onFirst(m *machine, request string, f func()) {
	m.onRequest = func(name string) {
		if name == request {
			m.onRequest = nil
			f()
		}
	}
}

var scenarios = []scenario{
	{
		name: "a run outlives a lone agent that is replaced in time", shape: "open", skews: oneAgent,
		script: func(w *world) {
			w.machines[0].restart(w.timeout/3, 0)
			expect(w, 3*w.timeout, state.Running, "")
		},
	},
	{
		name: "a run is lost with its lone agent's send deadline", shape: "open", skews: oneAgent,
		script: func(w *world) {
			w.machines[0].partitionedUntil = w.now + w.timeout + time.Second
			expect(w, 3*w.timeout, state.Lost, "")
		},
	},
	{
		name: "the embedded agent loses its run in a freeze, and takes the next", shape: "open", skews: oneAgent,
		embedded: true,
		script: func(w *world) {
			w.machines[0].frozenUntil = w.now + w.timeout + time.Second
			expect(w, 3*w.timeout, state.Lost, deadline.GapReason)
		},
	},
	{
		name: "a run ends although a joiner answers only as it drains", shape: "timed", skews: twoAgents,
		script: func(w *world) {
			w.schedule(untilEnd(w)-700*ms, func() {
				joiner := w.addMachine(w.allowedSkew())
				onFirst(joiner, "sample", func() { joiner.partitionedUntil = w.now + time.Second })
			})
		},
	},
	{
		name: "a joiner does not wait for shards that left with a finished agent", shape: "timed", skews: twoAgents,
		script: func(w *world) {
			end := untilEnd(w)
			w.schedule(end-500*ms, func() { w.machines[0].process.dead = true })
			w.schedule(end+700*ms, func() { w.addMachine(w.allowedSkew()) })
			w.schedule(end+time.Second, func() { w.machines[1].leave(time.Second) })
		},
	},
	{
		name: "an update does not start an agent's finished part again", shape: "timed", skews: twoAgents,
		script: func(w *world) {
			end, slow := untilEnd(w), follower(w)
			w.schedule(end-100*ms, func() { slow.frozenUntil = w.now + 1400*ms })
			w.schedule(end+700*ms, w.apply)
		},
	},
	{
		name: "a client gets the item that another agent gave back", shape: "closed with a tight pool",
		skews: threeAgents, level: 2,
		script: func(w *world) {
			for _, m := range w.machines {
				m.slowUntil = w.now + w.between(0, 2*time.Second)
			}
			w.applyLevel(4)
			w.schedule(w.between(0, time.Second), func() { w.addMachine(0) })
		},
	},
	{
		name: "a client gets an item that comes back with no change to the pool's record", shape: "closed with a tight pool",
		skews: threeAgents, level: 2,
		script: func(w *world) {
			// For a while nothing is lent, as when other agents have cached the items that the record counts as free.
			listener, until := &w.store.allocators[0], w.now+3*time.Second
			deliver := listener.deliver
			listener.deliver = func(c pool.Call, reply func(pool.Answer)) {
				c.Requests = slices.Clone(c.Requests)
				for i := 0; w.now < until && i < len(c.Requests); i++ {
					c.Requests[i].Lease = 0
				}
				deliver(c, reply)
			}
			w.applyLevel(4)
		},
	},
	{
		name: "a joiner with a slow clock waits for the clients that it replaces", shape: "closed on a curve",
		skews: []time.Duration{skewLimit}, level: 9,
		script: func(w *world) {
			w.schedule(w.between(0, 4*time.Second), func() { w.addMachine(-skewLimit) })
		},
	},
	{
		name: "a joiner follows an update that comes before its first sample is stored", shape: "closed", skews: oneAgent,
		script: func(w *world) {
			// The first agent signs off just after the joiner has come, so that no other agent has shards.
			w.machines[0].watchStalledUntil = faultPhase
			w.schedule(w.timeout-w.between(300*ms, 500*ms), func() {
				joiner := w.addMachine(0)
				joiner.watchStalledUntil = w.now + 700*ms
				onFirst(joiner, "sample", func() {
					joiner.partitionedUntil = w.now + 1 // the sample is lost, and is sent again a second later
					w.schedule(10*ms, w.apply)
				})
			})
		},
	},
	{
		name: "the arrivals of an agent that signs off with a fast clock are not sent again", shape: "open",
		skews: []time.Duration{-skewLimit}, level: 13,
		script: func(w *world) {
			fast := w.addMachine(skewLimit)
			w.schedule(w.between(2*time.Second, 3*time.Second), func() { fast.watchStalledUntil = faultPhase })
		},
	},
	{
		name: "no id is used again after the loss of an agent that missed a lower rate", shape: "open", skews: twoAgents,
		level: 13,
		script: func(w *world) {
			w.applyLevel(5)
			m, stored := follower(w), w.store.Runs
			var stallOncePrepared func()
			stallOncePrepared = func() {
				if len(stored[w.target.runs[0].id].Sharing.Updates) > 0 {
					m.watchStalledUntil = faultPhase
					return
				}
				w.schedule(ms/10, stallOncePrepared)
			}
			stallOncePrepared()
		},
	},
	{
		name: "an agent that leaves drains nothing that a peer can carry on", shape: "closed", skews: twoAgents,
		script: func(w *world) {
			leader(w).leave(time.Hour)
			expect(w, 3*w.timeout, state.Running, "")
		},
	},
	{
		name: "a new leader lends nothing for a late copy of a call to the old one", shape: "open with a pool",
		skews: twoAgents,
		script: func(w *world) {
			var late pool.Call
			listener, agent := &w.store.allocators[0], follower(w).process.agent
			deliver := listener.deliver
			listener.deliver = func(c pool.Call, reply func(pool.Answer)) {
				if c.Verb == pool.VerbBorrow {
					late = c
				}
				deliver(c, reply)
			}
			w.schedule(time.Second, func() { leader(w).leave(time.Hour) })
			w.schedule(6*time.Second, func() {
				late.Holder, late.Requests = pool.HolderID(agent, "idle"), []pool.Request{{Pool: poolName, Lease: 1}}
				w.store.callPools(late, func(pool.Answer) {})
			})
		},
	},
	{
		name: "the last agent to leave drains the run", shape: "closed", skews: oneAgent,
		script: func(w *world) {
			w.machines[0].leave(time.Hour)
			expect(w, 3*w.timeout, state.Finished, `its last agent got the signal "terminated"`)
		},
	},
	{
		name: "an agent that is asked to halt stops although it cannot reach the store", shape: "open", skews: oneAgent,
		script: func(w *world) {
			w.machines[0].partitionedUntil = w.now + w.timeout - 200*ms
			w.haltOverHTTP()
		},
	},
	{
		name: "an agent whose watch has stalled stops although its heartbeats are stored", shape: "open", skews: twoAgents,
		script: func(w *world) {
			follower(w).watchStalledUntil = faultPhase
			w.halt()
		},
	},
	{
		name: "load stops when the store is wiped", shape: "open", skews: twoAgents,
		script: func(w *world) { w.loseData(memstore.Empty(), w.now) },
	},
	{
		name: "a rollback does not undo a halt", shape: "open", skews: twoAgents,
		script: func(w *world) {
			w.rollBackAfter(800 * ms)
			w.schedule(200*ms, w.halt)
			w.schedule(800*ms, func() { w.addMachine(0) }) // it cannot tell, and would carry the run on
			expect(w, 4*w.timeout, state.Lost, "")
		},
	},
	{
		name: "the agents of a wiped store do not keep alive the run of an old backup", shape: "open",
		skews: []time.Duration{-skewLimit, skewLimit}, // one seems to join again before the other has stopped
		script: func(w *world) {
			w.rollBackAfter(w.timeout + time.Second)
			w.loseData(memstore.Empty(), w.now)
			expect(w, 4*w.timeout, state.Lost, "")
		},
	},
	{
		name: "a replaced schedule that comes back with a backup leaves no run going", shape: "scheduled", skews: twoAgents,
		level: 13,
		script: func(w *world) {
			untilFiring := w.target.armedSchedule.next - w.now
			w.rollBackAfter(untilFiring - ms) // it fires before any agent can notice the rollback
			w.schedule(200*ms, func() { w.applyLevel(5) })
			w.schedule(untilFiring+2*time.Second, func() {
				if !w.store.RunsEnded() {
					w.fail("the script", "the schedule's run is still going")
				}
			})
		},
	},
	{
		name: "a guardrail acts although the leader's watch on the samples has died", shape: "draining guardrail",
		skews: twoAgents,
		script: func(w *world) {
			w.target.startFailing()
			w.store.samples.watches[0].next = math.MaxInt
			expect(w, faultPhase, state.Finished, "guardrail errors")
		},
	},
	{
		name: "a guardrail's breach outlasts the leader that found it", shape: "draining guardrail", skews: threeAgents,
		script: func(w *world) {
			w.target.startFailing()
			m := leader(w)
			m.onRequest = func(string) {
				if len(w.store.Runs[w.target.runs[0].id].Breaches) > 0 {
					m.process.dead = true
				}
			}
			expect(w, faultPhase, state.Finished, "guardrail errors")
		},
	},
}

func TestScenarios(t *testing.T) { playAll(t, scenarios, 24) }

// playAll plays each script under several seeds, which vary the delays of messages and the heartbeat.
func playAll(t *testing.T, scripts []scenario, variants uint64) {
	programs := compileAll(t)
	if testing.Short() {
		variants = 1
	}
	for _, s := range scripts {
		t.Run(s.name, func(t *testing.T) {
			for seed := range variants {
				if o := s.play(seed, programs, false); o.broken != "" {
					t.Fatalf("variant %d breaks %q: %s\n%s", seed, o.broken, o.detail, tail(s.play(seed, programs, true).trace))
				}
			}
		})
	}
}

func (s scenario) play(seed uint64, programs map[string]*program.Program, tracing bool) outcome {
	w := newWorld(seed, programs, tracing)
	w.shape = shapes[slices.IndexFunc(shapes, func(shape shape) bool { return shape.name == s.shape })]
	w.embedded = s.embedded
	for _, skew := range s.skews {
		w.addMachine(skew)
	}
	w.applyLevel(cmp.Or(s.level, pick(w, w.shape.levels...)))
	w.schedule(2*time.Second, func() { s.script(w) })
	w.runToEnd()
	if r := w.store.Runs[w.target.runs[0].id]; r != nil && !w.shape.ends() && r.Phase.Ended() && r.Stop == nil {
		w.fail("the script", "a run with no end of its own ended unasked")
	}
	return w.outcome
}
