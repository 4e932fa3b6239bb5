package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

func simulationAddresses(name string) []string {
	return append(blockAddresses("simulation", name), moduleAddresses(name)...)
}

// blockAddresses returns the addresses of a top-level block: by its full name, and as a module's caller writes it.
func blockAddresses(blockType, name string) []string {
	return slices.Concat(instanceAddresses(blockType+"."+name), instanceAddresses(hclspec.WrittenAddress(blockType, name)))
}

// moduleAddresses returns the addresses that select a block by a module that it is in.
func moduleAddresses(name string) (addresses []string) {
	for _, module := range hclspec.ModuleAddresses(name) {
		addresses = append(addresses, instanceAddresses(module)...)
	}
	return addresses
}

func populationAddresses(simulation, name string) (addresses []string) {
	for _, s := range blockAddresses("simulation", simulation) {
		addresses = append(addresses, instanceAddresses(s+"."+populationPrefix+name)...)
	}
	return addresses
}

// addressesIn returns every address of a simulation and of its current and desired populations.
func (d Desired) addressesIn(c Current, name string) []string {
	addresses := simulationAddresses(name)
	for _, p := range sortedUnion(d.Simulations[name].Populations, c.Simulations[name].Applied.Populations) {
		addresses = append(addresses, populationAddresses(name, p)...)
	}
	return addresses
}

