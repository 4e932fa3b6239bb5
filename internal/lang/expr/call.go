package expr

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/value"
)

var setFunctions = []string{"toset", "setunion", "setintersection", "setsubtract"}

func (c *compiler) call(e *hclsyntax.FunctionCallExpr) *node {
	switch b, ok := builtins[e.Name]; {
	case e.Name == "try":
		return c.try(e, c.build)
	case e.Name == "can":
		attempt := c.guard(e.Args[0], c.build)
		return &node{rng: e.Range(), shape: numberOrBoolShape, eval: func(env *Env) (value.Value, error) {
			_, err := attempt.eval(env)
			return value.Bool(err == nil), nil
		}}
	case ok && !e.ExpandFinal && len(e.Args) == b.arity:
		return c.builtin(e, b)
	}
	return c.library(e)
}

func (c *compiler) try(e *hclsyntax.FunctionCallExpr, build func(hcl.Expression) *node) *node {
	attempts := make([]*node, len(e.Args))
	for i, arg := range e.Args {
		attempts[i] = c.guard(arg, build)
	}
	c.indexed(attempts...)
	return &node{
		rng: e.Range(),
		eval: func(env *Env) (v value.Value, err error) {
			for _, attempt := range attempts {
				if v, err = attempt.eval(env); err == nil {
					break
				}
			}
			return v, err
		},
		json: func(dst []byte, env *Env) (out []byte, err error) {
			for _, attempt := range attempts {
				if out, err = attempt.appendJSON(dst, env); err == nil {
					break
				}
			}
			return out, err
		},
	}
}

// libraryCall is a call to one of cty's functions, with only its arguments converted.
type libraryCall struct {
	*node
	function function.Function
	params   []function.Parameter
	args     []*node
	expand   bool
	secret   bool // an argument may hold a sensitive constant or an environment variable
	// needsElements is set for an alltrue or an anytrue that Judge does not accept an empty list for.
	needsElements bool
}

func (c *compiler) library(e *hclsyntax.FunctionCallExpr) *node {
	if _, pure := pureFunctions()[e.Name]; !pure && !c.isConstant(readsBefore(e)) {
		c.report(e.Range(), "Not available here", e.Name+" reads its file before the run, so the file's name cannot use values from a running simulation.")
	}
	f, _ := c.function(e.Name)
	call := &libraryCall{
		node: &node{rng: e.Range(), name: e.Name + "()"}, function: f, params: f.Params(),
		args: c.buildAll(e.Args), expand: e.ExpandFinal,
	}
	call.secret = c.sensitive || c.uses&Environment != 0
	call.needsElements = c.needsElements(e)
	c.quantifies = c.quantifies || call.needsElements
	if slices.Contains(setFunctions, e.Name) {
		call.shape = setShape
	}
	call.eval = call.run
	if slices.Contains(triedEarly, e.Name) && !e.ExpandFinal {
		c.tryEarly(e, f)
	}
	return call.node
}

func (l *libraryCall) run(env *Env) (value.Value, error) {
	args, err := l.arguments(env)
	if err != nil {
		return value.Value{}, err
	}
	for i := range args {
		param := l.function.VarParam()
		if i < len(l.params) {
			param = &l.params[i]
		}
		if param == nil {
			return value.Value{}, l.errorf("%s has too many arguments", l.name)
		}
		if args[i].IsNull() && !param.AllowNull {
			return value.Value{}, l.errorf("%s: %s is null", l.name, l.argumentName(i))
		}
		if name := nonFinite(args[i]); name != "" && param.Type == cty.Number {
			const format = "%s: %s: a number is required, and this string is %q"
			return value.Value{}, l.errorf(format, l.name, l.argumentName(i), name)
		}
		if args[i], err = convert.Convert(limit.Preconvert(param.Type, args[i]), param.Type); err != nil {
			return value.Value{}, l.errorf("%s: %s: %v", l.name, l.argumentName(i), err)
		}
	}
	answer, err := l.function.Call(args)
	if err != nil {
		return value.Value{}, l.explain(err)
	}
	if l.needsElements {
		if err := l.refuseEmpty(env, args[0]); err != nil {
			return value.Value{}, err
		}
	}
	v, err := FromCty(answer)
	if errors.Is(err, errUnknown) { // cty's answer when it cannot tell the type of a null
		return v, l.errorf("%s cannot work with a null", l.name)
	} else if err != nil {
		return v, l.blame(err)
	}
	return v, nil
}

