package expr

import (
	"errors"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
)

// StrictBool is Bool for the condition of a threshold or a guardrail. If the condition is true only because an alltrue
// or an anytrue had no elements, it returns an error for which IsEmptyListError is true.
func (e *Expr) StrictBool(env *Env) (bool, error) {
	holds, err := e.Bool(env)
	if err != nil || !holds || !e.hasQuantifier {
		return holds, err
	}
	strict := *env
	strict.emptyList = new(Error)
	holds, _ = e.Bool(&strict) // any new error comes from an empty list
	if holds || !strict.emptyList.emptyList {
		return true, nil
	}
	return false, strict.emptyList
}

// IsEmptyListError reports whether an error from StrictBool says that the condition had an empty list.
func IsEmptyListError(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.emptyList
}

// needsElements reports whether a call is an alltrue or an anytrue for which an empty list means no data.
// That is not so for a list of failures among the metrics, where an empty list means that nothing failed.
func (c *compiler) needsElements(fn *hclsyntax.FunctionCallExpr) bool {
	if fn.Name != "alltrue" && fn.Name != "anytrue" || len(fn.Args) != 1 {
		return false
	}
	loop, ok := syntax.Unwrap(fn.Args[0]).(*hclsyntax.ForExpr)
	if !ok || c.scope.Allow&Metrics == 0 {
		return true
	}
	_, filterDecides := loop.ValExpr.(*hclsyntax.LiteralValueExpr)
	return !filterDecides && !readsFailures(loop.CollExpr) && !readsFailures(loop.CondExpr)
}

func readsFailures(e hclsyntax.Expression) bool {
	return syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		var steps hcl.Traversal
		switch n := n.(type) {
		case *hclsyntax.ScopeTraversalExpr:
			steps = n.Traversal
		case *hclsyntax.RelativeTraversalExpr:
			steps = n.Traversal
		}
		return slices.ContainsFunc(steps, namesFailures)
	})
}

func namesFailures(step hcl.Traverser) bool {
	name, _ := syntax.StepName(step)
	return slices.Contains([]string{"errors", "failures", "failed", "refused"}, name)
}

// rejectEmpty returns an error for an empty list, but only during StrictBool's second evaluation.
func (fn *ctyCall) rejectEmpty(env *Env, list cty.Value) error {
	list, _ = list.Unmark()
	if env.emptyList == nil || list.LengthInt() > 0 {
		return nil
	}
	*env.emptyList = Error{Range: fn.rng, Message: fn.name + " had an empty list to judge", emptyList: true}
	return env.emptyList
}

// figureMark is a cty mark on a figure: the index of its path in a list of paths.
type figureMark int

// FiguresUsed returns the paths of the figures that a condition on metrics uses when evaluated with these figures.
// Unlike Reads, it follows loops and computed keys into collections.
func (e *Expr) FiguresUsed(figures value.Value) [][]string {
	if e.uses&Metrics == 0 || e.scope.Constants == nil {
		return nil
	}
	var all [][]string
	ctx := e.scope.Constants.NewChild()
	ctx.Variables = map[string]cty.Value{"metrics": markFigures(figures, nil, &all)}
	result, _ := limit.Evaluate(e.source, ctx) // a subexpression that fails uses no figures
	_, marks := result.UnmarkDeep()
	var used [][]string
	for mark := range marks {
		if i, ok := mark.(figureMark); ok {
			used = append(used, all[i])
		}
	}
	return used
}

// markFigures converts a tree of figures, and appends the path of each to all.
func markFigures(v value.Value, path []string, all *[][]string) cty.Value {
	if !v.IsObject() {
		*all = append(*all, slices.Clone(path))
		return toCty(v).Mark(figureMark(len(*all) - 1))
	}
	fields := map[string]cty.Value{}
	for name, field := range fieldsOf(v) {
		fields[name] = markFigures(field, append(path, name), all)
	}
	return cty.ObjectVal(fields)
}
