// Package clustersim runs a whole cluster on virtual time, in one goroutine, through
// faults that a seed chooses. The rules are the product's own; the store, the
// network, the providers and the target are models. A seed replays exactly.
package clustersim

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

const (
	ms = time.Millisecond

	// troubled is how long faults and commands go on, and healing how long each step of the recovery may take.
	troubled = 12 * time.Second
	healing  = 30 * time.Second
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// A rule is a promise that a seed may find broken.
type rule string

const (
	oneHolder   rule = "no item has two holders"
	restored    rule = "no item is handed out unrestored"
	withinPlan  rule = "load never exceeds the plan"
	haltHolds   rule = "nothing is sent after a halt's bound"
	countedOnce rule = "every attempt is counted once"
	converges   rule = "after healing, the load converges"
	comesBack   rule = "after healing, every item comes back"
)

// outcome is what came of one seed.
type outcome struct {
	// broken is the first rule that was, if any, and how says in what way.
	broken rule
	how    string
	// trace is empty unless it was asked for.
	trace []string
	// happened counts faults, commands and requests by kind.
	happened map[string]int
}

// world is everything in one simulation. Its time is the true one, which the store and the target keep.
type world struct {
	outcome
	tracing bool
	random  *rand.Rand
	now     time.Duration
	events  events
	// serial numbers events and ids.
	serial int

	shape    shape
	programs map[string]*program.Program
	// timeout is the workspace's heartbeat_timeout.
	timeout  time.Duration
	machines []*machine
	store    *records
	target   *target
	// keepers are those that listen for calls, which a deposed one still may.
	keepers []*keeper
	// ambush, if set, is a fault that waits for a keeper's next write.
	ambush func(*machine)
	// destroyed is when a command last took all outside leases back.
	destroyed time.Duration
	// rightUntil is the latest time to which any agent has had the right to send.
	rightUntil time.Duration
}

// simulate plays one seed. programs holds what each of sources compiled to.
func simulate(seed uint64, programs map[string]*program.Program, tracing bool) outcome {
	w := newWorld(seed, programs, tracing)
	w.note("%s, with a heartbeat of %s", w.shape.name, w.timeout)
	for range 2 + w.random.IntN(3) {
		w.addMachine()
	}
	w.makeTrouble()
	return w.play()
}

func newWorld(seed uint64, programs map[string]*program.Program, tracing bool) *world {
	w := &world{tracing: tracing, random: rand.New(rand.NewPCG(seed, 0)), programs: programs}
	w.happened, w.shape, w.timeout = map[string]int{}, pick(w, shapes...), pick(w, 2*time.Second, 3*time.Second)
	w.store, w.target = newRecords(w), newTarget(w)
	return w
}

func (w *world) addMachine() *machine {
	m := &machine{world: w, name: string(rune('a' + len(w.machines)))}
	w.machines = append(w.machines, m)
	m.boot(w.tolerableSkew())
	return m
}

// play goes through the trouble that has been scheduled, and the recovery.
func (w *world) play() outcome {
	w.pass(troubled)
	w.heal()
	w.replaceLostRun()
	w.awaitConvergence()
	w.awaitRest()
	w.checkLevels()
	w.checkCounts()
	return w.outcome
}

type event struct {
	at     time.Duration
	serial int
	happen func()
}

// events is a heap.Interface with the soonest first.
type events []*event

func (e events) Len() int      { return len(e) }
func (e events) Swap(i, j int) { e[i], e[j] = e[j], e[i] }
func (e events) Less(i, j int) bool {
	return e[i].at < e[j].at || e[i].at == e[j].at && e[i].serial < e[j].serial
}
func (e *events) Push(x any) { *e = append(*e, x.(*event)) }

func (e *events) Pop() any {
	last := (*e)[len(*e)-1]
	*e = (*e)[:len(*e)-1]
	return last
}

func (w *world) schedule(d time.Duration, happen func()) {
	w.serial++
	heap.Push(&w.events, &event{w.now + max(d, 0), w.serial, happen})
}

// pass moves time on, unless a rule is broken.
func (w *world) pass(d time.Duration) {
	end := w.now + d
	for w.broken == "" && len(w.events) > 0 && w.events[0].at <= end {
		e := heap.Pop(&w.events).(*event)
		w.now = e.at
		e.happen()
	}
	if w.broken == "" {
		w.now = end
	}
}

// await reports whether something comes true within healing.
func (w *world) await(done func() bool) bool {
	for end := w.now + healing; w.now < end && w.broken == ""; {
		if w.pass(250 * ms); done() {
			return true
		}
	}
	return false
}

func (w *world) trueTime() time.Time { return epoch.Add(w.now) }

func (w *world) newID(prefix string) string {
	w.serial++
	return fmt.Sprint(prefix, w.serial)
}

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.random.Int64N(int64(most-least)+1))
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

func pick[T any](w *world, from ...T) T { return from[w.random.IntN(len(from))] }

func (w *world) note(format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, fmt.Sprintf("%9.4f  ", w.now.Seconds())+fmt.Sprintf(format, args...))
	}
}

func (w *world) fail(r rule, format string, args ...any) {
	if w.broken == "" {
		w.broken, w.how = r, fmt.Sprintf(format, args...)
		w.note("BROKEN: %s: %s", r, w.how)
	}
}
