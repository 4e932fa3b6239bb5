package api

import (
	"context"

	"github.com/simload/simload/internal/cluster/store"
	"github.com/simload/simload/internal/state"
)

// Source is where the dashboard's routes read a workspace. It must be safe for concurrent use.
type Source interface {
	// Records returns the current records, which the caller must not modify.
	Records(context.Context) (*state.Records, error)
	// WithStore calls read with the store, which may be closed afterwards.
	WithStore(ctx context.Context, read func(*store.Store) error) error
}

// OpenSource returns the Source for a store that stays open.
func OpenSource(s *store.Store) Source { return &openSource{store: s} }

type openSource struct {
	store  *store.Store
	reader expiring[store.CachedReader]
}

func (o *openSource) Records(ctx context.Context) (*state.Records, error) {
	return o.reader.get(o.store.NewCachedReader).Read(ctx)
}

func (o *openSource) WithStore(_ context.Context, read func(*store.Store) error) error {
	return read(o.store)
}
