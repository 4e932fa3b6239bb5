package pool

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/state"
)

var anyKeys = []string{"a", "b", "a.b *>", "é\x00\n", "\xff", " "}

// fact is what is true of a key, whatever the ledger believes.
type fact struct {
	// row is empty while the key is not in the pool.
	row                       string
	healthy, spent, condemned bool
	holding                   *holding
}

// holding is one grant. It is kept after it has ended, to be tried again.
type holding struct {
	key, holder string
	ticket      Ticket
	// expires is set for an outside lease, whose id is the holder.
	expires                time.Time
	restoring, once, stale bool
}

// world drives a ledger and keeps the facts beside it.
type world struct {
	ledger     *Ledger
	now        time.Time
	definition Definition
	stored     []Slot
	facts      map[string]*fact
	keyOf      map[string]string
	holdings   []*holding
	ids        int
}

func (w *world) edit(t *rapid.T) {
	old, d := w.definition, Definition{Settings: w.definition.Settings, LeaseDuration: time.Minute}
	if rapid.IntRange(0, 3).Draw(t, "new settings") == 0 || old.LeaseDuration == 0 {
		d.Checked, d.Reuse = rapid.IntRange(0, 4).Draw(t, "checked") < 4, rapid.IntRange(0, 4).Draw(t, "reuse") < 4
		d.Checks, d.Opened = fmt.Sprint(d.Checked, rapid.Bool().Draw(t, "checks")), rapid.IntRange(1, 2).Draw(t, "opened")
	}
	recheck := d.Checks != old.Checks || d.Opened != old.Opened
	for n, key := range anyKeys {
		f, row := w.facts[key], ""
		if version := rapid.SampledFrom([]int{1, 1, 1, 2, 0}).Draw(t, "row"); version > 0 {
			row = fmt.Sprintf(`{"n":%d,"v":%d}`, n, version)
			d.Keys, d.Rows, w.keyOf[row] = append(d.Keys, key), append(d.Rows, row), key
		}
		if row != f.row || recheck {
			f.healthy, f.condemned = false, f.condemned && row == f.row
			if f.holding != nil {
				f.holding.stale = true
			}
		}
		f.row = row
	}
	w.definition = d
	w.ledger.Apply(w.now, d)
}

func (w *world) granted(t *rapid.T, row string, h *holding) {
	h.key, h.once = w.keyOf[row], !w.definition.Reuse
	switch f := w.facts[h.key]; {
	case f.holding != nil:
		t.Fatalf("%q has two holders", h.key)
	case f.row != row:
		t.Fatalf("%s was granted, but the pool has %q", row, f.row)
	case f.spent || f.condemned:
		t.Fatalf("%q was granted, though spent or quarantined", h.key)
	case !h.restoring && !f.healthy && w.definition.Checked:
		t.Fatalf("%q was leased with no healthy verdict since its last use", h.key)
	default:
		f.holding, w.holdings = h, append(w.holdings, h)
	}
}

func (w *world) ended(h *holding, outcome Outcome) {
	f := w.facts[h.key]
	f.holding = nil
	switch {
	case h.restoring:
		f.healthy, f.condemned = outcome == Healthy && !h.stale, outcome == Unhealthy && !h.stale
	case outcome != Unused:
		f.healthy, f.spent = false, h.once || !w.definition.Reuse
	}
}

func (w *world) endIf(lost func(*holding) bool) {
	for _, f := range w.facts {
		if f.holding != nil && lost(f.holding) {
			w.ended(f.holding, Used)
		}
	}
}

func (w *world) borrow(t *rapid.T) {
	holder, few := rapid.SampledFrom([]string{"x", "y"}).Draw(t, "holder"), rapid.IntRange(0, 3)
	reply := w.ledger.Borrow(w.now, holder, Request{
		Lease: few.Draw(t, "lease"), Restore: few.Draw(t, "restore"), Waiting: 3, Revision: math.MaxInt,
	})
	for n, g := range slices.Concat(reply.Leased, reply.Restore) {
		w.granted(t, g.Item, &holding{holder: holder, ticket: g.Ticket, restoring: n >= len(reply.Leased)})
	}
}

func (w *world) acquire(t *rapid.T) {
	count, free := rapid.IntRange(1, 3).Draw(t, "count"), w.counts().Free
	leases, err := w.ledger.Acquire(w.now, count, 0, func() string { w.ids++; return strconv.Itoa(w.ids) })
	if free < count && (!errors.Is(err, ErrExhausted) || leases != nil) || free >= count && len(leases) != count {
		t.Fatalf("asking for %d of %d gave %d: %v", count, free, len(leases), err)
	}
	for _, lease := range leases {
		w.granted(t, string(lease.Item), &holding{holder: lease.ID, expires: w.now.Add(time.Minute)})
	}
}

