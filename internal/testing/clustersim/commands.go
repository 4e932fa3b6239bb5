package clustersim

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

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
	sim := w.programs[config].Simulation(simulationName)
	w.store.edit(func(ws *state.Workspace) {
		ws.Serial++
		ws.HaltedAt, ws.HeartbeatTimeout = time.Time{}, w.timeout
		spec := &state.RunSpec{
			Run: fmt.Sprint("run", w.serial), Simulation: sim.Name, Seed: w.random.Int64(), CreatedAt: w.trueTime(),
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
			By: "a user", Recorded: func(*state.Halt) { w.target.observeHaltRecorded(agent) }, Confirmed: func(bool) {},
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
