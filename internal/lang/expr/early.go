package expr

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/base/limit"
)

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
