package rehearsal

import (
	"slices"

	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// kept is a pool as it would be after its first apply.
type kept struct {
	*program.Pool
	ledger *pool.Ledger
	peak   int
}

type pools []*kept

func (all pools) named(name string) *kept {
	return all[slices.IndexFunc(all, func(p *kept) bool { return p.Name == name })]
}

// The run that restores a pool has the pool's name after this.
const restorePrefix = "restore-"

func (w *world) openPools() {
	for _, spec := range w.sim.UsedPools() {
		p := &kept{Pool: spec, ledger: pool.Load(pool.Settings{}, nil, state.PoolStatus{Name: spec.Name})}
		p.ledger.Apply(w.Epoch, reconciler.PoolDefinition(state.PoolSpec{Revision: 1, Opened: 1}, spec))
		w.pools = append(w.pools, p)
		w.engine.Prepare(0, restorePrefix+spec.Name, w.Seed, revisionOf(spec.Restoration))
	}
}

// keep begins a pool's checks, once their shared clients are up.
func (w *world) keep(primed engine.PrepareResult) {
	p := w.pools.named(primed.Run[len(restorePrefix):])
	if primed.Err != nil {
		p.ledger.SetLoadError(1, primed.Err)
		return
	}
	w.engine.StartRestoring(w.now, primed.Run, revisionOf(p.Restoration), p.Pool)
}

func (w *world) reportPools() {
	if w.record.Phase != state.Starting && !w.sim.EndsWithPopulations { // the coordinator has no use for them
		return
	}
	for _, p := range w.pools {
		w.coordinator.ObservePool(new(p.ledger.Status(w.wall())))
	}
}

func (w *world) advancePools() {
	phase := w.record.Phase
	for _, p := range w.pools {
		p.ledger.Advance(w.wall(), pool.Conditions{Halted: w.halted, Needed: !phase.Ended(), Running: !phase.Ended() && phase != state.Starting})
	}
}

func (w *world) poolsBusy() bool {
	return slices.ContainsFunc(w.pools, func(p *kept) bool { return p.ledger.Status(w.wall()).Busy })
}

// lend answers the engine's requests at once, and reports whether it got anything.
func (w *world) lend() (granted bool) {
	var replies []pool.Reply
	for _, request := range w.engine.PoolRequests(w.now, true) {
		p := w.pools.named(request.Pool)
		reply := p.ledger.Borrow(w.wall(), agentID, request)
		p.peak = max(p.peak, p.ledger.Status(w.wall()).Counts.Leased)
		replies, granted = append(replies, reply), granted || len(reply.Leased)+len(reply.Restore) > 0
	}
	w.engine.ApplyPoolReplies(w.now, replies)
	return granted
}
