package compile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/state"
)

const (
	defaultWindow   = 10 * time.Second
	defaultEvery    = 5 * time.Second
	maxProbeTimeout = 30 * time.Second
)

var (
	notWithProbe = map[string]string{
		"window": "is how far back a guardrail reads metrics, and this one judges each answer of its probe.",
		"min_samples": "is how many attempts a guardrail over metrics waits for, and this one judges each answer of its " +
			"probe.",
	}
	onlyWithProbe = map[string]string{
		"every": "is how often a probe is sent, and this guardrail has none. Metrics are judged each second.",
	}
)

// compileGuardrails compiles a simulation's guardrails, sorted by name.
func (c *compiler) compileGuardrails(simCtx *simulationContext, sim *hclspec.Block) {
	isBreachAction := rule.OneOf(state.OnBreachHalt, state.OnBreachDrain, state.OnBreachHold, state.OnBreachNotify)
	for _, b := range sim.Nested("guardrail") {
		e, ok := b.Expr("condition").(hclsyntax.Expression)
		if !ok {
			continue
		}
		g := &program.Guardrail{Name: b.Name(), Source: c.ConditionText(e), Window: defaultWindow, MinSamples: 1}
		g.OnBreach = cmp.Or(state.BreachAction(c.Text(b, "on_breach", isBreachAction)), state.OnBreachHalt)
		if c.NonNull(b, "probe") != nil {
			c.ReportConflicts(b, notWithProbe)
			g.Probe = c.compileProbe(simCtx, b, sim.Address()+"."+b.Address())
		} else {
			c.ReportConflicts(b, onlyWithProbe)
			g.Window = c.DurationOr(b, "window", rule.WholeSeconds(isWindow), defaultWindow)
			g.MinSamples = c.CountOr(b, "min_samples", program.MaxSessions, 1)
			c.conditions.SetGuardrailCondition(g, sim, e)
		}
		simCtx.sim.Guardrails = append(simCtx.sim.Guardrails, g)
	}
	slices.SortFunc(simCtx.sim.Guardrails, func(x, y *program.Guardrail) int { return cmp.Compare(x.Name, y.Name) })
}

func isWindow(v value.Value) error {
	if d, err := v.AsDuration(); err == nil && d > time.Hour {
		return errors.New("it may be at most an hour")
	}
	return rule.PositiveDuration(v)
}

// compileProbe returns the client that sends a guardrail's probe, or nil after an error.
func (c *compiler) compileProbe(simCtx *simulationContext, guardrail *hclspec.Block, address string) *program.Client {
	every := c.DurationOr(guardrail, "every", rule.PositiveDuration, defaultEvery)
	block := c.probeBlock(guardrail.Expr("probe"))
	if block == nil {
		return nil
	}
	restore := c.UseConstants(c.Global) // an action cannot read the simulation's each
	b := c.newBinding(simCtx, nil)
	simCtx.clients[guardrail], b.isProbe = b, true
	a := b.compileAction(block, false)
	b.client.Backgrounds = []*program.Background{{Name: guardrail.Name(), Every: durationLiteral(every), Do: oneAction(a)}}
	c.checkItemUse(itemSource{reason: "a guardrail's probe has no pool"}, b.client, reachableFromClient(b.client))
	restore()
	if block.Expr("timeout") == nil {
		a.Timeout = durationLiteral(min(every, maxProbeTimeout))
	}
	if scope, ok := b.scopes[a]; ok {
		scope.Constants, scope.Address = c.Constants, address
		c.conditions.SetProbeCondition(a, guardrail.Expr("condition"), scope)
		a.Reads = unionOfReads(append(a.ResultReaders(), a.Condition))
	}
	return b.client
}

// probeBlock returns the action block that e names, or nil unless the action sends exactly one call each time.
func (c *compiler) probeBlock(e hcl.Expression) *hclspec.Block {
	block := c.ReferencedBlock(e, "action")
	if block == nil {
		return nil
	}
	if block.Labels[0] == hclspec.SetAction {
		c.Errorf(e.Range(), "Invalid probe", "%s sends nothing, so it has no result to judge.", block.Address())
		return nil
	}
	for _, name := range []string{"when", "percent", "for_each", "take"} {
		if block.Expr(name) != nil {
			c.Errorf(e.Range(), "Invalid probe", "A probe must be sent exactly once each time, so %s cannot have %s.",
				block.Address(), name)
			return nil
		}
	}
	return block
}

