package compile

import (
	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// Workload compiles how much load a simulation asks for and when, without the providers'
// schemas. The result has its populations' workloads, its end and its limits, and cannot run.
func Workload(cfg *hclspec.Config, simulation string) (*program.Simulation, hcl.Diagnostics) {
	c := newCompiler(cfg, nil)
	c.compileCurves()
	b, diags := c.simulationNamed(simulation)
	if b == nil {
		return nil, diags
	}
	sim := &program.Simulation{Name: simulation}
	populations, _ := c.expand(b.Nested("population"))
	for _, p := range populations {
		if !p.standIn {
			restore := c.using(p.constants)
			sim.Populations = append(sim.Populations, c.sized(p.Block))
			restore()
		}
	}
	c.end(sim, b)
	c.limits(sim, b)
	return sim, c.sorted()
}

// simulationNamed finds one instance of a simulation, and makes its each the constants.
func (c *compiler) simulationNamed(name string) (*hclspec.Block, hcl.Diagnostics) {
	instances, _ := c.expand(c.all("simulation"))
	for _, i := range instances {
		if !i.standIn && i.Name() == name {
			c.constants = i.constants
			return i.Block, nil
		}
	}
	return nil, unknownName("simulation", name, namesOf(instances))
}
