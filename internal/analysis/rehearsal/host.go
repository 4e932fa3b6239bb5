package rehearsal

import (
	"context"
	"maps"
	"slices"

	"github.com/simload/simload/internal/cluster/memstore"
	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// nodeIO implements node.IO for a rehearsal: it answers the node's requests at once, from a store in memory.
type nodeIO struct {
	*memstore.Store
	world *world

	// onUpdate holds the node's watches. They never end, since a rehearsal's node stays the leader.
	onUpdate []func(state.Update)
	onSample func(uint64, metrics.Sample, error)
	onCall   func(pool.Call, func(pool.Answer))
	// peakLeased is the most items that clients have held at once, by pool.
	peakLeased map[string]int
}

func newNodeIO(w *world) *nodeIO {
	h := &nodeIO{Store: memstore.New(), world: w, peakLeased: map[string]int{}}
	h.Clock, h.OnWrite, h.CopyRun = w.wall, h.deliver, h.copyRun
	return h
}

// copyRun gives the store a copy of a run's record, and the world the original. A deep copy is slow, so it clones only
// the maps that the engine retains.
func (h *nodeIO) copyRun(r *state.Run) *state.Run {
	h.world.record = r
	record := *r
	record.Assignments, record.TargetClients = maps.Clone(r.Assignments), maps.Clone(r.TargetClients)
	return &record
}

func (h *nodeIO) deliver(write memstore.Write) {
	if write.Sequence > 0 {
		h.onSample(write.Sequence, write.Sample, nil)
		return
	}
	for _, deliver := range h.onUpdate {
		deliver(write.Update)
	}
}

func (h *nodeIO) Post(e node.Event) {
	if e != nil {
		h.world.events = append(h.world.events, e)
	}
}

func (h *nodeIO) Watch(_ context.Context, withAgents bool, deliver func(state.Update)) (*state.Records, error) {
	h.onUpdate = append(h.onUpdate, func(u state.Update) {
		if withAgents || u.Agent == nil {
			deliver(u)
		}
	})
	return h.Snapshot(), nil
}

func (h *nodeIO) WatchSamples(_ context.Context, _ uint64, deliver func(uint64, metrics.Sample, error)) error {
	h.onSample = deliver
	return nil
}

func (h *nodeIO) ServePools(_ context.Context, deliver func(pool.Call, func(pool.Answer))) error {
	h.onCall = deliver
	return nil
}

func (h *nodeIO) CallPools(_ context.Context, c pool.Call, reply func([]pool.Reply, error)) {
	h.onCall(c, func(answer pool.Answer) {
		for _, r := range c.Requests {
			h.peakLeased[r.Pool] = max(h.peakLeased[r.Pool], h.Ledger(r.Pool).Status(h.Clock()).Counts.Leased)
		}
		reply(answer.Replies, answer.Err)
	})
}

func (h *nodeIO) Compile(context.Context, string) (*program.Program, error) {
	sim := h.world.sim
	return &program.Program{Simulations: []*program.Simulation{sim}, Pools: sim.UsedPools()}, nil
}

// Thresholds leaves out the thresholds whose window would begin after the rehearsal's end.
func (h *nodeIO) Thresholds(context.Context, *state.RunSpec) ([]*program.Threshold, error) {
	return slices.DeleteFunc(slices.Clone(h.world.sim.Thresholds), h.world.endsBefore), nil
}
