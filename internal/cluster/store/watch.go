package store

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/state"
)

// Read returns the present state.
func (s *Store) Read(ctx context.Context) (*state.Records, error) {
	state := state.NewRecords()
	if err := s.control.each(ctx, s.control.prefix+">", s.applyTo(state)); err != nil {
		return nil, err
	}
	return state, nil
}

// errDisconnected is what a watch ends with when the connection to the store has ended for good.
var errDisconnected = errors.New("the connection to the store was lost")

// Watch returns the present state, and every later write until ctx ends. A record that is written
// twice in quick succession may be seen only once. It outlasts any outage of a shared store, and
// ends with ErrReplaced if the store comes back without what the watch has delivered.
func (s *Store) Watch(ctx context.Context) (*state.Records, <-chan state.Update, error) {
	return s.watch(ctx, ">")
}

// WatchWithoutHeartbeats is Watch without the heartbeats of agents and holders.
func (s *Store) WatchWithoutHeartbeats(ctx context.Context) (*state.Records, <-chan state.Update, error) {
	return s.watch(ctx, nonHeartbeatFilter)
}

func (s *Store) watch(ctx context.Context, keys string) (*state.Records, <-chan state.Update, error) {
	stored, updates := state.NewRecords(), make(chan state.Update)
	f := &reader{stream: s.control, filter: s.control.prefix + keys, continuity: new(continuity)}
	pass := stored.Apply
	f.visit = func(m *message) error {
		u := s.decodeUpdate(m)
		if u.Workspace != nil && u.Err == nil {
			u.Err = f.continuity.recordDelivery(time.Now(), s.latestWorkspace.observe(m), u.Workspace)
		}
		if u.Err != nil || u == (state.Update{}) {
			return u.Err
		}
		return pass(u)
	}
	if err := f.catchUp(ctx); err != nil {
		f.close()
		return nil, nil, err
	}
	pass = func(u state.Update) error { return send(ctx, updates, u) }
	go func() {
		err := f.follow(ctx, func(t time.Time) error { return pass(state.Update{Current: t}) })
		_ = pass(state.Update{Err: err}) // nobody listens once ctx has ended
	}()
	return stored, updates, nil
}

func (s *Store) applyTo(state *state.Records) func(*message) error {
	return func(m *message) error { return state.Apply(s.decodeUpdate(m)) }
}

// decodeUpdate is empty for a message that is no news to anybody.
func (s *Store) decodeUpdate(m *message) (u state.Update) {
	switch key := strings.TrimPrefix(m.Subject, s.control.prefix); {
	case key == workspaceKey:
		u.Workspace, u.Err = decodeWorkspace(s.latestWorkspace.observe(m))
	case key == leaseKey:
		u.Lease, u.Err = decodeRecord[state.LeaderLease](m)
	case strings.HasPrefix(key, runKey):
		u.Run, u.Err = decodeRecord[state.Run](m)
	case strings.HasPrefix(key, agentKey):
		u.Agent, u.Err = decodeRecord[state.Agent](m)
	case strings.HasPrefix(key, poolKey):
		u.Pool, u.Err = decodeRecord[state.PoolStatus](m)
	case strings.HasPrefix(key, applyKey):
		u.AttachedApply = strings.TrimPrefix(key, applyKey)
	}
	return u
}

// CachedReader reads the state again and again, at the cost of what has changed and
// not of every run that is kept. It is safe for concurrent use, and does nothing between calls.
type CachedReader struct {
	store *Store

	mu      sync.Mutex
	records *state.Records
	after   uint64
	// generation is the store's when state was begun.
	generation int64
}

// NewCachedReader returns a rereader that has read nothing.
func (s *Store) NewCachedReader() *CachedReader {
	return &CachedReader{store: s, records: state.NewRecords()}
}

// Read returns the present state, whose records must not be changed.
func (r *CachedReader) Read(ctx context.Context) (*state.Records, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := r.store.latestWorkspace.generation.Load(); now != r.generation {
		r.records, r.after, r.generation = state.NewRecords(), 0, now
	}
	before := maps.Clone(r.records.Agents)
	if err := r.catchUp(ctx); err != nil {
		return nil, err
	}
	// A removal leaves no message, so ask after each agent that has been silent.
	for id, a := range before {
		if r.records.Agents[id] != a {
			continue
		}
		if m, err := r.store.control.latest(ctx, r.store.control.prefix+agentKey+id); err != nil {
			return nil, err
		} else if m == nil {
			delete(r.records.Agents, id)
		}
	}
	state := *r.records
	state.Runs, state.Agents, state.Pools = maps.Clone(state.Runs), maps.Clone(state.Agents), maps.Clone(state.Pools)
	return &state, nil
}

func (r *CachedReader) catchUp(ctx context.Context) error {
	control := r.store.control
	f := &reader{stream: control, filter: control.prefix + ">", after: r.after, visit: r.store.applyTo(r.records)}
	defer func() { r.after = f.after }()
	defer f.close()
	// Asking for a few messages is cheaper than making a consumer.
	for n := 0; r.after > 0 && n < consumerBatch; n++ {
		m, err := f.next(ctx, f.filter, f.after)
		if m == nil {
			return err
		}
		if err := f.handle(delivery{m, 1}); err != nil {
			return err
		}
	}
	return f.catchUp(ctx)
}

// latestMessage keeps the latest message of one subject that this connection has met. A watch may
// be served by a replica that has applied a write before the leader, which serves reads, has.
// Without it, a read that a watch's news prompts could return what came before that news.
type latestMessage struct {
	mu      sync.Mutex
	message *message
	// generation counts the times that the store was reopened.
	generation atomic.Int64
}

// observe takes in a message, or nil, and returns the latest so far.
func (n *latestMessage) observe(m *message) *message {
	n.mu.Lock()
	defer n.mu.Unlock()
	if revisionOf(m) > revisionOf(n.message) {
		n.message = m
	}
	return n.message
}

func (n *latestMessage) reset() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.message = nil
	n.generation.Add(1)
}
