package clustersim

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/memstore"
	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// fault is a failure that can be injected at a machine for a time.
type fault struct {
	name   string
	inject func(m *machine, d time.Duration)
}

// The first faultsOfOneMachine of the faults leave the store and the other machines alone.
const faultsOfOneMachine = 9

var faults = []fault{
	{"crash", func(m *machine, d time.Duration) { m.restart(d, m.allowedSkew()) }},
	{"leave", (*machine).leave},
	{"freeze", func(m *machine, d time.Duration) { m.frozenUntil = min(max(m.frozenUntil, m.now+d), faultPhase) }},
	{"partition", func(m *machine, d time.Duration) { m.partitionedUntil = m.now + d }},
	{"slow link", func(m *machine, d time.Duration) { m.slowUntil = m.now + d }},
	{"stalled watch", func(m *machine, d time.Duration) { m.watchStalledUntil = m.now + d }},
	{"provider death", func(m *machine, d time.Duration) {
		if runners := m.process.runners; len(runners) > 0 {
			runners[len(runners)-1].killProvider(d / 2)
		}
	}},
	{"wrong clock", func(m *machine, d time.Duration) {
		m.restart(d/4, pick[time.Duration](m.world, -1, 1)*m.between(state.MaxSkew+5*ms, 5*time.Second))
	}},
	{"drifting clock", (*machine).driftFor},
	{"store outage", func(m *machine, d time.Duration) {
		for _, each := range m.machines {
			each.partitionedUntil, each.faultyUntil = m.now+d, max(each.faultyUntil, m.now+d)
		}
	}},
	{"store wipe", func(m *machine, _ time.Duration) { m.loseData(memstore.Empty(), m.now) }},
	{"store rollback", func(m *machine, d time.Duration) { m.rollBackAfter(min(d, faultPhase-ms-m.now)) }},
}

// allowedSkew draws a clock error that is small enough for an agent to take load. It favours the extremes.
func (w *world) allowedSkew() time.Duration {
	const limit = state.MaxSkew - 5*ms
	return pick(w, 0, -limit, limit, w.between(-limit, limit))
}

// restart kills the machine's process, and starts another after a time.
func (m *machine) restart(after, skew time.Duration) {
	old := m.process
	old.dead = true
	m.schedule(after, func() {
		if m.process == old {
			m.boot(skew)
		}
	})
}

// leave sends the agent a SIGTERM. Once it has exited, its machine is down for a time.
func (m *machine) leave(downFor time.Duration) {
	if p := m.process; !p.leaving {
		p.leaving = true
		p.onExit = func() { m.restart(downFor, m.skew) }
		p.post(node.Signal{Name: "terminated"})
	}
}

// driftFor has the clock run up to 3% fast or slow for a time. Mostly its skew stays within the limit.
func (m *machine) driftFor(d time.Duration) {
	const maxDrift = 0.03
	drift := (m.allowedSkew() - m.currentSkew()).Seconds() / d.Seconds()
	if m.oneIn(3) {
		drift = pick(m.world, -maxDrift, maxDrift)
	}
	drift = min(max(drift, -maxDrift), maxDrift)
	m.setDrift(drift)
	if m.skew.Abs() <= m.maxSkew {
		m.maxSkew = max(m.maxSkew, (m.skew + time.Duration(drift*float64(d))).Abs())
	}
	began := m.now
	m.schedule(d, func() {
		if m.driftFrom == began {
			m.setDrift(0)
		}
	})
}

// rollBackAfter takes a backup of the store, and restores it after a time.
func (w *world) rollBackAfter(d time.Duration) {
	backup, backupAt := w.store.Backup(), w.now
	w.schedule(d, func() { w.loseData(backup, backupAt) })
}

// loseData replaces the store's contents with those from some time.
func (w *world) loseData(contents memstore.Contents, backupAt time.Duration) {
	w.logf("* the store goes back to %s, with %d runs", backupAt, len(contents.Workspace.Specs))
	w.target.observeDataLoss(contents, backupAt)
	w.store.replace(contents)
}

