// Package reconciler decides what one agent's engine must do to match the store's records: which runs to prepare,
// start, drain and halt, and which pools to restore. It is a part of the node, and does no I/O.
package reconciler

import (
	"maps"
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/state"
)

// Runner is an engine with its providers. None of its methods blocks.
type Runner interface {
	// Sync has the engine do what a run's record asks of this agent.
	Sync(engine.RunView)
	// Restore has the engine restore a pool's dirty items, until the id is drained.
	Restore(id string, rev engine.Revision, p *program.Pool)
	// Drain ends a run, or the restoring of a pool, gently. If that never started, Drain frees what was prepared.
	Drain(id string)
}

// Agent is the agent that a Reconciler decides for. None of its methods blocks.
type Agent interface {
	// Prepare begins a task, which the agent later passes to Reconciler.Prepared. It returns the runner that the task is
	// for, which is a new one after a Halt.
	Prepare(*Task) Runner
	// Halt stops the current runner for good.
	Halt()
	// Report gives the heartbeat the runs and pools that are ready, that have failed, and that only this agent cannot run.
	Report(ready []string, failures, cannotRun map[string]string)
	// Skip tells the coordinator that this agent will not begin a run.
	Skip(run string)
	// NewID never returns the same id twice.
	NewID() string
}

// Reconciler tracks one agent's work on each run and pool.
type Reconciler struct {
	agentID string
	agent   Agent
	// runner is nil until it is needed, and again after a halt.
	runner Runner
	// jobs are by run, or by the address of a pool that is being restored.
	jobs map[string]*job
	// preparing is set while a task is in progress. There is one at a time, so that providers get their settings in
	// the order in which they were applied.
	preparing bool
}

// job is this agent's work on one run, or on restoring one pool.
type job struct {
	// id is the job's id in the runner.
	id     string
	runner Runner
	// pool is nil for a run.
	pool *program.Pool

	// requested is the newest revision whose preparation has begun, prepared the newest that is ready, and running
	// the newest that the engine has been given.
	requested int
	prepared  engine.Revision
	running   int
	// revisions holds the revisions that are ready and may still be needed.
	revisions []engine.Revision
	// synced is the run's record as the engine last got it.
	synced *state.Run

	// failure is why the preparation failed. cannotRun is set if the cause is in this agent, so that another may succeed.
	failure   string
	cannotRun bool

	stopped, dropped bool
}

// New returns the reconciler of an agent that has nothing to do yet.
func New(agentID string, agent Agent) *Reconciler {
	return &Reconciler{agentID: agentID, agent: agent, jobs: map[string]*job{}}
}

// Reconcile does what the records ask. The agent calls it after each change to them, and after Prepared. While
// proxiesPending is set, no pool is restored: a check would blame the item for a proxy that is not up yet.
func (r *Reconciler) Reconcile(records *state.Records, proxiesPending bool) {
	if records.Workspace.Halted() {
		r.Halt()
	}
	for i := range records.Workspace.Specs {
		spec := &records.Workspace.Specs[i]
		r.reconcileRun(spec, records.Runs[spec.Run])
	}
	r.dropIf(func(key string) bool { return records.Runs[key] != nil && records.Runs[key].Phase.Ended() })
	for _, name := range slices.Sorted(maps.Keys(records.Workspace.Pools)) {
		r.reconcilePool(records, name, proxiesPending)
	}
}

func (r *Reconciler) reconcileRun(spec *state.RunSpec, run *state.Run) {
	j := r.jobs[spec.Run]
	if run == nil || !run.HasAssignment(r.agentID) {
		// An agent that cannot run the plan goes on reporting that, until there is another revision.
		if j != nil && (j.failure == "" || j.requested < spec.Revision) {
			r.drop(spec.Run)
		}
		return
	}
	if j == nil {
		j = &job{id: spec.Run}
		r.jobs[spec.Run] = j
	}
	if spec.Stop != nil || run.Phase == state.Draining {
		r.stop(j, spec, run)
	} else {
		r.advance(j, spec, run)
	}
}

