package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/metrics/exemplar"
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

// expiring holds a reader, with all that it has cached, until it has not been used for readerIdleTimeout.
type expiring[R any] struct {
	mu     sync.Mutex
	reader *R
	expiry *time.Timer
}

func (e *expiring[R]) get(create func() *R) *R {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.reader == nil {
		e.reader = create()
		e.expiry = time.AfterFunc(readerIdleTimeout, func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.reader = nil
		})
	}
	e.expiry.Reset(readerIdleTimeout)
	return e.reader
}

// viewCache caches the views (JSON documents) for all open dashboards. It never keeps the agent alive, or polls.
type viewCache struct {
	records     resultCache[*state.Records]
	runs        resultCache[[]byte]
	exemplars   resultCache[*exemplar.Log]
	runReader   expiring[view.Reader]
	lastRequest atomic.Pointer[time.Time]
}

func (v *viewCache) noteRequest() { v.lastRequest.Store(new(time.Now())) }

// ViewedWithin reports whether a dashboard has requested a view within that time.
func (s *Server) ViewedWithin(within time.Duration) bool {
	last := s.views.lastRequest.Load()
	return last != nil && time.Since(*last) < within
}

func (s *Server) cachedRecords() (*state.Records, error) {
	s.views.noteRequest()
	return s.views.records.get("", s.options.Source.Records)
}

func (s *Server) getStatus(*http.Request) (view.Workspace, error) {
	records, err := s.cachedRecords()
	if err != nil {
		return view.Workspace{}, err
	}
	status := view.NewWorkspace(records)
	status.Name = s.options.Workspace
	return status, nil
}

func (s *Server) getRun(w http.ResponseWriter, r *http.Request) {
	run, err := s.findRun(r.PathValue("id"))
	var data []byte
	if err == nil {
		// With the phase in the key, a page that was told of a run's end never gets an older view.
		key := run.ID + " " + string(run.Phase)
		data, err = s.views.runs.get(key, func(ctx context.Context) ([]byte, error) { return s.encodeRun(ctx, run) })
	}
	if err != nil {
		writeError(w, err)
	} else {
		writeEncoded(w, http.StatusOK, data)
	}
}

func (s *Server) findRun(id string) (*state.Run, error) {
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
	return run, nil
}

func (s *Server) encodeRun(ctx context.Context, run *state.Run) ([]byte, error) {
	reader := s.views.runReader.get(func() *view.Reader { return new(view.Reader) })
	var runView view.Run
	err := s.options.Source.WithStore(ctx, func(st *store.Store) (err error) {
		runView, err = reader.Run(ctx, st, run)
		return err
	})
	if err != nil {
		return nil, err
	}
	return json.Marshal(runView)
}
