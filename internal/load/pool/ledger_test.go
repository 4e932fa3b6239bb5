package pool

import (
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

var start = time.Unix(1_700_000_000, 0)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// filled returns a ledger whose keys and rows are the numbers below size.
func filled(size int, checked bool) *Ledger {
	d := Definition{Settings: Settings{Checked: checked, Reuse: true}, LeaseDuration: time.Minute}
	for n := range size {
		d.Keys = append(d.Keys, strconv.Itoa(n))
	}
	d.Rows = d.Keys
	l := Load(Settings{}, nil, state.PoolStatus{})
	l.Apply(start, d)
	return l
}

func giveBack(l *Ledger, now time.Time, grants []Grant, r Return) {
	for _, g := range grants {
		r.Ticket = g.Ticket
		l.Borrow(now, "a", Request{Returns: []Return{r}})
	}
}

func TestItemsGoRoundInOrder(t *testing.T) {
	l, order := filled(3, false), ""
	for range 7 {
		grants := l.Borrow(start, "a", Request{Lease: 1}).Leased
		order += grants[0].Item
		giveBack(l, start, grants, Return{Outcome: Used})
	}
	l = Load(l.Settings(), []Page{l.Page(0)}, state.PoolStatus{})
	if next := l.queues.first(Free); order != "0120120" || next != 1 {
		t.Errorf("the order was %s, and after loading comes %d", order, next)
	}
}

func TestOnlyChangedSlotsAreStored(t *testing.T) {
	l := filled(3*PageSize+1, false)
	all := l.TakeChanges()
	gapped := Load(l.Settings(), []Page{l.Page(3), l.Page(0)}, state.PoolStatus{})
	if free := gapped.Status(start).Counts.Free; len(all) != 3*PageSize+1 || free != PageSize+1 {
		t.Errorf("%d slots changed, and the first and last page have %d items", len(all), free)
	}
	l.Borrow(start, "a", Request{Lease: 2})
	if changed := l.TakeChanges(); !slices.Equal(changed, []int{0, 1}) {
		t.Errorf("the slots %v changed", changed)
	}
}

func TestCachedItemsCountAsFree(t *testing.T) {
	l := filled(10, false)
	for _, step := range []struct {
		request Request
		leased  int
	}{{Request{Lease: 6, Waiting: 2}, 2}, {Request{Cached: 1}, 5}, {Request{Cached: 1, Lease: 9, Waiting: 1}, 6}} {
		l.Borrow(start, "a", step.request)
		if r := l.Status(start); r.Counts != (state.ItemCounts{Leased: step.leased, Free: 10 - step.leased}) || !r.Busy {
			t.Errorf("after %+v: %+v", step.request, r)
		}
	}
}

func TestWhenRestoringGoesOn(t *testing.T) {
	late := giveUpAfter
	for name, c := range map[string]struct {
		Conditions
		after time.Duration
		want  bool
	}{
		"at first":            {Conditions{}, late - 1, true},
		"with no verdict":     {Conditions{}, late, false},
		"for a starting run":  {Conditions{Needed: true}, late, false},
		"for a running one":   {Conditions{Needed: true, Running: true}, time.Hour, true},
		"under a halt":        {Conditions{Halted: true}, 0, false},
		"closed":              {Conditions{CloseBy: start.Add(time.Second)}, 0, true},
		"closed for too long": {Conditions{CloseBy: start.Add(time.Second)}, time.Second, false},
	} {
		l, now := filled(2, true), start.Add(c.after)
		l.Advance(start, c.Conditions)
		giveBack(l, start, l.Borrow(start, "a", Request{Restore: 1}).Restore, Return{
			Outcome: Inconclusive, Reason: "refused",
		})
		l.Advance(now, c.Conditions)
		r := l.Status(now)
		if granted := len(l.Borrow(now, "a", Request{Restore: 1}).Restore) > 0; granted != c.want || r.Busy != c.want ||
			r.Counts.Dirty != 2 {
			t.Errorf("%s: granted is %v, with %+v", name, granted, r)
		}
	}
}

func TestRestoringStartsAgain(t *testing.T) {
	l, now := filled(3, true), start.Add(time.Hour)
	grants := l.Borrow(start, "a", Request{Restore: 2}).Restore
	giveBack(l, start, grants[:1], Return{Outcome: Inconclusive, Reason: "refused"})
	if r := l.Status(now); !r.Busy || r.Problem != "refused" {
		t.Errorf("while a check is under way: %+v", r)
	}
	giveBack(l, now, grants[1:], Return{Outcome: Unhealthy, Reason: "banned", Fixed: []string{"card"}})
	if r := l.Status(now); !r.Busy || r.Problem != "" || r.Fixes["card"] != 1 {
		t.Errorf("after a late verdict: %+v", r)
	}
	pages := []Page{l.Page(0)}
	if got := slices.Concat(QuarantinedItems(Settings{}, pages), QuarantinedItems(Settings{KeyIsSensitive: true},
		pages)); !slices.Equal(got, []QuarantinedItem{{"1", "banned"}, {"(sensitive)", "banned"}}) {
		t.Errorf("quarantined: %v", got)
	}
	now = now.Add(time.Hour)
	if _, err := l.Restore(now, []string{"1", "9"}, false); !errors.Is(err, ErrNoItem) || l.Status(now).Busy {
		t.Errorf("an unknown key: %v", err)
	}
	if n, err := l.Restore(now, []string{"1", "1"}, false); n != 1 || err != nil || !l.Status(now).Busy {
		t.Errorf("restored %d: %v", n, err)
	}
}

func TestOutsideLeasesUnderAHaltAndAClosing(t *testing.T) {
	l := filled(3, false)
	leases, err := l.Acquire(start, 2, 0, rand.Text)
	must(t, err)
	if _, err := l.Acquire(start, 2, 0, rand.Text); !errors.Is(err, ErrExhausted) ||
		!strings.Contains(err.Error(), "1 free, 2 leased") {
		t.Errorf("too many: %v", err)
	}
	if err := l.Release(start.Add(time.Minute), leases[0].ID); !errors.Is(err, ErrNoLease) {
		t.Errorf("a late release: %v", err)
	}
	l.Advance(start, Conditions{Halted: true})
	if _, err := l.Acquire(start, 1, 0, rand.Text); !errors.Is(err, ErrHalted) {
		t.Errorf("under a halt: %v", err)
	}
	must(t, l.Release(start, leases[0].ID))
	l.Advance(start, Conditions{CloseBy: start.Add(time.Minute)})
	if _, err := l.Acquire(start, 1, 0, rand.Text); !errors.Is(err, ErrClosed) || l.HasLease(leases[1].ID) {
		t.Errorf("closed: %v", err)
	}
	if reply := l.Borrow(start, "a", Request{Lease: 1}); reply.Leased != nil {
		t.Errorf("a closed pool lent %v", reply.Leased)
	}
}

// BenchmarkLoad applies a pool to an empty ledger.
func BenchmarkLoad(b *testing.B) {
	for _, size := range []int{100_000, 1_000_000} {
		b.Run(strconv.Itoa(size), func(b *testing.B) {
			for b.Loop() {
				filled(size, true)
			}
		})
	}
}

func TestAnAgentOnOldChecksRestoresNothing(t *testing.T) {
	l := Load(Settings{}, nil, state.PoolStatus{})
	for revision, checks := range []string{"old", "new"} {
		l.Apply(start, Definition{
			Settings: Settings{Checks: checks, Checked: true}, Revision: revision + 1, Keys: []string{"a"}, Rows: []string{"{}"},
		})
	}
	for _, c := range []struct{ revision, want int }{{1, 0}, {2, 1}} {
		if got := len(l.Borrow(start, "a", Request{Restore: 1, Revision: c.revision}).Restore); got != c.want {
			t.Errorf("an agent on revision %d got %d items, want %d", c.revision, got, c.want)
		}
	}
}

func TestAnotherKeyColumnKeepsItemsSpent(t *testing.T) {
	d := Definition{Keys: []string{"1", "2", "3"}, Rows: []string{"1,a", "2,b", "3,c"}}
	l := Load(Settings{}, nil, state.PoolStatus{})
	l.Apply(start, d)
	grants := l.Borrow(start, "a", Request{Lease: 2}).Leased
	giveBack(l, start, grants[:1], Return{Outcome: Used})
	d.Keys = []string{"a", "b", "c"}
	l.Apply(start, d)
	if left := l.Borrow(start, "a", Request{Lease: 3}).Leased; len(left) != 1 || left[0].Item != "3,c" {
		t.Errorf("with one item used and one held, got %+v", left)
	}
}
