package halt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/agent"
	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

const (
	// latchTimeout is how long an agent has to take a halt before it is killed.
	latchTimeout = time.Second
	// afterKillTimeout is how long the killed agent's store has to open, and then its proxies to return.
	afterKillTimeout = 3 * time.Second
)

// Result is what a halt stopped.
type Result struct {
	Runs []status.Run
	// Killed is the process id of an agent that did not answer, or 0.
	Killed int
	// Proxied is set if dependencies are applied, whose proxies go on passing calls through.
	Proxied bool
	// Backend is the store that holds the latch.
	Backend state.Backend
	// neverApplied is set if nothing was ever applied to that store.
	neverApplied bool
}

// Run stops all traffic now, and sets the latch. It returns within seconds, and without
// an error only if it has confirmed that a workspace which was in use sends nothing.
func Run(ctx context.Context, w *workspace.Workspace, reason string) (*Result, error) {
	// A test or a trial is told at once, and again after the latch, in case it has just begun.
	noSender := w.Folder.AwaitSenders(0)
	w.Folder.HaltSenders()
	halted, err := haltStore(ctx, w, reason)
	w.Folder.HaltSenders()
	if !w.Folder.AwaitSenders(state.EmbeddedTimeout) {
		const unconfirmed = "a `simload test` or `simload try` in this folder has not stopped; end its process"
		return halted, errors.Join(err, errors.New(unconfirmed))
	}
	switch {
	case err != nil || !halted.neverApplied:
		return halted, err
	case noSender:
		return nil, fmt.Errorf("no load was stopped: %w\nThe halt is recorded all the same, and holds back tests and "+
			"earlier plans until the next apply or destroy", NeverAppliedError(w))
	}
	recordHaltedTest(ctx, w)
	return halted, nil
}

// recordHaltedTest tells a later destroy that it has a halt to lift, and is not in the wrong place.
func recordHaltedTest(ctx context.Context, w *workspace.Workspace) {
	ctx, cancel := context.WithTimeout(ctx, afterKillTimeout)
	defer cancel()
	s, err := w.Open(ctx)
	if err != nil {
		return // destroy lifts the halt all the same
	}
	defer s.Close()
	_, _ = s.UpdateWorkspace(ctx, func(ws *state.Workspace) error { // as above
		ws.HaltedTest = ws.Halted()
		return nil
	})
}

func haltStore(ctx context.Context, w *workspace.Workspace, reason string) (halted *Result, err error) {
	if err := w.ResolveBackendForHalt(); err != nil {
		return nil, fmt.Errorf("nothing was halted: %w", err)
	}
	if w.Backend.Shared() {
		halted, err = haltShared(ctx, w, reason)
	} else {
		halted, err = haltEmbedded(ctx, w, reason)
	}
	if halted != nil {
		halted.Backend = w.Backend
	}
	return halted, err
}

// neverApplied is the error of a command that was to stop load, and may be looking in the wrong place.
func NeverAppliedError(w *workspace.Workspace) error {
	if w.Backend.Shared() {
		return fmt.Errorf("nothing has been applied to %s; check -backend and -workspace. If the store has lost "+
			"its data, its agents stop by themselves within %s", w.Backend, heartbeatText(w))
	}
	return fmt.Errorf("nothing has been applied to the data folder %s; go to the folder where the load was applied, "+
		"or name it with -chdir, SIMLOAD_DATA_DIR or -backend", w.Folder)
}

