package node

import (
	"context"
	"time"

	"github.com/simload/simload/internal/cluster/sharedqueue"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// IO is all that a Request may do outside the node. Package agent implements it on NATS, and memstore in memory.
type IO interface {
	Store
	// Post sends the node an event. It may be called from any goroutine.
	Post(Event)

	// Watch returns the records, and calls deliver for each later write until ctx ends.
	Watch(ctx context.Context, deliver func(state.Update)) (*state.Records, error)
	// WatchAs is like Watch, at a cost that does not grow with the agents. It omits heartbeats, and may give only the
	// agent's view of a run (state.Run.ViewOf), when that changes. A view may come after later writes of other records,
	// but not after a later Update.Current.
	WatchAs(ctx context.Context, agent string, deliver func(state.Update)) (*state.Records, error)
	// WatchSamples calls deliver for each sample after a sequence number, in order, until ctx ends or it fails.
	WatchSamples(ctx context.Context, after uint64, deliver func(uint64, metrics.Sample, error)) error
	// Campaign takes the leader lease if the stored lease is still previous. Otherwise it fails with state.ErrNotLeader.
	Campaign(ctx context.Context, agent string, timeout time.Duration, previous *state.LeaderLease) (Term, error)
	// OpenLedger reads a pool's ledger, and makes the saves of every earlier LedgerStore for it fail.
	OpenLedger(context.Context, state.PoolStatus) (LedgerStore, *pool.Ledger, error)
	// ServePools calls deliver for each call to the allocator, until ctx ends.
	ServePools(ctx context.Context, deliver func(c pool.Call, reply func(pool.Answer))) error
	// CallPools sends a call to the allocator. It calls reply before it returns, or later.
	CallPools(ctx context.Context, c pool.Call, reply func([]pool.Reply, error))
	// ServeQueues calls deliver for each batch of a queue that is sent to an agent, until ctx ends.
	ServeQueues(ctx context.Context, agent string, deliver func(sharedqueue.Batch, func(sharedqueue.Answer, error))) error
	// CallQueue sends a batch to another agent. It calls reply before it returns, or later, or never if that is lost.
	CallQueue(ctx context.Context, b sharedqueue.Batch, reply func(sharedqueue.Answer, error))

	// Compile returns the program of the sources with a digest. It fails with an UnreadableError if the store has
	// them and this agent cannot compile them.
	Compile(ctx context.Context, config string) (*program.Program, error)
	// Thresholds compiles only the thresholds of a run, which needs no key and no provider.
	Thresholds(context.Context, *state.RunSpec) ([]*program.Threshold, error)

	// CheckFreeSpace fails with state.ErrNearlyFull or state.ErrDiskLow if the store is too full for load to run. This
	// method and those below may fail with errors.ErrUnsupported, and are then not called again.
	CheckFreeSpace(context.Context) error
	// AcceptCommands opens the embedded store to commands.
	AcceptCommands(context.Context) error
	// CheckFolder fails if the data folder is damaged.
	CheckFolder() error
	// CloseIfUnused closes the embedded store to commands if none is connected and mayClose agrees.
	CloseIfUnused(ctx context.Context, mayClose func(everUsed bool, r *state.Records) bool) (closed bool)
}

// Store lists the methods of IO that *store.Store provides directly. Package store documents them.
type Store interface {
	Now(context.Context) (time.Time, error)
	Reopen(context.Context) error
	CheckPermissions(context.Context) error
	Read(context.Context) (*state.Records, error)
	Workspace(context.Context) (*state.Workspace, error)
	UpdateWorkspace(context.Context, func(*state.Workspace) error) (*state.Workspace, error)

	PutAgent(context.Context, *state.Agent) error
	RemoveAgent(ctx context.Context, id string) error
	HeartbeatRolledBack(ctx context.Context, agent string) (bool, error)
	ResignFor(ctx context.Context, agent string) error

	PutSample(ctx context.Context, id string, s metrics.Sample) error
	LastSampleSequence(context.Context) (uint64, error)
	SavedTotals(ctx context.Context, run string) (*metrics.Totals, error)
	Totals(ctx context.Context, run string, windows ...state.Window) (*metrics.Totals, error)

	IsSealed(ctx context.Context, config string) (bool, error)
	Salt(ctx context.Context, pool string, needed bool) (pool.Salt, error)
	MarkLedgerDamaged(ctx context.Context, pool string) error
}

// Term makes the writes that only the leader may make. They fail with state.ErrNotLeader once it has a successor.
type Term interface {
	Renew(ctx context.Context, timeout time.Duration) error
	Resign(context.Context) error
	// MarkTakeoverDone makes later writes of the lease say that earlier leaders' runs are resumed or ended.
	MarkTakeoverDone()
	PutRun(context.Context, *state.Run) error
	PutTotals(ctx context.Context, run string, totals *metrics.Totals) error
	PutPool(context.Context, *state.PoolStatus) error
	// Compact merges old samples into minutes and hours. With expire it first removes the runs that are too old.
	Compact(ctx context.Context, now time.Time, expire bool) error
}

// LedgerStore saves one pool's ledger.
type LedgerStore interface {
	// Settings returns the ledger's settings as they were last saved. Like Status, it does no I/O.
	Settings() pool.Settings
	// Status returns the status of the pool, for a ledger that has been saved.
	Status(*pool.Ledger, time.Time) state.PoolStatus
	Save(context.Context, *pool.Ledger) error
}

// UnreadableError says why this agent cannot compile sources that compiled where they were applied.
type UnreadableError struct{ Err error }

func (e UnreadableError) Error() string { return e.Err.Error() }
func (e UnreadableError) Unwrap() error { return e.Err }
