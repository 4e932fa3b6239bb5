package planner

import (
	"strings"
	"testing"
)

func TestTargetsInModules(t *testing.T) {
	one := Simulation{Populations: map[string]Population{"p": {}}}
	d := Desired{
		Simulations: map[string]Simulation{"m": one, `m["a.b"].s`: one, `m["c"].n.s["k"]`: one},
		Pools:       map[string]Pool{`m["c"].users`: {}},
	}
	for address, want := range map[string]string{
		"simulation.m":                        `m`,
		"module.m":                            `m["a.b"].s m["c"].n.s["k"] m["c"].users`,
		`module.m["a.b"]`:                     `m["a.b"].s`,
		`module.m["a.b"].simulation.s`:        `m["a.b"].s`,
		`simulation.m["a.b"].s.population.p`:  `m["a.b"].s`,
		`module.m["c"].module.n`:              `m["c"].n.s["k"]`,
		`simulation.m["c"].n.s`:               `m["c"].n.s["k"]`,
		`module.m["c"].pool.users`:            `m["c"].users`,
		"pool.m":                              "",
		`module.m["c"].module.n.population.p`: "",
	} {
		d.Only = []string{address}
		got := strings.Join(append(d.SelectedSimulations(Current{}), d.SelectedPools(Current{})...), " ")
		if err := d.Validate(Current{}); got != want || (err != nil) != (want == "") {
			t.Errorf("%s selects %q (%v), want %q", address, got, err, want)
		}
	}
}
