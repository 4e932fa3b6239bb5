package compile

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/hclspec"
)

// Loads compiles how much load a simulation asks for and when, without the providers'
// schemas. The result has its populations' workloads, its end and its limits, and cannot run.
func Loads(cfg *hclspec.Config, simulation string) (*Simulation, hcl.Diagnostics) {
	c := newCompiler(cfg, nil)
	c.compileCurves()
	instances, _ := c.expand(c.all("simulation"))
	i := slices.IndexFunc(instances, func(i instance) bool { return !i.standIn && i.Name() == simulation })
	if i < 0 {
		return nil, unknownName("simulation", simulation, namesOf(instances))
	}
	c.constants = instances[i].constants
	sim := &Simulation{Name: simulation}
	populations, _ := c.expand(nested(instances[i].Block, "population"))
	for _, p := range populations {
		if !p.standIn {
			restore := c.using(p.constants)
			sim.Populations = append(sim.Populations, c.sized(p.Block))
			restore()
		}
	}
	c.end(sim, instances[i].Block)
	c.limits(sim, instances[i].Block)
	return sim, c.sorted()
}
