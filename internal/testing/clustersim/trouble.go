package clustersim

import (
	"encoding/json"
	"maps"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// restoreAllowance is how long after grace a destroyed pool is still restored.
const restoreAllowance = 55 * time.Second

// fault strikes a machine for a time.
type fault struct {
	name   string
	strike func(m *machine, d time.Duration)
}

var faults = []fault{
	{"crash", func(m *machine, d time.Duration) { m.restart(d, m.tolerableSkew()) }},
	{"wrong clock", func(m *machine, d time.Duration) {
		m.restart(d/4, pick[time.Duration](m.world, -1, 1)*m.between(state.MaxSkew, 5*time.Second))
	}},
	{"leave", func(m *machine, d time.Duration) {
		if a := m.agent; a != nil && !a.record.Leaving {
			a.do(func() { a.leave(d) })
		}
	}},
	{"freeze", func(m *machine, d time.Duration) { m.frozenUntil = max(m.frozenUntil, m.now+d) }},
	{"partition", func(m *machine, d time.Duration) { m.cutUntil = m.now + d }},
	{"slow link", func(m *machine, d time.Duration) { m.slowUntil = m.now + d }},
	{"store outage", func(m *machine, d time.Duration) {
		for _, each := range m.machines {
			each.cutUntil = m.now + d
		}
	}},
	{"provider death", func(m *machine, d time.Duration) {
		if a := m.agent; a != nil && a.runner != nil {
			a.runner.killProvider(d / 2)
		}
	}},
}

func (w *world) tolerableSkew() time.Duration {
	const most = state.MaxSkew - 5*ms
	return pick(w, 0, -most, most, w.between(-most, most))
}

func (m *machine) restart(after, skew time.Duration) {
	dead := m.process
	dead.over = true
	m.schedule(after, func() {
		if m.process == dead {
			m.boot(skew)
		}
	})
}

// makeTrouble schedules the faults and commands. A seed has only some kinds of
// fault, so that those which need a quiet cluster to do harm get one.
func (w *world) makeTrouble() {
	sometime := func(most int, happen func()) {
		for range w.random.IntN(most + 1) {
			w.schedule(w.between(0, troubled-ms), happen)
		}
	}
	kinds := []fault{pick(w, faults...), pick(w, faults...), pick(w, faults...)}
	strike := func(m *machine) {
		f, d := pick(w, kinds...), w.between(50*ms, pick(w, w.timeout, 3*w.timeout))
		w.happen(f.name, "at %s, for %s", m.name, d)
		f.strike(m, d)
	}
	w.schedule(w.between(0, 500*ms), w.apply)
	sometime(6, func() { strike(pick(w, w.machines...)) })
	sometime(3, w.apply)
	sometime(pick(w, 0, 1, 2), pick(w, w.halt, w.halt, w.destroy))
	if w.shape.items > 0 {
		sometime(2, func() { w.ambush = strike })
		sometime(6, w.leaseOutside)
	}
}

func (w *world) happen(kind, format string, args ...any) {
	w.happened[kind]++
	w.note("* "+kind+" "+format, args...)
}

// heal ends every fault, replaces agents that are leaving or have a wrong clock, and sees that a run is wanted.
func (w *world) heal() {
	w.note("* all is healed")
	w.ambush = nil
	for _, m := range w.machines {
		m.cutUntil, m.slowUntil, m.frozenUntil = 0, 0, 0
		if m.process.over || m.agent != nil && m.agent.record.Leaving || m.skew.Abs() >= state.MaxSkew {
			m.process.over = true
			m.boot(w.tolerableSkew())
		}
	}
	if !w.going(w.store.Workspace.Latest("main")) {
		w.apply()
	}
}

// going reports whether an apply would update an order, which may be nil, and not begin another.
func (w *world) going(o *state.RunSpec) bool {
	return o != nil && o.Stop == nil && w.store.Run(o).Phase != state.Draining && !w.store.Run(o).Phase.Ended()
}

func (w *world) apply() {
	level := pick(w, w.shape.levels...)
	config := w.shape.config(level)
	sim := w.programs[config].Simulation("main")
	w.store.change(func(ws *state.Workspace) {
		ws.Serial, ws.HaltedAt = ws.Serial+1, time.Time{}
		if !w.going(ws.Latest(sim.Name)) {
			ws.Specs = append(ws.Specs, state.RunSpec{Run: w.newID("run"), Simulation: sim.Name, Seed: w.random.Int64(), CreatedAt: w.trueTime()})
		}
		o := ws.Latest(sim.Name)
		o.Revision, o.Config, o.Ends, o.Serial = o.Revision+1, config, sim.Ends(), ws.Serial
		o.Grace, o.Needs, o.Declared = sim.Grace, sim.MinFreeItems, sim.Declared
		if ws.Pools = maps.Collect(maps.All(ws.Pools)); w.shape.items > 0 {
			p := ws.Pools[poolName]
			if p.Revision++; p.Revision == 1 || p.Closed() {
				p.Opened = p.Revision
			}
			p.Config, p.Serial, p.CloseBy = config, ws.Serial, time.Time{}
			ws.Pools[poolName] = p
		}
		w.happen("apply", "of %s as revision %d of %s", config, o.Revision, o.Run)
		w.target.hearApply(o.Run, level)
	})
}

func (w *world) halt() {
	w.happen("halt", "")
	w.store.change(func(ws *state.Workspace) {
		ws.Latch(state.Stop{Reason: "halted", At: w.trueTime(), Halt: true, Early: true})
	})
	w.target.hearHalt()
}

func (w *world) destroy() {
	w.happen("destroy", "")
	w.store.change(func(ws *state.Workspace) {
		ws.Serial, ws.HaltedAt = ws.Serial+1, time.Time{}
		ws.StopAll(state.Stop{Reason: "destroyed"})
		if p, known := ws.Pools[poolName]; known {
			p.Revision, p.CloseBy = p.Revision+1, w.trueTime().Add(grace+restoreAllowance)
			ws.Pools[poolName] = p
		}
	})
	w.destroyed = w.now
	w.target.lift()
}

// leaseOutside is another tool, which uses an item for as long as it may, and then releases it or not.
func (w *world) leaseOutside() {
	asked, length := w.now, w.between(400*ms, 2*time.Second)
	w.publish(sent{outside: func(now time.Time, l *pool.Ledger) func() {
		leases, err := l.Acquire(now, 1, length, func() string { return w.newID("lease") })
		if err != nil {
			return nil
		}
		// The keeper that ends a lease may be another, whose clock is ahead.
		return func() { w.useOutside(leases[0], asked, asked+length-2*state.MaxSkew) }
	}})
}

func (w *world) useOutside(lease pool.Lease, asked, until time.Duration) {
	var row struct{ ID string }
	if err := json.Unmarshal(lease.Item, &row); err != nil {
		panic(err)
	}
	switch {
	case w.now < until && w.destroyed < asked:
		w.target.touch(visit{template: template{action: "enter"}, holder: lease.ID, item: row.ID})
		w.schedule(150*ms, func() { w.useOutside(lease, asked, until) })
	case w.oneIn(2):
		w.happen("expiry", "awaits %s, of %s", lease.ID, row.ID)
	default:
		w.happen("release", "of %s", lease.ID)
		w.publish(sent{outside: func(now time.Time, l *pool.Ledger) func() {
			_ = l.Release(now, lease.ID) // it may have expired
			return nil
		}})
	}
}
