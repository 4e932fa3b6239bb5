package compile

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

const (
	defaultSettle = 10 * time.Second
	maxPerMinute  = 60 * program.MaxRate
)

var notWithTarget = map[string]string{
	"clients":  "sets the number of clients, and a target block steers it. For the first number, write start in the block.",
	"arrivals": "sets a rate of new clients, and a target block steers a number of them. For both, write two populations.",
}

// target reads the workload of a population that has the target block t.
func (c *compiler) target(p *program.Population, b, t *hclspec.Block) {
	refused := maps.Clone(misplaced[program.Closed])
	if rate := t.Expr("per_minute"); rate != nil && c.mentionsCurve(rate) {
		delete(refused, "per") // it is the unit of the curve's values
	}
	c.conflicts(b, refused)
	c.conflicts(b, notWithTarget)
	if c.written(b, "max_clients") == nil && !b.Incomplete {
		c.errorf(t.Range, "Missing argument", "A population with a target needs max_clients, the most that simload may start to reach it.")
	}
	c.clientSettings(p, b)
	p.MaxClients = int(c.count(b, "max_clients", program.MaxClientsPerAgent, 0))
	p.TotalSessions = c.count(b, "total_sessions", program.MaxSessions, 0)
	start := c.count(t, "start", program.MaxClientsPerAgent, 1)
	if p.MaxClients == 0 { // not known, so it must not make a pool seem too small
		p.MaxClients = int(start)
	} else if start > int64(p.MaxClients) {
		c.errorf(t.Expr("start").Range(), "Invalid value", "start is above the population's max_clients, %d.", p.MaxClients)
	}
	p.Load = traffic.Constant(float64(start))
	p.Target = &program.Target{Settle: c.length(t, "settle", rule.PositiveDuration, defaultSettle)}
	if v, ok := c.ConstantArgument(t, "outcome", isName); ok {
		p.Target.Outcome, _ = v.AsString()
		p.Target.OutcomeRange = t.Expr("outcome").Range()
	}
	c.targetRate(p, b, t)
}

func isName(v value.Value) error {
	if s, err := v.AsString(); err != nil || s == "" {
		return fmt.Errorf("it must be a name in quotes, not %s", v)
	}
	return nil
}

func (c *compiler) targetRate(p *program.Population, b, t *hclspec.Block) {
	rate := newPopulation(p.Name)
	if attr := t.Arguments["per_minute"]; attr != nil {
		p.LoadRange = attr.Expr.Range()
		c.load(rate, attr, rule.Between(0, maxPerMinute))
		c.checkUnit(b, attr, rate.Curve, time.Minute)
	}
	if per := c.length(b, "per", rule.PositiveDuration, time.Minute); per != time.Minute {
		rate.Load = rate.Load.Scale(float64(time.Minute) / float64(per))
	}
	if attr := c.written(b, "scale"); attr != nil {
		factor, _ := c.number("scale", attr.Expr, rule.Between(0, program.MaxRate))
		rate.Load = rate.Load.Scale(factor)
	}
	p.Target.PerMinute, p.Target.Curve = rate.Load, rate.Curve
}

// checkOutcomes reports the targets whose outcome nothing counts. known says
// that the simulation's populations are all known, and free of errors.
func (c *compiler) checkOutcomes(sim *program.Simulation, known bool) {
	defer c.using(c.global)()
	known = known && !slices.ContainsFunc(sim.Populations, func(p *program.Population) bool { return len(p.Mix) == 0 })
	for _, p := range sim.Populations {
		t := p.Target
		if t == nil || t.Outcome == "" || c.cfg.Incomplete {
			continue
		}
		switch written, ok := c.figureNames("outcomes"); {
		case !ok:
		case !slices.Contains(written, t.Outcome):
			c.errorf(t.OutcomeRange, "Unknown outcome", "No action has an outcome named %q.%s", t.Outcome, suggest.Hint(t.Outcome, written))
		case known && !slices.Contains(sim.Declared.Outcomes, t.Outcome):
			c.errorf(t.OutcomeRange, "Outcome is never counted", "This simulation runs no action with the outcome %q, so no number of clients would reach the target.", t.Outcome)
		}
	}
}
