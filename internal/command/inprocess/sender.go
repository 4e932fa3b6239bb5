package inprocess

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/load/runner"
	"github.com/simload/simload/internal/state"
)

// How often a sender looks for a halt in the data folder, and in a store that it has to connect to.
const (
	folderPollInterval = 25 * time.Millisecond
	storePollInterval  = 500 * time.Millisecond
)

var (
	errInterrupted = errors.New("interrupted")
	ErrHalted      = errors.New("halted")
	errStoreLost   = errors.New("halted, as the store was lost or simload was frozen for longer than the heartbeat")
	errLatched     = errors.New("this workspace is halted, so nothing is sent from it; `simload destroy` lifts the halt and starts nothing")
)

// sender is a runner in the command's own process, with all that can stop it.
type Runner struct {
	*runner.Runner
	Workspace *workspace.Workspace
	permit    runner.Deadline
	// stopping ends, with the reason as its cause, on a signal or a halt. halted
	// ends on a second signal or a halt, and the runner is halted with it.
	Stopping, Halted context.Context
	stop, halt       context.CancelCauseFunc
	quit             context.CancelFunc
	watchers         sync.WaitGroup
	unregister       func()
}

// newSender is refused in a halted workspace. It fills in the options' log and permit.
func NewRunner(ctx context.Context, w *workspace.Workspace, signals <-chan os.Signal, o runner.Options) (*Runner, error) {
	// A halt latches before its last call to the folder, so one of these two sees it.
	called, delist := w.Folder.RegisterSender(ctx)
	first, err := readWorkspace(ctx, w)
	if err == nil && first.Halted() {
		err = errLatched
	}
	if err != nil {
		delist()
		return nil, err
	}
	s := &Runner{Workspace: w, unregister: delist}
	s.Halted, s.halt = context.WithCancelCause(ctx)
	s.Stopping, s.stop = context.WithCancelCause(s.Halted)
	s.permit.Set(time.Now().Add(first.Timeout(w.Backend.Shared())))
	o.Log, o.Deadline = w.Log, &s.permit
	s.Runner = runner.New(o)
	ctx, s.quit = context.WithCancel(ctx)
	s.watchers.Go(func() { s.watchLocal(ctx, signals, called) })
	s.watchers.Go(func() { s.watchStore(ctx, first) })
	return s, nil
}

// readWorkspace is the workspace's record, which is empty if it has none.
func readWorkspace(ctx context.Context, w *workspace.Workspace) (*state.Workspace, error) {
	record := &state.Workspace{}
	err := w.View(ctx, func(_ *store.Store, stored *state.Records) error {
		record = stored.Workspace
		return nil
	})
	if errors.Is(err, workspace.ErrNoStore) && w.Override.Workspace == "" {
		err = nil
	}
	return record, err
}

func (s *Runner) haltWith(cause error) {
	s.halt(cause) // first, so that whoever sees the runs end knows why
	s.Halt()
}

// wasHalted tells a halt of the workspace from a second signal.
func (s *Runner) WasHalted() bool {
	cause := context.Cause(s.Halted)
	return errors.Is(cause, ErrHalted) || errors.Is(cause, errStoreLost)
}

// watchLocal also keeps the permit of an embedded workspace, where it only guards against a freeze.
func (s *Runner) watchLocal(ctx context.Context, signals <-chan os.Signal, called func() bool) {
	for ticks := time.Tick(folderPollInterval); s.Halted.Err() == nil; {
		select {
		case <-ctx.Done():
			return
		case <-signals:
			if s.Stopping.Err() != nil {
				s.haltWith(errInterrupted)
			}
			s.stop(errInterrupted)
		case <-ticks:
			switch {
			case called():
				s.haltWith(ErrHalted)
			case s.permit.Overdue() >= 0:
				s.haltWith(errStoreLost)
			case !s.Workspace.Backend.Shared():
				s.permit.Set(time.Now().Add(state.EmbeddedTimeout))
			}
		}
	}
}

// watchStore looks for a halt that came through an agent or a shared store. Like
// an agent, a sender that cannot read a shared store loses its permit.
func (s *Runner) watchStore(ctx context.Context, first *state.Workspace) {
	w, shared := s.Workspace, s.Workspace.Backend.Shared()
	for ticks, wasServed := time.Tick(storePollInterval), first.Serial > 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		// An agent leaves after a halt, so there is one more look once it has gone.
		served := shared || store.AgentPID(w.Folder) != 0
		if !served && !wasServed {
			continue
		}
		asked := time.Now()
		record, err := readWorkspace(ctx, w)
		switch wasServed = served || err != nil; {
		case err != nil:
		case record.Halted() || record.LastHalt != nil && (first.LastHalt == nil || !record.LastHalt.At.Equal(first.LastHalt.At)):
			s.haltWith(ErrHalted)
			return
		case first.Lineage != "" && (record.Lineage != first.Lineage || record.Serial < first.Serial):
			s.haltWith(errStoreLost)
			return
		case shared && s.permit.Overdue() < 0:
			s.permit.Set(asked.Add(record.Timeout(true)))
		}
	}
}

// Close ends the providers, and then lets a halt that waits for them return.
func (s *Runner) Close() {
	s.Runner.Close()
	s.unregister()
	s.quit()
	s.watchers.Wait()
}
