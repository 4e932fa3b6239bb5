// Package condition compiles the conditions that judge a run or a test: thresholds, guardrails and assertions. It
// checks that every figure, kind of error and other name that they read can exist, since a misspelled one would count
// as 0 and pass.
package condition

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/state"
)

// Compiler compiles the conditions of one configuration.
type Compiler struct {
	*decode.Decoder
	// declaredNames computes findDeclaredNames on first use.
	declaredNames func() map[string][]string
}

// NewCompiler returns a Compiler for the configuration that d reads.
func NewCompiler(d *decode.Decoder) Compiler {
	c := Compiler{Decoder: d}
	c.declaredNames = sync.OnceValue(c.findDeclaredNames)
	return c
}

// builtInThresholds apply unless a simulation declares a threshold of the same name. Package verdict adds rules.
var builtInThresholds = map[string]string{
	program.SessionsThreshold:  "metrics.sessions.failure_rate <= 0.01",
	program.ErrorsThreshold:    "metrics.error_rate <= 0.01",
	program.DeliveredThreshold: "metrics.sessions.dropped == 0 && metrics.sessions.shortfall <= 0.01",
}

// Thresholds compiles a simulation's thresholds and the built-in ones, sorted by name. end is the run's latest end.
func (c Compiler) Thresholds(sim *hclspec.Block, end time.Duration) []*program.Threshold {
	byName := map[string]*program.Threshold{}
	add := func(name string, e hcl.Expression, source string) *program.Threshold {
		compiled := c.CheckedExpr("condition", e, c.Scope(sim.Address()+".threshold."+name, expr.Metrics), rule.Bool)
		byName[name] = &program.Threshold{Name: name, Condition: compiled, Source: source}
		return byName[name]
	}
	figures := c.newFigureChecker(sim)
	for _, b := range sim.Nested("threshold") {
		if e, ok := b.Expr("condition").(hclsyntax.Expression); ok {
			resolved := c.resolveKeys(e)
			figures.check(resolved)
			t := add(b.Name(), resolved, c.ConditionText(e))
			t.Window = c.window(b, end)
			t.Syntax = program.ConditionSyntax{Expr: e, File: c.Config.FileText(e.Range()), Constants: c.Constants}
			t.Syntax.Module = sim.Module
			if t.Condition != nil {
				t.Unverified = c.unverifiedPaths(t.Condition.Reads())
			}
		}
	}
	hasOwnErrors := byName[program.ErrorsThreshold] != nil
	for name, source := range builtInThresholds {
		if byName[name] != nil {
			continue
		}
		if name == program.SessionsThreshold && hasOwnErrors {
			source = program.SessionsWithOwnErrors
		}
		e, diags := hclsyntax.ParseExpression([]byte(source), "default threshold", hcl.InitialPos)
		c.Add(diags...)
		t := add(name, e, source)
		t.BuiltIn = true
		if name == program.DeliveredThreshold {
			t.TotalSessions = c.totalSessions(sim)
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(x, y *program.Threshold) int { return cmp.Compare(x.Name, y.Name) })
}

// FromStored compiles a stored threshold. Its Condition is nil if the text was secret, or does not compile.
func FromStored(stored program.StoredThreshold) *program.Threshold {
	t := &program.Threshold{
		Name: stored.Name, Source: stored.Source, Window: stored.Window,
		TotalSessions: stored.TotalSessions, Unverified: stored.Unverified, BuiltIn: stored.BuiltIn,
	}
	start := hcl.Pos{Line: stored.Line, Column: 1}
	e, diags := hclsyntax.ParseExpression([]byte("("+stored.Condition+"\n)"), stored.File, start)
	if diags.HasErrors() {
		return t
	}
	hclspec.QualifyFigures(e, stored.Module)
	c := NewCompiler(decode.New(new(hclspec.Config), nil))
	resolved := c.resolveKeys(e.(*hclsyntax.ParenthesesExpr).Expression)
	t.Condition = c.CheckedExpr("condition", resolved, c.Scope("", expr.Metrics), rule.Bool)
	return t
}

// totalSessions returns the total_sessions of each population that has one.
func (c Compiler) totalSessions(sim *hclspec.Block) map[string]int64 {
	totals := map[string]int64{}
	populations, _ := c.Expand(sim.Nested("population"))
	for _, p := range populations {
		restore := c.UseConstants(p.Constants)
		total := c.CountOr(p.Block, "total_sessions", program.MaxSessions, 0)
		if total > 0 && !p.Placeholder {
			totals[p.Name()] = total
		}
		restore()
	}
	return totals
}

// window reads the part of a run that a threshold applies to.
func (c Compiler) window(b *hclspec.Block, end time.Duration) state.Window {
	w := state.Window{After: c.DurationOr(b, "after", rule.WholeSeconds(rule.Duration), 0)}
	w.Until = c.DurationOr(b, "until", rule.WholeSeconds(rule.PositiveDuration), 0)
	switch {
	case w.Until > 0 && w.Until <= w.After:
		c.Errorf(b.Expr("until").Range(), "Empty window",
			"until must be later than after. Both count from the start of the run.")
	case w.After >= end:
		c.Errorf(b.Expr("after").Range(), "Empty window",
			"The simulation ends at %s, so this threshold would have nothing to judge.", value.FormatDuration(end))
	}
	return w
}

// SetGuardrailCondition compiles e as the condition of a guardrail over the metrics of the simulation block sim.
func (c Compiler) SetGuardrailCondition(g *program.Guardrail, sim *hclspec.Block, e hclsyntax.Expression) {
	resolved, scope := c.resolveKeys(e), c.Scope(sim.Address()+".guardrail."+g.Name, expr.Metrics)
	c.newFigureChecker(sim).check(resolved)
	g.Condition = c.CheckedExpr("condition", resolved, scope, rule.Bool)
	if g.Condition != nil {
		g.Margin = c.margin(resolved, scope)
		g.Partial = program.NewPartialCondition(resolved, c.Constants)
	}
}

// SetProbeCondition compiles the condition of a guardrail into its probe action. scope has the action's result.
func (c Compiler) SetProbeCondition(probe *program.Action, e hcl.Expression, scope expr.Scope) {
	probe.Condition = c.CheckedExpr("condition", e, scope, rule.Bool)
	if probe.Condition == nil {
		return
	}
	probe.Margin = c.margin(e, scope)
	for _, t := range e.Variables() {
		reference := &hclsyntax.ScopeTraversalExpr{Traversal: t, SrcRange: t.SourceRange()}
		name := c.SourceText(reference)
		isNew := !slices.ContainsFunc(probe.ConditionFigures, func(f program.NamedExpr) bool { return f.Name == name })
		if t.RootName() == "result" && isNew {
			x, _ := expr.Compile(reference, &scope) // the whole condition has compiled
			probe.ConditionFigures = append(probe.ConditionFigures, program.NamedExpr{Name: name, Value: x})
		}
	}
}

// margin splits a valid condition into its comparisons, so that a report can say how close each figure came to its
// limit. It returns nil for a condition of any other form.
func (c Compiler) margin(e hcl.Expression, scope expr.Scope) *program.Margin {
	op, ok := syntax.Unwrap(e).(*hclsyntax.BinaryOpExpr)
	if !ok {
		return nil
	}
	m := &program.Margin{IsOr: op.Op == hclsyntax.OpLogicalOr}
	switch op.Op {
	case hclsyntax.OpLogicalAnd, hclsyntax.OpLogicalOr:
		m.Parts = [2]*program.Margin{c.margin(op.LHS, scope), c.margin(op.RHS, scope)}
		return m
	case hclsyntax.OpGreaterThan, hclsyntax.OpGreaterThanOrEqual:
		m.IsLowerLimit = true
	case hclsyntax.OpLessThan, hclsyntax.OpLessThanOrEqual:
	default:
		return nil
	}
	m.Figure, m.Limit = c.CheckedExpr("condition", op.LHS, scope, nil), c.CheckedExpr("condition", op.RHS, scope, nil)
	// A report shows the figure and the margin, from which a secret limit could be computed.
	if m.Figure == nil || m.Limit == nil || m.Figure.Sensitive() || m.Limit.Sensitive() {
		return nil
	}
	if _, constant := m.Figure.Constant(); constant {
		m.Figure, m.Limit, m.IsLowerLimit = m.Limit, m.Figure, !m.IsLowerLimit
	}
	return m
}

// nameTree is the tree of names that an assertion can read. Any name is allowed under a nil subtree.
type nameTree map[string]nameTree

func leaves(names ...string) nameTree {
	tree := nameTree{}
	for _, name := range names {
		tree[name] = nil
	}
	return tree
}

func assertionNames(t *program.Test) nameTree {
	sim := t.Simulation
	params, outcomes := leaves(sim.ParamNames...), leaves(sim.Declared.Outcomes...)
	readable := nameTree{"client": {}, "param": params, "outcome": outcomes, "metrics": nil}
	for _, r := range t.Roles {
		clientNames := nameTree{"state": leaves(r.Client.StateNames...), "session": leaves("ok", "error", "steps")}
		readable["client"][r.Name] = clientNames
		if len(t.Roles) == 1 {
			readable["state"], readable["session"] = clientNames["state"], clientNames["session"]
		}
	}
	if t.Faults != nil {
		readable["injected"], readable["observed"] = nil, nameTree{}
		for _, name := range t.Faults.AllDependencies {
			readable["observed"][name] = leaves("calls", "attempts", "backoff_ms", "gave_up_after_ms", "circuit_opened_after",
				"recovered_after_ms")
		}
	}
	return readable
}

// SetAssertions compiles a test's assert blocks. It checks the names that they read only if clientsValid is set.
func (c Compiler) SetAssertions(t *program.Test, test *hclspec.Block, clientsValid bool) {
	readable, figures := assertionNames(t), c.newFigureChecker(test)
	figures.names["population"] = decode.SortedKeys(readable["client"])
	figures.names["queue"] = t.Simulation.Declared.Queues
	scope := c.Scope(test.Address()+".assert", expr.ResultRoot)
	scope.ResultRoots = append(decode.SortedKeys(readable), "state", "session")
	for _, b := range test.Nested("assert") {
		condition, ok := b.Expr("condition").(hclsyntax.Expression)
		if !ok {
			continue
		}
		resolved := c.resolveKeys(condition)
		a := &program.Assertion{Source: c.ConditionText(condition), Reads: pathsRead(resolved, scope.ResultRoots)}
		a.Condition = c.CheckedExpr("condition", resolved, scope, rule.Bool)
		a.Message = c.Argument(b, "error_message", scope, rule.String)
		for _, attr := range b.Arguments {
			a.ReadsMetrics = a.ReadsMetrics || len(pathsRead(attr.Expr, []string{"metrics"})) > 0
			if native, ok := attr.Expr.(hclsyntax.Expression); ok && clientsValid {
				c.checkNames(attr.Expr, readable)
				figures.check(c.resolveKeys(native))
			}
		}
		for _, r := range t.Roles {
			r.MayFail = r.MayFail || slices.ContainsFunc(a.Reads, r.IsSessionResult)
		}
		t.Assertions = append(t.Assertions, a)
	}
}

// pathsRead returns the distinct paths that e reads under the roots. A path ends before its first computed key.
func pathsRead(e hcl.Expression, roots []string) (paths [][]string) {
	for _, t := range e.Variables() {
		path := []string{t.RootName()}
		for name, ok := syntax.NameAt(t, 1); ok; name, ok = syntax.NameAt(t, len(path)) {
			path = append(path, name)
		}
		isNew := !slices.ContainsFunc(paths, func(seen []string) bool { return slices.Equal(seen, path) })
		if isNew && slices.Contains(roots, path[0]) {
			paths = append(paths, path)
		}
	}
	return paths
}

// checkNames reports each name that e reads and that is not in the tree.
func (c Compiler) checkNames(e hcl.Expression, readable nameTree) {
	for _, t := range e.Variables() {
		path := t.RootName()
		known, exists := readable[path]
		if !exists && (path == "state" || path == "session") {
			c.Errorf(t.SourceRange(), "Not available here", "This test has several clients, so name the client: client.%s.%s.",
				decode.SortedKeys(readable["client"])[0], path)
		}
		for i := 1; known != nil; i++ {
			name, ok := syntax.NameAt(t, i)
			if _, exists := known[name]; ok && !exists {
				c.Errorf(t[:i+1].SourceRange(), "Unknown name", "In this test, %s has nothing named %q.%s", path, name,
					suggest.Hint(name, decode.SortedKeys(known)))
			}
			known, path = known[name], path+"."+name
		}
	}
}
