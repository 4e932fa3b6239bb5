package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/pool"
)

// token stands for a pool in keys, which take neither any text nor any length.
func token(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

// PutPool records how a pool stands. Only its keeper does.
func (s *Store) PutPool(ctx context.Context, p *model.Pool) error {
	return put(ctx, s, poolKey+token(p.Name), p)
}

// Workspace returns what commands have asked for, up to this moment.
func (s *Store) Workspace(ctx context.Context) (*model.Workspace, error) {
	w, _, err := s.workspace(ctx)
	return w, err
}

// PoolIdle reports whether an ordered pool can do without an agent.
func (st *State) PoolIdle(name string) bool {
	order, p := st.Workspace.Pools[name], st.Pools[name]
	if p == nil || p.Revision < order.Revision || p.Busy || p.Outside > 0 {
		return false
	}
	return !order.Served || order.Closed() || st.Workspace.Halted() || p.Error != ""
}

// Quarantined lists a pool's quarantined items. It needs no agent.
func (s *Store) Quarantined(ctx context.Context, name string) ([]pool.Quarantine, error) {
	w, err := s.Workspace(ctx)
	if err != nil {
		return nil, err
	}
	if _, ok := w.Pools[name]; !ok {
		return nil, fmt.Errorf("%w: %q", pool.ErrUnknown, name)
	}
	b, pages, err := s.readBook(ctx, name)
	if err != nil {
		return nil, err
	}
	return pool.Quarantines(b.terms, inOrder(pages)), nil
}