func (r *Reconciler) advance(j *job, spec *state.RunSpec, run *state.Run) {
	if j.requested < spec.Revision && j.failure == "" && !r.preparing {
		r.prepare(j, &Task{
			Spec: spec, Seed: spec.Seed, Serial: spec.Serial, Config: spec.Config,
			Revision: engine.Revision{Number: spec.Revision, Generations: spec.Generations},
		})
	}
	if !run.Phase.Active() || j.prepared.Number == 0 || run == j.synced && j.running == j.prepared.Number {
		return
	}
	// A run with several agents may still have a scheduled update to a revision that is not the newest.
	j.revisions = slices.DeleteFunc(slices.Clone(j.revisions), func(rev engine.Revision) bool {
		s := &run.Sharing
		isNeeded := rev.Number >= s.Snapshot.Revision || len(s.Updates) > 0 && rev.Number >= s.Updates[0].Revision
		return rev.Number < j.prepared.Number && (!s.Shared || !isNeeded)
	})
	j.synced, j.running = run, j.prepared.Number
	j.runner.Sync(engine.RunView{Record: run, Agent: r.agentID, Prepared: j.revisions})
}

func (r *Reconciler) stop(j *job, spec *state.RunSpec, run *state.Run) {
	if spec.Stop != nil && spec.Stop.Halt && j.runner == r.runner {
		r.Halt()
	}
	// A run that drains at its planned end has no Stop, and this agent's engine must reach that end by itself. But a
	// draining run gets no more shards assigned, so an agent that is still waiting for shards must be stopped here.
	endsByItself := spec.Stop == nil && run.Stop == nil && !run.Assignments[r.agentID].Waiting
	if j.stopped || run.Phase == state.Starting || endsByItself {
		return
	}
	j.stopped = true
	if j.running > 0 {
		j.runner.Drain(run.ID)
	} else {
		r.agent.Skip(run.ID)
	}
}

// reconcilePool keeps the engine ready to restore a pool that may have dirty items.
func (r *Reconciler) reconcilePool(records *state.Records, name string, proxiesPending bool) {
	key, spec, status := state.PoolAddress(name), records.Workspace.Pools[name], records.Pools[name]
	if records.Workspace.Halted() || status == nil || !status.Busy && (!spec.Served || spec.Closed()) {
		r.drop(key)
		return
	}
	j := r.jobs[key]
	if j == nil || j.requested < spec.Revision && j.failure != "" {
		r.drop(key)
		j = &job{id: "restore-" + r.agent.NewID()}
		r.jobs[key] = j
	}
	if j.requested < spec.Revision && !r.preparing && !proxiesPending {
		r.prepare(j, &Task{
			PoolName: name, Serial: spec.Serial, Config: spec.Config, Revision: engine.Revision{Number: spec.Revision},
		})
	}
	if j.running < j.prepared.Number {
		j.runner.Restore(j.id, j.prepared, j.pool)
		j.running = j.prepared.Number
	}
}

// Halt stops the runner for good. A later apply gets a new one, with new providers.
func (r *Reconciler) Halt() {
	if r.runner != nil {
		r.runner = nil
		r.agent.Halt()
		maps.DeleteFunc(r.jobs, func(key string, j *job) bool { return key != j.id }) // the pools' jobs
	}
}

// DropAll drains every run, and stops restoring every pool.
func (r *Reconciler) DropAll() { r.dropIf(func(string) bool { return true }) }

func (r *Reconciler) dropIf(isOver func(key string) bool) {
	for _, key := range slices.Sorted(maps.Keys(r.jobs)) {
		if isOver(key) {
			r.drop(key)
		}
	}
}

// drop forgets a job, and has its runner drain it.
func (r *Reconciler) drop(key string) {
	j := r.jobs[key]
	if j == nil {
		return
	}
	delete(r.jobs, key)
	j.dropped = true
	if j.runner != nil {
		j.runner.Drain(j.id)
	}
	r.report()
}

func (r *Reconciler) report() {
	var ready []string
	failures, cannotRun := map[string]string{}, map[string]string{}
	for key, j := range r.jobs {
		switch {
		case j.cannotRun:
			cannotRun[key] = j.failure
		case j.failure != "":
			failures[key] = j.failure
		case j.prepared.Number > 0:
			ready = append(ready, key)
		}
	}
	slices.Sort(ready)
	r.agent.Report(ready, failures, cannotRun)
}