func durationLiteral(d time.Duration) *expr.Expr { return expr.Literal(value.Duration(d)) }

// compileRoutes compiles a simulation's routes, sorted by name.
func (c *compiler) compileRoutes(simCtx *simulationContext, sim *hclspec.Block) {
	total := 0.0
	for _, b := range sim.Nested("route") {
		if b.Name() == state.DefaultRoute {
			c.Errorf(b.LabelRanges[0], "Reserved name",
				"%q is the name for the clients that no route takes. Give this route another name.", b.Name())
		}
		r := &program.Route{Name: b.Name(), Providers: c.routeProviders(b)}
		r.Percent, _ = c.NumberArgument(b, "percent", rule.Between(0, 100))
		total += r.Percent
		if r.Percent > 0 && total > 100+program.PercentSlack {
			c.Errorf(b.Expr("percent").Range(), "Routes exceed 100 percent",
				"With this one, the routes take %.6g%% of the clients. Together they may take at most 100%%.", total)
		}
		c.compileRouteParams(simCtx, r, b)
		simCtx.sim.Routes = append(simCtx.sim.Routes, r)
	}
	slices.SortFunc(simCtx.sim.Routes, func(x, y *program.Route) int { return cmp.Compare(x.Name, y.Name) })
}

func (c *compiler) routeProviders(b *hclspec.Block) map[string]*program.Provider {
	providers := map[string]*program.Provider{}
	entries, _ := c.Entries(b, "providers", c.ConstantScope())
	for _, entry := range entries {
		from := c.providerNamed(entry.Name, entry.Range)
		if from == nil {
			continue
		}
		name := from.Type
		if hcl.ExprAsKeyword(entry.Value) != name {
			t, diags := hcl.AbsTraversalForExpr(entry.Value)
			alias, named := syntax.NameAt(t, 1)
			if diags.HasErrors() || len(t) != 2 || !named || t.RootName() != name {
				c.Errorf(entry.Value.Range(), "Invalid reference",
					"Only another %s provider can take this one's place. Write %[1]s.ALIAS here, without quotes.", name)
				continue
			}
			name += "." + alias
		}
		if to := c.providerNamed(name, entry.Value.Range()); to != nil {
			providers[from.Name] = to
		}
	}
	return providers
}

func (c *compiler) compileRouteParams(simCtx *simulationContext, r *program.Route, b *hclspec.Block) {
	sim, overrides := simCtx.sim, &program.Simulation{}
	c.compileParams(overrides, b)
	r.Params = slices.Clone(sim.Params)
	sim.Secrets = append(sim.Secrets, overrides.Secrets...)
	entries, _ := c.Entries(b, "params", c.Scope(b.Address(), 0))
	for _, entry := range entries {
		slot, i := slices.Index(sim.ParamNames, entry.Name), slices.Index(overrides.ParamNames, entry.Name)
		if slot >= 0 {
			r.Params[slot] = overrides.Params[i]
			sim.ParamSensitive[slot] = sim.ParamSensitive[slot] || overrides.ParamSensitive[i]
		} else if !simCtx.anyParam {
			c.Errorf(entry.Range, "Unknown param", "A route can only change a name in its simulation's params, and %q is not "+
				"one.%s", entry.Name, suggest.Hint(entry.Name, sim.ParamNames))
		}
	}
}