// giveBack returns, renews or releases a recent grant, whether or not it has ended.
func (w *world) giveBack(t *rapid.T) {
	if len(w.holdings) == 0 {
		t.Skip("nothing was granted")
	}
	h := w.holdings[len(w.holdings)-rapid.IntRange(1, min(8, len(w.holdings))).Draw(t, "grant")]
	live, outcome := w.facts[h.key].holding == h, Used
	var err error
	switch {
	case h.expires.IsZero():
		outcomes := []Outcome{Used, Unused}
		if h.restoring {
			outcomes = []Outcome{Healthy, Healthy, Healthy, Unhealthy, Inconclusive}
		}
		outcome = rapid.SampledFrom(outcomes).Draw(t, "outcome")
		w.ledger.Borrow(w.now, h.holder, Request{Returns: []Return{{Ticket: h.ticket, Outcome: outcome}}})
	case rapid.Bool().Draw(t, "renew"):
		_, err = w.ledger.Renew(w.now, h.holder, 0)
		if err == nil && live {
			h.expires = w.now.Add(time.Minute)
			return
		}
	default:
		err = w.ledger.Release(w.now, h.holder)
	}
	if !h.expires.IsZero() && errors.Is(err, ErrNoLease) == live {
		t.Fatalf("a lease (live: %v) got the answer %v", live, err)
	}
	if live {
		w.ended(h, outcome)
	} else if len(w.ledger.TakeChanges()) > 0 {
		t.Fatal("a grant that had ended changed the ledger")
	}
}

func (w *world) restore(t *rapid.T) {
	all := rapid.Bool().Draw(t, "all")
	if _, err := w.ledger.Restore(w.now, nil, all); err != nil {
		t.Fatal(err)
	}
	for _, f := range w.facts {
		f.healthy, f.condemned = f.healthy && (!all || f.holding != nil), false
	}
}

func (w *world) wait(t *rapid.T) {
	w.now = w.now.Add(time.Duration(rapid.IntRange(1, 3).Draw(t, "wait")) * 20 * time.Second)
	w.ledger.Advance(w.now, Conditions{Running: true})
	w.endIf(func(h *holding) bool { return !h.expires.IsZero() && !h.expires.After(w.now) })
}

func (w *world) forfeit(*rapid.T) {
	w.ledger.forfeitIf(w.now, func(holder string) bool { return holder == "x" })
	w.endIf(func(h *holding) bool { return h.holder == "x" })
}

func (w *world) crash(*rapid.T) {
	w.ledger = Load(w.ledger.Settings(), []Page{{Slots: w.stored}}, state.PoolStatus{})
	w.ledger.ForfeitAll()
	w.ledger.Apply(w.now, w.definition)
	w.endIf(func(h *holding) bool { return h.expires.IsZero() })
}

func (w *world) counts() (n state.ItemCounts) {
	for _, f := range w.facts {
		switch {
		case f.holding != nil && f.holding.restoring:
			n.Restoring++
		case f.holding != nil:
			n.Leased++
		case f.row == "":
		case f.spent:
			n.Spent++
		case f.condemned:
			n.Quarantined++
		case f.healthy || !w.definition.Checked:
			n.Free++
		default:
			n.Dirty++
		}
	}
	return n
}

func (w *world) check(t *rapid.T) {
	for _, i := range w.ledger.TakeChanges() {
		w.stored = append(w.stored, make([]Slot, max(0, i+1-len(w.stored)))...)
		w.stored[i] = w.ledger.slots[i]
	}
	if !slices.Equal(w.stored, w.ledger.slots) {
		t.Fatal("a slot changed and was not marked")
	}
	if got, want := w.ledger.Status(w.now).Counts, w.counts(); got != want {
		t.Fatalf("the ledger counts %+v, and the facts are %+v", got, want)
	}
}

func TestLedgerAgreesWithTheFacts(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.steps": "80"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			must(t, f.Value.Set(value))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		w := &world{
			ledger: Load(Settings{}, nil, state.PoolStatus{}), now: start, facts: map[string]*fact{}, keyOf: map[string]string{},
		}
		for _, key := range anyKeys {
			w.facts[key] = &fact{}
		}
		w.edit(t)
		t.Repeat(map[string]func(*rapid.T){
			"": w.check, "edit": w.edit, "borrow": w.borrow, "borrow more": w.borrow, "acquire": w.acquire,
			"give back": w.giveBack, "give more back": w.giveBack, "give yet more back": w.giveBack,
			"restore": w.restore, "wait": w.wait, "forfeit": w.forfeit, "crash": w.crash,
		})
	})
}
