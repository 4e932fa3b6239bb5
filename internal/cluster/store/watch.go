package store

import (
	"context"
	"errors"
	"strings"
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
