// Package halt implements `simload halt`, which stops all traffic at once. A halt sets a latch in the
// workspace record, which keeps anything from sending until the next apply or destroy clears it.
package halt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/natsconn"
	"github.com/simload/simload/internal/command/config"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

const (
	// latchTimeout is how long the embedded agent has to record a halt before it is killed.
	latchTimeout = time.Second
	// afterKillTimeout limits each step after the kill: opening the agent's store, and restarting its proxies.
	afterKillTimeout = 3 * time.Second
	// confirmTimeout is how long a halt of a shared store waits for its agents to confirm, from the start of the halt.
	confirmTimeout = 8 * time.Second
)

// Request says who asks for a halt, and why.
type Request struct{ By, Reason string }

// Result is what a halt stopped.
type Result struct {
	// Halt is as this process recorded it. It is nil if that failed, or if the agents were asked to record it.
	Halt *state.Halt
	Runs []status.Run
	// KilledPID is the process id of an agent that did not answer, or 0.
	KilledPID int
	// HasProxies is set if dependencies are applied. Their proxies keep forwarding calls after a halt.
	HasProxies bool
	// neverApplied is set if nothing was ever applied to the halted store, and neverUsed if no test was running either.
	neverApplied, neverUsed bool
}

// describe fills in what the workspace record with the latch says.
func (r *Result) describe(latched *state.Workspace) {
	r.Halt, r.HasProxies, r.neverApplied = latched.LastHalt, len(latched.Dependencies) > 0, !latched.EverApplied()
}

// Run sets the latch and stops all traffic of one workspace, within seconds. It fails if that is not confirmed, or if
// the workspace was never used.
func Run(ctx context.Context, w *workspace.Workspace, reason string) (*Result, error) {
	return RunFor(ctx, w, Request{By: currentUser(), Reason: reason})
}

// RunFor is Run for someone other than the current user.
func RunFor(ctx context.Context, w *workspace.Workspace, request Request) (*Result, error) {
	halted, err := haltWorkspace(ctx, w, request)
	if err == nil && halted.neverUsed {
		return nil, neverUsedError(w)
	}
	return halted, err
}

func neverUsedError(w *workspace.Workspace) error {
	return fmt.Errorf("no load was stopped: %w\nThe halt is recorded all the same, and holds back tests and "+
		"earlier plans until the next apply or destroy", NeverAppliedError(w))
}

// haltWorkspace is RunFor, but does not fail for a workspace that was never used.
func haltWorkspace(ctx context.Context, w *workspace.Workspace, request Request) (*Result, error) {
	resolveErr := w.ResolveBackendForHalt()
	if unknown, ok := errors.AsType[*workspace.UnknownError](resolveErr); ok {
		return nil, fmt.Errorf("nothing was halted: %s\nWithout -workspace, simload halt stops every workspace: %s",
			unknown.Problem(), strings.Join(unknown.Known, ", "))
	}
	// The "senders" are `simload test` and `simload try`, which send from their own processes. They are notified at once,
	// and again after the latch is set, in case one has just started.
	noTestOrTry := w.Folder.AwaitSenders(0)
	w.Folder.HaltSenders()
	if resolveErr != nil {
		return nil, fmt.Errorf("nothing was halted: %w", resolveErr)
	}
	halted, err := haltStore(ctx, w, request)
	w.Folder.HaltSenders()
	if !w.Folder.AwaitSenders(state.EmbeddedTimeout) {
		const unconfirmed = "a `simload test` or `simload try` in this folder has not stopped; end its process"
		return halted, errors.Join(err, errors.New(unconfirmed))
	}
	if err != nil || !halted.neverApplied {
		return halted, err
	}
	halted.neverUsed = noTestOrTry
	if !noTestOrTry {
		recordHaltedTest(ctx, w)
	}
	return halted, nil
}

// recordHaltedTest records that the halt stopped a test or a try in a workspace where nothing was applied.
// A later destroy then lifts the halt without complaining that it is in the wrong folder.
// Errors are ignored, since destroy lifts the halt in any case.
func recordHaltedTest(ctx context.Context, w *workspace.Workspace) {
	ctx, cancel := context.WithTimeout(ctx, afterKillTimeout)
	defer cancel()
	s, err := w.Open(ctx)
	if err != nil {
		return
	}
	defer s.Close()
	_, _ = s.UpdateWorkspace(ctx, func(ws *state.Workspace) error {
		ws.HaltedTest = ws.Halted()
		return nil
	})
}

func haltStore(ctx context.Context, w *workspace.Workspace, request Request) (*Result, error) {
	if w.Backend.Shared() {
		return haltShared(ctx, w, request)
	}
	return haltEmbedded(ctx, w, request)
}

