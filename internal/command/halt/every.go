package halt

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

// everyTimeout bounds a halt of several workspaces. Only one whose files cannot be read at all takes so long.
const everyTimeout = 20 * time.Second

// Report receives what was halted in one workspace. confirmed says whether all of its traffic is known to have stopped.
type Report func(w *workspace.Workspace, halted *Result, confirmed bool)

// RunCommand is Run for `simload halt`. Unless a flag names a workspace or a shared store, it halts every embedded
// workspace. If the command is for a shared store, it does so only if one of them has an agent running.
//
// nameErr is why the environment or the selection gives no valid name, or nil. It matters only to a shared store.
func RunCommand(ctx context.Context, w *workspace.Workspace, reason string, nameErr error, report Report) error {
	request := Request{By: currentUser(), Reason: reason}
	if w.Override.NamedBy == workspace.NamedByFlag {
		return haltOne(ctx, w, request, nil).deliver(report)
	}
	resolveErr := w.ResolveBackendForHalt()
	_, isUnknown := errors.AsType[*workspace.UnknownError](resolveErr)
	switch {
	case isUnknown, resolveErr == nil && !w.Backend.Shared():
		return runEvery(ctx, w, request, report)
	case resolveErr != nil && w.HasEmbedded():
		return errors.Join(runEvery(ctx, w, request, report), fmt.Errorf("no shared store was halted: %w", resolveErr))
	case w.Override.ServersByFlag || len(w.EmbeddedWithAgents()) == 0:
		return haltOne(ctx, w, request, nameErr).deliver(report)
	}
	shared := make(chan outcome, 1)
	go func() { shared <- haltOne(ctx, w, request, nameErr) }()
	embeddedErr := runEvery(ctx, w, request, report)
	return errors.Join(embeddedErr, (<-shared).deliver(report))
}

// haltOne halts the command's own workspace, unless nameErr says that it has no valid name.
func haltOne(ctx context.Context, w *workspace.Workspace, request Request, nameErr error) outcome {
	if nameErr != nil {
		return outcome{w, nil, fmt.Errorf("no shared store was halted: %w", nameErr)}
	}
	halted, err := RunFor(ctx, w, request)
	return outcome{w, halted, err}
}

// outcome is the end of the halt of one workspace.
type outcome struct {
	workspace *workspace.Workspace
	halted    *Result
	err       error
}

// deliver reports what was halted, if anything, and returns the error.
func (o outcome) deliver(report Report) error {
	if o.halted != nil {
		report(o.workspace, o.halted, o.err == nil)
	}
	return o.err
}

// runEvery halts all embedded workspaces at the same time, and reports each as soon as it is done.
func runEvery(ctx context.Context, w *workspace.Workspace, request Request, report Report) error {
	all, failures := w.AllEmbedded()
	outcomes, pending := make(chan outcome, len(all)), map[string]bool{}
	for _, one := range all {
		pending[one.Name()] = true
		go func() {
			halted, err := haltWorkspace(ctx, one, request)
			outcomes <- outcome{one, halted, err}
		}()
	}
	var unused []outcome
	for timeout := time.After(everyTimeout); len(pending) > 0; {
		var o outcome
		select {
		case o = <-outcomes:
		case <-timeout:
			return errors.Join(failures, fmt.Errorf("the halt is not confirmed in workspace %s, whose files do not answer",
				strings.Join(slices.Sorted(maps.Keys(pending)), ", ")))
		}
		delete(pending, o.workspace.Name())
		if o.err == nil && o.halted.neverUsed {
			unused = append(unused, o)
			continue
		}
		if name := o.workspace.Name(); o.err != nil && len(all) > 1 {
			o.err = fmt.Errorf("workspace %s: %s", name, workspace.NameInCommands(o.err.Error(), name))
		}
		failures = errors.Join(failures, o.deliver(report))
	}
	if len(unused) == len(all) {
		return errors.Join(failures, neverUsedError(w.Named(state.DefaultWorkspace)))
	}
	for _, o := range unused {
		report(o.workspace, o.halted, true)
	}
	return failures
}
