package pool

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func reloaded(l *Ledger) *Ledger { return Load(l.Settings(), []Page{l.Page(0)}, state.PoolStatus{}) }

func TestASaltHidesKeysAndRowsAndForgetsNoSpentItem(t *testing.T) {
	now, d := time.Now(), definitionOf(false, "code-a", "code-b", "code-c")
	d.Checked = false
	l := Load(Settings{}, nil, state.PoolStatus{})
	l.Apply(now, d)
	leases, err := l.Acquire(now, 1, time.Minute, func() string { return "lease" })
	must(t, err)
	must(t, l.Release(now, leases[0].ID))
	plainDigest := l.Page(0).Slots[0].Digest

	for _, step := range []struct {
		name, salt    string
		sensitive     bool
		free, unknown int
	}{
		{"hidden", "first", true, 2, 0},
		{"shown again", "first", false, 2, 0},
		{"another salt, with keys in clear", "second", false, 2, 0},
		{"hidden again", "second", true, 2, 0},
		{"another salt, with hidden keys", "third", true, 0, 3},
	} {
		l = reloaded(l)
		d.Salt, d.KeyIsSensitive = Salt(step.salt), step.sensitive
		l.Apply(now, d)
		r, stored := l.Status(now), l.Page(0)
		if r.Counts.Free != step.free || r.Unknown != step.unknown {
			t.Errorf("%s: got %+v", step.name, r)
		}
		if strings.Contains(fmt.Sprint(stored), "code-") == step.sensitive || stored.Slots[0].Digest == plainDigest {
			t.Errorf("%s: it stores %+v", step.name, stored)
		}
	}
	if freed, err := l.Unspend(now, []string{"code-b"}, false); freed != 1 {
		t.Errorf("a hidden key freed %d (%v)", freed, err)
	}
}
