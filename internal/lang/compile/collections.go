package compile

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
)

// entry is one name = value of an object.
type entry struct {
	name  string
	at    hcl.Range
	value hcl.Expression
}

// fold returns the value of e if it is constant, and reports nothing. HCL alone
// cannot tell: it would fold try(state.x, 1) to 1.
func (c *compiler) fold(e hcl.Expression) (cty.Value, bool) {
	s := c.scope("", 0)
	x, diags := expr.Compile(e, &s)
	if diags.HasErrors() {
		return cty.NilVal, false
	}
	if _, ok := x.Constant(); !ok {
		return cty.NilVal, false
	}
	v, diags := limit.Evaluate(e, c.constants)
	return v, !diags.HasErrors() && v.IsWhollyKnown()
}

func (c *compiler) isNull(e hcl.Expression) bool {
	v, ok := c.fold(e)
	return ok && v.IsNull()
}

// splitObject takes e apart, if it is a constant object or is written out with
// constant keys.
func (c *compiler) splitObject(e hcl.Expression) ([]entry, bool) {
	var entries []entry
	if object, ok := syntax.Unwrap(e).(*hclsyntax.ObjectConsExpr); ok {
		for _, item := range object.Items {
			name, ok := c.key(item.KeyExpr)
			if !ok {
				return nil, false
			}
			entries = append(entries, entry{name, item.KeyExpr.Range(), item.ValueExpr})
		}
		return c.distinct(entries), true
	}
	v, ok := c.fold(e)
	if !ok || v.IsNull() || !v.Type().IsObjectType() && !v.Type().IsMapType() {
		return nil, false
	}
	v, marks := v.Unmark()
	for key, element := range v.Elements() {
		entries = append(entries, entry{key.AsString(), e.Range(), literal(element.WithMarks(marks), e.Range())})
	}
	return entries, true
}

// splitList takes e apart, if it is a constant list or is written out.
func (c *compiler) splitList(e hcl.Expression) ([]hcl.Expression, bool) {
	if elements, diags := hcl.ExprList(syntax.Unwrap(e)); !diags.HasErrors() {
		return elements, true
	}
	v, ok := c.fold(e)
	if !ok || v.IsNull() || !v.Type().IsTupleType() && !v.Type().IsListType() && !v.Type().IsSetType() {
		return nil, false
	}
	v, marks := v.Unmark()
	var elements []hcl.Expression
	for _, element := range v.Elements() {
		elements = append(elements, literal(element.WithMarks(marks), e.Range()))
	}
	return elements, true
}

func literal(v cty.Value, at hcl.Range) hcl.Expression {
	return &hclsyntax.LiteralValueExpr{Val: v, SrcRange: at}
}

func (c *compiler) key(e hclsyntax.Expression) (string, bool) {
	if name := hcl.ExprAsKeyword(e); name != "" {
		return name, true
	}
	if k, ok := e.(*hclsyntax.ObjectConsKeyExpr); ok {
		e = k.Wrapped
	}
	v, ok := c.fold(e)
	if !ok || v.IsNull() || v.IsMarked() {
		return "", false
	}
	v, err := convert.Convert(v, cty.String)
	if err != nil {
		return "", false
	}
	return v.AsString(), true
}

func (c *compiler) distinct(entries []entry) []entry {
	first := map[string]hcl.Range{}
	return slices.DeleteFunc(entries, func(e entry) bool {
		at, repeated := first[e.name]
		if repeated {
			c.errorf(e.at, "Duplicate name", "%q is already given at %s.", e.name, syntax.Location(at))
		} else {
			first[e.name] = e.at
		}
		return repeated
	})
}

// entries returns those of an argument whose names must be known before the
// run. It returns false if they are not, after an error or for an unknown variable.
func (c *compiler) entries(name string, e hcl.Expression, s expr.Scope) ([]entry, bool) {
	if e == nil {
		return nil, true
	}
	entries, ok := c.splitObject(e)
	if !ok {
		c.wrongShape(name, e, s, "an object whose names are known before the run, such as { name = value }")
	}
	return entries, ok
}

// wrongShape reports why e could not be taken apart, unless that is for an
// unknown variable.
func (c *compiler) wrongShape(name string, e hcl.Expression, s expr.Scope, want string) {
	x := c.expression(name, e, s, nil)
	if x == nil {
		return
	}
	if _, known := x.Constant(); known || x.Uses() != 0 {
		c.errorf(e.Range(), "Invalid value", "%s must be %s.", name, want)
	}
}

// record returns the entries of a constant object that may hold only some names.
func (c *compiler) record(name string, e hcl.Expression, allowed ...string) (map[string]hcl.Expression, bool) {
	entries, ok := c.entries(name, e, c.scope("", 0))
	fields := map[string]hcl.Expression{}
	for _, en := range entries {
		if !slices.Contains(allowed, en.name) {
			c.errorf(en.at, "Unknown name", "There is no %q in %s.%s", en.name, name, suggest.Hint(en.name, allowed))
			ok = false
		} else if !c.isNull(en.value) {
			fields[en.name] = en.value
		}
	}
	return fields, ok
}

// reference reads e as KIND.NAME, for one of the given kinds.
func (c *compiler) reference(e hcl.Expression, kinds ...string) (kind, name string, ok bool) {
	t, diags := hcl.AbsTraversalForExpr(syntax.Unwrap(e))
	if !diags.HasErrors() && len(t) == 2 && slices.Contains(kinds, t.RootName()) {
		if name, ok := syntax.StepName(t[1]); ok {
			return t.RootName(), name, true
		}
	}
	c.errorf(e.Range(), "Invalid reference", "Write %s.NAME here, without quotes.", strings.Join(kinds, ".NAME or "))
	return "", "", false
}