// planFaults schedules the faults and the commands. A seed uses only three kinds of fault, since some faults do harm
// only in an otherwise healthy cluster.
func (w *world) planFaults() {
	sometimes := func(maxTimes int, run func()) {
		for range w.random.IntN(maxTimes + 1) {
			w.schedule(w.between(0, faultPhase-ms), run)
		}
	}
	kinds := []fault{pick(w, faults...), pick(w, faults...), pick(w, faults...)}
	inject := func(m *machine) {
		f, d := pick(w, kinds...), w.between(50*ms, pick(w, w.timeout, 3*w.timeout))
		w.recordEvent(f.name, "at %s, for %s", m.name, d)
		m.faultyUntil = max(m.faultyUntil, w.now+d)
		f.inject(m, d)
	}
	w.schedule(w.between(0, 500*ms), w.apply)
	sometimes(6, func() { inject(pick(w, w.machines...)) })
	sometimes(3, w.apply)
	sometimes(pick(w, 0, 1, 2), pick(w, w.halt, w.haltOverHTTP, w.destroy))
	if w.shape.poolItems > 0 {
		sometimes(2, func() { w.onLedgerSave = inject })
		sometimes(6, w.leaseAsOtherTool)
	}
	if w.shape.queue.capacity > 0 {
		if w.oneIn(2) {
			kinds[0] = faults[slices.IndexFunc(faults, func(f fault) bool { return f.name == "leave" })]
		}
		sometimes(2, func() {
			if owner := w.queueOwner(); owner != nil {
				inject(owner)
			}
		})
	}
	if w.shape.onBreach != "" {
		sometimes(2, w.target.startFailing)
	}
}

// queueOwner returns the machine of the agent that the latest run's record names as the queue's owner, or nil.
func (w *world) queueOwner() *machine {
	if spec := w.latestSpec(); spec != nil {
		return w.machineOf[w.store.Run(spec).Queues[queueName].Owner]
	}
	return nil
}

// heal ends every fault of the cluster, and replaces the agents that are down, are leaving or have a wrong clock.
func (w *world) heal() {
	w.logf("* all is healed")
	w.onLedgerSave = nil
	for _, m := range w.machines {
		m.partitionedUntil, m.slowUntil, m.frozenUntil, m.watchStalledUntil = 0, 0, 0, 0
		m.setDrift(0)
		if p := m.process; p.dead || p.leaving || m.skew.Abs() >= state.MaxSkew-4*ms {
			p.dead, m.faultyUntil = true, w.now
			m.boot(w.allowedSkew())
		}
	}
}

// restoreTime is how long a destroyed pool's items may be restored, beyond the grace of the runs.
const restoreTime = 55 * time.Second

// isUpdatable reports whether an apply would update a spec, which may be nil, and not begin another run.
func (w *world) isUpdatable(spec *state.RunSpec) bool {
	if spec == nil || spec.Stop != nil {
		return false
	}
	phase := w.store.Run(spec).Phase
	return phase != state.Draining && !phase.Ended()
}

func (w *world) latestSpec() *state.RunSpec { return w.store.Records.Workspace.Latest(simulationName) }

func (w *world) apply() { w.applyLevel(pick(w, w.shape.levels...)) }

func (w *world) applyLevel(level int) {
	config := w.shape.config(level)
	w.store.edit(func(ws *state.Workspace) {
		ws.Serial++
		ws.HaltedAt, ws.HeartbeatTimeout = time.Time{}, w.timeout
		goesOn := func(spec state.RunSpec) bool { return spec.Stop == nil && !w.store.Run(&spec).Phase.Ended() }
		if !slices.ContainsFunc(ws.Specs, goesOn) {
			w.target.freshStarts++
		}
		for _, sim := range w.programs[config].Simulations {
			w.applySimulation(ws, sim, config, level)
		}
		if w.shape.poolItems > 0 {
			p := ws.Pools[poolName]
			p.Revision++
			if p.Revision == 1 || p.Closed() {
				p.Opened = p.Revision
			}
			p.Config, p.Serial, p.CloseBy = config, ws.Serial, time.Time{}
			ws.Pools = map[string]state.PoolSpec{poolName: p}
		}
	})
}

