package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/pool"
)

const (
	// A ledger's keys are the pool's token, a dot, and then termsKey or a page's number.
	termsKey = "terms"
	// pagesAtOnce bounds the writes that are under way.
	pagesAtOnce = 32
)

// pageDecoder takes any bytes as text, since a target may put them in a reason.
var pageDecoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode() // the options are valid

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
	b, pages, err := s.OpenBook(ctx, name)
	if err != nil {
		return nil, err
	}
	return pool.Quarantines(b.terms, pages), nil
}

// Book is where one pool's ledger is stored. It writes by compare-and-set, so of
// two that are open on a pool, the second to change a page fails.
type Book struct {
	store     *Store
	prefix    string
	terms     pool.Terms
	revisions map[string]uint64
}

// Terms returns the ledger's terms as they are stored.
func (b *Book) Terms() pool.Terms { return b.terms }

// OpenBook reads a pool's ledger, which is empty if it was never written. The pages are in order.
func (s *Store) OpenBook(ctx context.Context, name string) (*Book, []pool.Page, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	b := &Book{store: s, prefix: token(name) + ".", revisions: map[string]uint64{}}
	watcher, err := s.ledgers.Watch(ctx, b.prefix+"*")
	if err != nil {
		return nil, nil, err
	}
	var pages []pool.Page
	for {
		select {
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		case <-s.closed:
			return nil, nil, ErrLost
		case entry, open := <-watcher.Updates():
			if !open {
				return nil, nil, ErrLost
			} else if entry == nil {
				slices.SortStableFunc(pages, func(a, b pool.Page) int { return a.Number - b.Number })
				return b, pages, nil
			}
			if pages, err = b.read(pages, entry.Key(), entry.Value()); err != nil {
				return nil, nil, fmt.Errorf("the store's ledger of pool %q is damaged: %w", name, err)
			}
			b.revisions[entry.Key()] = entry.Revision()
		}
	}
}

func (b *Book) read(pages []pool.Page, key string, data []byte) ([]pool.Page, error) {
	if strings.TrimPrefix(key, b.prefix) == termsKey {
		return pages, pageDecoder.Unmarshal(data, &b.terms)
	}
	var page pool.Page
	err := pageDecoder.Unmarshal(data, &page)
	if _, seen := b.revisions[key]; seen { // it was written again while it was being read
		pages = slices.DeleteFunc(pages, func(p pool.Page) bool { return p.Number == page.Number })
	}
	return append(pages, page), err
}

// Save stores what has changed in a ledger. The terms go last, so that an edit
// that was cut short is made again.
func (b *Book) Save(ctx context.Context, l *pool.Ledger) error {
	pages := l.Changes()
	keys, written := make([]string, len(pages)), make([]uint64, len(pages))
	var group errgroup.Group
	group.SetLimit(pagesAtOnce)
	for i, page := range pages {
		keys[i] = b.prefix + strconv.Itoa(page.Number)
		group.Go(func() (err error) {
			written[i], err = swap(ctx, b, keys[i], page)
			return err
		})
	}
	err := group.Wait()
	for i, revision := range written {
		if revision != 0 {
			b.revisions[keys[i]] = revision
		}
	}
	if key := b.prefix + termsKey; err == nil && l.Terms() != b.terms {
		b.terms = l.Terms()
		b.revisions[key], err = swap(ctx, b, key, b.terms)
	}
	return err
}

// swap replaces a value that nobody else has changed. A write that a freeze
// overtook times out whether it was made or not, so it looks, and tries again.
func swap[V pool.Page | pool.Terms](ctx context.Context, b *Book, key string, value V) (revision uint64, err error) {
	data, err := cbor.Marshal(value)
	if err != nil {
		return 0, err
	}
	for range 3 {
		if revision, err = b.store.ledgers.Update(ctx, key, data, b.revisions[key]); err == nil {
			return revision, nil
		}
		if entry, unread := b.store.ledgers.Get(ctx, key); unread == nil && bytes.Equal(entry.Value(), data) {
			return entry.Revision(), nil
		}
	}
	return 0, fmt.Errorf("storing a pool's ledger: %w", err)
}
