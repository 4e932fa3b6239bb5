// Package expr checks HCL expressions and compiles them to closures that work on value.Value, which is much faster than
// HCL's evaluator. That is used only for constants. Very large numbers, and functions not in builtins, go through cty.
package expr

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
)

// Uses is a set of the inputs that an expression needs and that exist only while a simulation runs.
type Uses uint16

// The members of Uses. Most are root names, such as `state`. Shared is `client`, and ResultRoot any of
// Scope.ResultRoots. Random, Clock and Environment are groups of functions; Random includes uuid.
const (
	State Uses = 1 << iota
	Param
	Self
	Let
	Each
	Result
	Shared
	Metrics
	Random
	Clock
	Environment
	ResultRoot
	Previous
)

// SharedClient names a shared client, and the slots of its state in order.
type SharedClient struct {
	Name  string
	State []string
}

// Scope says what an expression may refer to.
type Scope struct {
	// Constants holds var, local, a block's own `each`, and the pure functions.
	Constants *hcl.EvalContext
	// Address, such as "action.login.json", seeds the expression's random draws.
	Address string
	// Allow is what may be used here. If it has Each, `each` comes from the Env and not from Constants.
	Allow Uses
	// Client and Simulation are addresses for messages, or empty when there is none.
	Client, Simulation string
	// State, Params and Let name the slots of the Env's slices of the same names.
	State, Params, Let []string
	// AnyState and AnyParam accept every name, for checking a block that nothing uses.
	AnyState, AnyParam bool
	Shared             []SharedClient
	// Result lists the names under `result`. If it is empty, every name is accepted.
	Result []schema.Field
	// ResultRoots are root names that read the fields of Env.Result, whatever they mean elsewhere.
	ResultRoots []string
	// Getenv, if set, serves env() in place of Env.Getenv.
	Getenv func(string) (string, bool)
}

// Identity is what `self` holds.
type Identity struct {
	ID, Session               int64
	Behavior, Population, Run string
	Item                      value.Value
	HasOrigin                 bool
	Lat, Lon                  float64
}

// Env holds the inputs of an evaluation, and its working memory. Reuse it, on one goroutine at a time with its copies.
type Env struct {
	State, Params, Let []value.Value
	Shared             [][]value.Value
	Self               Identity
	EachKey, EachValue value.Value
	// Previous is State as it was before the `set` that an invariant checks.
	Previous []value.Value
	// Result is `result`, or `metrics`.
	Result value.Value
	// Seed is the run's seed mixed with the client's id, and Draw a counter. Together they decide every random value.
	Seed uint64
	Draw uint64
	// Nonce differs between runs even with the same seed, so that uuid() never repeats.
	Nonce uint64
	// NowNanos is Unix time.
	NowNanos int64
	Getenv   func(string) (string, bool)

	loopValues  []value.Value // the variables of the running loops, outermost first
	loopKeyHash uint64        // a hash of those loops' current keys, so that each iteration draws anew
	iterations  int           // counted over the outermost loop and those in it
	scratch     []byte
	// emptyListErr is set by StrictBool, and receives the error of an alltrue or an anytrue that has no elements.
	emptyListErr *Error
}

// Error is an expression's failure while running. It quotes no run-time or sensitive value.
type Error struct {
	Range   hcl.Range
	Message string

	// unsetVariable is the name that env() did not find, if that is the cause.
	unsetVariable *string
	isEmptyList   bool
}

// Location returns the file and line, as in "rider.sim.hcl:31".
func (e *Error) Location() string { return fmt.Sprintf("%s:%d", e.Range.Filename, e.Range.Start.Line) }

func (e *Error) Error() string { return e.Location() + ": " + e.Message }

// Expr is a compiled expression. It is immutable, and every error from its methods is an *Error.
type Expr struct {
	root      *node
	rng       hcl.Range
	uses      Uses
	reads     [][]string
	sensitive bool
	// hasQuantifier is set if the expression has an alltrue or an anytrue that StrictBool must check.
	hasQuantifier bool
	// source and scope are kept for an expression that reads anything at run time.
	source hcl.Expression
	scope  *Scope
}

// Compile checks every reference and call in e, and folds what is constant. After errors, the Expr fails to evaluate.
func Compile(e hcl.Expression, s *Scope) (*Expr, hcl.Diagnostics) {
	return compile(e, s, (*compiler).build)
}

// CompilePath is Compile for a URL's path. What is interpolated into a template
// is escaped as one segment, or as part of the query after a literal "?".
func CompilePath(e hcl.Expression, s *Scope) (*Expr, hcl.Diagnostics) {
	return compile(e, s, (*compiler).buildPath)
}

