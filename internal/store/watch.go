package store

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/simload/simload/internal/model"
)

// State is the control records as they stand.
type State struct {
	Workspace *model.Workspace
	Runs      map[string]*model.Run
	Agents    map[string]*model.Agent
	// Pools are by name. A pool that was only just ordered has no record.
	Pools map[string]*model.Pool
	// Lease is nil until a coordinator has been elected.
	Lease *model.Lease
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
	Lease     *model.Lease
	Holder    string
	// Current, on a shared store, is a local time: every write from before it has been delivered.
	Current time.Time
	Err     error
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
	case u.Lease != nil:
		st.Lease = u.Lease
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
// nothing is armed, no dependency is served, and no pool needs keeping.
func (st *State) Idle() bool {
	for name := range st.Workspace.Pools {
		if !st.PoolIdle(name) {
			return false
		}
	}
	return len(st.Workspace.Schedules)+len(st.Workspace.Dependencies) == 0 && st.RunsEnded()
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
	state := NewState()
	if err := s.control.each(ctx, s.control.prefix+">", s.applyTo(state)); err != nil {
		return nil, err
	}
	return state, nil
}

// ErrLost is what a watch ends with when the connection to the store has ended for good.
var ErrLost = errors.New("the connection to the store was lost")

// Watch returns the present state, and every later write until ctx ends. A record that is written
// twice in quick succession may be seen only once. It outlasts any outage of a shared store.
func (s *Store) Watch(ctx context.Context) (*State, <-chan Update, error) { return s.watch(ctx, ">") }

// WatchOrders is Watch without the heartbeats of agents and holders.
func (s *Store) WatchOrders(ctx context.Context) (*State, <-chan Update, error) {
	return s.watch(ctx, ordersFilter)
}

func (s *Store) watch(ctx context.Context, keys string) (*State, <-chan Update, error) {
	state, updates := NewState(), make(chan Update)
	f := &feed{stream: s.control, filter: s.control.prefix + keys, visit: s.applyTo(state)}
	if err := f.catchUp(ctx); err != nil {
		f.close()
		return nil, nil, err
	}
	f.visit = func(m *message) error {
		u := s.update(m)
		if u.Err != nil || u == (Update{}) {
			return u.Err
		}
		return send(ctx, updates, u)
	}
	go func() {
		err := f.follow(ctx, func(t time.Time) error {
			if !s.shared {
				return nil
			}
			return send(ctx, updates, Update{Current: t})
		})
		_ = send(ctx, updates, Update{Err: err}) // nobody listens once ctx has ended
	}()
	return state, updates, nil
}

func (s *Store) applyTo(state *State) func(*message) error {
	return func(m *message) error { return state.Apply(s.update(m)) }
}

// update is empty for a message that is no news to anybody.
func (s *Store) update(m *message) (u Update) {
	switch key := strings.TrimPrefix(m.Subject, s.control.prefix); {
	case key == workspaceKey:
		u.Workspace, u.Err = decodeWorkspace(s.newestWorkspace.meet(m))
	case key == leaseKey:
		u.Lease, u.Err = decode[model.Lease](m)
	case strings.HasPrefix(key, runKey):
		u.Run, u.Err = decode[model.Run](m)
	case strings.HasPrefix(key, agentKey):
		u.Agent, u.Err = decode[model.Agent](m)
	case strings.HasPrefix(key, poolKey):
		u.Pool, u.Err = decode[model.Pool](m)
	case strings.HasPrefix(key, holderKey):
		u.Holder = strings.TrimPrefix(key, holderKey)
	}
	return u
}
