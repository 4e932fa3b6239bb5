// Package reconciler decides what one agent does about the workspace's orders: what to
// prepare, follow, restore, drain and halt. Records go in, and requests to its
// host come out. It reads no clock and does no I/O.
package reconciler

import (
	"maps"
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/state"
)

// Runner is an engine, with whatever drives it. None of its methods waits.
type Runner interface {
	Follow(engine.RunView)
	Keep(id string, rev engine.Revision, spec *program.Pool)
	Drain(id string)
}

// Host is the agent that a Member decides for. None of its methods waits.
type Host interface {
	// Prepare begins a task, which is later given to Member.Prepared. It returns the
	// runner that it is for, which is a new one after a Halt.
	Prepare(*Task) Runner
	// Halt stops the present runner for good.
	Halt()
	// Tell gives the heartbeat news of what is being prepared.
	Tell(ready []string, failures, unable map[string]string)
	// Skip tells the coordinator that this agent will not begin a run.
	Skip(run string)
	// NewID never repeats itself.
	NewID() string
}

// Records are the store's, as far as the agent has heard.
type Records struct {
	Workspace *state.Workspace
	Runs      map[string]*state.Run
	Pools     map[string]*state.PoolStatus
	// Unserved is set while a dependency's proxy is on its way up. A check would then blame the item.
	Unserved bool
}

// Member is one agent's share of each run and pool.
type Member struct {
	id   string
	host Host
	// runner is nil until it is needed, and again after a halt.
	runner Runner
	// parts are by run, or by the address of a pool that is being restored.
	parts map[string]*part
	// One preparation runs at a time, so that providers get settings in the
	// order in which they were applied.
	preparing bool
}

// part is how far this agent has come with one run.
type part struct {
	id     string
	runner Runner
	// asked is the newest revision whose preparing has begun; prepared, the
	// newest that is ready; running, the newest that the engine has been given.
	asked    int
	prepared engine.Revision
	running  int
	// pool is the one that prepared restores, if it does.
	pool *program.Pool
	// revisions are those that are ready and may yet be needed; followed is the record that the engine last had.
	revisions []engine.Revision
	followed  *state.Run
	failure   string
	// unable is set if the failure is this agent's, and not the plan's.
	unable  bool
	stopped bool
	dropped bool
}

// New returns the member of an agent that has nothing to do yet.
func New(agent string, host Host) *Member {
	return &Member{id: agent, host: host, parts: map[string]*part{}}
}

// Reconcile does what the records ask. It is to be called after each change, and after Prepared.
func (m *Member) Reconcile(r Records) {
	if r.Workspace.Halted() {
		m.Halt()
	}
	for i := range r.Workspace.Specs {
		order := &r.Workspace.Specs[i]
		run, p := r.Runs[order.Run], m.parts[order.Run]
		if run == nil || !run.HasAssignment(m.id) {
			// An agent that cannot run the plan goes on saying so, until there is another.
			if p != nil && (p.failure == "" || p.asked < order.Revision) {
				m.drop(order.Run)
			}
			continue
		}
		if p == nil {
			p = &part{id: order.Run}
			m.parts[order.Run] = p
		}
		if order.Stop != nil || run.Phase == state.Draining {
			m.stop(p, order, run)
		} else {
			m.advance(p, order, run)
		}
	}
	m.dropIf(func(key string) bool { return r.Runs[key] != nil && r.Runs[key].Phase.Ended() })
	m.reconcilePools(r)
}

// DropAll has the runner let go of everything.
func (m *Member) DropAll() { m.dropIf(func(string) bool { return true }) }

func (m *Member) dropIf(over func(key string) bool) {
	for _, key := range slices.Sorted(maps.Keys(m.parts)) {
		if over(key) {
			m.drop(key)
		}
	}
}

// drop forgets a part, and has the runner let go of it.
func (m *Member) drop(key string) {
	p := m.parts[key]
	if p == nil {
		return
	}
	delete(m.parts, key)
	if p.dropped = true; p.runner != nil {
		p.runner.Drain(p.id)
	}
	m.tell()
}

func (m *Member) advance(p *part, order *state.RunSpec, run *state.Run) {
	if p.asked < order.Revision && p.failure == "" && !m.preparing {
		m.prepareRun(p, *order)
	}
	if !run.Phase.Active() || p.prepared.Number == 0 || run == p.followed && p.running == p.prepared.Number {
		return
	}
	// A shared run may still have a turn to make to a revision that is not the newest.
	p.revisions = slices.DeleteFunc(slices.Clone(p.revisions), func(rev engine.Revision) bool {
		return rev.Number < p.prepared.Number && (!run.Sharing.Shared || rev.Number < run.Sharing.Snapshot.Revision)
	})
	p.followed, p.running = run, p.prepared.Number
	p.runner.Follow(engine.RunView{Record: run, Agent: m.id, Prepared: p.revisions})
}

func (m *Member) stop(p *part, order *state.RunSpec, run *state.Run) {
	if order.Stop != nil && order.Stop.Halt && p.runner == m.runner {
		m.Halt()
	}
	// A run that is draining by itself has no Stop, and other agents may be further on than this one.
	// But it deals no more, so an agent that waits for shards would wait for ever.
	if p.stopped || run.Phase == state.Starting || order.Stop == nil && run.Stop == nil && !run.Assignments[m.id].Waiting {
		return
	}
	if p.stopped = true; p.running > 0 {
		p.runner.Drain(run.ID)
		return
	}
	m.host.Skip(run.ID)
}

// Halt retires the runner. A later apply gets a new one, with new providers.
func (m *Member) Halt() {
	if m.runner != nil {
		m.runner = nil
		m.host.Halt()
		maps.DeleteFunc(m.parts, func(key string, p *part) bool { return key != p.id }) // the pools'
	}
}

// reconcilePools keeps the engine ready to restore each pool that may have
// dirty items. To the runner that is a run, with an id but no record.
func (m *Member) reconcilePools(r Records) {
	for _, name := range slices.Sorted(maps.Keys(r.Workspace.Pools)) {
		key, order, record := state.PoolAddress(name), r.Workspace.Pools[name], r.Pools[name]
		p := m.parts[key]
		if r.Workspace.Halted() || record == nil || !record.Busy && (!order.Served || order.Closed()) {
			m.drop(key)
			continue
		}
		if p == nil || p.asked < order.Revision && p.failure != "" {
			m.drop(key)
			p = &part{id: "restore-" + m.host.NewID()}
			m.parts[key] = p
		}
		if p.asked < order.Revision && !m.preparing && !r.Unserved {
			m.prepare(p, &Task{Restores: name, Serial: order.Serial, Config: order.Config, Revision: engine.Revision{Number: order.Revision}})
		}
		if p.running < p.prepared.Number {
			p.runner.Keep(p.id, p.prepared, p.pool)
			p.running = p.prepared.Number
		}
	}
}
