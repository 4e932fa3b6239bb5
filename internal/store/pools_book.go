package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/pool"
)

// A ledger's keys are the pool's token, a dot, and one of these. The last two are followed by a number.
const (
	termsKey = "terms"
	pageKey  = "page"
	noteKey  = "note"
)

const (
	// notesKept is the size of the ring of notes.
	notesKept = 512
	// noteLimit is the most slots in a note. More are written as pages.
	noteLimit = 2048
	// pagesAhead is how many pages a save writes before they are due, so that they do not all fall due at once.
	pagesAhead = 8
	// pagesAtOnce bounds the writes that are under way.
	pagesAtOnce = 32
)

// bookDecoder takes any bytes as text, since a target may put them in a reason.
var bookDecoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode() // the options are valid

// note is the slots that one save changed, by their place in the ledger.
type note struct {
	Number int
	Slots  map[int]pool.Slot
}

// Book is where one pool's ledger is stored: in pages, and a ring of notes on
// what has changed since each page was written. A block of items may lie on as
// many pages, and a note stores it in one synced write. Every write is a
// compare-and-set, so of two books that are open on a pool, the second to save fails.
type Book struct {
	store     *Store
	prefix    string
	terms     pool.Terms
	revisions map[string]uint64
	// next is the number of the next note.
	next int
	// behind holds, by page, the number of the oldest note that the page lacks.
	behind map[int]int
}

// Terms returns the ledger's terms as they are stored.
func (b *Book) Terms() pool.Terms { return b.terms }

func (b *Book) pageKey(n int) string { return b.prefix + pageKey + strconv.Itoa(n) }
func (b *Book) noteKey(n int) string { return b.prefix + noteKey + strconv.Itoa(n%notesKept) }

// OpenBook reads a pool's ledger, which is empty if it was never written. The pages are in order.
func (s *Store) OpenBook(ctx context.Context, name string) (*Book, []pool.Page, error) {
	b := &Book{store: s, prefix: token(name) + ".", revisions: map[string]uint64{}, behind: map[int]int{}}
	entries, err := b.entries(ctx)
	if err != nil {
		return nil, nil, err
	}
	pages := map[int]pool.Page{}
	for _, entry := range entries {
		if err := b.replay(pages, entry); err != nil {
			return nil, nil, fmt.Errorf("the store's ledger of pool %q is damaged: %w", name, err)
		}
	}
	return b, slices.SortedFunc(maps.Values(pages), func(a, b pool.Page) int { return a.Number - b.Number }), nil
}

// entries returns the book's values in the order in which they were written.
func (b *Book) entries(ctx context.Context) (entries []jetstream.KeyValueEntry, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher, err := b.store.ledgers.Watch(ctx, b.prefix+"*")
	if err != nil {
		return nil, err
	}
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-b.store.closed:
			return nil, ErrLost
		case entry, open := <-watcher.Updates():
			if !open {
				return nil, cmp.Or(ctx.Err(), ErrLost)
			} else if entry == nil {
				return entries, nil
			}
			entries = append(entries, entry)
		}
	}
}

func (b *Book) replay(pages map[int]pool.Page, entry jetstream.KeyValueEntry) error {
	b.revisions[entry.Key()] = entry.Revision()
	switch kind := strings.TrimPrefix(entry.Key(), b.prefix); {
	case kind == termsKey:
		return bookDecoder.Unmarshal(entry.Value(), &b.terms)
	case strings.HasPrefix(kind, pageKey):
		var page pool.Page
		err := bookDecoder.Unmarshal(entry.Value(), &page)
		pages[page.Number] = page
		delete(b.behind, page.Number)
		return err
	}
	var n note
	err := bookDecoder.Unmarshal(entry.Value(), &n)
	for i, slot := range n.Slots {
		number, place := i/pool.PageSize, i%pool.PageSize
		slots := pages[number].Slots
		slots = append(slots, make([]pool.Slot, max(0, place+1-len(slots)))...)
		slots[place], pages[number] = slot, pool.Page{Number: number, Slots: slots}
		b.fallBehind(number, n.Number)
	}
	b.next = n.Number + 1
	return err
}

func (b *Book) fallBehind(page, note int) {
	if _, already := b.behind[page]; !already {
		b.behind[page] = note
	}
}

// Save stores what has changed in a ledger. The terms go last, so that an edit
// that was cut short is made again. A book whose save failed is of no more use.
func (b *Book) Save(ctx context.Context, l *pool.Ledger) (err error) {
	if changed := l.Changes(); len(changed) > 0 {
		err = b.saveSlots(ctx, l, changed)
	}
	if key := b.prefix + termsKey; err == nil && l.Terms() != b.terms {
		b.terms = l.Terms()
		b.revisions[key], err = swap(ctx, b, key, b.terms)
	}
	return err
}

func (b *Book) saveSlots(ctx context.Context, l *pool.Ledger, changed []int) (err error) {
	if err := b.savePages(ctx, l, b.due()); err != nil {
		return err
	}
	// Even an empty note is written, for that is what shuts a second writer out.
	n, unnoted := note{Number: b.next, Slots: map[int]pool.Slot{}}, map[int]bool{}
	for _, i := range changed {
		if page := i / pool.PageSize; len(changed) > noteLimit {
			unnoted[page] = true
		} else {
			n.Slots[i] = l.Page(page).Slots[i%pool.PageSize]
			b.fallBehind(page, n.Number)
		}
	}
	key := b.noteKey(n.Number)
	if b.revisions[key], err = swap(ctx, b, key, n); err != nil {
		return err
	}
	b.next++
	return b.savePages(ctx, l, slices.Collect(maps.Keys(unnoted)))
}

// due returns the pages that depend on the note that the next one replaces, and a few that soon will.
func (b *Book) due() (pages []int) {
	for page, oldest := range b.behind {
		if age := b.next - oldest; age >= notesKept || age >= notesKept/2 && len(pages) < pagesAhead {
			pages = append(pages, page)
		}
	}
	return pages
}

func (b *Book) savePages(ctx context.Context, l *pool.Ledger, pages []int) error {
	written := make([]uint64, len(pages))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(pagesAtOnce)
	for i, page := range pages {
		group.Go(func() (err error) {
			written[i], err = swap(ctx, b, b.pageKey(page), l.Page(page))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, page := range pages {
		b.revisions[b.pageKey(page)] = written[i]
		delete(b.behind, page)
	}
	return nil
}

// swap replaces a value that nobody else has changed. A write that a freeze
// overtook times out whether it was made or not, so it looks, and tries again.
func swap[V pool.Page | pool.Terms | note](ctx context.Context, b *Book, key string, value V) (revision uint64, err error) {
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
