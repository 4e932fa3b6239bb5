package limit

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

// side is one result of a ?: whose other is [] or {}, so that HCL will make a collection of it.
type side struct {
	*hclsyntax.ParenthesesExpr
	want cty.Type
}

func (s side) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := s.Expression.Value(ctx)
	return Preconvert(s.want, v), diags
}

func against(other, e hclsyntax.Expression) hclsyntax.Expression {
	if tuple, ok := other.(*hclsyntax.TupleConsExpr); ok && len(tuple.Exprs) == 0 {
		return side{wrap(e), cty.List(cty.DynamicPseudoType)}
	}
	if object, ok := other.(*hclsyntax.ObjectConsExpr); ok && len(object.Items) == 0 {
		return side{wrap(e), cty.Map(cty.DynamicPseudoType)}
	}
	return e
}

// argument is given to a function in the form that is quickest to convert.
type argument struct {
	*hclsyntax.ParenthesesExpr
	function string
	position int
}

func (a argument) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	v, diags := a.Expression.Value(ctx)
	for ; ctx != nil && v.Type().IsTupleType(); ctx = ctx.Parent() {
		if f, ok := ctx.Functions[a.function]; ok {
			if params := f.Params(); a.position < len(params) {
				return Preconvert(params[a.position].Type, v), diags
			} else if rest := f.VarParam(); rest != nil {
				return Preconvert(rest.Type, v), diags
			}
		}
	}
	return v, diags
}

// Preconvert makes a list of a tuple, or a map of an object, if its elements are of one type
// and it is about to be converted to a collection. cty would compare each pair of their types.
func Preconvert(want cty.Type, v cty.Value) cty.Value {
	plain, marks := v.Unmark()
	isList := (want.IsListType() || want.IsSetType()) && v.Type().IsTupleType()
	isMap := want.IsMapType() && v.Type().IsObjectType()
	if !isList && !isMap || !v.IsKnown() || v.IsNull() || plain.LengthInt() < manyElements {
		return v
	}
	elements := plain.AsValueSlice()
	of := elements[0].Type()
	switch {
	case of.HasDynamicTypes() || slices.ContainsFunc(elements, func(e cty.Value) bool { return !e.Type().Equals(of) }):
		return v
	case isMap:
		return cty.MapVal(plain.AsValueMap()).WithMarks(marks)
	}
	return cty.ListVal(elements).WithMarks(marks)
}

// manyElements leaves short tuples to cty, whose errors then name the element at fault.
const manyElements = 100
