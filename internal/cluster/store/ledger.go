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

// A ledger's keys are the keyHash of the pool's name, a dot, and one of these words; the last two are followed by a
// number. The words keep the spelling of stored format 1.
const (
	settingsKey = "terms"
	pageKey     = "page"
	journalKey  = "note"
)

const (
	// journalSize is the number of entries in the journal, which is a ring buffer.
	journalSize = 512
	// maxEntrySlots is the most slots in a journal entry. A larger change is written as whole pages.
	maxEntrySlots = 2048
	// maxEarlyPages is how many pages a save writes before they are due, so that they do not all become due at once.
	maxEarlyPages = 8
	// maxConcurrentWrites limits the writes in flight.
	maxConcurrentWrites = 32
	// maxPages is more than any real ledger has, even counting the items that were removed from its pool.
	maxPages = 1 << 18
)

var errNoSuchSlot = errors.New("it names a slot that cannot exist")

// ledgerDecoder accepts invalid UTF-8, since a quarantine reason may quote a target's response.
var ledgerDecoder, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode() // the options are valid

// journalEntry holds the slots that one save changed, by their index in the ledger.
type journalEntry struct {
	Number int               `cbor:"1,keyasint"`
	Slots  map[int]pool.Slot `cbor:"2,keyasint"`
	// Pages lists the pages that are written right after the entry, if the change is too large for Slots.
	Pages []int `cbor:"3,keyasint"`
}

// LedgerStore persists one pool's ledger, as pages of slots plus a journal of the changes since each page was written.
// A batch of items may be spread over many pages, and a journal entry stores it in one synced write. Every write is a
// compare-and-set, and opening a LedgerStore fences any earlier one for the same pool, so that its writes fail.
type LedgerStore struct {
	store     *Store
	prefix    string
	settings  pool.Settings
	revisions map[string]uint64
	nextEntry int // the number of the next journal entry
	// stalePages holds, by page, the number of the oldest journal entry that the stored page lacks.
	stalePages map[int]int
	// pendingPages are the pages that the last journal entry announced, but that had not been written when it was read.
	pendingPages []int
	unreadable   []string // the keys whose values could not be decoded
}

// Settings returns the ledger's settings as they are stored.
func (ls *LedgerStore) Settings() pool.Settings { return ls.settings }

// Status returns the pool's status. The ledger must have been saved.
func (ls *LedgerStore) Status(l *pool.Ledger, now time.Time) state.PoolStatus {
	status := l.Status(now)
	status.Saves = ls.nextEntry
	return status
}

func (ls *LedgerStore) pageKey(n int) string { return ls.prefix + pageKey + strconv.Itoa(n) }

func (ls *LedgerStore) journalKey(n int) string {
	return ls.prefix + journalKey + strconv.Itoa(n%journalSize)
}

// OpenLedger loads the ledger of the pool with the given status, and fences any earlier LedgerStore for it.
func (s *Store) OpenLedger(ctx context.Context, status state.PoolStatus) (*LedgerStore, *pool.Ledger, error) {
	ls, pages, err := s.openLedgerStore(ctx, keyHash(status.Name), status, false)
	if err != nil {
		return nil, nil, err
	}
	return ls, pool.Load(ls.settings, pages, status), nil
}

// openLedgerStore opens the ledger whose keys begin with id; one that was never written is empty. It marks the ledger
// as damaged if damaged is set, if a value is unreadable, or if it is behind status.
func (s *Store) openLedgerStore(
	ctx context.Context, id string, status state.PoolStatus, damaged bool,
) (*LedgerStore, []pool.Page, error) {
	for {
		ls, pages, err := s.readLedgerStore(ctx, id)
		if err != nil {
			return nil, nil, err
		}
		if damaged || len(ls.unreadable) > 0 || ls.isBehind(status, pages) {
			err = ls.markDamaged(ctx)
		}
		if err == nil {
			err = ls.fence(ctx, pages)
		}
		if !errors.Is(err, errConflict) {
			return ls, sortedPages(pages), err
		}
	}
}

func (s *Store) readLedgerStore(ctx context.Context, id string) (*LedgerStore, map[int]pool.Page, error) {
	prefix := s.ledgers.prefix + id + "."
	ls := &LedgerStore{store: s, prefix: prefix, revisions: map[string]uint64{}, stalePages: map[int]int{}}
	pages := map[int]pool.Page{}
	return ls, pages, s.ledgers.each(ctx, ls.prefix+"*", func(m *message) error {
		ls.revisions[m.Subject] = m.Sequence
		if err := ls.replay(pages, m); err != nil {
			ls.unreadable = append(ls.unreadable, m.Subject)
		}
		return nil
	})
}

