package compile_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestSizesOfASimulation(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles thousands of populations")
	}
	var actions, calls string
	for i := range 50 {
		actions += fmt.Sprintf("action \"http_request\" \"a%d\" { path = \"/\" }\n", i)
		calls += fmt.Sprintf("action.a%d, ", i)
	}
	for _, c := range []struct {
		simulations, populations int
		load, calls, want        string
	}{
		{1, 1, "clients = 2000000", "action.a0", ""},
		{1, 1, "clients = 2000001", "action.a0", "from 0 to 2000000"},
		{1, 100, "arrivals = 1", calls, ""},
		{1, 101, "arrivals = 1", calls,
			"has 5050 series, one for each action of each population on each route, and the limit is 5000"},
		{1, 10_001, "arrivals = 1", "action.a0", "at most 10000 elements"},
		{10_000, 3400, "arrivals = 1", "action.a0", "may have 10000 populations"},
	} {
		_, diags := build(map[string]string{"main.sim.hcl": actions + fmt.Sprintf(`
			behavior "b" {
				step "s" { do = [%s] }
			}
			simulation "s" {
				for_each = { for i in range(%d) : i => i }
				population "p" {
					for_each  = { for i in range(%d) : i => i }
					behaviors = { b = 1 }
					%s
				}
			}`, c.calls, c.simulations, c.populations, c.load)})
		if got := render(diags); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%d × %d with %s: got %q, want %q", c.simulations, c.populations, c.load, got, c.want)
		}
	}
}

func TestAPoolOverTheLimitIsRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("evaluates a million items")
	}
	_, diags := build(map[string]string{"ids.txt": strings.Repeat(",", 1_000_000), "main.sim.hcl": `pool "p" {
		items = split(",", file("ids.txt"))
		key   = "id"
	}`})
	if got := render(diags); !strings.Contains(got, "at most 1,000,000 items, and this one has 1,000,001") {
		t.Errorf("got %q", got)
	}
}

func TestAPoolsItemsAreEvaluatedWithinTheLimits(t *testing.T) {
	_, diags := build(map[string]string{"main.sim.hcl": `pool "p" {
		items = flatten([for a in range(3000) : [for b in range(3000) : { id = "${a}-${b}" }]])
		key   = "id"
	}`})
	if got := render(diags); !strings.Contains(got, "the limit of 5000000 iterations") {
		t.Errorf("got %q", got)
	}
}

func TestDepthOfCalls(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles thousands of behaviors")
	}
	// Unused behaviors are compiled in the order of their names, so a chain is met from either end.
	for _, order := range []int{1, -1} {
		for depth, want := range map[int]int{200: 0, 201: 1, 1000: 1} {
			source := `action "http_request" "a" { path = "/" }` + "\n"
			for i, do := 0, "action.a"; i < depth; i++ {
				name := fmt.Sprint("b", 5000+order*i)
				source += fmt.Sprintf("behavior %q {\nstep \"s\" { do = [%s] }\n}\n", name, do)
				do = "behavior." + name
			}
			_, diags := build(map[string]string{"main.sim.hcl": source})
			if got := render(diags); len(diags) != want || strings.Count(got, "200 levels deep") != want {
				t.Errorf("%d deep, in order %d: got %q", depth, order, got)
			}
		}
	}
}