// NeverAppliedError is the error of a command that was to stop load, and may be using the wrong folder or store.
func NeverAppliedError(w *workspace.Workspace) error {
	if w.Backend.Shared() {
		return fmt.Errorf("nothing has been applied to %s; check -backend and -workspace. If the store has lost "+
			"its data, its agents stop by themselves within %s", w.Backend, heartbeatText(w))
	}
	if others := w.OthersWithAgents(); len(others) > 0 {
		return fmt.Errorf("nothing has been applied to workspace %s; give -workspace one that has an agent running: %s",
			w.Name(), strings.Join(others, ", "))
	}
	if w.Folder != w.Root {
		return fmt.Errorf("%w; check -workspace, SIMLOAD_WORKSPACE and `simload workspace list`", w.NoStoreError())
	}
	return fmt.Errorf("nothing has been applied to the data folder %s; go to the folder where the load was applied, "+
		"or name it with -chdir, SIMLOAD_DATA_DIR or -backend", w.Folder)
}

// haltEmbedded halts the embedded store. If its agent does not respond, it kills the agent and sets the latch itself.
func haltEmbedded(ctx context.Context, w *workspace.Workspace, request Request) (*Result, error) {
	if !config.Exists() && !w.HasEmbedded() {
		return nil, fmt.Errorf("nothing was halted: this folder has no configuration, and %w", NeverAppliedError(w))
	}
	if err := w.Folder.Create(); err != nil {
		return nil, fmt.Errorf("nothing was halted: %w", err)
	}
	halted := &Result{}
	err := latchEmbedded(ctx, w, request, halted, latchTimeout)
	if err == nil {
		if !halted.HasProxies {
			w.AwaitAgentExit()
		}
		return halted, nil
	}
	if pid := store.AgentPID(w.Folder); pid != 0 {
		if err := kill(pid); err != nil {
			return nil, fmt.Errorf("the agent (process %d) did not respond to the halt, and could not be killed: %w", pid, err)
		}
		halted.KilledPID = pid
		w.AwaitAgentExit()
	}
	if err := latchEmbedded(ctx, w, request, halted, afterKillTimeout); err != nil {
		if locked, lockErr := w.Folder.Locked(); locked || lockErr != nil {
			return halted, fmt.Errorf("the halt was not recorded, and load may still be sent: %w", err)
		}
		return halted, fmt.Errorf("no agent is running, but the halt could not be recorded: %w", err)
	}
	if halted.HasProxies {
		if err := restartProxies(ctx, w); err != nil {
			return halted, fmt.Errorf("all load and faults have stopped, but the dependencies' proxies died with the agent "+
				"and are not back; see `simload status`: %w", err)
		}
	}
	return halted, nil
}

// latchEmbedded sets the latch in the embedded store, waits until the halt takes effect, and fills in halted.
func latchEmbedded(ctx context.Context, w *workspace.Workspace, request Request, halted *Result,
	timeout time.Duration) error {
	latchCtx, cancel := context.WithTimeout(ctx, timeout+latchTimeout)
	defer cancel()
	s, err := agent.Open(latchCtx, w.Folder, timeout)
	if err != nil {
		return err
	}
	defer s.Close()

	latchCtx, cancel = context.WithTimeout(latchCtx, timeout)
	defer cancel()
	latched, err := agent.SetHaltLatch(latchCtx, s, request.By, request.Reason)
	if err != nil {
		return err
	}
	halted.describe(latched)
	confirmCtx, cancel := context.WithTimeout(ctx, state.EmbeddedTimeout)
	defer cancel()
	runs, err := awaitHalt(confirmCtx, w, s, latched)
	halted.Runs = append(halted.Runs, runs...)
	return err
}

// isConfirmed reports whether the runs in latched have ended, and no pool is being restored. Newer runs do not count,
// since an apply may lift the halt at once.
func isConfirmed(stored *state.Records, latched *state.Workspace) bool {
	for _, spec := range latched.Specs {
		if !status.OfRun(stored, spec.Run).Phase.Ended() {
			return false
		}
	}
	for _, record := range stored.Pools {
		if record.Busy && len(stored.Agents) > 0 && stored.Workspace.Serial == latched.Serial {
			return false
		}
	}
	return true
}

// Latch records a halt by the current user, and returns the workspace record that holds it.
func Latch(ctx context.Context, s *store.Store, reason string) (*state.Workspace, error) {
	return agent.SetHaltLatch(ctx, s, currentUser(), reason)
}

// currentUser returns user@host. It falls back to other names, since a failed lookup must not fail a halt.
func currentUser() string {
	name := strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	hostname, _ := os.Hostname()
	return name + "@" + cmp.Or(hostname, "unknown")
}

// kill kills an agent's process. Its providers exit when their streams close.
func kill(pid int) error {
	process, err := os.FindProcess(pid)
	if err == nil {
		err = process.Kill()
	}
	if errors.Is(err, os.ErrProcessDone) {
		return nil
	}
	return err
}

// awaitHalt waits until a halt has taken effect, and returns the runs that it stopped.
func awaitHalt(ctx context.Context, w *workspace.Workspace, s *store.Store,
	latched *state.Workspace) (runs []status.Run, err error) {
	stored, err := w.Await(ctx, s, func(stored *state.Records) bool { return isConfirmed(stored, latched) })
	if stored == nil {
		return nil, err
	}
	for _, spec := range latched.Specs {
		run := status.OfRun(stored, spec.Run)
		if run.Phase == state.Halted && run.Stop != nil && run.Stop.At.Equal(latched.HaltedAt) {
			runs = append(runs, run)
		}
	}
	return runs, err
}