// sortedPages omits the empty pages that fencing may have written.
func sortedPages(pages map[int]pool.Page) []pool.Page {
	sorted := slices.SortedFunc(maps.Values(pages), func(a, b pool.Page) int { return a.Number - b.Number })
	return slices.DeleteFunc(sorted, func(p pool.Page) bool { return len(p.Slots) == 0 })
}

// fence makes another LedgerStore's next write fail, by rewriting the due pages, a journal entry and the settings.
func (ls *LedgerStore) fence(ctx context.Context, pages map[int]pool.Page) error {
	duePages := ls.pendingPages
	for page, oldest := range ls.stalePages {
		if ls.nextEntry-oldest >= journalSize/2 && !slices.Contains(ls.pendingPages, page) {
			duePages = append(duePages, page)
		}
	}
	unchanged := func(n int) pool.Page { return pool.Page{Number: n, Slots: pages[n].Slots} }
	if err := ls.savePages(ctx, unchanged, duePages); err != nil {
		return err
	}
	if err := ls.saveEntry(ctx, journalEntry{Number: ls.nextEntry}); err != nil {
		return err
	}
	return ls.saveSettings(ctx, ls.settings)
}

// replay applies a stored value to pages and to the LedgerStore. Values must come in the order of writing.
func (ls *LedgerStore) replay(pages map[int]pool.Page, m *message) error {
	data, err := unpack(m.Header, m.Data)
	if err != nil || len(data) == 0 { // clearValues writes empty values
		return err
	}
	switch kind := strings.TrimPrefix(m.Subject, ls.prefix); {
	case kind == settingsKey:
		return ledgerDecoder.Unmarshal(data, &ls.settings)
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
		delete(ls.stalePages, page.Number)
		ls.pendingPages = slices.DeleteFunc(ls.pendingPages, func(n int) bool { return n == page.Number })
		return nil
	}
	var entry journalEntry
	if err := ledgerDecoder.Unmarshal(data, &entry); err != nil {
		return err
	}
	for i, slot := range entry.Slots {
		number, index := i/pool.PageSize, i%pool.PageSize
		if i < 0 || number > maxPages || !slot.Valid() {
			return errNoSuchSlot
		}
		slots := pages[number].Slots
		slots = append(slots, make([]pool.Slot, max(0, index+1-len(slots)))...)
		slots[index] = slot
		pages[number] = pool.Page{Number: number, Slots: slots}
		ls.markStale(number, entry.Number)
	}
	ls.nextEntry, ls.pendingPages = entry.Number+1, entry.Pages
	return nil
}

func (ls *LedgerStore) markStale(page, entry int) {
	if _, already := ls.stalePages[page]; !already {
		ls.stalePages[page] = entry
	}
}

// Save stores a ledger's changes. The settings are written last, so that an interrupted edit of the pool is repeated.
// After an error, the LedgerStore must be opened again.
func (ls *LedgerStore) Save(ctx context.Context, l *pool.Ledger) (err error) {
	if changed := l.TakeChanges(); len(changed) > 0 {
		err = ls.saveSlots(ctx, l, changed)
	}
	if err == nil && ls.startsHidingSecrets(l.Settings()) {
		err = ls.dropPlaintext(ctx, l)
	}
	if err == nil && l.Settings() != ls.settings {
		err = ls.saveSettings(ctx, l.Settings())
	}
	return err
}

// startsHidingSecrets reports whether new settings hide values that the ledger has so far stored in plaintext.
func (ls *LedgerStore) startsHidingSecrets(next pool.Settings) bool {
	wasUsed := ls.settings != pool.Settings{}
	return wasUsed && (ls.settings.SaltID == "" && next.SaltID != "" || !ls.settings.KeyIsSensitive && next.KeyIsSensitive)
}

// dropPlaintext rewrites every page, and then clears the journal entries, which the pages no longer need.
func (ls *LedgerStore) dropPlaintext(ctx context.Context, l *pool.Ledger) error {
	if err := ls.store.marks.RequestScrub(); err != nil {
		return err
	}
	pages := make([]int, l.PageCount())
	for n := range pages {
		pages[n] = n
	}
	if err := ls.savePages(ctx, l.Page, pages); err != nil {
		return err
	}
	if err := ls.saveEntry(ctx, journalEntry{Number: ls.nextEntry}); err != nil {
		return err
	}
	var older []string
	for n := max(ls.nextEntry-journalSize, 0); n < ls.nextEntry-1; n++ {
		older = append(older, ls.journalKey(n))
	}
	return ls.clearValues(ctx, older)
}

// clearValues replaces values by empty ones, which replay skips.
func (ls *LedgerStore) clearValues(ctx context.Context, keys []string) error {
	for _, key := range keys {
		newRevision, _, err := ls.store.ledgers.compareAndSwap(ctx, nats.NewMsg(key), ls.revisions[key])
		if err != nil {
			return err
		}
		ls.revisions[key] = newRevision
	}
	return nil
}

