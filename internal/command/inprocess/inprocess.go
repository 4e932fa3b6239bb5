// Package inprocess sends load from the command's own process rather than from an agent, for `simload try` and
// `simload test`. That load still obeys a halt of the workspace, and leases its items from the applied pools.
package inprocess

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/poolctl"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

// How often a Runner checks for a halt in the data folder, and in the store.
const (
	folderPollInterval = 25 * time.Millisecond
	storePollInterval  = 500 * time.Millisecond
)

var (
	errInterrupted = errors.New("interrupted")
	// ErrHalted is the cause when `simload halt` stops a Runner.
	ErrHalted    = errors.New("halted")
	errStoreLost = errors.New("halted, as the store was lost or simload was frozen for longer than the heartbeat")
	errLatched   = errors.New(
		"this workspace is halted, so nothing is sent from it; `simload destroy` lifts the halt and starts nothing")
)

// Runner is a runner.Runner that stops on a signal, on a halt of the workspace, or when it loses the store.
type Runner struct {
	*runner.Runner
	// Stopping is canceled by a signal or a halt, with the reason as its cause. The caller then drains its runs.
	Stopping context.Context
	// Halted is canceled by a second signal or a halt. The runner is halted at the same time.
	Halted context.Context

	workspace *workspace.Workspace
	// deadline is the send deadline. The watchers renew it, so sending stops if they freeze or lose the store.
	deadline     runner.Deadline
	stop, halt   context.CancelCauseFunc
	stopWatchers context.CancelFunc
	watchers     sync.WaitGroup
	unregister   func()
}

// NewRunner starts a Runner, unless the workspace is halted. It sets the log and the send deadline in the options.
func NewRunner(ctx context.Context, w *workspace.Workspace, signals <-chan os.Signal,
	o runner.Options) (*Runner, error) {
	// A halt is signalled in the data folder after it sets the latch, so RegisterSender or readWorkspace sees it.
	haltRequested, unregister := w.Folder.RegisterSender(ctx)
	initial, err := readWorkspace(ctx, w)
	if err == nil && initial.Halted() {
		err = errLatched
	}
	if err != nil {
		unregister()
		return nil, err
	}
	r := &Runner{workspace: w, unregister: unregister}
	r.Halted, r.halt = context.WithCancelCause(ctx)
	r.Stopping, r.stop = context.WithCancelCause(r.Halted)
	r.deadline.Set(time.Now().Add(initial.Timeout(w.Backend.Shared())))
	o.Log, o.Deadline = w.Log, &r.deadline
	r.Runner = runner.New(o)
	ctx, r.stopWatchers = context.WithCancel(ctx)
	r.watchers.Go(func() { r.watchLocal(ctx, signals, haltRequested) })
	r.watchers.Go(func() { r.watchStore(ctx, initial) })
	return r, nil
}

// readWorkspace returns the workspace record, which is empty if there is no store yet.
func readWorkspace(ctx context.Context, w *workspace.Workspace) (*state.Workspace, error) {
	stored, err := w.Records(ctx)
	if w.IsUnused(err) {
		err = nil
	}
	return stored.Workspace, err
}

func (r *Runner) haltWith(cause error) {
	r.halt(cause) // first, so that whoever sees the runs end knows why
	r.Halt()
}

// WasHalted reports whether the workspace was halted or its store was lost, as opposed to a second signal.
func (r *Runner) WasHalted() bool {
	cause := context.Cause(r.Halted)
	return errors.Is(cause, ErrHalted) || errors.Is(cause, errStoreLost)
}

// watchLocal handles signals, and halts requested through the data folder. With the embedded store it also renews the
// send deadline, whose only purpose there is to stop a process that was frozen.
func (r *Runner) watchLocal(ctx context.Context, signals <-chan os.Signal, haltRequested func() bool) {
	for ticks := time.Tick(folderPollInterval); r.Halted.Err() == nil; {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			if r.Stopping.Err() != nil {
				r.haltWith(errInterrupted)
			}
			r.stop(errInterrupted)
		case <-ticks:
			switch {
			case haltRequested():
				r.haltWith(ErrHalted)
			case r.deadline.Overdue() >= 0:
				r.haltWith(errStoreLost)
			case !r.workspace.Backend.Shared():
				r.deadline.Set(time.Now().Add(state.EmbeddedTimeout))
			}
		}
	}
}

