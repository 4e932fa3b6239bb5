package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// checkProviders refuses to change a provider under a simulation that Only leaves as it is.
// An agent has one set of settings for each provider, so that simulation's load would move too.
func (d Desired) checkProviders(c Current) error {
	selected := d.SelectedSimulations(c)
	wanted := map[string][]Setting{}
	for _, name := range selected {
		maps.Copy(wanted, d.Simulations[name].Definitions)
	}
	for _, name := range d.SelectedPools(c) {
		maps.Copy(wanted, d.Pools[name].Definitions)
	}
	for _, name := range union(c.Simulations, c.Armed) {
		if slices.Contains(selected, name) {
			continue
		}
		applied := c.Armed[name].Definitions
		if r := observe(c, occasion{name: name}); r.live {
			applied = r.Applied.Definitions
		}
		for _, address := range slices.Sorted(maps.Keys(applied)) {
			settings, used := wanted[address]
			if !used || !strings.HasPrefix(address, "provider.") {
				continue
			}
			changes := diffSettings("", applied[address], settings)
			changes = append(changes, changedVariables(d.EnvChanges[simulationAddress(name)+"."+address], "")...)
			if len(changes) > 0 {
				return fmt.Errorf("this plan changes %s of %s, which %s uses too, but leaves that out. "+
					"Apply the change to both with -target %[3]s, or give one of them a provider block with an alias",
					changes[0].name, address, simulationAddress(name))
			}
		}
	}
	return nil
}
