package pool

import (
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/simload/simload/internal/state"
)

func definitionOf(reuse bool, keys ...string) Definition {
	return Definition{
		Settings: Settings{Checked: true, Reuse: reuse, Opened: 1}, Keys: keys, Rows: keys, LeaseDuration: time.Minute,
	}
}

// loadDamaged loads a ledger that has lost the slot of the key "lost", and perhaps its settings.
func loadDamaged(settingsLost bool, d Definition) *Ledger {
	settings := d.Settings
	if settingsLost {
		settings = Settings{}
	}
	settings.Damaged = true
	slots := []Slot{
		{Key: "free", State: Free}, {Key: "dirty", State: Dirty}, {Key: "bad", State: Quarantined},
		{Key: "held", State: Leased, Holder: "dead.1"}, {Key: "spent", State: Spent},
	}
	for i := range slots {
		slots[i].Digest = xxhash.Sum64String(slots[i].Key)
	}
	l := Load(settings, []Page{{Slots: slots}}, state.PoolStatus{Counts: state.ItemCounts{Free: 5, Spent: 1}})
	l.ForfeitAll()
	return l
}

func TestADamagedLedgerTakesNoItemToBeFresh(t *testing.T) {
	for _, settingsLost := range []bool{false, true} {
		for reuse, want := range map[bool]state.ItemCounts{false: {Spent: 6}, true: {Dirty: 4, Quarantined: 1, Spent: 1}} {
			d := definitionOf(reuse, "free", "dirty", "bad", "held", "spent", "lost")
			l := loadDamaged(settingsLost, d)
			if got := l.Status(start); got.Counts.Total() != 6 || !got.Damaged {
				t.Errorf("settings lost: %t, reuse: %t; before Apply the record is %+v", settingsLost, reuse, got)
			}
			l.Apply(start, d)
			if got := l.Status(start); got.Counts != want || got.Unknown != want.Spent-1 || l.Settings().Damaged {
				t.Errorf("settings lost: %t, reuse: %t; got %+v, want %+v", settingsLost, reuse, got, want)
			}
		}
	}
}

func TestOnlyWhatIsPossiblySpentCanBeUnspent(t *testing.T) {
	d := definitionOf(false, "free", "dirty", "bad", "held", "spent", "lost")
	d.Checked = false
	l := loadDamaged(false, d)
	l.Apply(start, d)
	for _, keys := range [][]string{nil, {"free", "spent"}, {"free", "other"}} {
		if _, err := l.Unspend(start, keys, false); err == nil || l.Status(start).Counts.Free > 0 {
			t.Errorf("unspending %v gave %v and %+v", keys, err, l.Status(start))
		}
	}
	d.Keys = append(d.Keys, "added later")
	d.Rows = d.Keys
	l.Apply(start, d)
	if n, err := l.Unspend(start, []string{"lost", "lost"}, false); n != 1 || err != nil {
		t.Errorf("unspending one item freed %d: %v", n, err)
	}
	_, err := l.Acquire(start, 2, 0, rand.Text)
	must(t, err)
	if _, err := l.Acquire(start, 1, 0, rand.Text); !errors.Is(err, ErrExhausted) {
		t.Errorf("a third lease gave %v", err)
	}
	n, err := l.Unspend(start, nil, true)
	got := l.Status(start)
	if n != 4 || err != nil || got.Counts != (state.ItemCounts{Free: 4, Leased: 2, Spent: 1}) || got.Unknown != 0 {
		t.Errorf("unspending all freed %d (%v), and left %+v", n, err, got)
	}
}