// watchStore polls the store for a halt. For a shared store, each successful read also renews the send deadline.
func (r *Runner) watchStore(ctx context.Context, initial *state.Workspace) {
	w, shared := r.workspace, r.workspace.Backend.Shared()
	agentWasRunning := initial.Serial > 0
	for ticks := time.Tick(storePollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		// The embedded agent exits after a halt, so read once more after it has gone.
		agentRunning := shared || store.AgentPID(w.Folder) != 0
		if !agentRunning && !agentWasRunning {
			continue
		}
		readAt := time.Now()
		record, err := readWorkspace(ctx, w)
		agentWasRunning = agentRunning || err != nil
		// LastHalt reveals a halt that was set and lifted again between two polls.
		newHalt := record.LastHalt != nil && (initial.LastHalt == nil || !record.LastHalt.At.Equal(initial.LastHalt.At))
		switch {
		case err != nil:
		case record.Halted() || newHalt:
			r.haltWith(ErrHalted)
			return
		case initial.Lineage != "" && (record.Lineage != initial.Lineage || record.Serial < initial.Serial):
			r.haltWith(errStoreLost)
			return
		case shared && r.deadline.Overdue() < 0:
			r.deadline.Set(readAt.Add(record.Timeout(state.SharedStore)))
		}
	}
}

// Close stops the providers before it unregisters from the data folder, which a halt takes as confirmation.
func (r *Runner) Close() {
	r.Runner.Close()
	r.unregister()
	r.stopWatchers()
	r.watchers.Wait()
}

// renewInterval is the shortest time between two renewals of a Leaser's leases.
const renewInterval = time.Minute

// Leaser supplies a Runner with pool items. It leases them from an applied pool, or else takes them from the files.
type Leaser struct {
	runner *Runner
	// duration is how long a lease lasts. If it is 0, the pool's own setting applies.
	duration time.Duration
	leases   []string
	renewed  time.Time
	// unleased counts, by pool, the items that were taken from the files.
	unleased map[string]int
}

// NewLeaser returns a Leaser whose leases last for a duration, or for 0 as long as their pool says.
func (r *Runner) NewLeaser(duration time.Duration) *Leaser {
	return &Leaser{runner: r, duration: duration, unleased: map[string]int{}}
}

// GrantItems grants one item for each request that a client is waiting on. It ignores requests to prefetch items.
func (l *Leaser) GrantItems(ctx context.Context, prog *program.Program, requests []pool.Request,
	notice func(string)) (replies []pool.Reply, err error) {
	for _, r := range requests {
		if min(r.Lease, r.Waiting) == 0 {
			continue
		}
		row, _, err := l.acquire(ctx, prog.Pool(r.Pool))
		if err != nil {
			return nil, err
		}
		if l.unleased[r.Pool] == 1 {
			notice(fmt.Sprintf("pool.%s has not been applied, so its first item is used, unchecked and with no lease.", r.Pool))
		}
		replies = append(replies, pool.Reply{Pool: r.Pool, Leased: []pool.Grant{{Item: row}}})
	}
	return replies, nil
}

// NextItem returns an item that it has not returned before. A leased item has already passed the pool's checks.
func (l *Leaser) NextItem(ctx context.Context, p *program.Pool) (row string, leased bool, err error) {
	if used := l.unleased[p.Name]; used > 0 && used == len(p.Rows) {
		return "", false, fmt.Errorf("pool.%s has no item left for this test", p.Name)
	}
	return l.acquire(ctx, p)
}

func (l *Leaser) acquire(ctx context.Context, p *program.Pool) (row string, leased bool, err error) {
	if l.unleased[p.Name] == 0 {
		request := api.AcquireRequest{Pool: p.Name, Count: 1, Duration: l.duration, InternalWait: poolctl.FirstCheckTimeout}
		got, err := poolctl.Acquire(ctx, l.runner.workspace, request)
		if err == nil {
			l.leases = append(l.leases, got.Leases[0].ID)
			if len(l.leases) == 1 {
				l.renewed = time.Now()
			}
			return string(got.Leases[0].Item), true, nil
		}
		if !errors.Is(err, workspace.ErrNoStore) && !errors.Is(err, pool.ErrUnknown) && !errors.Is(err, pool.ErrClosed) {
			return "", false, err
		}
	}
	if !p.Reuse {
		return "", false, fmt.Errorf("pool.%s has reuse = false, so its items need a record of their use; "+
			"run `simload apply -target pool.%[1]s` first", p.Name)
	}
	used := l.unleased[p.Name]
	l.unleased[p.Name]++
	return p.Rows[used%len(p.Rows)], false, nil
}

// Renew extends all leases, unless that was done less than renewInterval ago.
func (l *Leaser) Renew(ctx context.Context) error {
	if time.Since(l.renewed) < renewInterval {
		return nil
	}
	l.renewed = time.Now()
	for _, id := range l.leases {
		if _, err := poolctl.Renew(ctx, l.runner.workspace, id, l.duration); err != nil {
			return err
		}
	}
	return nil
}

// Release releases all leases. After a halt it lets them expire instead, so as not to start an agent.
func (l *Leaser) Release(ctx context.Context) (err error) {
	if len(l.leases) > 0 && !l.runner.WasHalted() {
		_, err = poolctl.Release(ctx, l.runner.workspace, l.leases)
	}
	return err
}
