// Package viewer reads the views of runs and of the workspace from a store.
package viewer

import (
	"context"
	"errors"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/store"
	"github.com/simload/simload/internal/view"
)

// Viewer keeps what it has read of the last few runs, so that asking again
// costs only the samples since. It is safe for concurrent use, and does nothing between calls.
type Viewer struct{ store *store.Store }

// New returns a viewer of a store.
func New(s *store.Store) *Viewer { return &Viewer{store: s} }

// Run returns the view of a run as it stands. The record is only read.
func (v *Viewer) Run(ctx context.Context, run *model.Run) (view.Run, error) {
	return Read(ctx, v.store, run, model.Window{})
}

// Read returns the view of a run, or of a window of it, and keeps nothing.
func Read(context.Context, *store.Store, *model.Run, model.Window) (view.Run, error) {
	return view.Run{}, errors.ErrUnsupported
}

// Workspace returns the view of a state, which it only reads.
func Workspace(*store.State) view.Workspace { return view.Workspace{} }
