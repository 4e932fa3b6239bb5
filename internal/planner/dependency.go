package planner

import (
	"fmt"
	"slices"

	"github.com/simload/simload/internal/state"
)

// Dependency is all that a plan compares of one dependency. It holds no secret.
type Dependency struct {
	Listen, Upstream string
	// Digest changes with any of its settings.
	Digest string
}

// CurrentDependency is a dependency that has been applied.
type CurrentDependency struct {
	Applied Dependency
	// Problem says why its proxy is not being served.
	Problem string
}

func dependencyAddress(name string) string { return "dependency." + name }

// DependencyAction returns what happens to a dependency, and false if nothing does.
func (p Plan) DependencyAction(name string) (Action, bool) { return p.action(dependencyAddress(name)) }

// selectedDependencies returns, in order, the names of the dependencies, desired or
// current, that Only lets a plan change.
func (d Desired) selectedDependencies(c Current) []string {
	var used []string
	for _, name := range d.SelectedSimulations(c) {
		for _, f := range d.Simulations[name].Faults {
			used = append(used, f.Dependency)
		}
	}
	return slices.DeleteFunc(union(d.Dependencies, c.Dependencies), func(name string) bool {
		return len(d.Only) > 0 && !slices.Contains(d.Only, dependencyAddress(name)) && !slices.Contains(used, name)
	})
}

// checkDependencies refuses to close one under the faults of a run that Only leaves going.
func (d Desired) checkDependencies(c Current) error {
	for _, name := range d.selectedDependencies(c) {
		if _, stays := d.Dependencies[name]; stays {
			continue
		}
		for _, simulation := range union(c.Simulations, c.Armed) {
			faults := c.Armed[simulation].Faults
			if r := observe(c, occasion{name: simulation}); r.live {
				faults = r.Applied.Faults
			}
			if !slices.Contains(d.SelectedSimulations(c), simulation) && slices.ContainsFunc(faults, func(f state.Fault) bool { return f.Dependency == name }) {
				return inUse(dependencyAddress(name), simulation)
			}
		}
	}
	return nil
}

func (p *Plan) diffDependencies(d Desired, c Current) {
	for _, name := range d.selectedDependencies(c) {
		if it := diffDependency(find(d.Dependencies, name), find(c.Dependencies, name)); it.action != "" {
			it.name = dependencyAddress(name)
			p.add(it, Desired{Targets: p.targets}) // a proxy sends no load
		}
	}
}

// diffDependency returns an item with no action if nothing changes.
func diffDependency(want *Dependency, served *CurrentDependency) item {
	switch {
	case want == nil:
		old := served.Applied
		return item{
			action: Delete, value: old.Listen, note: "closes after the drain",
			warning: "Point the service back at " + old.Upstream + ": its calls to this port will be refused.",
		}
	case served == nil || served.Problem != "":
		it := item{action: Create, value: "served until destroyed", parts: []item{
			{action: Create, name: "listen", value: want.Listen}, {action: Create, name: "upstream", value: want.Upstream},
		}}
		if served != nil {
			it.warning = "Drift: " + served.Problem + "."
		}
		return it
	case *want == served.Applied:
		return item{}
	}
	old := served.Applied
	it := item{
		action: Update, note: "its proxy restarts", warning: "Calls that are under way are cut.",
		parts: slices.Concat(changed("listen", old.Listen, want.Listen, ""), changed("upstream", old.Upstream, want.Upstream, "")),
	}
	if old.Listen != want.Listen {
		it.warning = "Point the service at the new address: its calls to the old one will be refused."
	}
	return it
}

// addFaults lists those of a simulation, changed or not.
func (p *Plan) addFaults(simulation string, faults []state.Fault) {
	for _, f := range faults {
		address := simulationAddress(simulation) + ".fault." + f.Name
		if p.faults == nil {
			p.faults = map[string]state.FaultJSON{}
		}
		if p.faults[address] = f.JSON(); f.AllTraffic {
			p.warnings = append(p.warnings, fmt.Sprintf("%s touches ALL traffic through %s, real users' included.", address, dependencyAddress(f.Dependency)))
		}
	}
}