// compileFaults compiles the fault blocks of a simulation, sorted by name.
func (c *compiler) compileFaults(sim *program.Simulation, source *hclspec.Block) {
	for _, b := range source.Nested("fault") {
		f := state.Fault{
			Name: b.Name(), Kind: state.FaultKind(c.Text(b, "kind", rule.OneOf(state.FaultKinds...))), Percent: 100,
			After: c.DurationOr(b, "after", rule.Duration, 0), Lasts: c.DurationOr(b, "lasts", rule.PositiveDuration, 0),
			AllTraffic: c.Text(b, "traffic", isTraffic) == "all",
		}
		if e := b.Expr("dependency"); e != nil {
			if dependency := c.ReferencedBlock(e, "dependency"); dependency != nil {
				f.Dependency = dependency.Name()
			}
		}
		if percent, ok := c.NumberArgument(b, "percent", rule.OrNull(rule.Between(0, 100))); ok {
			f.Percent = percent
		}
		if f.After >= sim.End {
			c.Errorf(b.Expr("after").Range(), "Empty window", "The simulation ends at %s, so this fault would never begin.",
				value.FormatDuration(sim.End))
		}
		c.compileFaultEffect(&f, b)
		sim.Faults = append(sim.Faults, f)
	}
	slices.SortFunc(sim.Faults, func(x, y state.Fault) int { return cmp.Compare(x.Name, y.Name) })
}

// compileFaultEffect reads `delay` and `status`, each of which belongs to one kind of fault.
func (c *compiler) compileFaultEffect(f *state.Fault, b *hclspec.Block) {
	f.Delay = c.DurationOr(b, "delay", rule.PositiveDuration, 0)
	status, _ := c.NumberArgument(b, "status", rule.OrNull(rule.WholeBetween(400, 599)))
	f.Status = int(status)
	if f.Kind == "" {
		c.ConstantArgument(b, "kind", rule.String) // reports a kind that is null
		return
	}
	if f.Kind == state.FaultDelay && c.NonNull(b, "delay") == nil && !b.Incomplete {
		c.Errorf(b.Range, "Missing argument", `A fault of the kind "delay" needs to know how long, as in delay = "2s".`)
	}
	for name, kind := range map[string]state.FaultKind{"delay": state.FaultDelay, "status": state.FaultError} {
		if f.Kind != kind && c.NonNull(b, name) != nil {
			c.Errorf(b.Arguments[name].NameRange, "Unused argument", "%s is for a fault of the kind %q, and this one is %q.",
				name, kind, f.Kind)
		}
	}
}

func isTraffic(v value.Value) error {
	if s, _ := v.AsString(); s != "run" && s != "all" {
		return fmt.Errorf(`it must be "run", for the calls with the run's X-Simload-Run header, or "all", not %s`, v)
	}
	return nil
}

// compileNotify compiles a simulation's webhooks, sorted by kind.
func (c *compiler) compileNotify(sim *program.Simulation, source *hclspec.Block) {
	for _, b := range source.Nested("notify") {
		n := &program.Notify{Kind: b.Name(), Mention: c.noticeText("mention", b.Expr("mention"), rule.String)}
		if n.Kind != "slack" && n.Kind != "webhook" {
			c.Errorf(b.LabelRanges[0], "Unknown kind of notice",
				`Write "slack" for a Slack-compatible message or "webhook" for plain JSON, not %q.`, n.Kind)
		}
		n.URL = c.Argument(b, "url", c.Scope(source.Address()+"."+b.Address(), expr.Environment), rule.URL)
		if n.URL != nil {
			if v, ok := n.URL.Constant(); ok {
				(*program.SecretSet)(&sim.Secrets).Add(v)
			}
		}
		if c.NonNull(b, "links") != nil {
			n.Links = map[string]string{}
			links, _ := c.Entries(b, "links", c.ConstantScope())
			for _, entry := range links {
				if link := c.noticeText("links."+entry.Name, entry.Value, rule.URL); link != "" {
					n.Links[entry.Name] = link
				}
			}
		}
		sim.Notify = append(sim.Notify, n)
	}
	slices.SortFunc(sim.Notify, func(x, y *program.Notify) int { return cmp.Compare(x.Kind, y.Kind) })
}

// noticeText returns a constant text that is posted in every webhook notice, or "".
func (c *compiler) noticeText(name string, e hcl.Expression, check rule.Func) string {
	return c.PublicText(name, e, rule.OrNull(check), "Sensitive value in a notice",
		"is posted for all to read, so it cannot be sensitive.")
}
