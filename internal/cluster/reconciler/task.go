package reconciler

import (
	"errors"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// ErrUnable marks a plan that this agent cannot run, though another may.
var ErrUnable = errors.New("the agent cannot run the plan")

// Task is one revision to prepare: of an order's run, or of the restoring of a pool.
type Task struct {
	// Run is the id that the runner knows it by.
	Run    string
	Seed   int64
	Serial int64
	Config string
	// Either Order is set, or Restores names a pool.
	Order    *state.RunSpec
	Restores string

	// The host fills in the revision's simulation and bindings, and Pool if it restores one; or else Err.
	Revision engine.Revision
	Pool     *program.Pool
	Err      error

	part *part
}

func (m *Member) prepareRun(p *part, order state.RunSpec) {
	m.prepare(p, &Task{
		Order: &order, Seed: order.Seed, Serial: order.Serial, Config: order.Config,
		Revision: engine.Revision{Number: order.Revision, Generations: order.Generations},
	})
}

func (m *Member) prepare(p *part, t *Task) {
	t.Run, t.part, p.asked, m.preparing = p.id, p, t.Revision.Number, true
	m.runner = m.host.Prepare(t)
	p.runner = m.runner
}

// Prepared takes back a task that the host has finished.
func (m *Member) Prepared(t *Task) {
	p := t.part
	switch m.preparing = false; {
	case p.dropped:
		p.runner.Drain(p.id)
	case t.Err != nil:
		p.failure, p.unable = t.Err.Error(), errors.Is(t.Err, ErrUnable)
	default:
		if p.prepared, p.pool = t.Revision, t.Pool; t.Pool == nil {
			p.revisions = append(p.revisions, t.Revision)
		}
	}
	m.tell()
}

// Wanted reports whether the member still has a use for a task.
func (t *Task) Wanted() bool { return !t.part.dropped }

func (m *Member) tell() {
	var ready []string
	failures, unable := map[string]string{}, map[string]string{}
	for key, p := range m.parts {
		switch {
		case p.unable:
			unable[key] = p.failure
		case p.failure != "":
			failures[key] = p.failure
		case p.prepared.Number > 0:
			ready = append(ready, key)
		}
	}
	m.host.Tell(ready, failures, unable)
}

// PoolDefinition is what the keeper's ledger needs of an order, and of the pool that its sources compiled to.
func PoolDefinition(order state.PoolSpec, p *program.Pool) pool.Definition {
	return pool.Definition{
		Settings: pool.Settings{
			Checks: order.Checks, Opened: order.Opened,
			Checked: len(p.Checks) > 0, Reuse: p.Reuse, KeyIsSensitive: p.KeyIsSensitive,
		},
		Revision: order.Revision, Keys: p.Keys, Rows: p.Rows, LeaseDuration: p.Lease,
	}
}