func sharesAny(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

// SelectedSimulations returns the sorted names of the simulations, desired or current, that a plan may change: all of
// them, or those that the -target flag (d.Only) selects.
func (d Desired) SelectedSimulations(c Current) []string {
	return slices.DeleteFunc(d.simulationNames(c), func(name string) bool {
		return len(d.Only) > 0 && !sharesAny(d.Only, d.addressesIn(c, name))
	})
}

// unselected returns the names of the simulations that have a run or a schedule, and that -target leaves out.
func (d Desired) unselected(c Current) []string {
	selected := d.SelectedSimulations(c)
	isSelected := func(name string) bool { return slices.Contains(selected, name) }
	return slices.DeleteFunc(sortedUnion(c.Simulations, c.Armed), isSelected)
}

// inForce returns what was applied for a simulation's live run, or else for its schedule, or else zero.
func (c Current) inForce(name string) Simulation {
	if r := latestRun(c, request{name: name}); r.live {
		return r.Applied
	}
	return c.Armed[name]
}

// simulationNames returns the sorted names of the simulations that are desired, have run or have a schedule.
func (d Desired) simulationNames(c Current) []string {
	desiredOrScheduled := maps.Collect(maps.All(d.Simulations))
	maps.Copy(desiredOrScheduled, c.Armed)
	return sortedUnion(desiredOrScheduled, c.Simulations)
}

func poolAddresses(name string) []string {
	return append(blockAddresses("pool", name), moduleAddresses(name)...)
}

// SelectedPools returns the sorted names of the pools, desired or current, that -target lets a plan change.
func (d Desired) SelectedPools(c Current) []string {
	var used []string
	for _, name := range d.SelectedSimulations(c) {
		used = append(used, d.Simulations[name].Pools...)
	}
	return slices.DeleteFunc(sortedUnion(d.Pools, c.Pools), func(name string) bool {
		return len(d.Only) > 0 && !sharesAny(d.Only, poolAddresses(name)) && !slices.Contains(used, name)
	})
}

// checkPools refuses to replace a pool, or to close a pool that a simulation outside -target still uses.
func (d Desired) checkPools(c Current) error {
	for _, address := range d.Replace {
		if strings.HasPrefix(address, poolAddress("")) {
			return fmt.Errorf("-replace cannot name %s, as a pool's ledger is kept for good. "+
				"To check its items again, use simload pool restore", address)
		}
	}
	pools := d.SelectedPools(c)
	for _, name := range d.unselected(c) {
		for _, pool := range c.inForce(name).Pools {
			if _, stays := d.Pools[pool]; !stays && slices.Contains(pools, pool) {
				return inUseError(poolAddress(pool), name)
			}
		}
	}
	return nil
}

func inUseError(address, simulation string) error {
	return fmt.Errorf("%s is in use by %s, which -target leaves running. Add -target %[2]s", address,
		simulationAddress(simulation))
}

// Validate returns an error for an address in -target or -replace that matches nothing or cannot be replaced, and for a
// pool, dependency or provider that would close or change under a simulation that -target leaves out.
func (d Desired) Validate(c Current) error {
	var known, selected []string
	for _, name := range d.simulationNames(c) {
		known = append(known, d.addressesIn(c, name)...)
	}
	for _, name := range sortedUnion(d.Pools, c.Pools) {
		known = append(known, poolAddresses(name)...)
	}
	for _, name := range sortedUnion(d.Dependencies, c.Dependencies) {
		known = append(known, dependencyAddress(name))
	}
	if err := cmp.Or(d.checkPools(c), d.checkMovedPools(c), d.checkDependencies(c)); err != nil {
		return err
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	for _, address := range slices.Concat(d.Only, d.Replace) {
		if !slices.Contains(known, address) {
			hint := cmp.Or(suggest.Hint(address, known), ` An address is dependency.NAME, module.NAME, pool.NAME, `+
				`simulation.NAME or simulation.NAME.population.NAME, with ["key"] after a name for one instance.`)
			return fmt.Errorf("%s matches no pool, simulation or population.%s", address, hint)
		}
	}
	for _, name := range d.SelectedSimulations(c) {
		selected = append(selected, d.addressesIn(c, name)...)
	}
	for _, address := range d.Replace {
		if strings.HasPrefix(address, dependencyAddress("")) {
			return fmt.Errorf("-replace cannot name %s, as its proxy holds nothing to start afresh", address)
		}
		if !slices.Contains(selected, address) {
			return fmt.Errorf("-replace names %s, which -target leaves out", address)
		}
	}
	return d.checkProviders(c)
}

// scopeNotes returns the notes that tell the user what -target has left out of a plan, and what it has added.
func (d Desired) scopeNotes(c Current) (notes []string) {
	if len(d.Only) == 0 {
		return nil
	}
	notes = []string{"This plan covers only " + strings.Join(d.Only, ", ") + "; other changes are left out."}
	for _, name := range d.SelectedSimulations(c) {
		if !sharesAny(d.Only, simulationAddresses(name)) {
			notes = append(notes, "Populations start and stop together, so it takes in all of "+simulationAddress(name)+".")
		}
	}
	for _, name := range d.SelectedPools(c) {
		if !sharesAny(d.Only, poolAddresses(name)) {
			notes = append(notes, "It takes in "+poolAddress(name)+", which that load uses.")
		}
	}
	return notes
}

// instanceAddresses returns the addresses that select a for_each instance: NAME["key"] and NAME.
func instanceAddresses(address string) []string {
	return slices.Compact([]string{address, hclspec.WithoutKey(address)})
}

func simulationAddress(name string) string { return "simulation." + name }

const populationPrefix = "population."

func poolAddress(name string) string       { return "pool." + name }
func dependencyAddress(name string) string { return "dependency." + name }

// checkDependencies refuses to close a dependency that a simulation outside -target has a fault on.
func (d Desired) checkDependencies(c Current) error {
	for _, name := range d.selectedDependencies(c) {
		if _, stays := d.Dependencies[name]; stays {
			continue
		}
		for _, simulation := range d.unselected(c) {
			if slices.ContainsFunc(c.inForce(simulation).Faults, func(f state.Fault) bool { return f.Dependency == name }) {
				return inUseError(dependencyAddress(name), simulation)
			}
		}
	}
	return nil
}

// selectedDependencies returns the sorted names of the dependencies that -target lets a plan change.
func (d Desired) selectedDependencies(c Current) []string {
	var used []string
	for _, name := range d.SelectedSimulations(c) {
		for _, f := range d.Simulations[name].Faults {
			used = append(used, f.Dependency)
		}
	}
	return slices.DeleteFunc(sortedUnion(d.Dependencies, c.Dependencies), func(name string) bool {
		return len(d.Only) > 0 && !slices.Contains(d.Only, dependencyAddress(name)) && !slices.Contains(used, name)
	})
}

// checkProviders refuses to change a provider that a simulation outside -target uses. An agent has one set of settings
// for each provider, so that simulation's load would change too.
func (d Desired) checkProviders(c Current) error {
	wanted := map[string][]Setting{}
	for _, name := range d.SelectedSimulations(c) {
		maps.Copy(wanted, d.Simulations[name].Definitions)
	}
	for _, name := range d.SelectedPools(c) {
		maps.Copy(wanted, d.Pools[name].Definitions)
	}
	for _, name := range d.unselected(c) {
		applied := c.inForce(name).Definitions
		for _, address := range slices.Sorted(maps.Keys(applied)) {
			settings, used := wanted[address]
			if !used || !strings.HasPrefix(address, "provider.") {
				continue
			}
			changes := diffSettings("", applied[address], settings)
			changes = append(changes, envChangeLines(d.EnvChanges[simulationAddress(name)+"."+address], "")...)
			if len(changes) > 0 {
				return fmt.Errorf("this plan changes %s of %s, which %s uses too, but leaves that out. "+
					"Apply the change to both with -target %[3]s, or give one of them a provider block with an alias",
					changes[0].name, address, simulationAddress(name))
			}
		}
	}
	return nil
}
