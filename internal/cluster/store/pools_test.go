package store

import (
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/simload/simload/internal/cluster/store/datadir"
	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

func TestABookOutlastsItsNotes(t *testing.T) {
	s, now := open(t, datadir.Folder(t.TempDir())), time.Now()
	d := pool.Definition{Settings: pool.Settings{Checks: "a", Reuse: true}}
	for n := range maxEntrySlots + 3*pool.PageSize {
		d.Keys = append(d.Keys, "\xff"+strconv.Itoa(n))
	}
	d.Rows = d.Keys
	intact := func(*LedgerStore, map[int]pool.Page) bool { return false }
	book, _, err := s.openLedgerStore(t.Context(), "p", intact)
	must(t, err)
	l := pool.Load(pool.Settings{}, nil, state.PoolStatus{})
	l.Apply(now, d)
	must(t, book.Save(t.Context(), l))
	// The first note touches many pages, and no later one touches them again.
	l.Borrow(now, "a", pool.Request{Lease: maxEntrySlots})
	for n := range journalSize + 20 {
		must(t, book.Save(t.Context(), l))
		if n%131 == 0 || n == journalSize+19 {
			var pages []pool.Page
			book, pages, err = s.openLedgerStore(t.Context(), "p", intact)
			must(t, err)
			if len(pages) != len(d.Keys)/pool.PageSize || book.Terms() != d.Settings {
				t.Fatalf("after %d saves: %d pages, and %+v", n, len(pages), book.Terms())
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
