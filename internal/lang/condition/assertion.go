package condition

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// nameTree is the tree of names that an assertion can read. Under a nil one, every name passes.
type nameTree map[string]nameTree

func leaves(names ...string) nameTree {
	f := nameTree{}
	for _, name := range names {
		f[name] = nil
	}
	return f
}

func assertionNames(t *program.Test) nameTree {
	sim := t.Simulation
	all := nameTree{"client": {}, "param": leaves(sim.ParamNames...), "outcome": leaves(sim.Declared.Outcomes...), "metrics": nil}
	for _, r := range t.Roles {
		own := nameTree{"state": leaves(r.Client.StateNames...), "session": leaves("ok", "error", "steps")}
		if all["client"][r.Name] = own; len(t.Roles) == 1 {
			all["state"], all["session"] = own["state"], own["session"]
		}
	}
	if t.Faults != nil {
		all["injected"], all["observed"] = nil, nameTree{}
		for _, name := range t.Faults.AllDependencies {
			all["observed"][name] = leaves("calls", "attempts", "backoff_ms", "gave_up_after_ms", "circuit_opened_after", "recovered_after_ms")
		}
	}
	return all
}

// SetAssertions checks the names under the roots only if the test's clients are known.
func (c Compiler) SetAssertions(t *program.Test, test *hclspec.Block, known bool) {
	all, figures := assertionNames(t), c.newFigureChecker(test)
	figures.names["population"] = decode.SortedKeys(all["client"])
	scope := c.Scope(test.Address()+".assert", expr.ResultRoot)
	scope.ResultRoots = append(decode.SortedKeys(all), "state", "session")
	for _, b := range test.Nested("assert") {
		condition, ok := b.Expr("condition").(hclsyntax.Expression)
		if !ok {
			continue
		}
		resolved := c.ResolveKeys(condition)
		a := &program.Assertion{Source: c.SourceText(condition), Reads: pathsRead(resolved, scope.ResultRoots)}
		a.Condition = c.CheckedExpr("condition", resolved, scope, rule.Bool)
		a.Message = c.Argument(b, "error_message", scope, rule.String)
		for _, attr := range b.Arguments {
			a.ReadsMetrics = a.ReadsMetrics || len(pathsRead(attr.Expr, []string{"metrics"})) > 0
			if known {
				c.checkNames(attr.Expr, all)
				figures.check(c.resolvedIfNative(attr.Expr))
			}
		}
		for _, r := range t.Roles {
			r.MayFail = r.MayFail || slices.ContainsFunc(a.Reads, r.IsSessionResult)
		}
		t.Assertions = append(t.Assertions, a)
	}
}

func (c Compiler) resolvedIfNative(e hcl.Expression) hcl.Expression {
	if native, ok := e.(hclsyntax.Expression); ok {
		return c.ResolveKeys(native)
	}
	return e
}

// pathsRead returns the distinct paths under some root names, each as far as it is written in names.
func pathsRead(e hcl.Expression, roots []string) (paths [][]string) {
	for _, t := range e.Variables() {
		path := []string{t.RootName()}
		for name, ok := syntax.NameAt(t, 1); ok; name, ok = syntax.NameAt(t, len(path)) {
			path = append(path, name)
		}
		if slices.Contains(roots, path[0]) && !slices.ContainsFunc(paths, func(seen []string) bool { return slices.Equal(seen, path) }) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (c Compiler) checkNames(e hcl.Expression, all nameTree) {
	for _, t := range e.Variables() {
		path := t.RootName()
		known, exists := all[path]
		if !exists && (path == "state" || path == "session") {
			c.Errorf(t.SourceRange(), "Not available here", "This test has several clients, so say whose: client.%s.%s.", decode.SortedKeys(all["client"])[0], path)
		}
		for i := 1; known != nil; i++ {
			name, ok := syntax.NameAt(t, i)
			if _, exists := known[name]; ok && !exists {
				c.Errorf(t[:i+1].SourceRange(), "Unknown name", "In this test, %s has nothing named %q.%s", path, name, suggest.Hint(name, decode.SortedKeys(known)))
			}
			known, path = known[name], path+"."+name
		}
	}
}
