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

// An encoder appends one value as wire JSON, and nothing for null.
type Encoder interface {
	Encode(dst []byte, env *expr.Env) ([]byte, error)
}

// fixed is a constant, already encoded.
type Constant []byte

func (f Constant) Encode(dst []byte, _ *expr.Env) ([]byte, error) { return append(dst, f...), nil }

// object is a set of arguments, or a map whose keys are known before the run.
type Object struct{ Members []Member }

type Member struct {
	Name string
	// key is the name as JSON, with its colon.
	key   []byte
	Value Encoder
	// fallback is the wire JSON that stands for null, or "".
	Default  string
	Required bool
	Range    hcl.Range
}

func NewMember(name string, v Encoder) Member {
	return Member{Name: name, key: append(value.AppendString(nil, name), ':'), Value: v}
}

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

// separate appends a comma, unless an object or a list has just been opened.
func AppendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// list is a list whose length is known before the run.
type List []Encoder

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

// computed is an expression that is evaluated for each call.
type Computed struct {
	Name      string
	Expr      *expr.Expr
	Type      *schema.Type
	Sensitive bool
}

func (c *Computed) Encode(dst []byte, env *expr.Env) ([]byte, error) {
	// Templates and objects write themselves straight to dst, with no value between.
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

// quote makes a string of the number or bool at dst[start:].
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

// merged is a map from a client's defaults under one from an action, when the
// keys of either are known only while running.
type Merged struct {
	Defaults, Own *Computed
	IgnoreCase    bool
}

func (m *Merged) Encode(dst []byte, env *expr.Env) ([]byte, error) {
	over, err := m.Own.object(env)
	if err != nil || over.IsNull() {
		return dst, err
	}
	under, err := m.Defaults.object(env)
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for key, v := range under.Elements() {
		if name, _ := key.AsString(); !m.isOverridden(over, name) {
			if dst, err = appendMember(dst, name, v, m.Defaults.Type.Elem); err != nil {
				return nil, m.Defaults.wrapError(err)
			}
		}
	}
	if dst, err = appendMembers(dst, over, m.Own.Type.Elem); err != nil {
		return nil, m.Own.wrapError(err)
	}
	return append(dst, '}'), nil
}

func (m *Merged) isOverridden(over value.Value, name string) bool {
	for key := range over.Elements() {
		if other, _ := key.AsString(); SameKey(name, other, m.IgnoreCase) {
			return true
		}
	}
	return false
}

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

func IsConstant(e Encoder) bool {
	_, ok := e.(Constant)
	return ok
}

// encodeConstant encodes what is made of fixed parts alone, which cannot fail.
func EncodeConstant(e Encoder) Constant {
	out, _ := e.Encode(nil, nil)
	return out
}

// settled returns o, encoded now if nothing in it varies.
func (o *Object) Fold() Encoder {
	if slices.ContainsFunc(o.Members, func(m Member) bool { return !IsConstant(m.Value) }) {
		return o
	}
	return EncodeConstant(o)
}

// settled returns l, encoded now if nothing in it varies.
func (l List) Fold() Encoder {
	if slices.ContainsFunc(l, func(e Encoder) bool { return !IsConstant(e) }) {
		return l
	}
	return EncodeConstant(l)
}
