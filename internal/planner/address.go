package planner

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
)

// spellings returns the names that cover an instance: its own, and that without its key.
func spellings(name string) []string {
	base, _, _ := strings.Cut(name, "[")
	return slices.Compact([]string{name, base})
}

func simulationAddresses(name string) (addresses []string) {
	for _, s := range spellings(name) {
		addresses = append(addresses, simulationAddress(s))
	}
	return addresses
}

func populationAddresses(simulation, name string) (addresses []string) {
	for _, s := range simulationAddresses(simulation) {
		for _, p := range spellings(name) {
			addresses = append(addresses, s+"."+populationPrefix+p)
		}
	}
	return addresses
}

// addressesIn returns every address of a simulation, or of a population that it has or is to have.
func (d Desired) addressesIn(c Current, name string) []string {
	addresses := simulationAddresses(name)
	for _, p := range union(d.Simulations[name].Populations, c.Simulations[name].Applied.Populations) {
		addresses = append(addresses, populationAddresses(name, p)...)
	}
	return addresses
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(s string) bool { return slices.Contains(b, s) })
}

// SelectedSimulations returns, in order, the names of the simulations, desired or current,
// that Only lets a plan change.
func (d Desired) SelectedSimulations(c Current) []string {
	return slices.DeleteFunc(d.simulationNames(c), func(name string) bool {
		return len(d.Only) > 0 && !overlap(d.Only, d.addressesIn(c, name))
	})
}

// simulationNames lists, in order, all that are desired, have run or are armed.
func (d Desired) simulationNames(c Current) []string {
	names := slices.AppendSeq(union(d.Simulations, c.Simulations), maps.Keys(c.Armed))
	slices.Sort(names)
	return slices.Compact(names)
}

func poolAddresses(name string) (addresses []string) {
	for _, s := range spellings(name) {
		addresses = append(addresses, poolAddress(s))
	}
	return addresses
}

// SelectedPools returns, in order, the names of the pools, desired or current,
// that Only lets a plan change.
func (d Desired) SelectedPools(c Current) []string {
	var used []string
	for _, name := range d.SelectedSimulations(c) {
		used = append(used, d.Simulations[name].Pools...)
	}
	return slices.DeleteFunc(union(d.Pools, c.Pools), func(name string) bool {
		return len(d.Only) > 0 && !overlap(d.Only, poolAddresses(name)) && !slices.Contains(used, name)
	})
}

// checkPools refuses to replace a pool, or to close one under a run that Only leaves going.
func (d Desired) checkPools(c Current) error {
	for _, address := range d.Replace {
		if strings.HasPrefix(address, poolAddress("")) {
			return fmt.Errorf("-replace cannot name %s, as a pool's ledger is kept for good. To check its items again, use simload pool restore", address)
		}
	}
	selected, pools := d.SelectedSimulations(c), d.SelectedPools(c)
	for _, name := range union(c.Simulations, c.Armed) {
		if slices.Contains(selected, name) {
			continue
		}
		used := c.Armed[name].Pools
		if r := observe(c, occasion{name: name}); r.live {
			used = r.Applied.Pools
		}
		for _, pool := range used {
			if _, stays := d.Pools[pool]; !stays && slices.Contains(pools, pool) {
				return inUse(poolAddress(pool), name)
			}
		}
	}
	return nil
}

func inUse(address, simulation string) error {
	return fmt.Errorf("%s is in use by %s, which -target leaves running. Add -target %[2]s", address, simulationAddress(simulation))
}

// Validate reports an address in Only or Replace that matches nothing, one in
// Replace that Only leaves out, and a pool that would close or a provider that would change
// under a run that Only leaves out.
func (d Desired) Validate(c Current) error {
	var known, selected []string
	for _, name := range d.simulationNames(c) {
		known = append(known, d.addressesIn(c, name)...)
	}
	for _, name := range union(d.Pools, c.Pools) {
		known = append(known, poolAddresses(name)...)
	}
	for _, name := range union(d.Dependencies, c.Dependencies) {
		known = append(known, dependencyAddress(name))
	}
	if err := cmp.Or(d.checkPools(c), d.checkDependencies(c)); err != nil {
		return err
	}
	for _, address := range slices.Concat(d.Only, d.Replace) {
		if !slices.Contains(known, address) {
			hint := cmp.Or(suggest.Hint(address, known), ` An address is dependency.NAME, pool.NAME, simulation.NAME or simulation.NAME.population.NAME, with ["key"] after a name for one instance.`)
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

// scope says what Only has done to a plan.
func (d Desired) scope(c Current) (notes []string) {
	if len(d.Only) == 0 {
		return nil
	}
	notes = []string{"This plan covers only " + strings.Join(d.Only, ", ") + "; other changes are left out."}
	for _, name := range d.SelectedSimulations(c) {
		if !overlap(d.Only, simulationAddresses(name)) {
			notes = append(notes, "Populations start and stop together, so it takes in all of "+simulationAddress(name)+".")
		}
	}
	for _, name := range d.SelectedPools(c) {
		if !overlap(d.Only, poolAddresses(name)) {
			notes = append(notes, "It takes in "+poolAddress(name)+", which that load uses.")
		}
	}
	return notes
}
