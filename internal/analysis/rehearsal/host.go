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

// host serves the requests of a rehearsal's node at once. It is a node.Host, which documents the methods.
type host struct {
	*memstore.Store
	world *world

	// onUpdate holds the node's watches. A rehearsal has one term, so none of these ever ends.
	onUpdate []func(state.Update)
	onSample func(uint64, metrics.Sample, error)
	onCall   func(pool.Call, func(pool.Answer))
	// peakLeased is the most items that clients have held at once, by pool.
	peakLeased map[string]int
}

func newHost(w *world) *host {
	h := &host{Store: memstore.New(), world: w, peakLeased: map[string]int{}}
	h.Clock, h.OnWrite, h.CopyRun = w.wall, h.deliver, h.copyRun
	return h
}

// copyRun copies only the maps that the engine keeps, since a deep copy is slow. The world keeps the original.
func (h *host) copyRun(r *state.Run) *state.Run {
	h.world.record = r
	record := *r
	record.Assignments, record.TargetClients = maps.Clone(r.Assignments), maps.Clone(r.TargetClients)
	return &record
}

func (h *host) deliver(write memstore.Write) {
	if write.Sequence > 0 {
		h.onSample(write.Sequence, write.Sample, nil)
		return
	}
	for _, deliver := range h.onUpdate {
		deliver(write.Update)
	}
}

func (h *host) Post(e node.Event) {
	if e != nil {
		h.world.events = append(h.world.events, e)
	}
}

func (h *host) Watch(_ context.Context, all bool, deliver func(state.Update)) (*state.Records, error) {
	h.onUpdate = append(h.onUpdate, func(u state.Update) {
		if all || u.Agent == nil {
			deliver(u)
		}
	})
	return h.Snapshot(), nil
}

func (h *host) WatchSamples(_ context.Context, _ uint64, deliver func(uint64, metrics.Sample, error)) error {
	h.onSample = deliver
	return nil
}

func (h *host) ServePools(_ context.Context, deliver func(pool.Call, func(pool.Answer))) error {
	h.onCall = deliver
	return nil
}

func (h *host) CallPools(_ context.Context, c pool.Call, reply func([]pool.Reply, error)) {
	h.onCall(c, func(answer pool.Answer) {
		for _, r := range c.Requests {
			h.peakLeased[r.Pool] = max(h.peakLeased[r.Pool], h.Ledger(r.Pool).Status(h.Clock()).Counts.Leased)
		}
		reply(answer.Replies, answer.Err)
	})
}

func (h *host) Compile(context.Context, string) (*program.Program, error) {
	sim := h.world.sim
	return &program.Program{Simulations: []*program.Simulation{sim}, Pools: sim.UsedPools()}, nil
}

// Thresholds leaves out those whose window would begin after the rehearsal's end.
func (h *host) Thresholds(context.Context, *state.RunSpec) ([]*program.Threshold, error) {
	return slices.DeleteFunc(slices.Clone(h.world.sim.Thresholds), h.world.endsBefore), nil
}
