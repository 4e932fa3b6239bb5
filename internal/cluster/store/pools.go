package store

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/simload/simload/internal/load/pool"
)

// keyHash stands for a pool in keys, which take neither any text nor any length.
func keyHash(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

// Quarantined lists a pool's quarantined items. It needs no agent.
func (s *Store) Quarantined(ctx context.Context, name string) ([]pool.QuarantinedItem, error) {
	w, err := s.Workspace(ctx)
	if err != nil {
		return nil, err
	}
	if _, ok := w.Pools[name]; !ok {
		return nil, fmt.Errorf("%w: %q", pool.ErrUnknown, name)
	}
	b, pages, err := s.readLedgerStore(ctx, keyHash(name))
	if err != nil {
		return nil, err
	}
	return pool.QuarantinedItems(b.terms, sortedPages(pages)), nil
}
