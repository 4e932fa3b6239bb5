package planner_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/simload/simload/internal/planner"
)

// poolOf takes rows, each keyed by its first letter.
func poolOf(hidden bool, rows ...string) planner.Pool {
	var keys []string
	for _, row := range rows {
		keys = append(keys, "key-"+row[:1])
	}
	return planner.Pool{Items: planner.NewItems(keys, rows, hidden), Peak: 2}
}

func TestPoolPlans(t *testing.T) {
	abc := poolOf(false, "a", "b", "c")
	checked := abc
	checked.Definitions = map[string][]planner.Setting{"action.login": {setting("path", `"/in"`)}}
	for _, c := range []struct {
		name    string
		want    *planner.Pool
		current *planner.CurrentPool
		action  planner.Action
		text    string
	}{
		{"new", &abc, nil, planner.Create, "+ pool.p 3 items"},
		{"reordered", new(poolOf(false, "c", "a", "b")), &planner.CurrentPool{Applied: abc}, "", "No changes."},
		{"items", new(poolOf(false, "a", "b2", "d", "e", "f", "g")), &planner.CurrentPool{Applied: abc}, planner.Update,
			`+ 4 items "key-d", "key-e", "key-f", … ~ 1 item "key-b" (a held item changes when it is given back) - 1 item ` +
				`"key-c" (a held item leaves when it is given back)`},
		{"key made sensitive", new(poolOf(true, "a", "b")), &planner.CurrentPool{Applied: abc}, planner.Update,
			"2 items - 1 item (sensitive)"},
		{"checks", &checked, &planner.CurrentPool{Applied: abc}, planner.Update,
			"+ action.login (from each item's next check)"},
		{"reopened", &abc, &planner.CurrentPool{Applied: abc, Closed: true, Spent: 1}, planner.Create,
			"Its ledger still holds: 1 spent."},
		{"short", &abc, &planner.CurrentPool{Applied: abc, Quarantined: 2}, "",
			"has at most 1 item to lease (2 quarantined), and its populations need 2"},
		{"deleted", nil, &planner.CurrentPool{Applied: abc, Leased: 2}, planner.Delete, "2 leased: given back and restored"},
		{"closed", nil, &planner.CurrentPool{Applied: abc, Closed: true, Dirty: 1}, "",
			"not all of its items are restored: 1 dirty."},
	} {
		t.Run(c.name, func(t *testing.T) {
			var d planner.Desired
			var current planner.Current
			if c.want != nil {
				d.Pools = map[string]planner.Pool{"p": *c.want}
			}
			if c.current != nil {
				current.Pools = map[string]planner.CurrentPool{"p": *c.current}
			}
			plan := planner.Diff(d, current, now)
			var action planner.Action
			for _, change := range plan.Changes {
				if change.Address == "pool.p" {
					action = change.Action
				}
			}
			if text := plan.Text(false); action != c.action ||
				!strings.Contains(strings.Join(strings.Fields(text), " "), c.text) {
				t.Errorf("got %q:\n%s\nwant %q with %s", action, text, c.action, c.text)
			}
		})
	}
}

func TestStoredPoolHoldsNoSensitiveKey(t *testing.T) {
	stored, err := json.Marshal(poolOf(true, "a password"))
	if err != nil || strings.Contains(string(stored), "key-a") || strings.Contains(string(stored), "password") {
		t.Errorf("%s, %v", stored, err)
	}
}

func TestTargetsAndPools(t *testing.T) {
	using := func(pool string) planner.Simulation {
		return planner.Simulation{
			Pools: []string{pool}, Populations: map[string]planner.Population{"u": {Model: planner.Clients, Pool: pool}},
		}
	}
	pool := poolOf(false, "a", "b")
	files := planner.Desired{
		Simulations: map[string]planner.Simulation{"s": using("q")}, Pools: map[string]planner.Pool{
			"p": pool, "q": pool, "r": pool,
		},
	}
	current := planner.Current{
		Simulations: map[string]planner.CurrentRun{"s": {Applied: using("p"), Phase: "running"}},
		Pools:       map[string]planner.CurrentPool{"p": {Applied: pool}},
	}
	for _, c := range []struct {
		d          planner.Desired
		only, want string
	}{
		{files, "pool.r", "create pool.r"},
		{files, "simulation.s", "create pool.q, update simulation.s, replace simulation.s.population.u"},
		{planner.Desired{}, "simulation.s", "delete simulation.s, delete simulation.s.population.u"},
		{planner.Desired{}, "pool.p",
			"pool.p is in use by simulation.s, which -target leaves running. Add -target simulation.s"},
	} {
		c.d.Only = []string{c.only}
		var changes []string
		for _, change := range planner.Diff(c.d, current, now).Changes {
			changes = append(changes, string(change.Action)+" "+change.Address)
		}
		got := strings.Join(changes, ", ")
		if err := c.d.Validate(current); err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("-target %s: got %s, want %s", c.only, got, c.want)
		}
	}
}