// restartProxies starts a new agent in place of a killed one, since the target calls its dependencies through the
// agent's proxies. The latch is set by then, so the agent sends no load.
func restartProxies(ctx context.Context, w *workspace.Workspace) error {
	ctx, cancel := context.WithTimeout(ctx, afterKillTimeout)
	defer cancel()
	s, err := w.EnsureAgent(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	_, err = w.Await(ctx, s, func(stored *state.Records) bool {
		return !slices.ContainsFunc(status.Dependencies(stored), func(d status.Dependency) bool { return !d.Served })
	})
	return err
}

// haltShared halts a shared store, and waits for its agents to confirm. The result is nil unless the latch was stored.
func haltShared(ctx context.Context, w *workspace.Workspace, request Request) (*Result, error) {
	began := time.Now()
	latchCtx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	s, err := w.Connect(latchCtx)
	switch {
	case errors.Is(err, workspace.ErrNoStore):
		return nil, fmt.Errorf("nothing was halted: %w", NeverAppliedError(w))
	case errors.Is(err, state.ErrNewerFormat):
		return relayToAgents(ctx, w, request, err)
	case err != nil:
		return nil, notRecordedError(w, err)
	}
	defer s.Close()
	latched, err := agent.SetHaltLatch(latchCtx, s, request.By, request.Reason)
	if errors.Is(err, state.ErrFull) {
		return nil, fmt.Errorf("the halt was not recorded: %w", RelayOnFullStore(ctx, w, request.Reason, err))
	} else if err != nil {
		return nil, notRecordedError(w, err)
	}

	confirmCtx, cancel := context.WithTimeout(ctx, max(confirmTimeout-time.Since(began), latchTimeout))
	defer cancel()
	halted := new(Result)
	halted.describe(latched)
	halted.Runs, err = awaitHalt(confirmCtx, w, s, latched)
	if err == nil {
		return halted, nil
	}
	unconfirmed := errors.New("the halt is recorded, but not every agent has confirmed it")
	if !errors.Is(err, context.DeadlineExceeded) {
		unconfirmed = fmt.Errorf("%w: %w", unconfirmed, err)
	}
	stopsAt := latched.HaltedAt.Add(latched.Timeout(state.SharedStore)).Local().Format(time.TimeOnly)
	return halted, fmt.Errorf("%w\nOne that is frozen or cut off from the store stops by itself by %s. "+
		"Run `simload halt` again to confirm that", unconfirmed, stopsAt)
}

// relayToAgents asks the agents to record the halt, for a store whose format is too new for this release.
func relayToAgents(ctx context.Context, w *workspace.Workspace, request Request, openErr error) (*Result, error) {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	confirmed, err := store.RelayHalt(ctx, w.Backend, request.By, request.Reason)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the halt was not recorded: %w\nIts agents were asked to record it instead, but %w",
			openErr, err)
	case !confirmed:
		return &Result{}, errors.New("the halt is recorded, but not every agent has confirmed it. " +
			"One that has not heard it stops by itself within heartbeat_timeout")
	}
	return &Result{}, nil
}

// RelayOnFullStore sends a halt directly to the agents, when the store is too full to record a halt or a destroy. It
// returns fullErr, the store's error, extended with the outcome.
func RelayOnFullStore(ctx context.Context, w *workspace.Workspace, reason string, fullErr error) error {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	if _, err := store.RelayHalt(ctx, w.Backend, currentUser(), reason); errors.Is(err, store.ErrNoAnswer) {
		return fmt.Errorf("%w\nThe agents were told directly to halt, but %w. "+
			"If any is running, it stops by itself when it finds the store full", fullErr, err)
	}
	return fmt.Errorf("%w\nThe agents were told directly to halt. Those that heard it have stopped sending, "+
		"and record the halt once there is room. Any other stops by itself when it finds the store full", fullErr)
}

func notRecordedError(w *workspace.Workspace, err error) error {
	if errors.Is(err, natsconn.ErrDenied) {
		return fmt.Errorf(
			"the halt was not recorded: %w\nAny load is still running: halt again as another user, or stop the agents", err)
	}
	return fmt.Errorf("the halt was not recorded: %w\nIf the store stays down, its agents stop by themselves within %s, "+
		"and their runs are over. If they can reach it, or it is back sooner, they are still sending: halt again, "+
		"from another machine if need be, or stop them", err, heartbeatText(w))
}

func heartbeatText(w *workspace.Workspace) string {
	if w.Backend.HeartbeatTimeout > 0 {
		return "the heartbeat, " + value.FormatDuration(w.Backend.HeartbeatTimeout)
	}
	return "heartbeat_timeout (" + value.FormatDuration(state.SharedTimeout) + " unless set)"
}
