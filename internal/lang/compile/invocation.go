package compile

import (
	"fmt"
	"slices"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

const (
	defaultAttempts = 3
	defaultBackoff  = "100ms"
	// maxAttempts and maxParallel bound what one invocation can have in flight.
	maxAttempts = 1000
	maxParallel = 10_000
)

// setArguments are all that simload_set takes.
var setArguments = []string{"when", "percent", "take", "let", "for_each", "set", "outcomes", "measures"}

// compileForEach returns the scope of the rest of the action.
func (b *binding) compileForEach(a *program.Action, block *hclspec.Block, scope expr.Scope) expr.Scope {
	a.Parallel = int(b.CountOr(block, "parallel", maxParallel, 1))
	if e := block.Expr("for_each"); e != nil {
		a.ForEach = b.CheckedExpr("for_each", e, scope, rule.OrNull(isCollection))
		scope.Allow |= expr.Each
	} else if attr := b.NonNull(block, "parallel"); attr != nil && !block.Incomplete {
		b.Errorf(attr.NameRange, "Missing argument", "parallel says how many elements are sent at a time, so it needs a for_each beside it.")
	}
	return scope
}

func isCollection(v value.Value) error {
	if !v.IsArray() && !v.IsObject() {
		return fmt.Errorf("a list or an object is required, not %s", v.Describe())
	}
	return nil
}

// compileRetries compiles retry and impatience, in a scope that has no result.
func (b *binding) compileRetries(a *program.Action, block *hclspec.Block, scope expr.Scope) {
	for _, retry := range block.Nested("retry") {
		scope := decode.Subscope(scope, "retry")
		a.Retry = &program.Retry{
			Attempts: int(b.CountOr(retry, "attempts", maxAttempts, defaultAttempts)),
			Backoff:  b.Argument(retry, "backoff", scope, rule.NotTooLong(rule.Duration)),
		}
		if a.Retry.Backoff == nil {
			a.Retry.Backoff = expr.Literal(value.String(defaultBackoff))
		}
		scope.Allow |= expr.Result
		a.Retry.When = b.Argument(retry, "when", scope, rule.Bool)
	}
	for _, impatience := range block.Nested("impatience") {
		a.Impatience = &program.Impatience{
			After:     b.Argument(impatience, "after", decode.Subscope(scope, "impatience"), rule.NotTooLong(rule.PositiveDuration)),
			Refreshes: int(b.CountOr(impatience, "refreshes", maxAttempts, 1)),
		}
	}
}

// checkSetOnly refuses what a simload_set action has no use for.
func (b *binding) checkSetOnly(block *hclspec.Block) {
	for name, attr := range block.Arguments {
		if !slices.Contains(setArguments, name) {
			b.Errorf(attr.NameRange, "Unknown argument", "simload_set sends nothing, and has no argument named %q.%s", name, suggest.Hint(name, setArguments))
		}
	}
	for _, inner := range block.Blocks {
		b.Errorf(inner.Range, "Unknown block", "simload_set sends nothing, and has no %s block.", inner.Type)
	}
}
