package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// A ledger's keys are the pool's token, a dot, and one of these. The last two are followed by a number.
const (
	termsKey   = "terms"
	pageKey    = "page"
	journalKey = "note"
)

const (
	// journalSize is the size of the ring of notes.
	journalSize = 512
	// maxEntrySlots is the most slots in a note. More are written as pages.
	maxEntrySlots = 2048
	// maxEarlyPages is how many pages a save writes before they are due, so that they do not all fall due at once.
	maxEarlyPages = 8
	// maxConcurrentWrites bounds the writes that are under way.
	maxConcurrentWrites = 32
	// maxPages is past any real ledger, retired items included.
	maxPages = 1 << 18
)

var errNoSuchSlot = errors.New("it names a slot that cannot exist")

// ledgerDecoder takes any bytes as text, since a target may put them in a reason.
var ledgerDecoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode() // the options are valid

// journalEntry is the slots that one save changed, by their place in the ledger.
type journalEntry struct {
	Number int               `cbor:"1,keyasint"`
	Slots  map[int]pool.Slot `cbor:"2,keyasint"`
	// Pages are written right after the note, in place of slots.
	Pages []int `cbor:"3,keyasint"`
}

// LedgerStore is where one pool's ledger is stored: in pages, and a ring of notes on
// what has changed since each page was written. A block of items may lie on as
// many pages, and a note stores it in one synced write. Every write is a
// compare-and-set, and opening a book makes those of an earlier one fail.
type LedgerStore struct {
	store     *Store
	prefix    string
	terms     pool.Settings
	revisions map[string]uint64
	// nextEntry is the number of the next note.
	nextEntry int
	// stalePages holds, by page, the number of the oldest note that the page lacks.
	stalePages map[int]int
	// pendingPages are the pages that the last note announced, and that were not yet written when it was read.
	pendingPages []int
	// unreadable are the keys whose values could not be decoded.
	unreadable []string
}

// Terms returns the ledger's terms as they are stored.
func (b *LedgerStore) Terms() pool.Settings { return b.terms }

// Status returns how the pool stands, for a ledger that has been saved.
func (b *LedgerStore) Status(l *pool.Ledger, now time.Time) state.PoolStatus {
	record := l.Status(now)
	record.Saves = b.nextEntry
	return record
}

func (b *LedgerStore) pageKey(n int) string { return b.prefix + pageKey + strconv.Itoa(n) }
func (b *LedgerStore) journalKey(n int) string {
	return b.prefix + journalKey + strconv.Itoa(n%journalSize)
}

// openLedgerStore reads the ledger with a token, which is empty if it was never written, and shuts out
// the book that was opened before. The pages are in order. lostChanges tells a damaged ledger.
func (s *Store) openLedgerStore(ctx context.Context, id string, lostChanges func(*LedgerStore, map[int]pool.Page) bool) (*LedgerStore, []pool.Page, error) {
	for {
		b, pages, err := s.readLedgerStore(ctx, id)
		if err != nil {
			return nil, nil, err
		}
		if len(b.unreadable) > 0 || lostChanges(b, pages) {
			err = b.markDamaged(ctx)
		}
		if err == nil {
			err = b.fence(ctx, pages)
		}
		if !errors.Is(err, errConflict) {
			return b, sortedPages(pages), err
		}
	}
}

func (s *Store) readLedgerStore(ctx context.Context, id string) (*LedgerStore, map[int]pool.Page, error) {
	b := &LedgerStore{store: s, prefix: s.ledgers.prefix + id + ".", revisions: map[string]uint64{}, stalePages: map[int]int{}}
	pages := map[int]pool.Page{}
	return b, pages, s.ledgers.each(ctx, b.prefix+"*", func(m *message) error {
		b.revisions[m.Subject] = m.Sequence
		if err := b.replay(pages, m); err != nil {
			b.unreadable = append(b.unreadable, m.Subject)
		}
		return nil
	})
}

// sortedPages leaves out the empty pages that a fence may have written.
func sortedPages(pages map[int]pool.Page) []pool.Page {
	sorted := slices.SortedFunc(maps.Values(pages), func(a, b pool.Page) int { return a.Number - b.Number })
	return slices.DeleteFunc(sorted, func(p pool.Page) bool { return len(p.Slots) == 0 })
}

