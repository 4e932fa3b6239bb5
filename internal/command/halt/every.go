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

// RunCommand is Run for `simload halt`: on the embedded store it halts every workspace, unless -workspace names one.
//
// nameErr is why the environment or the selection gives no valid name, or nil. It matters only to a shared store.
func RunCommand(ctx context.Context, w *workspace.Workspace, reason string, nameErr error, report Report) error {
	request := Request{By: currentUser(), Reason: reason}
	if w.Override.NamedBy != workspace.NamedByFlag {
		resolveErr := w.ResolveBackendForHalt()
		_, isUnknown := errors.AsType[*workspace.UnknownError](resolveErr)
		// If it is not clear which store is meant, the embedded one is halted in any case.
		if isUnknown || !w.Backend.Shared() && (resolveErr == nil || w.HasEmbedded()) {
			return errors.Join(runEvery(ctx, w, request, report), otherStoreError(resolveErr, isUnknown))
		}
		if nameErr != nil {
			return fmt.Errorf("nothing was halted: %w", nameErr)
		}
	}
	halted, err := RunFor(ctx, w, request)
	if halted != nil {
		report(w, halted, err == nil)
	}
	return err
}

func otherStoreError(resolveErr error, isUnknown bool) error {
	if resolveErr == nil || isUnknown {
		return nil
	}
	return fmt.Errorf("no shared store was halted: %w", resolveErr)
}

// outcome is the end of the halt of one workspace.
type outcome struct {
	workspace *workspace.Workspace
	halted    *Result
	err       error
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
		switch {
		case o.err == nil && o.halted.neverUsed:
			unused = append(unused, o)
		case o.halted != nil:
			report(o.workspace, o.halted, o.err == nil)
		}
		if name := o.workspace.Name(); o.err != nil && len(all) > 1 {
			o.err = fmt.Errorf("workspace %s: %s", name, workspace.NameInCommands(o.err.Error(), name))
		}
		failures = errors.Join(failures, o.err)
	}
	if len(unused) == len(all) {
		return errors.Join(failures, neverUsedError(w.Named(state.DefaultWorkspace)))
	}
	for _, o := range unused {
		report(o.workspace, o.halted, true)
	}
	return failures
}
