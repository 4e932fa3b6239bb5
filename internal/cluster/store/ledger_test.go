package store

import (
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/fuzztest"
)

func TestALedgerSurvivesJournalWraparound(t *testing.T) {
	skipIfShort(t)
	s, now := open(t, datadir.Folder(t.TempDir())), time.Now()
	d := pool.Definition{Settings: pool.Settings{Checks: "a", Reuse: true}}
	for n := range maxEntrySlots + 3*pool.PageSize {
		d.Keys = append(d.Keys, "\xff"+strconv.Itoa(n))
	}
	d.Rows = d.Keys
	stored, _, err := s.openLedgerStore(t.Context(), "p", state.PoolStatus{}, false)
	must(t, err)
	l := pool.Load(pool.Settings{}, nil, state.PoolStatus{})
	l.Apply(now, d)
	must(t, stored.Save(t.Context(), l))
	// The first journal entry touches many pages, and no later one touches them again.
	l.Borrow(now, "a", pool.Request{Lease: maxEntrySlots})
	for n := range journalSize + 20 {
		must(t, stored.Save(t.Context(), l))
		if n%131 == 0 || n == journalSize+19 {
			var pages []pool.Page
			stored, pages, err = s.openLedgerStore(t.Context(), "p", state.PoolStatus{}, false)
			must(t, err)
			if len(pages) != len(d.Keys)/pool.PageSize || stored.Settings() != d.Settings {
				t.Fatalf("after %d saves: %d pages, and %+v", n, len(pages), stored.Settings())
			}
			for _, page := range pages {
				if !reflect.DeepEqual(page, l.Page(page.Number)) {
					t.Fatalf("after %d saves, page %d is not what was saved", n, page.Number)
				}
			}
		}
		l.Borrow(now, "a", pool.Request{Lease: 1})
	}
}

// FuzzLedger decodes the input as a page and as a journal entry. Each is rejected, or gives a ledger with its slots.
func FuzzLedger(f *testing.F) {
	leased := pool.Slot{Key: "a", State: pool.Leased, Epoch: 3, Holder: "agent", Expires: 9}
	page, _ := cbor.Marshal(pool.Page{Number: 1, Slots: []pool.Slot{leased, {Key: "b", State: pool.Free}}})
	changes, _ := cbor.Marshal(map[string]any{"Slots": map[int]pool.Slot{3: leased}})
	fuzztest.Run(f, 4000, [][]byte{page, changes}, func(t *testing.T, data []byte) {
		for _, key := range []string{pageKey, journalKey} {
			b, pages := &LedgerStore{revisions: map[string]uint64{}, stalePages: map[int]int{}}, map[int]pool.Page{}
			if b.replay(pages, &message{Subject: key, Data: data}) != nil {
				continue
			}
			stored := sortedPages(pages)
			if len(stored) > 0 && stored[len(stored)-1].Number > 10 {
				continue // valid, but slow to allocate
			}
			ledger := pool.Load(b.settings, stored, state.PoolStatus{})
			for _, p := range stored {
				if got := ledger.Page(p.Number).Slots; len(got) < len(p.Slots) || got[0].Key != p.Slots[0].Key {
					t.Fatalf("page %d is %+v, and was stored as %+v", p.Number, got, p.Slots)
				}
			}
		}
	})
}