func haltEmbedded(ctx context.Context, w *workspace.Workspace, reason string) (*Result, error) {
	if configs, _ := filepath.Glob("*.sim.hcl"); len(configs) == 0 && !w.Folder.Exists() {
		return nil, fmt.Errorf("nothing was halted: this folder has no configuration, and %w", NeverAppliedError(w))
	}
	if err := w.Folder.Create(); err != nil {
		return nil, fmt.Errorf("nothing was halted: %w", err)
	}
	halted := &Result{}
	err := latchEmbedded(ctx, w, reason, halted, latchTimeout)
	if err == nil {
		if !halted.Proxied {
			w.AwaitAgentExit()
		}
		return halted, nil
	}
	if pid := store.AgentPID(w.Folder); pid != 0 {
		if err := kill(pid); err != nil {
			return nil, fmt.Errorf("the agent (process %d) did not take the halt, and could not be killed: %w", pid, err)
		}
		halted.Killed = pid
		w.AwaitAgentExit()
	}
	if err := latchEmbedded(ctx, w, reason, halted, afterKillTimeout); err != nil {
		if held, unknown := w.Folder.Locked(); held || unknown != nil {
			return halted, fmt.Errorf("the halt was not recorded, and load may still be sent: %w", err)
		}
		return halted, fmt.Errorf("no agent is running, but the halt could not be recorded: %w", err)
	}
	if halted.Proxied {
		ctx, cancel := context.WithTimeout(ctx, afterKillTimeout)
		defer cancel()
		if err := restartProxies(ctx, w); err != nil {
			return halted, fmt.Errorf("all load and faults have stopped, but the dependencies' proxies went with the agent and are not back; see `simload status`: %w", err)
		}
	}
	return halted, nil
}

func latchEmbedded(ctx context.Context, w *workspace.Workspace, reason string, halted *Result, patience time.Duration) error {
	latching, cancel := context.WithTimeout(ctx, patience+latchTimeout)
	defer cancel()
	s, err := agent.Open(latching, w.Folder, patience)
	if err != nil {
		return err
	}
	defer s.Close()

	latching, cancel = context.WithTimeout(latching, patience)
	defer cancel()
	latched, err := Latch(latching, s, reason)
	if err != nil {
		return err
	}
	halted.Proxied, halted.neverApplied = len(latched.Dependencies) > 0, !latched.EverApplied()
	confirming, cancel := context.WithTimeout(ctx, state.EmbeddedTimeout)
	defer cancel()
	runs, err := awaitHalt(confirming, w, s, latched)
	halted.Runs = append(halted.Runs, runs...)
	return err
}

// isConfirmed reports whether a halt has taken effect. A later apply may lift it at
// once, so it looks only at the runs that there were.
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

func Latch(ctx context.Context, s *store.Store, reason string) (*state.Workspace, error) {
	return agent.Latch(ctx, s, currentUser(), reason)
}

// currentUser is user@host. A name that cannot be had must not fail a halt.
func currentUser() string {
	name := strconv.Itoa(os.Getuid())
	if u, err := user.Current(); err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	return name + "@" + cmp.Or(host, "unknown")
}

// kill ends an agent. Its providers stop when their streams do.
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
func awaitHalt(ctx context.Context, w *workspace.Workspace, s *store.Store, latched *state.Workspace) (runs []status.Run, err error) {
	v, err := w.KeepVigil(ctx, s, func(string) {})
	if err != nil {
		return nil, err
	}
	stored, updates, err := s.Watch(ctx)
	if err != nil {
		return nil, err
	}
	for err == nil && !isConfirmed(stored, latched) {
		select {
		case u := <-updates:
			err = v.Hear(stored, u)
		case <-v.Ticks:
			err = v.Look(ctx, stored)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	for _, spec := range latched.Specs {
		if status := status.OfRun(stored, spec.Run); status.Phase == state.Halted && status.Stop != nil && status.Stop.At.Equal(latched.HaltedAt) {
			runs = append(runs, status)
		}
	}
	return runs, err
}

// restartProxies starts an agent in place of one that a halt killed, if the service calls
// through it. The latch is stored by then, so it sends nothing.
func restartProxies(ctx context.Context, w *workspace.Workspace) error {
	s, err := w.EnsureAgent(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	ctx, cancel := context.WithTimeout(ctx, workspace.StoreTimeout)
	defer cancel()
	stored, updates, err := s.Watch(ctx)
	for err == nil && slices.ContainsFunc(status.Dependencies(stored), func(d status.Dependency) bool { return !d.Served }) {
		select {
		case u := <-updates:
			err = stored.Apply(u)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}
