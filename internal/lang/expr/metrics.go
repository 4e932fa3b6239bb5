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

// StrictBool is Bool for the condition of a threshold or a guardrail. If the condition is true only because
// an alltrue or an anytrue had no elements, it fails with an error for which IsEmptyListError is true.
func (e *Expr) StrictBool(env *Env) (bool, error) {
	held, err := e.Bool(env)
	if err != nil || !held || !e.quantifies {
		return held, err
	}
	strict := *env
	strict.emptyList = new(Error)
	held, _ = e.Bool(&strict) // any new error comes from an empty list
	if held || !strict.emptyList.judgedNothing {
		return true, nil
	}
	return false, strict.emptyList
}

// IsEmptyListError reports whether an error from Judge says that the condition had no elements to judge.
func IsEmptyListError(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.judgedNothing
}

// needsElements reports whether a call is an alltrue or an anytrue for which an empty list means no data.
// That is not so for a list of failures among the metrics, where an empty list means that nothing failed.
func (c *compiler) needsElements(call *hclsyntax.FunctionCallExpr) bool {
	if call.Name != "alltrue" && call.Name != "anytrue" || len(call.Args) != 1 {
		return false
	}
	loop, ok := syntax.Unwrap(call.Args[0]).(*hclsyntax.ForExpr)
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

// refuseEmpty returns an error if Judge is asking whether a list is needed, and the list is empty.
func (l *libraryCall) refuseEmpty(env *Env, list cty.Value) error {
	list, _ = list.Unmark()
	if env.emptyList == nil || list.LengthInt() > 0 {
		return nil
	}
	*env.emptyList = Error{Range: l.rng, Message: l.name + " had an empty list to judge", judgedNothing: true}
	return env.emptyList
}

// figureMark marks a figure with its place in a list of paths.
type figureMark int

// FiguresUsed returns the paths of the figures that a condition on metrics uses when it is given these.
// Unlike Reads, it follows a for or a computed key to the figures within a collection.
func (e *Expr) FiguresUsed(figures value.Value) [][]string {
	if e.uses&Metrics == 0 || e.scope.Constants == nil {
		return nil
	}
	var all [][]string
	ctx := e.scope.Constants.NewChild()
	ctx.Variables = map[string]cty.Value{"metrics": markFigures(figures, nil, &all)}
	result, _ := limit.Evaluate(e.source, ctx) // a part that fails uses nothing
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