func (ls *LedgerStore) saveSettings(ctx context.Context, settings pool.Settings) error {
	key := ls.prefix + settingsKey
	newRevision, err := putLedgerValue(ctx, ls, key, settings)
	if err == nil {
		ls.settings, ls.revisions[key] = settings, newRevision
	}
	return err
}

func (ls *LedgerStore) saveEntry(ctx context.Context, entry journalEntry) error {
	key := ls.journalKey(entry.Number)
	newRevision, err := putLedgerValue(ctx, ls, key, entry)
	if err == nil {
		ls.nextEntry, ls.revisions[key] = entry.Number+1, newRevision
	}
	return err
}

func (ls *LedgerStore) saveSlots(ctx context.Context, l *pool.Ledger, changed []int) (err error) {
	if err := ls.savePages(ctx, l.Page, ls.duePages()); err != nil {
		return err
	}
	// The entry is written even if it has no slots, because that write is what detects a second writer.
	entry, wholePages := journalEntry{Number: ls.nextEntry, Slots: map[int]pool.Slot{}}, map[int]bool{}
	for _, i := range changed {
		if page := i / pool.PageSize; len(changed) > maxEntrySlots {
			wholePages[page] = true
		} else {
			entry.Slots[i] = l.Page(page).Slots[i%pool.PageSize]
			ls.markStale(page, entry.Number)
		}
	}
	entry.Pages = slices.Collect(maps.Keys(wholePages))
	if err := ls.saveEntry(ctx, entry); err != nil {
		return err
	}
	return ls.savePages(ctx, l.Page, entry.Pages)
}

// duePages returns the pages that need the journal entry about to be overwritten, and a few that need old entries.
func (ls *LedgerStore) duePages() (pages []int) {
	for page, oldest := range ls.stalePages {
		if age := ls.nextEntry - oldest; age >= journalSize || age >= journalSize/2 && len(pages) < maxEarlyPages {
			pages = append(pages, page)
		}
	}
	return pages
}

func (ls *LedgerStore) savePages(ctx context.Context, content func(int) pool.Page, pages []int) error {
	newRevision := make([]uint64, len(pages))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentWrites)
	for i, page := range pages {
		group.Go(func() (err error) {
			newRevision[i], err = putLedgerValue(ctx, ls, ls.pageKey(page), content(page))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, page := range pages {
		ls.revisions[ls.pageKey(page)] = newRevision[i]
		delete(ls.stalePages, page)
	}
	return nil
}

// putLedgerValue writes a value by compare-and-set, and returns its new revision.
func putLedgerValue[V pool.Page | pool.Settings | journalEntry](
	ctx context.Context, ls *LedgerStore, key string, value V,
) (revision uint64, err error) {
	data, err := cbor.Marshal(value)
	if err == nil {
		revision, _, err = ls.store.ledgers.compareAndSwap(ctx, pack(key, data), ls.revisions[key])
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
	ls, pages, err := s.readLedgerStore(ctx, keyHash(name))
	if err != nil {
		return nil, err
	}
	return pool.QuarantinedItems(ls.settings, sortedPages(pages)), nil
}

// isBehind reports whether the ledger is older than a status, which proves lost changes: a status is written last.
func (ls *LedgerStore) isBehind(status state.PoolStatus, pages map[int]pool.Page) bool {
	if status.Saves > 0 {
		return ls.nextEntry < status.Saves
	}
	// An earlier release's status has only counts. Slots are never removed, and spent items stay spent.
	slots, spent := 0, 0
	for _, page := range pages {
		for _, slot := range page.Slots {
			slots++
			if slot.State == pool.Spent || slot.State == pool.Retired {
				spent++
			}
		}
	}
	return slots < status.Counts.Total() || spent < status.Counts.Spent
}

// markDamaged stores that the ledger cannot be trusted, and then clears the values that cannot be decoded.
func (ls *LedgerStore) markDamaged(ctx context.Context) error {
	settings := ls.settings
	settings.Damaged = true
	if err := ls.saveSettings(ctx, settings); err != nil {
		return err
	}
	isSettings := func(key string) bool { return key == ls.prefix+settingsKey }
	return ls.clearValues(ctx, slices.DeleteFunc(ls.unreadable, isSettings))
}

// MarkLedgerDamaged records that a pool's ledger has lost changes, so that none of its items is assumed to be unused.
func (s *Store) MarkLedgerDamaged(ctx context.Context, name string) error {
	_, _, err := s.openLedgerStore(ctx, keyHash(name), state.PoolStatus{}, true)
	return err
}