// Literal returns the expression that is always v.
func Literal(v value.Value) *Expr { return &Expr{root: literal(v, hcl.Range{})} }

// Constant returns the value of an expression that is known before a run.
func (e *Expr) Constant() (value.Value, bool) { return e.root.value, e.root.constant }

// Uses returns what the expression needs from its Env.
func (e *Expr) Uses() Uses { return e.uses }

// Range returns where the expression is written.
func (e *Expr) Range() hcl.Range { return e.rng }

// Sensitive reports whether the expression is made from a sensitive constant.
func (e *Expr) Sensitive() bool { return e.sensitive }

// Reads returns the paths read under `result` or `metrics`, each up to its first index. An empty path reads it all.
func (e *Expr) Reads() [][]string { return e.reads }

// Eval returns the value, which may share memory with the values in env.
func (e *Expr) Eval(env *Env) (value.Value, error) { return e.root.eval(env) }

// Bool evaluates a condition.
func (e *Expr) Bool(env *Env) (bool, error) { return evalAs(e.root, env, value.Value.AsBool) }

// Float evaluates a number.
func (e *Expr) Float(env *Env) (float64, error) { return evalAs(e.root, env, value.Value.AsFloat) }

// Duration evaluates a duration.
func (e *Expr) Duration(env *Env) (time.Duration, error) {
	return evalAs(e.root, env, value.Value.AsDuration)
}

// AppendJSON appends the value as JSON text. On an error it returns dst as it was.
func (e *Expr) AppendJSON(dst []byte, env *Env) ([]byte, error) {
	out, err := e.root.appendJSON(dst, env)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// StrictBool is Bool for the condition of a threshold or a guardrail. If the condition is true only because an alltrue
// or an anytrue had no elements, it returns an error for which IsEmptyListError is true.
func (e *Expr) StrictBool(env *Env) (bool, error) {
	holds, err := e.Bool(env)
	if err != nil || !holds || !e.hasQuantifier {
		return holds, err
	}
	strict := *env
	strict.emptyListErr = new(Error)
	holds, _ = e.Bool(&strict) // any new error comes from an empty list
	if holds || !strict.emptyListErr.isEmptyList {
		return true, nil
	}
	return false, strict.emptyListErr
}

// IsEmptyListError reports whether an error from StrictBool says that the condition had an empty list.
func IsEmptyListError(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.isEmptyList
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
	if env.emptyListErr == nil || list.LengthInt() > 0 {
		return nil
	}
	*env.emptyListErr = Error{Range: fn.rng, Message: fn.name + " had an empty list to judge", isEmptyList: true}
	return env.emptyListErr
}

// figureMark is a cty mark on a figure: the index of its path in a list of paths.
type figureMark int

// FiguresUsed returns the paths under `metrics` that a condition uses when it is evaluated with these figures. Unlike
// Reads, it follows loops and computed keys into collections.
func (e *Expr) FiguresUsed(figures value.Value) [][]string {
	if e.uses&Metrics == 0 || e.scope.Constants == nil {
		return nil
	}
	var paths [][]string
	ctx := e.scope.Constants.NewChild()
	ctx.Variables = map[string]cty.Value{"metrics": markFigures(figures, nil, &paths)}
	result, _ := limit.Evaluate(e.source, ctx) // a subexpression that fails uses no figures
	_, marks := result.UnmarkDeep()
	var used [][]string
	for mark := range marks {
		if i, ok := mark.(figureMark); ok {
			used = append(used, paths[i])
		}
	}
	return used
}

// markFigures converts a tree of figures to cty, marks each with a figureMark, and appends its path to paths.
func markFigures(v value.Value, path []string, paths *[][]string) cty.Value {
	if !v.IsObject() {
		*paths = append(*paths, slices.Clone(path))
		return toCty(v).Mark(figureMark(len(*paths) - 1))
	}
	fields := map[string]cty.Value{}
	for name, field := range fieldsOf(v) {
		fields[name] = markFigures(field, append(path, name), paths)
	}
	return cty.ObjectVal(fields)
}

// Element is one element of a for_each, with its index or key.
type Element struct{ Key, Value value.Value }

// Elements evaluates a for_each.
func (e *Expr) Elements(env *Env) (elements []Element, err error) {
	v, err := e.Eval(env)
	if err != nil || v.IsNull() {
		return nil, err
	}
	if !v.IsArray() && !v.IsObject() {
		return nil, &Error{Range: e.Range(), Message: "for_each must be a list, an object or null"}
	}
	for key, item := range v.Elements() {
		elements = append(elements, Element{key, item})
	}
	return elements, nil
}
