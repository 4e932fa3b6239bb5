package condition

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/state"
)

type Compiler struct{ *decode.Decoder }

// defaultThresholds hold in every simulation that writes none of the same name.
// The coordinator has further rules for each.
var defaultThresholds = map[string]string{
	program.SessionsThreshold:  "metrics.sessions.failure_rate <= 0.01",
	program.ErrorsThreshold:    "metrics.error_rate <= 0.01",
	program.DeliveredThreshold: "metrics.sessions.dropped == 0 && metrics.sessions.shortfall <= 0.01",
}

// thresholds compiles those of a simulation that is over by end.
func (c Compiler) Thresholds(sim *hclspec.Block, end time.Duration) []*program.Threshold {
	var thresholds []*program.Threshold
	add := func(name string, e hcl.Expression, source string) *program.Threshold {
		condition := c.CheckedExpr("condition", e, c.Scope(sim.Address()+".threshold."+name, expr.Metrics), rule.Bool)
		thresholds = append(thresholds, &program.Threshold{Name: name, Condition: condition, Source: source})
		return thresholds[len(thresholds)-1]
	}
	figures := c.newFigureChecker(sim)
	for _, b := range sim.Nested("threshold") {
		if e, ok := b.Expr("condition").(hclsyntax.Expression); ok {
			resolved := c.ResolveKeys(e)
			figures.check(resolved)
			t := add(b.Name(), resolved, c.SourceText(e))
			t.Window, t.Written = c.window(b, end), program.WrittenCondition{Expr: e, File: c.Files[e.Range().Filename].Bytes, Constants: c.Constants}
			if t.Condition != nil {
				t.Unverified = c.unverifiedPaths(t.Condition.Reads())
			}
		}
	}
	ownErrors := slices.ContainsFunc(thresholds, func(t *program.Threshold) bool { return t.Name == program.ErrorsThreshold })
	for name, source := range defaultThresholds {
		if name == program.SessionsThreshold && ownErrors {
			source = program.SessionsWithOwnErrors
		}
		if !slices.ContainsFunc(thresholds, func(t *program.Threshold) bool { return t.Name == name }) {
			e, diags := hclsyntax.ParseExpression([]byte(source), "default threshold", hcl.InitialPos)
			c.Add(diags...)
			t := add(name, e, source)
			t.BuiltIn = true
			if name == program.DeliveredThreshold {
				t.TotalSessions = c.totalSessions(sim)
			}
		}
	}
	slices.SortFunc(thresholds, func(x, y *program.Threshold) int { return cmp.Compare(x.Name, y.Name) })
	return thresholds
}

// totalSessions returns the total_sessions of each population that has one. Errors in them are reported elsewhere.
func (c Compiler) totalSessions(sim *hclspec.Block) map[string]int64 {
	totals := map[string]int64{}
	populations, _ := c.Expand(sim.Nested("population"))
	for _, p := range populations {
		restore := c.UseConstants(p.Constants)
		if total := c.CountOr(p.Block, "total_sessions", program.MaxSessions, 0); total > 0 && !p.Placeholder {
			totals[p.Name()] = total
		}
		restore()
	}
	return totals
}

// window reads the part that a threshold judges of a run that is over by end.
func (c Compiler) window(b *hclspec.Block, end time.Duration) state.Window {
	w := state.Window{After: c.DurationOr(b, "after", rule.WholeSeconds(rule.Duration), 0), Until: c.DurationOr(b, "until", rule.WholeSeconds(rule.PositiveDuration), 0)}
	switch {
	case w.Until > 0 && w.Until <= w.After:
		c.Errorf(b.Expr("until").Range(), "Empty window", "until must be later than after. Both count from the start of the run.")
	case w.After >= end:
		c.Errorf(b.Expr("after").Range(), "Empty window", "The simulation ends at %s, so this threshold would have nothing to judge.", value.FormatDuration(end))
	}
	return w
}

func (c Compiler) SetGuardrailCondition(g *program.Guardrail, sim *hclspec.Block, e hclsyntax.Expression, scope expr.Scope) {
	resolved := c.ResolveKeys(e)
	c.newFigureChecker(sim).check(resolved)
	g.Condition = c.CheckedExpr("condition", resolved, scope, rule.Bool)
	if g.Condition != nil {
		g.Margin = c.Margin(resolved, scope)
		g.Partial = program.NewPartialCondition(resolved, c.Constants)
	}
}

// margin takes apart a condition that has compiled.
func (c Compiler) Margin(e hcl.Expression, scope expr.Scope) *program.Margin {
	op, ok := syntax.Unwrap(e).(*hclsyntax.BinaryOpExpr)
	if !ok {
		return nil
	}
	m := &program.Margin{IsOr: op.Op == hclsyntax.OpLogicalOr}
	switch op.Op {
	case hclsyntax.OpLogicalAnd, hclsyntax.OpLogicalOr:
		m.Parts = [2]*program.Margin{c.Margin(op.LHS, scope), c.Margin(op.RHS, scope)}
		return m
	case hclsyntax.OpGreaterThan, hclsyntax.OpGreaterThanOrEqual:
		m.IsLowerLimit = true
	case hclsyntax.OpLessThan, hclsyntax.OpLessThanOrEqual:
	default:
		return nil
	}
	m.Figure, m.Limit = c.CheckedExpr("condition", op.LHS, scope, nil), c.CheckedExpr("condition", op.RHS, scope, nil)
	// With the figure beside it, a margin would give away a secret limit.
	if m.Figure == nil || m.Limit == nil || m.Figure.Sensitive() || m.Limit.Sensitive() {
		return nil
	}
	if _, constant := m.Figure.Constant(); constant {
		m.Figure, m.Limit, m.IsLowerLimit = m.Limit, m.Figure, !m.IsLowerLimit
	}
	return m
}

// resultFigures compiles each reference to result in a condition that has compiled.
func (c Compiler) ResultFigures(condition hcl.Expression, scope expr.Scope) (figures []program.NamedExpr) {
	for _, t := range condition.Variables() {
		reference := &hclsyntax.ScopeTraversalExpr{Traversal: t, SrcRange: t.SourceRange()}
		name := c.SourceText(reference)
		isNew := !slices.ContainsFunc(figures, func(f program.NamedExpr) bool { return f.Name == name })
		if t.RootName() == "result" && isNew {
			x, _ := expr.Compile(reference, &scope) // the condition had no error
			figures = append(figures, program.NamedExpr{Name: name, Value: x})
		}
	}
	return figures
}
