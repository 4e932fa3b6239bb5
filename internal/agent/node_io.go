package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/internal/cluster/node"
	"github.com/simload/simload/internal/cluster/sharedqueue"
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

func (io nodeIO) Post(e node.Event) { io.agent.post(e) }

// forward calls deliver in the background for each value from a channel, until ctx ends.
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

func (io nodeIO) Watch(ctx context.Context, deliver func(state.Update)) (*state.Records, error) {
	records, updates, err := io.Store.Watch(ctx)
	if err == nil {
		forward(ctx, updates, deliver)
	}
	return records, err
}

func (io nodeIO) WatchAs(ctx context.Context, agent string, deliver func(state.Update)) (*state.Records, error) {
	records, updates, err := io.Store.WatchAs(ctx, agent)
	if err == nil {
		forward(ctx, updates, deliver)
	}
	return records, err
}

func (io nodeIO) WatchSamples(ctx context.Context, after uint64, deliver func(uint64, metrics.Sample, error)) error {
	samples, err := io.Store.WatchSamples(ctx, after)
	if err == nil {
		forward(ctx, samples, func(s store.SequencedSample) { deliver(s.Sequence, s.Sample, s.Err) })
	}
	return err
}

func (io nodeIO) PutAgent(ctx context.Context, record *state.Agent) error {
	return io.Store.PutAgent(ctx, io.agent.gauges.addTo(*record))
}

func (io nodeIO) PutSample(ctx context.Context, id string, s metrics.Sample) error {
	err := io.Store.PutSample(ctx, id, s)
	if err == nil {
		io.agent.gauges.addSample(s)
		io.agent.exporter.addSample(id, s)
		io.agent.otlp.addSample(id, s, io.Post)
	}
	return err
}

func (io nodeIO) Campaign(
	ctx context.Context, agent string, timeout time.Duration, previous *state.LeaderLease,
) (node.Term, error) {
	term, err := io.Store.Campaign(ctx, agent, timeout, previous)
	return leaderTerm{term, io.Store, io.NewCompactor()}, err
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

func (io nodeIO) OpenLedger(ctx context.Context, status state.PoolStatus) (node.LedgerStore, *pool.Ledger, error) {
	return io.Store.OpenLedger(ctx, status)
}

func (io nodeIO) ServePools(ctx context.Context, deliver func(pool.Call, func(pool.Answer))) error {
	calls, err := io.PoolCalls(ctx, maxQueuedCalls)
	if err == nil {
		forward(ctx, calls, func(c *store.PoolCall) { deliver(c.Call, c.Respond) })
	}
	return err
}

func (io nodeIO) CallPools(ctx context.Context, c pool.Call, reply func([]pool.Reply, error)) {
	answer, err := io.CallAllocator(ctx, c)
	reply(answer.Replies, err)
}

func (io nodeIO) CallQueue(ctx context.Context, b sharedqueue.Batch, reply func(sharedqueue.Answer, error)) {
	reply(io.Store.CallQueue(ctx, b))
}

func (io nodeIO) Compile(ctx context.Context, config string) (*program.Program, error) {
	compiled, err := io.agent.programs.load(ctx, config)
	return compiled.program, err
}

func (io nodeIO) Thresholds(ctx context.Context, spec *state.RunSpec) ([]*program.Threshold, error) {
	return appliedThresholds(ctx, io.Store, spec.Config, spec.Simulation, spec.SearchStep)
}

func (io nodeIO) CheckFreeSpace(ctx context.Context) error {
	if io.Shared() {
		return io.CheckCapacity(ctx)
	}
	return io.agent.folder.CheckFreeSpace()
}

func (io nodeIO) AcceptCommands(context.Context) (err error) {
	a := io.agent
	if a.socket, err = a.store.Serve(); err != nil {
		return fmt.Errorf("serving the store: %w", err)
	}
	a.programs.socketDir = a.socket.Dir()
	useBatchScheduling()
	go a.serveAPI(a.socket.KeepOpen)
	return nil
}

func (io nodeIO) CheckFolder() error {
	if !io.agent.socket.VerifyFolder() {
		return errors.New("halted, because the data folder, or a part of it, was deleted or damaged")
	}
	return nil
}

func (io nodeIO) CloseIfUnused(ctx context.Context, mayClose func(bool, *state.Records) bool) bool {
	return io.agent.socket.CloseIfUnused(func(everUsed bool) bool {
		records, err := io.Read(ctx)
		return err == nil && mayClose(everUsed, records)
	})
}
