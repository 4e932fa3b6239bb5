package compile

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/state"
)

// routes compiles those of a simulation, sorted by name.
func (c *compiler) routes(in *target, sim *hclspec.Block) {
	total := 0.0
	for _, b := range sim.Nested("route") {
		if b.Name() == state.DefaultRoute {
			c.Errorf(b.LabelRanges[0], "Reserved name", "%q stands for the clients that no route takes. Give this route another name.", b.Name())
		}
		r := &program.Route{Name: b.Name(), Providers: c.routeProviders(b)}
		r.Percent, _ = c.NumberArgument(b, "percent", rule.Between(0, 100))
		if total += r.Percent; r.Percent > 0 && total > 100+program.PercentSlack {
			c.Errorf(b.Expr("percent").Range(), "Routes take too much", "With this one, the routes take %.6g%% of the clients. Together they may take at most 100%%.", total)
		}
		c.routeParams(in, r, b)
		in.sim.Routes = append(in.sim.Routes, r)
	}
	slices.SortFunc(in.sim.Routes, func(x, y *program.Route) int { return cmp.Compare(x.Name, y.Name) })
}

func (c *compiler) routeProviders(b *hclspec.Block) map[string]*program.Provider {
	providers := map[string]*program.Provider{}
	entries, _ := c.Entries(b, "providers", c.Scope("", 0))
	for _, en := range entries {
		from := c.providerAt(en.Name, en.Range)
		if from == nil {
			continue
		}
		name := from.Type
		if hcl.ExprAsKeyword(en.Value) != name {
			t, diags := hcl.AbsTraversalForExpr(en.Value)
			alias, named := syntax.NameAt(t, 1)
			if diags.HasErrors() || len(t) != 2 || !named || t.RootName() != name {
				c.Errorf(en.Value.Range(), "Invalid reference", "Only another %s provider can take this one's place. Write %[1]s.ALIAS here, without quotes.", name)
				continue
			}
			name += "." + alias
		}
		if to := c.providerAt(name, en.Value.Range()); to != nil {
			providers[from.Address] = to
		}
	}
	return providers
}

// providerAt returns a provider, written or implied, or nil after an error.
func (c *compiler) providerAt(name string, at hcl.Range) *program.Provider {
	if c.providers[name] == nil {
		c.FindBlock("provider", name, at)
	}
	return c.providers[name]
}

func (c *compiler) routeParams(in *target, r *program.Route, b *hclspec.Block) {
	sim, own := in.sim, &program.Simulation{}
	c.params(own, b)
	r.Params, sim.Secrets = slices.Clone(sim.Params), append(sim.Secrets, own.Secrets...)
	entries, _ := c.Entries(b, "params", c.Scope(b.Address(), 0))
	for _, en := range entries {
		slot, i := slices.Index(sim.ParamNames, en.Name), slices.Index(own.ParamNames, en.Name)
		if slot >= 0 {
			r.Params[slot] = own.Params[i]
			sim.ParamSensitive[slot] = sim.ParamSensitive[slot] || own.ParamSensitive[i]
		} else if !in.anyParam {
			c.Errorf(en.Range, "Unknown param", "A route can only change a name in its simulation's params, and %q is not one.%s", en.Name, suggest.Hint(en.Name, sim.ParamNames))
		}
	}
}
