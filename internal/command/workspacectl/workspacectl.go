// Package workspacectl implements `simload workspace`, which lists, makes, selects and deletes the workspaces of the
// embedded store or of a shared one.
package workspacectl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/state"
)

// Listing is the workspaces of a store.
type Listing struct {
	// Names has the default first, and the others in order. The default is listed even if it was never used.
	Names []string
	// Current is the workspace that commands use, which may not be among the Names.
	Current string
	// Backend is the store. Its workspace means nothing.
	Backend state.Backend
}

// List returns the workspaces of the store that w is in, or would be in.
func List(ctx context.Context, w *workspace.Workspace) (l Listing, err error) {
	err = w.ResolveBackend()
	if _, isUnknown := errors.AsType[*workspace.UnknownError](err); err != nil && !isUnknown {
		return l, err
	}
	l.Current, l.Backend = w.Name(), w.Backend
	if w.Backend.Shared() {
		l.Names, err = listShared(ctx, w.Backend)
	} else {
		l.Names, err = w.Root.Workspaces()
	}
	return l, err
}

// check returns an UnknownError unless a workspace is in the listing.
func (l Listing) check(w *workspace.Workspace) error {
	if slices.Contains(l.Names, w.Name()) {
		return nil
	}
	if !l.Backend.Shared() {
		return w.ResolveBackend()
	}
	servers := "the store at " + strings.Join(l.Backend.Addresses(), ",")
	return &workspace.UnknownError{Name: w.Name(), NamedBy: w.Override.NamedBy, Known: l.Names, Store: servers}
}

// Show returns the name of the workspace that commands use. It connects to no store.
func Show(w *workspace.Workspace) (string, error) {
	err := w.ResolveBackend()
	return w.Name(), err
}

// New makes an empty workspace, and selects it.
func New(ctx context.Context, w *workspace.Workspace, name string) error {
	chosen, l, err := choose(ctx, w, name)
	if err != nil {
		return err
	}
	if slices.Contains(l.Names, name) {
		return fmt.Errorf("workspace %s exists already; run `simload workspace select %[1]s`", name)
	}
	if err := create(ctx, chosen, l); err != nil {
		return err
	}
	return chosen.Select()
}

// Select makes a workspace the one that commands use. With orCreate it makes one that is missing, and reports that.
func Select(ctx context.Context, w *workspace.Workspace, name string, orCreate bool) (created bool, err error) {
	chosen, l, err := choose(ctx, w, name)
	if err != nil {
		return false, err
	}
	err = l.check(chosen)
	created = err != nil && orCreate
	if created {
		err = create(ctx, chosen, l)
	}
	if err != nil {
		return false, err
	}
	return created, chosen.Select()
}

// choose returns a workspace that may be selected, and the listing of its store.
func choose(ctx context.Context, w *workspace.Workspace, name string) (*workspace.Workspace, Listing, error) {
	if err := checkName(name); err != nil {
		return nil, Listing{}, err
	}
	if o := w.Override; o.Workspace != "" && o.Workspace != name && o.NamedBy != workspace.NamedBySelection {
		return nil, Listing{}, fmt.Errorf("%s names workspace %s, which overrides any selection; leave it out, "+
			"or set it to %s", o.NamedBy, o.Workspace, name)
	}
	chosen := w.Named(name)
	if err := chosen.CheckSelectable(); err != nil {
		return nil, Listing{}, err
	}
	l, err := List(ctx, chosen)
	return chosen, l, err
}

func checkName(name string) error {
	if err := state.CheckWorkspaceName(name); err != nil {
		return fmt.Errorf("%q cannot name a workspace: %w", name, err)
	}
	return nil
}

func create(ctx context.Context, w *workspace.Workspace, l Listing) error {
	// On some file systems the two would have one folder, or one variables file.
	if i := slices.IndexFunc(l.Names, func(name string) bool { return strings.EqualFold(name, w.Name()) }); i >= 0 {
		return fmt.Errorf("%s differs from workspace %s only in case; choose another name", w.Name(), l.Names[i])
	}
	if !l.Backend.Shared() {
		return errors.Join(w.Root.Create(), w.Root.OfWorkspace(w.Name()).Create())
	}
	s, err := w.EnsureAgent(ctx)
	if err == nil {
		s.Close()
	}
	return err
}