func nonFinite(v cty.Value) string {
	if v.Type() != cty.String || v.IsMarked() || v.IsNull() || !v.IsKnown() {
		return ""
	}
	return value.String(v.AsString()).NonFinite()
}

func (l *libraryCall) arguments(env *Env) ([]cty.Value, error) {
	args := make([]cty.Value, len(l.args))
	for i, arg := range l.args {
		if arg.folded != nil {
			args[i] = *arg.folded
			continue
		}
		v, err := arg.eval(env)
		if err != nil {
			return nil, err
		}
		if tooDeep(v) {
			return nil, l.errorf("%s: %s: %v", l.name, l.argumentName(i), limit.ErrNesting)
		}
		args[i] = toCty(v)
	}
	if !l.expand {
		return args, nil
	}
	last := len(args) - 1
	list, _ := args[last].Unmark()
	if t := list.Type(); list.IsNull() || !t.IsTupleType() && !t.IsListType() && !t.IsSetType() {
		return nil, l.errorf("%s: %s must be a list to be expanded", l.name, l.argumentName(last))
	}
	return append(args[:last], list.AsValueSlice()...), nil
}

func (l *libraryCall) argumentName(i int) string {
	if i >= 0 && i < len(l.args) && l.args[i].name != "" {
		return l.args[i].name
	}
	return fmt.Sprintf("argument %d", i+1)
}

var quotation = regexp.MustCompile("\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`|'.'")

// explain words cty's complaint without the values that it quotes, since state and replies hold secrets too.
func (l *libraryCall) explain(err error) error {
	if _, panicked := errors.AsType[function.PanicError](err); panicked || l.secret {
		return l.errorf("%s has no result for these arguments", l.name)
	}
	message, _, _ := strings.Cut(quotation.ReplaceAllString(err.Error(), "(a value)"), "\n")
	if arg, ok := errors.AsType[function.ArgError](err); ok {
		return l.errorf("%s: %s: %s", l.name, l.argumentName(arg.Index), message)
	}
	return l.errorf("%s: %s", l.name, message)
}

// readsBefore returns the part of a call that says which file it reads.
func readsBefore(e *hclsyntax.FunctionCallExpr) hcl.Expression {
	if e.Name == "templatefile" && len(e.Args) == 2 {
		return e.Args[0]
	}
	return e
}

// triedEarly are the functions that can judge their constant arguments while the others are unknown.
var triedEarly = []string{"css", "css_all", "templatefile"}

// tryEarly makes a call with what is known now, so that a wrong selector or
// template is found before the run, and the template's file is read.
func (c *compiler) tryEarly(e *hclsyntax.FunctionCallExpr, f function.Function) {
	args := make([]cty.Value, len(e.Args))
	for i, arg := range e.Args {
		args[i] = c.knownPart(arg)
		if i < len(f.Params()) {
			var err error
			if args[i], err = convert.Convert(args[i], f.Params()[i].Type); err != nil {
				return
			}
		} else if args[i].Type() != cty.String {
			args[i] = cty.NullVal(cty.String)
		}
	}
	if _, err := f.Call(args); err != nil && !c.isConstant(e) {
		if c.sensitive {
			err = errors.New("the reason is not shown, as an argument is sensitive")
		}
		c.report(e.Range(), "Invalid function argument", fmt.Sprintf("%s cannot be called: %s.", e.Name, strings.TrimRight(err.Error(), ".?")))
	}
}

// knownPart returns e's value as far as it is known before the run.
func (c *compiler) knownPart(e hcl.Expression) cty.Value {
	if c.isConstant(e) {
		if v, diags := limit.Evaluate(e, c.constants); !diags.HasErrors() {
			return v
		}
	}
	object, ok := e.(*hclsyntax.ObjectConsExpr)
	if !ok {
		return cty.DynamicVal
	}
	fields := map[string]cty.Value{}
	for _, item := range object.Items {
		key := c.knownPart(item.KeyExpr)
		if key.IsMarked() || !key.IsKnown() || key.IsNull() || key.Type() != cty.String {
			return cty.DynamicVal
		}
		fields[key.AsString()] = cty.DynamicVal
	}
	return cty.ObjectVal(fields)
}