// fence writes, unchanged, all that another book could write next: its terms, pages that are or may be due, and a note.
func (b *LedgerStore) fence(ctx context.Context, pages map[int]pool.Page) error {
	open := b.pendingPages
	for page, oldest := range b.stalePages {
		if b.nextEntry-oldest >= journalSize/2 && !slices.Contains(b.pendingPages, page) {
			open = append(open, page)
		}
	}
	if err := b.savePages(ctx, func(n int) pool.Page { return pool.Page{Number: n, Slots: pages[n].Slots} }, open); err != nil {
		return err
	}
	if err := b.saveEntry(ctx, journalEntry{Number: b.nextEntry}); err != nil {
		return err
	}
	return b.saveTerms(ctx, b.terms)
}

func (b *LedgerStore) replay(pages map[int]pool.Page, m *message) error {
	data, err := unpack(m.Header, m.Data)
	if err != nil || len(data) == 0 { // an empty value stands in for one that could not be decoded, or that held secrets
		return err
	}
	switch kind := strings.TrimPrefix(m.Subject, b.prefix); {
	case kind == termsKey:
		return ledgerDecoder.Unmarshal(data, &b.terms)
	case strings.HasPrefix(kind, pageKey):
		var page pool.Page
		if err := ledgerDecoder.Unmarshal(data, &page); err != nil {
			return err
		}
		if page.Number < 0 || page.Number > maxPages || len(page.Slots) > pool.PageSize ||
			slices.ContainsFunc(page.Slots, func(s pool.Slot) bool { return !s.Valid() }) {
			return errNoSuchSlot
		}
		pages[page.Number] = page
		delete(b.stalePages, page.Number)
		b.pendingPages = slices.DeleteFunc(b.pendingPages, func(n int) bool { return n == page.Number })
		return nil
	}
	var n journalEntry
	if err := ledgerDecoder.Unmarshal(data, &n); err != nil {
		return err
	}
	for i, slot := range n.Slots {
		number, place := i/pool.PageSize, i%pool.PageSize
		if i < 0 || number > maxPages || !slot.Valid() {
			return errNoSuchSlot
		}
		slots := pages[number].Slots
		slots = append(slots, make([]pool.Slot, max(0, place+1-len(slots)))...)
		slots[place], pages[number] = slot, pool.Page{Number: number, Slots: slots}
		b.markStale(number, n.Number)
	}
	b.nextEntry, b.pendingPages = n.Number+1, n.Pages
	return nil
}

func (b *LedgerStore) markStale(page, note int) {
	if _, already := b.stalePages[page]; !already {
		b.stalePages[page] = note
	}
}

// Save stores what has changed in a ledger. The terms go last, so that an edit
// that was cut short is made again. A book whose save failed is of no more use.
func (b *LedgerStore) Save(ctx context.Context, l *pool.Ledger) (err error) {
	if changed := l.TakeChanges(); len(changed) > 0 {
		err = b.saveSlots(ctx, l, changed)
	}
	if err == nil && b.startsHidingSecrets(l.Settings()) {
		err = b.dropPlaintext(ctx, l)
	}
	if err == nil && l.Settings() != b.terms {
		err = b.saveTerms(ctx, l.Settings())
	}
	return err
}

// startsHidingSecrets reports whether some terms hide what a book that was in use has stored in clear.
func (b *LedgerStore) startsHidingSecrets(next pool.Settings) bool {
	wasUsed := b.terms != pool.Settings{}
	return wasUsed && (b.terms.SaltID == "" && next.SaltID != "" || !b.terms.KeyIsSensitive && next.KeyIsSensitive)
}

