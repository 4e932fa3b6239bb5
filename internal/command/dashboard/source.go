package dashboard

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/command/workspace"
	"github.com/simload/simload/internal/server/api"
	"github.com/simload/simload/internal/state"
)

// closeTimeout is how long to wait for a read in progress. An embedded store that is not closed only opens more slowly.
const closeTimeout = 2 * time.Second

// source is the api.Source of a process that is no agent. It reads the store that a command would use at that moment,
// since an apply may move the workspace to another. It has the embedded store open only during a read: otherwise it
// would keep every command out, or keep the agent from exiting.
type source struct {
	override workspace.BackendOverride

	// lock guards the fields below, and is held while the embedded store is open.
	lock   *semaphore.Weighted
	shared *sharedStore
	// atRest has the records of the embedded store as last read without an agent, and marks is what its log of writes
	// was just before.
	atRest *state.Records
	marks  os.FileInfo
}

// sharedStore is a connection that stays open.
type sharedStore struct {
	*store.Store
	backend state.Backend
	source  api.Source
}

func newSource(override workspace.BackendOverride) *source {
	return &source{override: override, lock: semaphore.NewWeighted(1)}
}

// read calls readEmbedded or readShared, whichever fits the workspace's backend.
func (s *source) read(ctx context.Context, readEmbedded func(*workspace.Workspace) error,
	readShared func(*sharedStore) error) error {
	w, err := workspace.New(s.override)
	if err == nil {
		err = w.ResolveBackend()
	}
	if err == nil {
		err = s.lock.Acquire(ctx, 1)
	}
	if err != nil {
		return err
	}
	if !w.Backend.Shared() {
		defer s.lock.Release(1)
		return readEmbedded(w)
	}
	shared, err := s.connect(ctx, w)
	s.lock.Release(1)
	if err != nil {
		return err
	}
	return readShared(shared)
}

// connect returns the connection to w's shared store, and makes one if there is none that can still be used.
func (s *source) connect(ctx context.Context, w *workspace.Workspace) (*sharedStore, error) {
	if old := s.shared; old != nil {
		if old.backend.SameAs(w.Backend) && old.ConnectionRejection() == nil {
			return old, nil
		}
		old.Close()
		s.shared = nil
	}
	opened, err := w.Connect(ctx)
	if err == nil {
		s.shared = &sharedStore{opened, w.Backend, api.OpenSource(opened)}
	}
	return s.shared, err
}

// WithStore implements api.Source.
func (s *source) WithStore(ctx context.Context, read func(*store.Store) error) error {
	return s.read(ctx,
		func(w *workspace.Workspace) error { return withEmbedded(ctx, w, read) },
		func(shared *sharedStore) error { return read(shared.Store) })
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
	}, func(shared *sharedStore) (err error) {
		records, err = shared.source.Records(ctx)
		if err == nil && mayLackAgents(records) {
			records, err = workspace.ReadShared(ctx, shared.Store)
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
	}, func(shared *sharedStore) error { return readRecord(shared.Store) })
	return record, isShared, err
}

// close keeps the lock, so that no later read opens a store.
func (s *source) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	if err := s.lock.Acquire(ctx, 1); err == nil && s.shared != nil {
		s.shared.Close()
	}
}
