package dashboard

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

var errClosed = errors.New("the dashboard is closing")

// source is the api.Source of a process that is no agent. It reads the store that a command would use at that moment,
// since an apply may move the workspace to another. It has the embedded store open only during a read: otherwise it
// would keep every command out, or keep the agent from exiting.
type source struct {
	override workspace.BackendOverride

	// mu is held during each read, and guards the fields below.
	mu     sync.Mutex
	closed bool
	// shared is the connection to backend, which stays open, and sharedSource reads its records.
	shared       *store.Store
	backend      state.Backend
	sharedSource api.Source
	// atRest has the records of the embedded store as last read without an agent, and marks is what its log of writes
	// was just before.
	atRest *state.Records
	marks  os.FileInfo
}

// read calls readEmbedded or readShared, whichever fits the workspace's backend.
func (s *source) read(ctx context.Context, readEmbedded func(*workspace.Workspace) error,
	readShared func(*store.Store) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	w, err := workspace.New(s.override)
	if err == nil {
		err = w.ResolveBackend()
	}
	if err != nil {
		return err
	}
	if s.shared != nil && (!w.Backend.SameAs(s.backend) || s.shared.ConnectionRejection() != nil) {
		s.shared.Close()
		s.shared = nil
	}
	if !w.Backend.Shared() {
		return readEmbedded(w)
	}
	if s.shared == nil {
		if s.shared, err = w.Connect(ctx); err != nil {
			return err
		}
		s.backend, s.sharedSource = w.Backend, api.OpenSource(s.shared)
	}
	return readShared(s.shared)
}

// WithStore implements api.Source.
func (s *source) WithStore(ctx context.Context, read func(*store.Store) error) error {
	return s.read(ctx, func(w *workspace.Workspace) error { return withEmbedded(ctx, w, read) }, read)
}

func withEmbedded(ctx context.Context, w *workspace.Workspace, read func(*store.Store) error) error {
	opened, err := w.Open(ctx)
	if err != nil {
		return err
	}
	defer opened.Close()
	return read(opened)
}

// Records implements api.Source.
func (s *source) Records(ctx context.Context) (records *state.Records, err error) {
	err = s.read(ctx, func(w *workspace.Workspace) (err error) {
		records, err = s.embeddedRecords(ctx, w)
		return err
	}, func(shared *store.Store) (err error) {
		records, err = s.sharedSource.Records(ctx)
		if err == nil && mayLackAgents(records) {
			records, err = workspace.ReadShared(ctx, shared)
		}
		return err
	})
	return records, err
}

// mayLackAgents reports whether records may name agents that have died, or runs that no agent is left to end.
func mayLackAgents(records *state.Records) bool {
	expired := func(a *state.Agent) bool { return a.Expired(time.Since(a.Seen)) }
	agents := slices.Collect(maps.Values(records.Agents))
	return slices.ContainsFunc(agents, expired) || len(agents) == 0 && !records.RunsEnded()
}

// embeddedRecords opens the store only if it may have changed.
func (s *source) embeddedRecords(ctx context.Context, w *workspace.Workspace) (records *state.Records, err error) {
	marks, _ := os.Stat(w.Folder.Path(datadir.MarksFile)) // without it, the store is read each time
	if s.atRest != nil && isUnchanged(s.marks, marks) && !w.Folder.Has(datadir.AgentFile) {
		return s.atRest, nil
	}
	s.atRest = nil
	err = withEmbedded(ctx, w, func(opened *store.Store) (err error) {
		records, err = opened.Read(ctx)
		if err == nil && opened.OwnsServer() {
			s.atRest, s.marks = records, marks
		}
		return err
	})
	return records, err
}

func isUnchanged(before, now os.FileInfo) bool {
	return before != nil && now != nil && before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

// workspaceRecord returns the workspace's record, and whether it is in a shared store. While an agent runs it reads no
// other record, so as to take little of that agent's time.
func (s *source) workspaceRecord(ctx context.Context) (record *state.Workspace, isShared bool, err error) {
	readRecord := func(opened *store.Store) (err error) {
		isShared = opened.Shared()
		record, err = opened.Workspace(ctx)
		return err
	}
	err = s.read(ctx, func(w *workspace.Workspace) error {
		if w.Folder.Has(datadir.AgentFile) {
			return withEmbedded(ctx, w, readRecord)
		}
		records, err := s.embeddedRecords(ctx, w)
		if err == nil {
			record = records.Workspace
		}
		return err
	}, readRecord)
	return record, isShared, err
}

// close waits for a read in progress, so that the embedded store is shut down cleanly.
func (s *source) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	if s.shared != nil {
		s.shared.Close()
	}
}
