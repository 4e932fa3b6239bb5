package store

import (
	"context"
	"maps"
	"sync"

	"github.com/simload/simload/internal/state"
)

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
