// Package clustersim runs a whole cluster on virtual time, in one goroutine, under faults that a seed chooses.
// Each agent is the product's own node with the product's own engine. The store, the network, the providers, the
// target and the commands are models. A seed replays exactly, as long as the code is unchanged.
package clustersim

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

const (
	ms = time.Millisecond
	// faultPhase is how long faults and commands go on. recoveryLimit is how long each step of the recovery may take.
	faultPhase    = 12 * time.Second
	recoveryLimit = 30 * time.Second
)

// epoch is 6 s before a full minute, so that a schedule fires in the middle of the fault phase.
var epoch = time.Date(2030, 1, 1, 0, 0, 54, 0, time.UTC)

// A rule is a promise of the product that a seed may find broken.
type rule string

const (
	oneHolder      rule = "no item has two holders"
	restored       rule = "no item is handed out unrestored"
	withinPlan     rule = "load never exceeds the plan"
	stopsInTime    rule = "nothing is sent after the load must have stopped"
	countedOnce    rule = "every attempt is counted once"
	firesOnce      rule = "a schedule starts one run for a firing, and none once it is disarmed"
	guardrailHolds rule = "a guardrail stops a failing run, and only that"
	converges      rule = "after healing, the load converges"
	itemsComeBack  rule = "after healing, every item comes back"

	takenOnce      rule = "no queued value is taken twice"
	valuesAddUp    rule = "every queued value is taken, dropped, left or lost"
	valuesCounted  rule = "a queue's figures agree with the target's record"
	noValueLost    rule = "a queued value is lost only with an agent that fails"
	withinCapacity rule = "a queue holds its capacity, and no more"
	oldestFirst    rule = "queued values are taken oldest first"
	startsEmpty    rule = "a queue whose runs were all stopped starts empty"
	valuesFlow     rule = "after healing, queued values flow"
)

// outcome is the result of one seed.
type outcome struct {
	// broken is the first rule that was broken, if any, and detail says how.
	broken rule
	detail string
	// trace is empty unless it was asked for.
	trace []string
	// counts holds how many faults, commands and requests there were of each kind.
	counts map[string]int
}

// world is everything in one simulation. The store and the target use its true time; the machines' clocks are skewed.
type world struct {
	outcome
	tracing bool
	random  *rand.Rand
	now     time.Duration
	// events is sorted with the soonest last. serial counts the events so far, and makes ids unique.
	events []event
	serial int

	shape    shape
	programs map[string]*program.Program
	// timeout is the workspace's heartbeat_timeout.
	timeout time.Duration
	// embedded is set for a world with one embedded agent, in place of a cluster.
	embedded bool
	// coreChoices are the numbers of cores that a machine may have.
	coreChoices []int
	machines    []*machine
	// machineOf is by agent id.
	machineOf map[string]*machine
	store     *store
	target    *target

	// onLedgerSave, if set, is a fault that is injected at the leader's machine just after it next saves a ledger.
	onLedgerSave func(*machine)
	// maxSkew is how far a clock has been from true time while its agent could take load.
	maxSkew time.Duration
}

// simulate plays one seed. programs holds the compiled program of each configuration that sources returns.
func simulate(seed uint64, programs map[string]*program.Program, tracing bool) outcome {
	w := newWorld(seed, programs, tracing)
	w.logf("%s, with a heartbeat of %s", w.shape.name, w.timeout)
	w.coreChoices = pick(w, []int{2}, []int{2, 4}, []int{1, 3, 8, 64})
	for range 2 + w.random.IntN(3) {
		w.addMachine(w.allowedSkew())
	}
	w.planFaults()
	return w.runToEnd()
}

func newWorld(seed uint64, programs map[string]*program.Program, tracing bool) *world {
	w := &world{tracing: tracing, random: rand.New(rand.NewPCG(seed, 0)), programs: programs, maxSkew: state.MaxSkew}
	w.counts, w.shape, w.timeout = map[string]int{}, pick(w, shapes...), pick(w, 2*time.Second, 3*time.Second)
	w.coreChoices, w.machineOf = []int{2}, map[string]*machine{}
	w.store, w.target = newStore(w), newTarget(w)
	w.schedule(0, func() {
		if w.shape.queue.capacity > 0 {
			w.target.probeMachines(nil)
		}
	})
	return w
}

// runToEnd goes through the faults that have been scheduled, and then through the recovery.
func (w *world) runToEnd() outcome {
	w.advance(faultPhase - w.now)
	w.heal()
	w.checkGuardrail()
	w.ensureRun()
	w.checkConvergence()
	w.checkFlow()
	w.checkDestroy()
	w.checkLevels()
	w.checkCounts()
	w.checkQueue()
	return w.outcome
}

type event struct {
	at  time.Duration
	run func()
}

// schedule adds an event, which runs after those that are already due at the same time.
func (w *world) schedule(d time.Duration, run func()) {
	w.serial++
	e := event{w.now + max(d, 0), run}
	i, _ := slices.BinarySearchFunc(w.events, e, func(a, b event) int { return cmp.Compare(b.at, a.at) })
	w.events = slices.Insert(w.events, i, e)
}

// advance moves time on, unless a rule is broken.
func (w *world) advance(d time.Duration) {
	end := w.now + d
	for w.broken == "" && len(w.events) > 0 && w.events[len(w.events)-1].at <= end {
		e := w.events[len(w.events)-1]
		w.events, w.now = w.events[:len(w.events)-1], e.at
		e.run()
	}
	if w.broken == "" {
		w.now = end
	}
}

// await moves time on until a condition is true, and reports whether that was within a limit.
func (w *world) await(limit time.Duration, done func() bool) bool {
	for end := w.now + limit; w.now < end && w.broken == ""; {
		w.advance(250 * ms)
		if done() {
			return true
		}
	}
	return false
}

func (w *world) trueTime() time.Time { return epoch.Add(w.now) }

func (w *world) between(low, high time.Duration) time.Duration {
	return low + time.Duration(w.random.Int64N(int64(high-low)+1))
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) logf(format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, fmt.Sprintf("%9.4f  ", w.now.Seconds())+fmt.Sprintf(format, args...))
	}
}

// recordEvent counts a fault or a command, and adds it to the trace.
func (w *world) recordEvent(kind, format string, args ...any) {
	w.counts[kind]++
	w.logf("* "+kind+" "+format, args...)
}

func (w *world) fail(r rule, format string, args ...any) {
	if w.broken == "" {
		w.broken, w.detail = r, fmt.Sprintf(format, args...)
		w.logf("BROKEN: %s: %s", r, w.detail)
	}
}
