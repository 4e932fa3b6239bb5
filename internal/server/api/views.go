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
	// cacheTTL is a little under the dashboard's polling interval of a second.
	cacheTTL = 800 * time.Millisecond
	// readerIdleTimeout is how long the readers, with all that they have cached, are kept after the last request.
	readerIdleTimeout = time.Minute
	viewTimeout       = 30 * time.Second
)

// resultCache runs one call for all concurrent requests for a key, and keeps its result for cacheTTL.
type resultCache[T any] struct {
	mu      sync.Mutex
	results map[string]func() (T, error)
}

func (c *resultCache[T]) get(key string, build func(context.Context) (T, error)) (T, error) {
	c.mu.Lock()
	result := c.results[key]
	if result == nil {
		result = sync.OnceValues(func() (T, error) {
			defer time.AfterFunc(cacheTTL, func() { c.invalidate(key) })
			// Not a request's context: other requests may still be waiting when the first is canceled.
			ctx, cancel := context.WithTimeout(context.Background(), viewTimeout)
			defer cancel()
			return build(ctx)
		})
		if c.results == nil {
			c.results = map[string]func() (T, error){}
		}
		c.results[key] = result
	}
	c.mu.Unlock()
	return result()
}

func (c *resultCache[T]) invalidate(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.results, key)
}

// viewCache caches the views (JSON documents) for all open dashboards. It never keeps the agent alive, or polls.
type viewCache struct {
	records resultCache[*state.Records]
	runs    resultCache[[]byte]

	mu            sync.Mutex
	runReader     *view.Reader
	recordsReader *store.CachedReader
	lastRequest   time.Time
	expiry        *time.Timer
}

// readers notes the time of a request, and returns the shared store readers, which it creates if they have expired.
func (v *viewCache) readers(s *store.Store) (*view.Reader, *store.CachedReader) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lastRequest = time.Now()
	if v.runReader == nil {
		v.runReader, v.recordsReader = new(view.Reader), s.NewCachedReader()
		v.expiry = time.AfterFunc(readerIdleTimeout, func() {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.runReader, v.recordsReader = nil, nil
		})
	}
	v.expiry.Reset(readerIdleTimeout)
	return v.runReader, v.recordsReader
}

// ViewedWithin reports whether a dashboard has requested a view within that time.
func (s *Server) ViewedWithin(within time.Duration) bool {
	s.views.mu.Lock()
	defer s.views.mu.Unlock()
	return time.Since(s.views.lastRequest) < within
}

func (s *Server) cachedRecords() (*state.Records, error) {
	_, reader := s.views.readers(s.options.Store)
	return s.views.records.get("", reader.Read)
}

func (s *Server) getStatus(*http.Request) (view.Workspace, error) {
	records, err := s.cachedRecords()
	if err != nil {
		return view.Workspace{}, err
	}
	return view.NewWorkspace(records), nil
}

func (s *Server) getRun(w http.ResponseWriter, r *http.Request) {
	v, _ := s.views.readers(s.options.Store)
	id := r.PathValue("id")
	data, err := s.views.runs.get(id, func(ctx context.Context) ([]byte, error) { return s.encodeRun(ctx, v, id) })
	if err != nil {
		writeError(w, err)
	} else {
		writeEncoded(w, http.StatusOK, data)
	}
}

func (s *Server) encodeRun(ctx context.Context, v *view.Reader, id string) ([]byte, error) {
	records, err := s.cachedRecords()
	if err != nil {
		return nil, err
	}
	run := records.Runs[id]
	for i := range records.Workspace.Specs {
		if spec := &records.Workspace.Specs[i]; spec.Run == id {
			run = records.Run(spec)
		}
	}
	if run == nil {
		return nil, detailedError{errNoRoute, fmt.Sprintf("there is no run %.40q; /v1/status lists them", id)}
	}
	runView, err := v.Run(ctx, s.options.Store, run)
	if err != nil {
		return nil, err
	}
	return json.Marshal(runView)
}
