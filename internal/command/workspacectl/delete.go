package workspacectl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

// Delete removes a workspace with all that it stores, and returns what was lost with it. Without force, it refuses to
// lose anything. It never removes a workspace that is in use.
func Delete(ctx context.Context, w *workspace.Workspace, name string, force bool) (lost []string, err error) {
	if err := checkDeletable(w, name); err != nil {
		return nil, err
	}
	doomed := w.Named(name)
	l, err := List(ctx, doomed)
	if err == nil {
		err = l.check(doomed)
	}
	if unknown, ok := errors.AsType[*workspace.UnknownError](err); ok {
		return nil, errors.New(unknown.Problem())
	} else if err != nil {
		return nil, err
	}
	if lost, err = inspect(ctx, doomed); err != nil {
		return nil, fmt.Errorf("workspace %s was not deleted: %s", name, workspace.NameInCommands(err.Error(), name))
	}
	if len(lost) > 0 && !force {
		return nil, fmt.Errorf("workspace %s was not deleted, since this would be lost for good:\n  %s\n"+
			"To delete it all the same, run `simload workspace delete -force %[1]s`", name, strings.Join(lost, "\n  "))
	}
	if doomed.Backend.Shared() {
		if err := deleteShared(ctx, doomed.Backend); err != nil {
			return nil, err
		}
		return lost, doomed.ForgetApplies()
	}
	return lost, deleteEmbedded(doomed.Folder)
}

func checkDeletable(w *workspace.Workspace, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	selected, _ := w.Selection() // a damaged selection names no workspace
	switch name {
	case state.DefaultWorkspace:
		return errors.New("the default workspace cannot be deleted")
	case selected:
		return fmt.Errorf("workspace %s is selected; first run `simload workspace select default`", name)
	case w.Override.Workspace:
		return fmt.Errorf("workspace %s is the current one, since %s names it; leave that out", name, w.Override.NamedBy)
	}
	if declared := w.Named("").DeclaredName(); w.Override.Workspace == "" && declared == name {
		return fmt.Errorf("workspace %s is the current one, since the backend block names it; give -workspace default", name)
	}
	return nil
}

// inspect fails if a workspace is in use, and otherwise describes what it stores.
func inspect(ctx context.Context, w *workspace.Workspace) (stores []string, err error) {
	stored, err := w.Records(ctx)
	switch {
	case errors.Is(err, workspace.ErrNoStore):
		return nil, nil
	case err != nil && !w.Backend.Shared() && !isLocked(w.Folder):
		return []string{fmt.Sprintf("whatever its store holds, which cannot be read (%v)", err)}, nil
	case err != nil:
		return nil, err
	case !stored.Idle():
		return nil, fmt.Errorf("it has %s; first run `simload destroy`", english.WordSeries(activity(stored), "and"))
	case w.Backend.Shared() && len(stored.Agents) > 0:
		return nil, fmt.Errorf("it has %s, which would make it again; stop them first",
			english.Plural(len(stored.Agents), "agent", ""))
	}
	w.AwaitAgentExit()
	if damage := w.Damage(); damage != nil {
		stores = append(stores, "what is left of a damaged store")
	}
	return append(stores, contents(stored)...), nil
}

// activity says what keeps a workspace from being idle.
func activity(stored *state.Records) (found []string) {
	add := func(has bool, what string) {
		if has && !slices.Contains(found, what) {
			found = append(found, what)
		}
	}
	add(!stored.RunsEnded(), "load")
	add(len(stored.Workspace.Schedules) > 0, "schedules")
	add(len(stored.Workspace.Dependencies) > 0, "dependencies")
	for _, name := range slices.Sorted(maps.Keys(stored.Workspace.Pools)) {
		hasLeases := stored.Pool(name).Outside > 0
		add(hasLeases, "leases")
		add(!hasLeases && !stored.PoolIdle(name), "open pools")
	}
	return found
}

// contents describes the history, and the ledgers that say more than that every item is free.
func contents(stored *state.Records) (found []string) {
	if n := len(stored.Runs); n > 0 {
		found = append(found, "the history of "+english.Plural(n, "run", ""))
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Pools)) {
		add := func(n int, condition string) {
			if n > 0 {
				found = append(found, fmt.Sprintf("the record of %s in pool.%s",
					english.Plural(n, condition+" item", ""), name))
			}
		}
		n := stored.Pools[name].Counts
		add(n.Spent, "spent")
		add(n.Quarantined, "quarantined")
		add(n.Leased+n.Dirty+n.Restoring, "unrestored")
	}
	return found
}

func isLocked(f datadir.Folder) bool {
	locked, _ := f.Locked() // deleteEmbedded reports a lock that cannot be used
	return locked
}

// deleteEmbedded removes a workspace's folder. It holds the lock meanwhile, so that no agent starts in it.
func deleteEmbedded(f datadir.Folder) error {
	lock := f.NewLock(datadir.LockFile)
	locked, err := lock.TryLock()
	if err != nil {
		return f.ExplainAccess(err)
	}
	defer lock.Unlock() //nolint:errcheck // exiting would release it too
	if !locked || !f.AwaitSenders(0) {
		return fmt.Errorf("workspace %s was not deleted: another simload command is using it", f.Workspace())
	}
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		if entry.Name() != datadir.LockFile {
			err = errors.Join(err, os.RemoveAll(f.Path(entry.Name())))
		}
	}
	// Windows does not remove a file that is open.
	return errors.Join(err, lock.Unlock(), os.RemoveAll(string(f)))
}
