// Package argjson encodes the arguments of an action or a provider as the JSON that the provider protocol carries. The
// compiler builds a tree of Encoders in which everything constant is already encoded, so that each call evaluates only
// the parts that vary.
package argjson

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/rule"
)

// Encoder appends one value as JSON, or nothing if the value is null.
type Encoder interface {
	Encode(dst []byte, env *expr.Env) ([]byte, error)
}

// Constant is a value that is already encoded. It is empty for null.
type Constant []byte

// Encode implements Encoder.
func (c Constant) Encode(dst []byte, _ *expr.Env) ([]byte, error) { return append(dst, c...), nil }

// Object is a set of arguments, or a map whose keys are known before the run.
type Object struct{ Members []Member }

// Member is one entry of an Object.
type Member struct {
	Name string
	// key is the name as JSON, with its colon.
	key   []byte
	Value Encoder
	// Default is the JSON that replaces null, or "". Without one, a null member is left out, or if it is Required, is an
	// error at Range.
	Default  string
	Required bool
	Range    hcl.Range
}

// NewMember returns an optional member without a default.
func NewMember(name string, v Encoder) Member {
	return Member{Name: name, key: append(value.AppendString(nil, name), ':'), Value: v}
}

// Encode implements Encoder.
func (o *Object) Encode(dst []byte, env *expr.Env) ([]byte, error) {
	dst = append(dst, '{')
	for i := range o.Members {
		m := &o.Members[i]
		start := len(dst)
		dst = append(AppendComma(dst), m.key...)
		out, err := m.Value.Encode(dst, env)
		switch {
		case err != nil:
			return nil, err
		case len(out) > len(dst):
			dst = out
		case m.Default != "":
			dst = append(dst, m.Default...)
		case m.Required:
			return nil, &expr.Error{Range: m.Range, Message: m.Name + " is required, and is null"}
		default:
			dst = dst[:start]
		}
	}
	return append(dst, '}'), nil
}

// AppendComma appends a comma, unless an object or a list has just been opened.
func AppendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// List is a list whose length is known before the run.
type List []Encoder

// Encode implements Encoder.
func (l List) Encode(dst []byte, env *expr.Env) ([]byte, error) {
	dst = append(dst, '[')
	for _, element := range l {
		dst = AppendComma(dst)
		out, err := element.Encode(dst, env)
		if err != nil {
			return nil, err
		}
		if len(out) == len(dst) {
			out = append(out, "null"...)
		}
		dst = out
	}
	return append(dst, ']'), nil
}

// Computed is an expression that is evaluated for each call and converted to Type. If it is Sensitive, a conversion
// error hides its reason.
type Computed struct {
	Name      string
	Expr      *expr.Expr
	Type      *schema.Type
	Sensitive bool
}

// Encode implements Encoder.
func (c *Computed) Encode(dst []byte, env *expr.Env) ([]byte, error) {
	// Templates and objects are written straight to dst, without an intermediate value.
	if kind := c.Type.Kind; kind == schema.JSON || kind == schema.String {
		out, err := c.Expr.AppendJSON(dst, env)
		switch {
		case err != nil:
			return nil, err
		case string(out[len(dst):]) == "null":
			return out[:len(dst)], nil
		case kind == schema.JSON || out[len(dst)] == '"':
			return out, nil
		case out[len(dst)] != '{' && out[len(dst)] != '[':
			return quote(out, len(dst)), nil
		}
	}
	v, err := c.Expr.Eval(env)
	if err != nil {
		return nil, err
	}
	out, err := AppendAs(dst, v, c.Type)
	return out, c.wrapError(err)
}

// quote turns the number or bool at dst[start:] into a string.
func quote(dst []byte, start int) []byte {
	dst = append(dst, '"', '"')
	copy(dst[start+1:], dst[start:len(dst)-2])
	dst[start] = '"'
	return dst
}

func (c *Computed) wrapError(err error) error {
	if err == nil {
		return nil
	}
	if c.Sensitive {
		err = rule.ErrSensitive
	}
	return &expr.Error{Range: c.Expr.Range(), Message: fmt.Sprintf("this value does not suit %s: %s", c.Name, err)}
}

// Merged is an action's own map laid over its client's defaults, for when the keys of either are known only at run
// time.
type Merged struct {
	Defaults, Own *Computed
	IgnoreCase    bool
}

// Encode implements Encoder.
func (m *Merged) Encode(dst []byte, env *expr.Env) ([]byte, error) {
	own, err := m.Own.object(env)
	if err != nil || own.IsNull() {
		return dst, err
	}
	defaults, err := m.Defaults.object(env)
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for key, v := range defaults.Elements() {
		if name, _ := key.AsString(); !m.isOverridden(own, name) {
			if dst, err = appendMember(dst, name, v, m.Defaults.Type.Elem); err != nil {
				return nil, m.Defaults.wrapError(err)
			}
		}
	}
	if dst, err = appendMembers(dst, own, m.Own.Type.Elem); err != nil {
		return nil, m.Own.wrapError(err)
	}
	return append(dst, '}'), nil
}

func (m *Merged) isOverridden(own value.Value, name string) bool {
	for key := range own.Elements() {
		if other, _ := key.AsString(); SameKey(name, other, m.IgnoreCase) {
			return true
		}
	}
	return false
}

// SameKey reports whether two keys of a map are equal.
func SameKey(a, b string, ignoreCase bool) bool {
	return a == b || ignoreCase && strings.EqualFold(a, b)
}

// object evaluates c to an object or null.
func (c *Computed) object(env *expr.Env) (value.Value, error) {
	v, err := c.Expr.Eval(env)
	if err == nil && !v.IsNull() && !v.IsObject() {
		err = c.wrapError(rule.ErrNotObject)
	}
	return v, err
}

// IsConstant reports whether e is already encoded.
func IsConstant(e Encoder) bool {
	_, ok := e.(Constant)
	return ok
}

// EncodeConstant encodes an Object or a List that has only constant parts, which cannot fail.
func EncodeConstant(e Encoder) Constant {
	out, _ := e.Encode(nil, nil)
	return out
}

// Fold returns a Constant if nothing in o varies, and otherwise o.
func (o *Object) Fold() Encoder {
	if slices.ContainsFunc(o.Members, func(m Member) bool { return !IsConstant(m.Value) }) {
		return o
	}
	return EncodeConstant(o)
}

// Fold returns a Constant if nothing in l varies, and otherwise l.
func (l List) Fold() Encoder {
	if slices.ContainsFunc(l, func(e Encoder) bool { return !IsConstant(e) }) {
		return l
	}
	return EncodeConstant(l)
}
