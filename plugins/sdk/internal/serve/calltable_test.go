package serve

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestCallTableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var table callTable
	model := map[uint64]*Call{}
	for range 3000 {
		id, client := random.Uint64N(4)<<54|random.Uint64N(100), random.Uint64N(200)
		if table.find(id) != model[id] {
			t.Fatalf("call %x is %v, want %v", id, table.find(id), model[id])
		}
		if c := model[id]; c != nil {
			table.remove(c)
			delete(model, id)
		} else {
			model[id] = &Call{id: id, client: random.Uint64N(200)}
			table.add(model[id])
		}
		want := slices.DeleteFunc(slices.Collect(maps.Values(model)), func(c *Call) bool { return c.client != client })
		got := slices.Collect(table.ofClient(client))
		if len(got) != len(want) || slices.ContainsFunc(want, func(c *Call) bool { return !slices.Contains(got, c) }) {
			t.Fatalf("client %d has %d calls, want %d", client, len(got), len(want))
		}
		if all := slices.Collect(table.all); len(all) != len(model) || table.count != len(model) {
			t.Fatalf("%d calls are listed and %d counted, want %d", len(all), table.count, len(model))
		}
	}
}

func TestDeadlinesGiveEachDueCallOnce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	d := deadlines{epoch: time.Now(), expire: func() {}}
	d.add(&Call{}, time.Hour, math.MaxInt64) // it must not overflow
	defer d.timer.Stop()
	var waiting []*Call
	for now := time.Duration(0); now < 2000*time.Hour; now += time.Hour {
		waiting = append(waiting, &Call{})
		d.add(waiting[len(waiting)-1], now, time.Duration(random.IntN(100))*time.Hour)
		if i := random.IntN(2 * len(waiting)); i < len(waiting) {
			d.remove(waiting[i])
			waiting = slices.Delete(waiting, i, i+1)
		}
		for d.armedFor <= now {
			c := d.pop(d.epoch.Add(now))
			if c == nil {
				break
			}
			i := slices.Index(waiting, c)
			if i < 0 || c.due != now {
				t.Fatalf("at %v came a call that is due at %v, or was removed", now, c.due)
			}
			waiting = slices.Delete(waiting, i, i+1)
		}
		if slices.ContainsFunc(waiting, func(c *Call) bool { return c.due <= now }) {
			t.Fatalf("at %v a call is overdue", now)
		}
	}
}
