package expr

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/value"
)

// unifyBytes bounds the collections whose types a ?: unifies. cty's unification
// is quadratic, so a larger one is passed on as it is.
const unifyBytes = 4096

func (c *compiler) conditional(e *hclsyntax.ConditionalExpr, build func(hcl.Expression) *node) *node {
	condition := c.build(e.Condition)
	side := func(e hcl.Expression, when bool) *node {
		if condition.constant && condition.value == value.Bool(when) {
			return build(e)
		}
		return c.guard(e, build)
	}
	yes, no := side(e.TrueResult, true), side(e.FalseResult, false)
	c.indexed(yes, no)
	n := &node{rng: e.Range()}
	if yes.shape == stringShape || no.shape == stringShape {
		n.shape = stringShape
	} else if yes.shape == no.shape {
		n.shape = yes.shape
	}
	yes, no = unified(yes, no), unified(no, yes)
	choose := func(env *Env) (*node, error) {
		b, err := evalAs(condition, env, value.Value.AsBool)
		if b {
			return yes, err
		}
		return no, err
	}
	n.eval = func(env *Env) (value.Value, error) {
		chosen, err := choose(env)
		if err != nil {
			return value.Value{}, err
		}
		return chosen.eval(env)
	}
	n.json = func(dst []byte, env *Env) ([]byte, error) {
		chosen, err := choose(env)
		if err != nil {
			return dst, err
		}
		return chosen.appendJSON(dst, env)
	}
	return n
}

// unified converts one side of a ?: to the type that it has in common with the
// other, as HCL does: true ? 1 : "a" is "1". With no common type it stays as it is,
// and so it does beside a collection that fails, where HCL would use the parts that did not.
func unified(side, other *node) *node {
	if other.shape == numberOrBoolShape || side.constant && side.value.IsNull() || other.constant && other.shape != stringShape && other.value.IsNull() {
		return side
	}
	if side.shape == stringShape && side.json != nil {
		return side
	}
	n := &node{rng: side.rng, eval: func(env *Env) (value.Value, error) {
		v, err := side.eval(env)
		if err != nil || v.IsNull() || v.Kind() == value.KindString {
			return v, err
		}
		if other.shape == stringShape {
			return unify(v, value.String("")), nil
		}
		if w, err := other.eval(env); err == nil {
			v = unify(v, w)
		}
		return v, nil
	}}
	if side.constant && other.constant {
		v, _ := n.eval(nil) // constants neither fail nor look at their Env
		return literal(v, side.rng)
	}
	return n
}

func isCollection(v value.Value) bool { return v.IsArray() || v.IsObject() }

func unify(v, other value.Value) value.Value {
	if !isCollection(v) {
		if other.Kind() == value.KindString {
			text, _ := v.AsString()
			return value.String(text)
		}
		return v
	}
	if !isCollection(other) || max(len(v.String()), len(other.String())) > unifyBytes || !mayChange(v, other) {
		return v
	}
	typed := toCty(v)
	common, _ := convert.UnifyUnsafe([]cty.Type{typed.Type(), toCty(other).Type()})
	if common == cty.NilType {
		return v
	}
	converted, err := convert.Convert(typed, common) // settles what nulls left open in common
	if err != nil {
		return v
	}
	return value.Parse(string(appendAs(nil, v, converted.Type())))
}

// mayChange is false when v and other line up, with no string opposite a number or a bool of v.
func mayChange(v, other value.Value) bool {
	if !isCollection(v) || !isCollection(other) {
		return !v.IsNull() && v.Kind() != value.KindString && other.Kind() == value.KindString
	}
	if v.Len() != other.Len() {
		return v.Len() > 0
	}
	for key, element := range v.Elements() {
		var opposite value.Value
		var ok bool
		if v.IsArray() {
			i, _ := key.AsInt()
			opposite, ok = other.Index(i)
		} else {
			name, _ := key.AsString()
			opposite, ok = other.Field(name)
		}
		if !ok || mayChange(element, opposite) {
			return true
		}
	}
	return false
}

// appendAs writes v with a string wherever t has one. Going through cty would normalise its text.
func appendAs(dst []byte, v value.Value, t cty.Type) []byte {
	if t == cty.String && !v.IsNull() {
		v = unify(v, value.String(""))
	}
	if !isCollection(v) {
		return v.AppendJSON(dst)
	}
	text := v.String()
	dst = append(dst, text[0])
	for key, element := range v.Elements() {
		if v.IsObject() {
			dst = append(key.AppendJSON(dst), ':')
		}
		dst = append(appendAs(dst, element, elementType(t, key)), ',')
	}
	return closeWith(dst, text[len(text)-1])
}

func elementType(t cty.Type, key value.Value) cty.Type {
	name, _ := key.AsString()
	i, err := key.AsInt()
	switch {
	case t.IsCollectionType():
		return t.ElementType()
	case t.IsObjectType() && t.HasAttribute(name):
		return t.AttributeType(name)
	case t.IsTupleType() && err == nil && i >= 0 && int(i) < t.Length():
		return t.TupleElementType(int(i))
	}
	return cty.DynamicPseudoType
}
