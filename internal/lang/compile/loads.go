package compile

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// Workload compiles how much load a simulation asks for and when, without the providers'
// schemas. The result has its populations' workloads, its end and its limits, and cannot run.
func Workload(cfg *hclspec.Config, simulation string) (*program.Simulation, hcl.Diagnostics) {
	c := newCompiler(cfg, nil)
	c.workloads.CompileCurves()
	b, diags := c.simulationNamed(simulation)
	if b == nil {
		return nil, diags
	}
	sim := &program.Simulation{Name: simulation}
	populations, _ := c.Expand(b.Nested("population"))
	for _, p := range populations {
		if !p.Placeholder {
			restore := c.UseConstants(p.Constants)
			sim.Populations = append(sim.Populations, c.workloads.Population(p.Block))
			restore()
		}
	}
	c.workloads.SetEnd(sim, b)
	c.workloads.SetLimits(sim, b)
	return sim, c.Sorted()
}

// simulationNamed finds one instance of a simulation, and makes its each the constants.
func (c *compiler) simulationNamed(name string) (*hclspec.Block, hcl.Diagnostics) {
	instances, _ := c.Expand(c.BlocksOfType("simulation"))
	for _, i := range instances {
		if !i.Placeholder && i.Name() == name {
			c.Constants = i.Constants
			return i.Block, nil
		}
	}
	return nil, unknownName("simulation", name, decode.InstanceNames(instances))
}

// Thresholds compiles those of one simulation, sorted by name, without the
// providers' schemas.
func Thresholds(cfg *hclspec.Config, simulation string) ([]*program.Threshold, hcl.Diagnostics) {
	c := newCompiler(cfg, nil)
	b, diags := c.simulationNamed(simulation)
	if b == nil {
		return nil, diags
	}
	thresholds := c.conditions.Thresholds(b, traffic.Never)
	return thresholds, c.Sorted()
}

// Threshold compiles a stored threshold. Its Condition is nil if that was left out, or does not compile.
func Threshold(p program.StoredThreshold) *program.Threshold {
	t := &program.Threshold{
		Name: p.Name, Source: p.Source, Window: p.Window, TotalSessions: p.TotalSessions, Unverified: p.Unverified, BuiltIn: p.BuiltIn,
	}
	e, diags := hclsyntax.ParseExpression([]byte("("+p.Condition+"\n)"), p.File, hcl.Pos{Line: p.Line, Column: 1})
	if diags.HasErrors() {
		return t
	}
	c := newCompiler(new(hclspec.Config), nil)
	t.Condition = c.CheckedExpr("condition", c.conditions.ResolveKeys(e.(*hclsyntax.ParenthesesExpr).Expression), c.Scope("", expr.Metrics), rule.Bool)
	return t
}
