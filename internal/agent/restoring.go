package agent

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/simload/simload/internal/compile"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/runner"
	"github.com/simload/simload/internal/store"
)

// reconcilePools keeps the engine ready to restore each pool that may have
// dirty items. To the runner that is a run, with an id but no record.
func (m *member) reconcilePools(ctx context.Context, state *store.State) {
	for name, order := range state.Workspace.Pools {
		key, record := model.PoolAddress(name), state.Pools[name]
		p := m.parts[key]
		if state.Workspace.Halted() || record == nil || !record.Busy && (!order.Served || order.Closed()) {
			m.drop(key)
			continue
		}
		if p == nil || p.asked < order.Revision && p.failure != "" {
			m.drop(key)
			p = &part{id: "restore-" + uuid.NewString()[:8]}
			m.parts[key] = p
		}
		if p.asked < order.Revision && !m.preparing {
			m.prepareRestoring(ctx, p, name, order)
		}
		if p.running < p.prepared.Number {
			p.runner.Keep(p.id, p.prepared.Revision, p.prepared.pool)
			p.running = p.prepared.Number
		}
	}
}

func (m *member) prepareRestoring(ctx context.Context, p *part, name string, order model.PoolOrder) {
	purpose := runner.Preparation{Run: p.id, Serial: order.Serial}
	m.prepare(ctx, p, purpose, order.Revision, order.Config, func(program *compile.Program, r *revision) error {
		if r.pool = program.Pool(name); r.pool == nil {
			return fmt.Errorf("the applied configuration has no pool %q", name)
		}
		r.Simulation = r.pool.Restoration
		return nil
	})
}
