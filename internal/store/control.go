package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/simload/simload/internal/model"
)

// The keys of the control bucket. All but the first are followed by an id.
const (
	workspaceKey = "workspace"
	runKey       = "run."
	agentKey     = "agent."
	holderKey    = "holder."
	poolKey      = "pool."
)

// record is what the control bucket holds, as JSON.
type record interface {
	model.Workspace | model.Run | model.Agent | model.Pool
}

func decode[R record](entry jetstream.KeyValueEntry) (*R, error) {
	r := new(R)
	if err := json.Unmarshal(entry.Value(), r); err != nil {
		return nil, fmt.Errorf("the store's record %q is damaged: %w", entry.Key(), err)
	}
	return r, nil
}

func put[R record](ctx context.Context, s *Store, key string, r *R) error {
	data, err := json.Marshal(r)
	if err == nil {
		_, err = s.control.Put(ctx, key, data)
	}
	return err
}

func decodeWorkspace(entry jetstream.KeyValueEntry) (*model.Workspace, error) {
	var header struct {
		FormatVersion int `json:"format_version"`
	}
	if json.Unmarshal(entry.Value(), &header) == nil && header.FormatVersion > FormatVersion {
		return nil, fmt.Errorf("the store has format version %d, and this simload reads up to %d: upgrade simload", header.FormatVersion, FormatVersion)
	}
	return decode[model.Workspace](entry)
}

func (s *Store) workspace(ctx context.Context) (w *model.Workspace, revision uint64, err error) {
	entry, err := s.control.Get(ctx, workspaceKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return &model.Workspace{}, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	w, err = decodeWorkspace(entry)
	return w, entry.Revision(), err
}

// Change edits the workspace by compare-and-set. It calls edit again whenever
// another write came first, and writes nothing if edit fails.
func (s *Store) Change(ctx context.Context, edit func(*model.Workspace) error) (*model.Workspace, error) {
	for {
		w, revision, err := s.workspace(ctx)
		if err != nil {
			return nil, err
		}
		if err := edit(w); err != nil {
			return nil, err
		}
		if w.FormatVersion = FormatVersion; w.Lineage == "" {
			w.Lineage = uuid.NewString()
		}
		data, err := json.Marshal(w)
		if err != nil {
			return nil, err
		}
		if _, err = s.control.Update(ctx, workspaceKey, data, revision); !errors.Is(err, jetstream.ErrKeyExists) {
			return w, err
		}
	}
}

// PutRun records a run. Only the coordinator does.
func (s *Store) PutRun(ctx context.Context, r *model.Run) error { return put(ctx, s, runKey+r.ID, r) }

// PutAgent records an agent's heartbeat.
func (s *Store) PutAgent(ctx context.Context, a *model.Agent) error {
	return put(ctx, s, agentKey+a.ID, a)
}

// RemoveAgent forgets an agent that has left or died.
func (s *Store) RemoveAgent(ctx context.Context, id string) error { return s.forget(ctx, agentKey+id) }

// Hold says that an attached apply is alive.
func (s *Store) Hold(ctx context.Context, holder string) error {
	_, err := s.control.Put(ctx, holderKey+holder, nil)
	return err
}

// Release forgets an attached apply.
func (s *Store) Release(ctx context.Context, holder string) error {
	return s.forget(ctx, holderKey+holder)
}

// forget removes a key without the marker that a deletion would leave for good.
func (s *Store) forget(ctx context.Context, key string) error {
	bucket := s.control.Bucket()
	stream, err := s.js.Stream(ctx, "KV_"+bucket)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject("$KV."+bucket+"."+key))
}

// State is the control records as they stand.
type State struct {
	Workspace *model.Workspace
	Runs      map[string]*model.Run
	Agents    map[string]*model.Agent
	// Pools are by name. A pool that was only just ordered has no record.
	Pools map[string]*model.Pool
}

// NewState returns the state of a workspace that nothing was ever applied to.
func NewState() *State {
	return &State{
		Workspace: &model.Workspace{}, Runs: map[string]*model.Run{},
		Agents: map[string]*model.Agent{}, Pools: map[string]*model.Pool{},
	}
}

// Update is one write to the control records. Exactly one field is set.
type Update struct {
	Workspace *model.Workspace
	Run       *model.Run
	Agent     *model.Agent
	Pool      *model.Pool
	Holder    string
	Err       error
}

// Apply brings the state up to date.
func (st *State) Apply(u Update) error {
	switch {
	case u.Workspace != nil:
		st.Workspace = u.Workspace
		st.forgetExpired()
	case u.Run != nil:
		st.Runs[u.Run.ID] = u.Run
	case u.Agent != nil:
		st.Agents[u.Agent.ID] = u.Agent
	case u.Pool != nil:
		st.Pools[u.Pool.Name] = u.Pool
	}
	return u.Err
}

// Run returns the record of an order's run, which is starting if the
// coordinator has not yet made one.
func (st *State) Run(o *model.Order) *model.Run {
	if r := st.Runs[o.Run]; r != nil {
		return r
	}
	return o.NewRun()
}

// Idle reports whether there is nothing for an agent to do: every run has ended,
// nothing is armed, and no pool needs keeping.
func (st *State) Idle() bool {
	for name := range st.Workspace.Pools {
		if !st.PoolIdle(name) {
			return false
		}
	}
	return len(st.Workspace.Schedules) == 0 && st.RunsEnded()
}

// RunsEnded reports whether every run has ended.
func (st *State) RunsEnded() bool {
	for i := range st.Workspace.Orders {
		if !st.Run(&st.Workspace.Orders[i]).Phase.Ended() {
			return false
		}
	}
	return true
}

// Read returns the present state.
func (s *Store) Read(ctx context.Context) (*State, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	state, _, err := s.Watch(ctx)
	return state, err
}

// ErrLost is what a watch ends with when the connection to the store does.
var ErrLost = errors.New("the connection to the store was lost")

// Watch returns the present state, and every later write until ctx ends. A
// record that is written twice in quick succession may be seen only once.
func (s *Store) Watch(ctx context.Context) (*State, <-chan Update, error) {
	watcher, err := s.control.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return nil, nil, err
	}
	state := NewState()
	for {
		u, caughtUp := s.next(ctx, watcher)
		if caughtUp {
			break
		}
		if err := state.Apply(u); err != nil {
			return nil, nil, err
		}
	}
	updates := make(chan Update)
	go func() {
		for u := (Update{}); u.Err == nil; {
			u, _ = s.next(ctx, watcher)
			select {
			case updates <- u:
			case <-ctx.Done():
				return
			}
		}
	}()
	return state, updates, nil
}

func (s *Store) next(ctx context.Context, watcher jetstream.KeyWatcher) (u Update, caughtUp bool) {
	select {
	case <-ctx.Done():
		u.Err = ctx.Err()
	case <-s.closed:
		u.Err = ErrLost
	case entry, open := <-watcher.Updates():
		switch {
		case !open:
			u.Err = ErrLost
		case entry == nil:
			return u, true
		case entry.Key() == workspaceKey:
			u.Workspace, u.Err = decodeWorkspace(entry)
		case strings.HasPrefix(entry.Key(), runKey):
			u.Run, u.Err = decode[model.Run](entry)
		case strings.HasPrefix(entry.Key(), agentKey):
			u.Agent, u.Err = decode[model.Agent](entry)
		case strings.HasPrefix(entry.Key(), poolKey):
			u.Pool, u.Err = decode[model.Pool](entry)
		case strings.HasPrefix(entry.Key(), holderKey):
			u.Holder = strings.TrimPrefix(entry.Key(), holderKey)
		}
	}
	return u, false
}
