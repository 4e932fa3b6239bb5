package planner

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"
)

// Action is what an apply does to a simulation or a population.
type Action string

// The actions of a plan.
const (
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Delete  Action = "delete"
)

// Change is one thing that an apply does.
type Change struct {
	// Address is such as "simulation.chicago" or
	// "simulation.chicago.population.riders".
	Address string `json:"address"`
	Action  Action `json:"action"`
}

// Plan is the difference between what is desired and what is running.
type Plan struct {
	// Changes lists each simulation that changes, then those of its populations
	// that do, in order of name.
	Changes []Change

	simulations []item
	targets     []string
	halted      bool
	// scope says what the plan leaves out.
	scope []string
}

// item is one line of a plan, with the lines under it.
type item struct {
	action Action
	name   string
	// was is set when one value gives way to another.
	was, value string
	note       string
	// warning is something that the reader must not miss.
	warning string
	// listed marks simulations and populations, which are Changes.
	listed bool
	parts  []item
}

// Diff returns the plan that brings c to d at the time now.
func Diff(d Desired, c Current, now time.Time) Plan {
	p := Plan{halted: c.Halted, scope: d.scope(c)}
	for _, name := range d.Selected(c) {
		it, changed := diffSimulation(find(d.Simulations, name), observe(c, occasion{name, d.Simulations[name], d.Replace, now}))
		if !changed {
			continue
		}
		it.name, it.listed = simulationAddress(name), true
		p.simulations = append(p.simulations, it)
		p.list("", it)
		if it.action != Delete {
			p.targets = slices.Compact(slices.Sorted(slices.Values(d.Targets)))
		}
	}
	return p
}

func (p *Plan) list(prefix string, it item) {
	if !it.listed {
		return
	}
	p.Changes = append(p.Changes, Change{prefix + it.name, it.action})
	for _, part := range it.parts {
		p.list(prefix+it.name+".", part)
	}
}

func simulationAddress(name string) string { return "simulation." + name }

const populationPrefix = "population."

// Empty reports whether an apply would change no load.
func (p Plan) Empty() bool { return len(p.Changes) == 0 }

// Simulation returns what happens to a simulation's run as a whole, and false
// if nothing does.
func (p Plan) Simulation(name string) (Action, bool) {
	for _, c := range p.Changes {
		if c.Address == simulationAddress(name) {
			return c.Action, true
		}
	}
	return "", false
}

// Replaced returns the populations that are replaced inside a run that is
// updated in place.
func (p Plan) Replaced(simulation string) []string {
	if action, _ := p.Simulation(simulation); action != Update {
		return nil
	}
	var names []string
	prefix := simulationAddress(simulation) + "." + populationPrefix
	for _, c := range p.Changes {
		if name, ok := strings.CutPrefix(c.Address, prefix); ok && c.Action == Replace {
			names = append(names, name)
		}
	}
	return names
}

// JSON returns the plan as `simload plan -json` prints it.
func (p Plan) JSON() ([]byte, error) {
	return json.MarshalIndent(struct {
		FormatVersion int      `json:"format_version"`
		Changes       []Change `json:"changes"`
	}{1, append([]Change{}, p.Changes...)}, "", "  ")
}

// union returns the keys of both maps, sorted.
func union[A, B any](a map[string]A, b map[string]B) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func find[V any](m map[string]V, key string) *V {
	if v, ok := m[key]; ok {
		return &v
	}
	return nil
}
