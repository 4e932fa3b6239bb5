package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/server/view"
	"github.com/simload/simload/internal/state"
)

const (
	// freshFor is a little under the second at which a page asks.
	freshFor = 800 * time.Millisecond
	// forgetAfter is how long what was read of runs outlasts the last request.
	forgetAfter  = time.Minute
	viewPatience = 30 * time.Second
)

// shared gives all who ask for a key within freshFor the result of one call.
type shared[T any] struct {
	mu      sync.Mutex
	results map[string]func() (T, error)
}

func (s *shared[T]) get(key string, build func(context.Context) (T, error)) (T, error) {
	s.mu.Lock()
	result := s.results[key]
	if result == nil {
		result = sync.OnceValues(func() (T, error) {
			defer time.AfterFunc(freshFor, func() { s.forget(key) })
			// It is no request's context, since others may be waiting when the first leaves.
			ctx, cancel := context.WithTimeout(context.Background(), viewPatience)
			defer cancel()
			return build(ctx)
		})
		if s.results == nil {
			s.results = map[string]func() (T, error){}
		}
		s.results[key] = result
	}
	s.mu.Unlock()
	return result()
}

func (s *shared[T]) forget(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.results, key)
}

// views answers the dashboard. It works only when asked, and never holds the agent.
type views struct {
	states shared[*state.Records]
	runs   shared[[]byte]

	mu     sync.Mutex
	viewer *view.Reader
	reader *store.CachedReader
	asked  time.Time
	expiry *time.Timer
}

// visit notes that somebody is watching, and returns the readers that all share.
func (v *views) visit(s *store.Store) (*view.Reader, *store.CachedReader) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.asked = time.Now(); v.viewer == nil {
		v.viewer, v.reader = view.NewReader(s), s.NewCachedReader()
		v.expiry = time.AfterFunc(forgetAfter, func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.viewer, v.reader = nil, nil
		})
	}
	v.expiry.Reset(forgetAfter)
	return v.viewer, v.reader
}

// ViewedWithin reports whether a dashboard has asked for a view within that time.
func (s *Server) ViewedWithin(within time.Duration) bool {
	s.views.mu.Lock()
	defer s.views.mu.Unlock()
	return time.Since(s.views.asked) < within
}

func (s *Server) state() (*state.Records, error) {
	_, reader := s.views.visit(s.options.Store)
	return s.views.states.get("", reader.Read)
}

func (s *Server) workspaceView(w http.ResponseWriter, _ *http.Request) {
	if state, err := s.state(); err != nil {
		fail(w, err)
	} else {
		send(w, http.StatusOK, view.NewWorkspace(state))
	}
}

func (s *Server) runView(w http.ResponseWriter, r *http.Request) {
	v, _ := s.views.visit(s.options.Store)
	id := r.PathValue("id")
	data, err := s.views.runs.get(id, func(ctx context.Context) ([]byte, error) { return s.encodeRun(ctx, v, id) })
	if err != nil {
		fail(w, err)
	} else {
		sendEncoded(w, http.StatusOK, data)
	}
}

func (s *Server) encodeRun(ctx context.Context, v *view.Reader, id string) ([]byte, error) {
	state, err := s.state()
	if err != nil {
		return nil, err
	}
	run := state.Runs[id]
	for i := range state.Workspace.Specs {
		if order := &state.Workspace.Specs[i]; order.Run == id {
			run = state.Run(order)
		}
	}
	if run == nil {
		return nil, refusal{errNoRoute, fmt.Sprintf("there is no run %.40q; /v1/status lists them", id)}
	}
	view, err := v.Run(ctx, run)
	if err != nil {
		return nil, err
	}
	return json.Marshal(view)
}
