package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// maxQueuedCalls is how many calls to the allocator may wait in the store's client.
const maxQueuedCalls = 1024

// nodeIO does the I/O of a node's requests. It is a node.IO, which documents the methods.
type nodeIO struct {
	*store.Store
	agent *agent
}

func (h nodeIO) Post(e node.Event) { h.agent.post(e) }

// forward calls deliver in the background with all that comes from a channel, until ctx ends.
func forward[T any](ctx context.Context, from <-chan T, deliver func(T)) {
	go func() {
		for {
			select {
			case value := <-from:
				deliver(value)
			case <-ctx.Done():
				return
			}
		}
	}()
}

func (h nodeIO) Watch(ctx context.Context, all bool, deliver func(state.Update)) (*state.Records, error) {
	watch := h.WatchWithoutHeartbeats
	if all {
		watch = h.Store.Watch
	}
	records, updates, err := watch(ctx)
	if err == nil {
		forward(ctx, updates, deliver)
	}
	return records, err
}

func (h nodeIO) WatchSamples(ctx context.Context, after uint64, deliver func(uint64, metrics.Sample, error)) error {
	samples, err := h.Store.WatchSamples(ctx, after)
	if err == nil {
		forward(ctx, samples, func(s store.SequencedSample) { deliver(s.Sequence, s.Sample, s.Err) })
	}
	return err
}

func (h nodeIO) PutAgent(ctx context.Context, record *state.Agent) error {
	return h.Store.PutAgent(ctx, h.agent.gauges.addTo(*record))
}

func (h nodeIO) PutSample(ctx context.Context, id string, s metrics.Sample) error {
	err := h.Store.PutSample(ctx, id, s)
	if err == nil {
		h.agent.gauges.addSample(s)
		h.agent.exporter.addSample(id, s)
	}
	return err
}

func (h nodeIO) Campaign(
	ctx context.Context, agent string, timeout time.Duration, over *state.LeaderLease,
) (node.Term, error) {
	term, err := h.Store.Campaign(ctx, agent, timeout, over)
	return leaderTerm{term, h.Store, h.NewCompactor()}, err
}

type leaderTerm struct {
	*store.LeaderTerm
	store     *store.Store
	compactor *store.Compactor
}

func (t leaderTerm) Compact(ctx context.Context, now time.Time, expire bool) (err error) {
	if expire {
		err = t.store.Expire(ctx, now)
	}
	return errors.Join(err, t.compactor.Compact(ctx, now))
}

func (h nodeIO) OpenLedger(ctx context.Context, status state.PoolStatus) (node.LedgerStore, *pool.Ledger, error) {
	return h.Store.OpenLedger(ctx, status)
}

func (h nodeIO) ServePools(ctx context.Context, deliver func(pool.Call, func(pool.Answer))) error {
	calls, err := h.PoolCalls(ctx, maxQueuedCalls)
	if err == nil {
		forward(ctx, calls, func(c *store.PoolCall) { deliver(c.Call, c.Respond) })
	}
	return err
}

func (h nodeIO) CallPools(ctx context.Context, c pool.Call, reply func([]pool.Reply, error)) {
	if c.Verb == pool.VerbForfeit {
		reply(nil, h.Forfeit(ctx, c.Holder))
	} else {
		reply(h.Borrow(ctx, c.Holder, c.Sequence, c.Requests))
	}
}

func (h nodeIO) Compile(ctx context.Context, config string) (*program.Program, error) {
	compiled, err := h.agent.programs.load(ctx, config)
	return compiled.program, err
}

func (h nodeIO) Thresholds(ctx context.Context, spec *state.RunSpec) ([]*program.Threshold, error) {
	return appliedThresholds(ctx, h.Store, spec.Config, spec.Simulation, spec.SearchStep)
}

func (h nodeIO) Room(ctx context.Context) error {
	if h.Shared() {
		return h.CheckCapacity(ctx)
	}
	return h.agent.folder.CheckFreeSpace()
}

func (h nodeIO) AcceptCommands(context.Context) (err error) {
	a := h.agent
	if a.socket, err = a.store.Serve(); err != nil {
		return fmt.Errorf("serving the store: %w", err)
	}
	a.programs.socketDir = a.socket.Dir()
	useBatchScheduling()
	go a.serveAPI(a.socket.KeepOpen)
	return nil
}

func (h nodeIO) CheckFolder(within time.Duration) (watched bool, err error) {
	if !h.agent.socket.VerifyFolder() {
		return false, errors.New("halted, because the data folder, or a part of it, was deleted or damaged")
	}
	return h.agent.api.ViewedWithin(within), nil
}

func (h nodeIO) CloseIfUnused(ctx context.Context, mayClose func(bool, *state.Records) bool) bool {
	return h.agent.socket.CloseIfUnused(func(everUsed bool) bool {
		records, err := h.Read(ctx)
		return err == nil && mayClose(everUsed, records)
	})
}
