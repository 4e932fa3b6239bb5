package planner

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/state"
)

// Action is what an apply does to a dependency, a pool, a simulation or a population.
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
	// Address is such as "pool.riders", "simulation.chicago" or
	// "simulation.chicago.population.riders".
	Address string `json:"address"`
	Action  Action `json:"action"`
}

// Plan is the difference between what is desired and what is running.
type Plan struct {
	// Changes lists the dependencies and pools that change, then each simulation that does with
	// those of its populations that do, in order of name.
	Changes []Change
	// Forecasts are by simulation. Diff leaves them to its caller.
	Forecasts map[string]state.Forecast

	items   []item
	targets []string
	halted  bool
	// scope says what the plan leaves out.
	scope []string
	// warnings are about pools and faults, and faults are by address, changed or not.
	warnings []string
	faults   map[string]state.FaultJSON
	// firings are the next few of each scheduled simulation, changed or not.
	firings map[string][]time.Time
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
	// listed marks dependencies, pools, simulations and populations, which are Changes.
	listed bool
	parts  []item
}

// Diff returns the plan that brings c to d at the time now.
func Diff(d Desired, c Current, now time.Time) Plan {
	p := Plan{halted: c.Halted, scope: d.scope(c)}
	p.diffDependencies(d, c)
	p.diffPools(d, c)
	for _, name := range d.SelectedSimulations(c) {
		p.addFirings(name, d.Simulations[name].Schedule, now)
		p.addFaults(name, d.Simulations[name].Faults)
		asked := occasion{name, d.Simulations[name], d.Replace, d.EnvChanges[simulationAddress(name)], now}
		it, changed := diffScheduled(find(d.Simulations, name), observe(c, asked), c)
		if !changed {
			continue
		}
		it.name = simulationAddress(name)
		p.add(it, d)
	}
	return p
}

func (p *Plan) add(it item, d Desired) {
	it.listed = true
	p.items = append(p.items, it)
	p.list("", it)
	if it.action != Delete {
		p.targets = slices.Compact(slices.Sorted(slices.Values(d.Targets)))
	}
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

// SimulationAction returns what happens to a simulation's run as a whole, and false
// if nothing does.
func (p Plan) SimulationAction(name string) (Action, bool) { return p.action(simulationAddress(name)) }

func (p Plan) action(address string) (Action, bool) {
	for _, c := range p.Changes {
		if c.Address == address {
			return c.Action, true
		}
	}
	return "", false
}

// ReplacedPopulations returns the populations that are replaced inside a run that is
// updated in place.
func (p Plan) ReplacedPopulations(simulation string) []string {
	if action, _ := p.SimulationAction(simulation); action != Update {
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
		FormatVersion int                        `json:"format_version"`
		Changes       []Change                   `json:"changes"`
		Firings       map[string][]time.Time     `json:"firings,omitempty"`
		Forecast      map[string]state.Forecast  `json:"forecast"`
		Faults        map[string]state.FaultJSON `json:"faults,omitempty"`
		Warnings      []string                   `json:"warnings,omitempty"`
	}{1, append([]Change{}, p.Changes...), p.firings, maps.Collect(maps.All(p.Forecasts)), p.faults, p.warnings}, "", "  ")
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
