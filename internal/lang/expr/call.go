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

func (c *compiler) buildCall(e *hclsyntax.FunctionCallExpr) *node {
	switch b, ok := builtins[e.Name]; {
	case e.Name == "try":
		return c.buildTry(e, c.build)
	case e.Name == "can":
		attempt := c.guard(e.Args[0], c.build)
		return &node{rng: e.Range(), typ: numberOrBoolType, eval: func(env *Env) (value.Value, error) {
			_, err := attempt.eval(env)
			return value.Bool(err == nil), nil
		}}
	case ok && !e.ExpandFinal && len(e.Args) == b.arity:
		return c.buildBuiltin(e, b)
	}
	return c.buildCtyCall(e)
}

func (c *compiler) buildTry(e *hclsyntax.FunctionCallExpr, build func(hcl.Expression) *node) *node {
	attempts := make([]*node, len(e.Args))
	for i, arg := range e.Args {
		attempts[i] = c.guard(arg, build)
	}
	c.indexConstants(attempts...)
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

// ctyCall is a call to a function that has no builtin. Its arguments are converted to cty, and its result back.
type ctyCall struct {
	*node
	function function.Function
	params   []function.Parameter
	args     []*node
	expand   bool
	secret   bool // an argument may hold a sensitive constant or an environment variable
	// needsElements is set for an alltrue or an anytrue whose empty list means "no data": see Expr.StrictBool.
	needsElements bool
}

func (c *compiler) buildCtyCall(e *hclsyntax.FunctionCallExpr) *node {
	var constantPart hcl.Expression = e // what must be constant if the function reads a file
	if e.Name == "templatefile" && len(e.Args) == 2 {
		constantPart = e.Args[0]
	}
	if _, pure := pureFunctions()[e.Name]; !pure && !c.isConstant(constantPart) {
		c.errorf(e.Range(), "Not available here",
			"%s reads its file before the run, so the file's name cannot use values from a running simulation.", e.Name)
	}
	f, _ := c.function(e.Name)
	fn := &ctyCall{
		node: &node{rng: e.Range(), name: e.Name + "()"}, function: f, params: f.Params(),
		args: c.buildAll(e.Args), expand: e.ExpandFinal,
	}
	fn.secret = c.sensitive || c.uses&Environment != 0
	fn.needsElements = c.needsElements(e)
	c.hasQuantifier = c.hasQuantifier || fn.needsElements
	if slices.Contains(setFunctions, e.Name) {
		fn.typ = setType
	}
	fn.eval = fn.run
	if slices.Contains(precheckedFunctions, e.Name) && !e.ExpandFinal {
		c.precheck(e, f)
	}
	return fn.node
}

func (fn *ctyCall) run(env *Env) (value.Value, error) {
	args, err := fn.arguments(env)
	if err != nil {
		return value.Value{}, err
	}
	for i := range args {
		param := fn.function.VarParam()
		if i < len(fn.params) {
			param = &fn.params[i]
		}
		if param == nil {
			return value.Value{}, fn.errorf("%s has too many arguments", fn.name)
		}
		if args[i].IsNull() && !param.AllowNull {
			return value.Value{}, fn.errorf("%s: %s is null", fn.name, fn.argumentName(i))
		}
		if name := nonFinite(args[i]); name != "" && param.Type == cty.Number {
			const format = "%s: %s: a number is required, and this string is %q"
			return value.Value{}, fn.errorf(format, fn.name, fn.argumentName(i), name)
		}
		if args[i], err = convert.Convert(limit.Preconvert(param.Type, args[i]), param.Type); err != nil {
			return value.Value{}, fn.errorf("%s: %s: %v", fn.name, fn.argumentName(i), err)
		}
	}
	result, err := fn.function.Call(args)
	if err != nil {
		return value.Value{}, fn.sanitizeError(err)
	}
	if fn.needsElements {
		if err := fn.rejectEmpty(env, args[0]); err != nil {
			return value.Value{}, err
		}
	}
	v, err := FromCty(result)
	if errors.Is(err, errUnknown) { // cty returns unknown when it cannot infer the type of a null
		return v, fn.errorf("%s cannot work with a null", fn.name)
	} else if err != nil {
		return v, fn.wrapError(err)
	}
	return v, nil
}

func nonFinite(v cty.Value) string {
	if v.Type() != cty.String || v.IsMarked() || v.IsNull() || !v.IsKnown() {
		return ""
	}
	return value.String(v.AsString()).NonFinite()
}

func (fn *ctyCall) arguments(env *Env) ([]cty.Value, error) {
	args := make([]cty.Value, len(fn.args))
	for i, arg := range fn.args {
		if arg.folded != nil {
			args[i] = *arg.folded
			continue
		}
		v, err := arg.eval(env)
		if err != nil {
			return nil, err
		}
		if isTooDeep(v) {
			return nil, fn.errorf("%s: %s: %v", fn.name, fn.argumentName(i), limit.ErrNesting)
		}
		args[i] = toCty(v)
	}
	if !fn.expand {
		return args, nil
	}
	last := len(args) - 1
	list, _ := args[last].Unmark()
	if t := list.Type(); list.IsNull() || !t.IsTupleType() && !t.IsListType() && !t.IsSetType() {
		return nil, fn.errorf("%s: %s must be a list to be expanded", fn.name, fn.argumentName(last))
	}
	return append(args[:last], list.AsValueSlice()...), nil
}

func (fn *ctyCall) argumentName(i int) string {
	if i >= 0 && i < len(fn.args) && fn.args[i].name != "" {
		return fn.args[i].name
	}
	return fmt.Sprintf("argument %d", i+1)
}

var quotation = regexp.MustCompile("\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`|'.'")

// sanitizeError rewords cty's error without the values that it quotes, since state and replies hold secrets too.
func (fn *ctyCall) sanitizeError(err error) error {
	if _, panicked := errors.AsType[function.PanicError](err); panicked || fn.secret {
		return fn.errorf("%s has no result for these arguments", fn.name)
	}
	message, _, _ := strings.Cut(quotation.ReplaceAllString(err.Error(), "(a value)"), "\n")
	if arg, ok := errors.AsType[function.ArgError](err); ok {
		return fn.errorf("%s: %s: %s", fn.name, fn.argumentName(arg.Index), message)
	}
	return fn.errorf("%s: %s", fn.name, message)
}

// precheckedFunctions can validate their constant arguments while the others are unknown.
var precheckedFunctions = []string{"css", "css_all", "templatefile"}

// precheck calls a function with the arguments that are known now, to read a template and find errors before the run.
func (c *compiler) precheck(e *hclsyntax.FunctionCallExpr, f function.Function) {
	args := make([]cty.Value, len(e.Args))
	for i, arg := range e.Args {
		args[i] = c.partialValue(arg)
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
		c.errorf(e.Range(), "Invalid function argument", "%s cannot be called: %s.", e.Name,
			strings.TrimRight(err.Error(), ".?"))
	}
}

// partialValue returns e's value as far as it is known before the run. An object keeps its keys.
func (c *compiler) partialValue(e hcl.Expression) cty.Value {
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
		key := c.partialValue(item.KeyExpr)
		if key.IsMarked() || !key.IsKnown() || key.IsNull() || key.Type() != cty.String {
			return cty.DynamicVal
		}
		fields[key.AsString()] = cty.DynamicVal
	}
	return cty.ObjectVal(fields)
}
