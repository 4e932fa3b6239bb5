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
	io := &nodeIO{Store: memstore.New(), world: w, peakLeased: map[string]int{}}
	io.Clock, io.OnWrite, io.CopyRun = w.wall, io.deliver, io.copyRun
	return io
}

// copyRun gives the store a copy of a run's record, and the world the original. A deep copy is slow, so it clones only
// the maps that the engine retains.
func (io *nodeIO) copyRun(r *state.Run) *state.Run {
	io.world.run(r.ID).record = r
	record := *r
	record.Assignments, record.TargetClients = maps.Clone(r.Assignments), maps.Clone(r.TargetClients)
	return &record
}

func (io *nodeIO) deliver(write memstore.Write) {
	if write.Sequence > 0 {
		io.onSample(write.Sequence, write.Sample, nil)
		return
	}
	for _, deliver := range io.onUpdate {
		deliver(write.Update)
	}
}

func (io *nodeIO) Post(e node.Event) {
	if e != nil {
		io.world.events = append(io.world.events, e)
	}
}

func (io *nodeIO) Watch(_ context.Context, deliver func(state.Update)) (*state.Records, error) {
	io.onUpdate = append(io.onUpdate, deliver)
	return io.Snapshot(), nil
}

func (io *nodeIO) WatchAs(ctx context.Context, _ string, deliver func(state.Update)) (*state.Records, error) {
	return io.Watch(ctx, func(u state.Update) {
		if u.Agent == nil {
			deliver(u)
		}
	})
}

func (io *nodeIO) WatchSamples(_ context.Context, _ uint64, deliver func(uint64, metrics.Sample, error)) error {
	io.onSample = deliver
	return nil
}

func (io *nodeIO) ServePools(_ context.Context, deliver func(pool.Call, func(pool.Answer))) error {
	io.onCall = deliver
	return nil
}

func (io *nodeIO) CallPools(_ context.Context, c pool.Call, reply func([]pool.Reply, error)) {
	io.onCall(c, func(answer pool.Answer) {
		for _, r := range c.Requests {
			io.peakLeased[r.Pool] = max(io.peakLeased[r.Pool], io.Ledger(r.Pool).Status(io.Clock()).Counts.Leased)
		}
		reply(answer.Replies, answer.Err)
	})
}

func (io *nodeIO) Compile(context.Context, string) (*program.Program, error) {
	return io.world.program, nil
}

// Thresholds leaves out the thresholds whose window would begin after the rehearsal's end.
func (io *nodeIO) Thresholds(_ context.Context, spec *state.RunSpec) ([]*program.Threshold, error) {
	return slices.DeleteFunc(slices.Clone(io.world.run(spec.Run).sim.Thresholds), io.world.endsBefore), nil
}
