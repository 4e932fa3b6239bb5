package reconciler

import (
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/state"
)

// minSearchGrace is the least grace of a search step, which is one run of `simload search`. The step's verdict is known
// when its hold ends, so its sessions get only a quarter of the hold's length to finish.
const minSearchGrace = time.Second

// ErrCannotRun marks a plan that this agent cannot run, although another may.
var ErrCannotRun = errors.New("the agent cannot run the plan")

// Task is one revision to prepare, either of a run or of the checks that restore a pool's dirty items.
type Task struct {
	// ID identifies the work in the runner.
	ID   string
	Seed int64
	// Serial is the number of the apply, and Config the digest of the sources.
	Serial int64
	Config string
	// Either Spec or PoolName is set.
	Spec     *state.RunSpec
	PoolName string

	// Select fills in the revision's simulation, and the agent its bindings. Err is set if either fails.
	Revision engine.Revision
	Err      error

	job  *job
	pool *program.Pool
}

// SelectSimulation finds the task's simulation in the program of its sources.
func (t *Task) SelectSimulation(prog *program.Program) (err error) {
	if t.Spec != nil {
		t.Revision.Simulation, err = Simulation(prog, t.Spec.Simulation, t.Spec.SearchStep)
		return err
	}
	if t.pool, err = Pool(prog, t.PoolName); err != nil {
		return err
	}
	t.Revision.Simulation = t.pool.CheckSimulation
	return nil
}

// Wanted reports whether the reconciler still has a use for the task.
func (t *Task) Wanted() bool { return !t.job.dropped }

func (r *Reconciler) prepare(j *job, t *Task) {
	t.ID, t.job = j.id, j
	j.requested, r.preparing = t.Revision.Number, true
	r.runner = r.agent.Prepare(t)
	j.runner = r.runner
}

// Prepared records the result of a task that the agent has finished.
func (r *Reconciler) Prepared(t *Task) {
	r.preparing = false
	switch j := t.job; {
	case j.dropped:
		j.runner.Drain(j.id)
	case t.Err != nil:
		j.failure, j.cannotRun = t.Err.Error(), errors.Is(t.Err, ErrCannotRun)
	case t.pool != nil:
		j.prepared, j.pool = t.Revision, t.pool
	default:
		j.prepared, j.revisions = t.Revision, append(j.revisions, t.Revision)
	}
	r.report()
}

// Simulation returns the simulation that a spec runs: the program's own, or for a search step a copy at that level.
func Simulation(prog *program.Program, name string, step *state.SearchStep) (*program.Simulation, error) {
	sim := prog.Simulation(name)
	if sim == nil {
		return nil, fmt.Errorf("the applied configuration has no simulation %q", name)
	}
	if step == nil {
		return sim, nil
	}
	sim, err := sim.AtLevel(step.Population, step.Level, step.Hold)
	if err != nil {
		return nil, err
	}
	if stepGrace := max(step.Hold/4, minSearchGrace); stepGrace < sim.Grace {
		sim.Grace, sim.FullGrace = stepGrace, sim.Grace
	}
	return sim, nil
}

// Pool returns a pool of an applied program.
func Pool(prog *program.Program, name string) (*program.Pool, error) {
	if p := prog.Pool(name); p != nil {
		return p, nil
	}
	return nil, fmt.Errorf("the applied configuration has no pool %q", name)
}
