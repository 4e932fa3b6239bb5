package compile

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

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
		"window":      "is how far back a guardrail reads metrics, and this one judges each answer of its probe.",
		"min_samples": "is how many attempts a guardrail over metrics waits for, and this one judges each answer of its probe.",
	}
	onlyWithProbe = map[string]string{"every": "is how often a probe is sent, and this guardrail has none. Metrics are judged each second."}
)

// guardrails compiles those of a simulation, sorted by name.
func (c *compiler) guardrails(in *target, sim *hclspec.Block) {
	for _, b := range sim.Nested("guardrail") {
		e, ok := b.Expr("condition").(hclsyntax.Expression)
		if !ok {
			continue
		}
		g := &program.Guardrail{Name: b.Name(), Source: c.SourceText(e), Window: defaultWindow, MinSamples: 1, OnBreach: state.OnBreachHalt}
		if response := c.Text(b, "on_breach", rule.OneOf(state.OnBreachHalt, state.OnBreachDrain, state.OnBreachHold, state.OnBreachNotify)); response != "" {
			g.OnBreach = state.BreachAction(response)
		}
		place := sim.Address() + "." + b.Address()
		if c.NonNull(b, "probe") != nil {
			c.ReportConflicts(b, notWithProbe)
			g.Probe = c.probe(in, b, place)
		} else {
			c.ReportConflicts(b, onlyWithProbe)
			g.Window = c.DurationOr(b, "window", rule.WholeSeconds(isWindow), defaultWindow)
			g.MinSamples = c.CountOr(b, "min_samples", program.MaxSessions, 1)
			c.conditions.SetGuardrailCondition(g, sim, e, c.Scope(place, expr.Metrics))
		}
		in.sim.Guardrails = append(in.sim.Guardrails, g)
	}
	slices.SortFunc(in.sim.Guardrails, func(x, y *program.Guardrail) int { return cmp.Compare(x.Name, y.Name) })
}

func isWindow(v value.Value) error {
	if d, err := v.AsDuration(); err == nil && d > time.Hour {
		return errors.New("it may be at most an hour")
	}
	return rule.PositiveDuration(v)
}

// probe returns the client that sends a guardrail's probe, or nil after an error.
func (c *compiler) probe(in *target, guardrail *hclspec.Block, place string) *program.Client {
	every := c.DurationOr(guardrail, "every", rule.PositiveDuration, defaultEvery)
	block := c.probeBlock(guardrail.Expr("probe"))
	if block == nil {
		return nil
	}
	restore := c.UseConstants(c.Global) // the simulation's each is not the action's
	b := c.newBinding(in, nil)
	in.clients[guardrail] = b
	a := b.action(block, false)
	b.client.Backgrounds = []*program.Background{{Name: guardrail.Name(), Every: durationLiteral(every), Do: oneStep(program.DoEntry{Actions: []*program.Action{a}})}}
	c.checkItemUse(itemSource{nil, "a guardrail's probe has no pool"}, b.client, reachableFromClient(b.client))
	restore()
	if block.Expr("timeout") == nil {
		a.Timeout = durationLiteral(min(every, maxProbeTimeout))
	}
	if scope, ok := b.scopes[a]; ok {
		scope.Constants, scope.Address = c.Constants, place
		a.Condition = c.Argument(guardrail, "condition", scope, rule.Bool)
		a.Reads = unionOfReads(append(a.ResultReaders(), a.Condition))
		if a.Condition != nil {
			a.Margin = c.conditions.Margin(guardrail.Expr("condition"), scope)
			a.ConditionFigures = c.conditions.ResultFigures(guardrail.Expr("condition"), scope)
		}
	}
	return b.client
}

// probeBlock returns the action that e names, if that gives one answer each time.
func (c *compiler) probeBlock(e hcl.Expression) *hclspec.Block {
	_, name, ok := c.Reference(e, "action")
	if !ok {
		return nil
	}
	block := c.FindBlock("action", name, e.Range())
	if block == nil {
		return nil
	}
	if block.Labels[0] == hclspec.SetAction {
		c.Errorf(e.Range(), "Invalid probe", "%s sends nothing, so it has no result to judge.", block.Address())
		return nil
	}
	for _, name := range []string{"when", "percent", "for_each", "take"} {
		if block.Expr(name) != nil {
			c.Errorf(e.Range(), "Invalid probe", "A probe must be sent exactly once each time, so %s cannot have %s.", block.Address(), name)
			return nil
		}
	}
	return block
}

func durationLiteral(d time.Duration) *expr.Expr { return expr.Literal(value.String(d.String())) }