// dropPlaintext writes every page, and then empties the notes, which the pages no longer need.
func (b *LedgerStore) dropPlaintext(ctx context.Context, l *pool.Ledger) error {
	if err := b.store.marks.RequestScrub(); err != nil {
		return err
	}
	pages := make([]int, l.PageCount())
	for n := range pages {
		pages[n] = n
	}
	if err := b.savePages(ctx, l.Page, pages); err != nil {
		return err
	}
	if err := b.saveEntry(ctx, journalEntry{Number: b.nextEntry}); err != nil {
		return err
	}
	for n := range min(b.nextEntry, journalSize) {
		if key := b.journalKey(n); key != b.journalKey(b.nextEntry-1) {
			if err := b.clearValue(ctx, key); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *LedgerStore) clearValue(ctx context.Context, key string) error {
	written, _, err := b.store.ledgers.compareAndSwap(ctx, nats.NewMsg(key), b.revisions[key])
	if err == nil {
		b.revisions[key] = written
	}
	return err
}

func (b *LedgerStore) saveTerms(ctx context.Context, terms pool.Settings) (err error) {
	key := b.prefix + termsKey
	written, err := swapLedgerValue(ctx, b, key, terms)
	if err == nil {
		b.terms, b.revisions[key] = terms, written
	}
	return err
}

func (b *LedgerStore) saveEntry(ctx context.Context, n journalEntry) error {
	key := b.journalKey(n.Number)
	written, err := swapLedgerValue(ctx, b, key, n)
	if err == nil {
		b.nextEntry, b.revisions[key] = n.Number+1, written
	}
	return err
}

func (b *LedgerStore) saveSlots(ctx context.Context, l *pool.Ledger, changed []int) (err error) {
	if err := b.savePages(ctx, l.Page, b.duePages()); err != nil {
		return err
	}
	// Even an empty note is written, for that is what shuts a second writer out.
	n, unnoted := journalEntry{Number: b.nextEntry, Slots: map[int]pool.Slot{}}, map[int]bool{}
	for _, i := range changed {
		if page := i / pool.PageSize; len(changed) > maxEntrySlots {
			unnoted[page] = true
		} else {
			n.Slots[i] = l.Page(page).Slots[i%pool.PageSize]
			b.markStale(page, n.Number)
		}
	}
	n.Pages = slices.Collect(maps.Keys(unnoted))
	if err := b.saveEntry(ctx, n); err != nil {
		return err
	}
	return b.savePages(ctx, l.Page, n.Pages)
}

// duePages returns the pages that depend on the note that the next one replaces, and a few that soon will.
func (b *LedgerStore) duePages() (pages []int) {
	for page, oldest := range b.stalePages {
		if age := b.nextEntry - oldest; age >= journalSize || age >= journalSize/2 && len(pages) < maxEarlyPages {
			pages = append(pages, page)
		}
	}
	return pages
}

func (b *LedgerStore) savePages(ctx context.Context, content func(int) pool.Page, pages []int) error {
	written := make([]uint64, len(pages))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentWrites)
	for i, page := range pages {
		group.Go(func() (err error) {
			written[i], err = swapLedgerValue(ctx, b, b.pageKey(page), content(page))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, page := range pages {
		b.revisions[b.pageKey(page)] = written[i]
		delete(b.stalePages, page)
	}
	return nil
}

// swapLedgerValue replaces a value that nobody else has changed.
func swapLedgerValue[V pool.Page | pool.Settings | journalEntry](ctx context.Context, b *LedgerStore, key string, value V) (revision uint64, err error) {
	data, err := cbor.Marshal(value)
	if err == nil {
		revision, _, err = b.store.ledgers.compareAndSwap(ctx, pack(key, data), b.revisions[key])
	}
	if err != nil {
		return 0, fmt.Errorf("storing a pool's ledger: %w", err)
	}
	return revision, nil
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

// OpenLedger reads the ledger of the pool that a record is for, and shuts out the book that was opened
// before. A record is written after the ledger, so a ledger that is behind it has lost changes.
func (s *Store) OpenLedger(ctx context.Context, record state.PoolStatus) (*LedgerStore, *pool.Ledger, error) {
	book, pages, err := s.openLedgerStore(ctx, keyHash(record.Name), func(b *LedgerStore, pages map[int]pool.Page) bool {
		return b.isBehind(record, pages)
	})
	if err != nil {
		return nil, nil, err
	}
	return book, pool.Load(book.terms, pages, record), nil
}

func (b *LedgerStore) isBehind(record state.PoolStatus, pages map[int]pool.Page) bool {
	if record.Saves > 0 {
		return b.nextEntry < record.Saves
	}
	// The record of an earlier release has only its counts. Slots are never removed, and what is spent stays so.
	slots, spent := 0, 0
	for _, page := range pages {
		for _, slot := range page.Slots {
			slots++
			if slot.State == pool.Spent || slot.State == pool.Retired {
				spent++
			}
		}
	}
	return slots < record.Counts.Total() || spent < record.Counts.Spent
}

// markDamaged stores that the ledger is not to be trusted, and then empties the values that cannot be decoded.
func (b *LedgerStore) markDamaged(ctx context.Context) error {
	terms := b.terms
	terms.Damaged = true
	if err := b.saveTerms(ctx, terms); err != nil {
		return err
	}
	for _, key := range b.unreadable {
		if key == b.prefix+termsKey {
			continue
		}
		if err := b.clearValue(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// MarkLedgerDamaged marks a pool's ledger as one that has lost changes, so that none of its items is taken to be fresh.
func (s *Store) MarkLedgerDamaged(ctx context.Context, name string) error {
	_, _, err := s.openLedgerStore(ctx, keyHash(name), func(*LedgerStore, map[int]pool.Page) bool { return true })
	return err
}