func (w *world) applySimulation(ws *state.Workspace, sim *program.Simulation, config string, level int) {
	spec := &state.RunSpec{
		Run: fmt.Sprint("run", len(w.target.runs)), Simulation: sim.Name, Seed: w.random.Int64(), CreatedAt: w.trueTime(),
	}
	if !w.shape.scheduled {
		if !w.isUpdatable(ws.Latest(sim.Name)) {
			ws.Specs = append(ws.Specs, *spec)
		}
		spec = ws.Latest(sim.Name)
	}
	spec.Revision++
	spec.Config, spec.Serial, spec.Ends = config, ws.Serial, sim.Ends()
	spec.Grace, spec.Needs, spec.Declared = sim.Grace, sim.MinFreeItems, sim.Declared
	w.recordEvent("apply", "of %s as revision %d of %s", config, spec.Revision, spec.Run)
	if w.shape.scheduled {
		next := w.trueTime().Truncate(time.Minute).Add(time.Minute)
		ws.Schedules = map[string]state.Schedule{sim.Name: {Cron: "* * * * *", Next: next, Spec: *spec}}
		w.target.observeArming(level)
	} else {
		w.target.observeApply(spec.Run, level)
	}
}

func (w *world) halt() {
	w.recordEvent("halt", "")
	w.store.edit(func(ws *state.Workspace) { node.SetHalt(ws, w.trueTime(), "a user", "") })
}

// haltOverHTTP asks an agent to halt the workspace. If the store is slow to record that, the agent must stop anyway.
func (w *world) haltOverHTTP() {
	p := pick(w, w.machines...).process
	w.recordEvent("halt over HTTP", "at %s", p.name)
	p.do(func() {
		agent := p.agent
		w.target.observeHaltRequest(agent)
		p.post(node.Halt{
			By: "a user", Recorded: func(*state.Halt) { delete(w.target.haltRequests, agent) },
			Confirmed: func(bool) { w.target.unconfirmedHalts-- },
		})
	})
}

func (w *world) destroy() {
	w.recordEvent("destroy", "")
	w.store.edit(func(ws *state.Workspace) {
		ws.Serial++
		ws.HaltedAt = time.Time{}
		ws.StopAll(state.Stop{Reason: "destroyed"})
		if p, applied := ws.Pools[poolName]; applied {
			p.Revision++
			p.CloseBy = w.trueTime().Add(grace + restoreTime)
			ws.Pools[poolName] = p
		}
	})
	w.target.destroyedAt, w.target.armedSchedule = w.now, nil
}

// leaseAsOtherTool leases an item, uses it until the lease nearly ends, and then releases it or lets it expire.
func (w *world) leaseAsOtherTool() {
	asked, length := w.now, w.between(400*ms, 2*time.Second)
	w.store.callPools(pool.Call{Verb: pool.VerbAcquire, Pool: poolName, Count: 1, For: length}, func(a pool.Answer) {
		if a.Err == nil {
			w.useAsOtherTool(a.Leases[0], asked, asked+length)
		}
	})
}

func (w *world) useAsOtherTool(lease pool.Lease, asked, until time.Duration) {
	var row struct{ ID string }
	if err := json.Unmarshal(lease.Item, &row); err != nil {
		panic(err)
	}
	switch {
	// A later leader, whose clock is ahead, may end the lease. A destroy takes every lease back.
	case w.now < until-2*w.maxSkew && w.target.destroyedAt < asked:
		w.target.useItem(request{template: template{action: "enter"}, holder: lease.ID, item: row.ID})
		w.schedule(150*ms, func() { w.useAsOtherTool(lease, asked, until) })
	case w.oneIn(2):
		w.recordEvent("expiry", "awaits %s, of %s", lease.ID, row.ID)
	default:
		w.recordEvent("release", "of %s", lease.ID)
		w.store.callPools(pool.Call{Verb: pool.VerbRelease, Lease: lease.ID}, func(pool.Answer) {})
	}
}
