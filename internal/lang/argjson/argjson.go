// Package argjson encodes the arguments of an action or a provider as the JSON that the provider protocol carries. The
// compiler builds a tree of Encoders in which everything constant is already encoded, so that each call evaluates only
// the parts that vary.
package argjson

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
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
	// Default is the JSON that replaces null, or "". Without a Default, a null member is left out, unless it is Required:
	// that is an error at Range.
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

// Computed is evaluated for each call, and converted to Type. If it is Sensitive, a conversion error hides its reason.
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

// Merged is an action's map laid over defaults, when one of them has keys that are known only at run time.
type Merged struct {
	// Layers are the defaults, and then the action's own map. Each overrides those before it.
	Layers     []*Computed
	IgnoreCase bool
}

// Encode implements Encoder.
func (m *Merged) Encode(dst []byte, env *expr.Env) ([]byte, error) {
	objects := make([]value.Value, 0, 4)[:len(m.Layers)]
	for i, layer := range slices.Backward(m.Layers) {
		var err error
		objects[i], err = layer.object(env)
		if isLast := i == len(objects)-1; err != nil || isLast && objects[i].IsNull() {
			return dst, err
		}
	}
	dst = append(dst, '{')
	for i, layer := range m.Layers {
		for key, v := range objects[i].Elements() {
			if name, _ := key.AsString(); !m.isOverridden(objects[i+1:], name) {
				var err error
				if dst, err = appendMember(dst, name, v, layer.Type.Elem); err != nil {
					return nil, layer.wrapError(err)
				}
			}
		}
	}
	return append(dst, '}'), nil
}

func (m *Merged) isOverridden(overrides []value.Value, name string) bool {
	for _, object := range overrides {
		for key := range object.Elements() {
			if other, _ := key.AsString(); SameKey(name, other, m.IgnoreCase) {
				return true
			}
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

// EncodeConstant encodes an Object or a List that has only constant parts. That cannot fail.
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

// ErrLateFile is the error for a file whose name is computed at run time.
var ErrLateFile = errors.New(
	"a file's name must be known before the run, since its content travels with the configuration")

// AppendAs converts v to the type t and appends it as JSON. It appends nothing for null.
func AppendAs(dst []byte, v value.Value, t *schema.Type) ([]byte, error) {
	if v.IsNull() {
		return dst, nil
	}
	switch t.Kind {
	case schema.String:
		if v.IsNumber() {
			return quote(v.AppendJSON(dst), len(dst)), nil
		}
		s, err := v.AsString()
		return value.AppendString(dst, s), err
	case schema.Int:
		return appendInteger(dst, v)
	case schema.Number:
		n, err := v.AsNumber()
		return n.AppendJSON(dst), err
	case schema.Bool:
		b, err := v.AsBool()
		return strconv.AppendBool(dst, b), err
	case schema.Duration:
		d, _ := v.AsDuration()
		return strconv.AppendInt(dst, int64(d), 10), rule.Duration(v)
	case schema.Bytes:
		s, err := v.AsString()
		return appendBase64(dst, []byte(s)), err
	case schema.File:
		return nil, ErrLateFile
	case schema.Object:
		return appendObject(dst, v, t.Fields)
	case schema.List:
		return appendList(dst, v, t.Elem)
	case schema.Map:
		if !v.IsObject() {
			return nil, rule.ErrNotObject
		}
		dst, err := appendMembers(append(dst, '{'), v, t.Elem)
		return append(dst, '}'), err
	default:
		return v.AppendJSON(dst), nil
	}
}

// appendInteger keeps every digit of a number beyond int64, since the provider's field may be unsigned.
func appendInteger(dst []byte, v value.Value) ([]byte, error) {
	if n, err := v.AsNumber(); err == nil && n.Kind() == value.KindJSON && !n.IsLongFraction() {
		return n.AppendJSON(dst), nil
	}
	n, err := v.AsInt()
	return strconv.AppendInt(dst, n, 10), err
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

func appendMember(dst []byte, name string, v value.Value, t *schema.Type) ([]byte, error) {
	if v.IsNull() {
		return dst, nil
	}
	dst, err := AppendAs(append(value.AppendString(AppendComma(dst), name), ':'), v, t)
	if err != nil {
		return nil, fmt.Errorf("for %q, %w", name, err)
	}
	return dst, nil
}

func appendMembers(dst []byte, object value.Value, t *schema.Type) ([]byte, error) {
	var err error
	for key, v := range object.Elements() {
		name, _ := key.AsString()
		if dst, err = appendMember(dst, name, v, t); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func appendList(dst []byte, list value.Value, t *schema.Type) ([]byte, error) {
	if !list.IsArray() {
		return nil, errors.New("a list is required")
	}
	dst = append(dst, '[')
	var err error
	for _, v := range list.Elements() {
		dst = AppendComma(dst)
		if v.IsNull() {
			dst = append(dst, "null"...)
		} else if dst, err = AppendAs(dst, v, t); err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
}

func appendObject(dst []byte, object value.Value, fields []schema.Field) ([]byte, error) {
	if !object.IsObject() {
		return nil, rule.ErrNotObject
	}
	for key := range object.Elements() {
		if name, _ := key.AsString(); FieldNamed(fields, name) == nil {
			return nil, fmt.Errorf("it has no part named %q.%s", name, suggest.Hint(name, FieldNames(fields)))
		}
	}
	dst = append(dst, '{')
	for i := range fields {
		f := &fields[i]
		var err error
		switch v, _ := object.Field(f.Name); {
		case !v.IsNull():
			dst, err = appendMember(dst, f.Name, v, &f.Type)
			if err != nil && f.Sensitive {
				err = fmt.Errorf("for %q, %w", f.Name, rule.ErrSensitive)
			}
		case f.Default != "":
			dst = append(append(value.AppendString(AppendComma(dst), f.Name), ':'), f.Default...)
		case f.Required:
			err = fmt.Errorf("it needs %q", f.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

// FieldNamed returns the field with that name, or nil.
func FieldNamed(fields []schema.Field, name string) *schema.Field {
	if i := slices.IndexFunc(fields, func(f schema.Field) bool { return f.Name == name }); i >= 0 {
		return &fields[i]
	}
	return nil
}

// FieldNames returns the names of the fields.
func FieldNames(fields []schema.Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

// AppendFile appends a file's name and content as the JSON of a schema.File.
func AppendFile(dst []byte, name string, content []byte) []byte {
	dst = append(value.AppendString(append(dst, `{"name":`...), name), `,"content":`...)
	return append(appendBase64(dst, content), '}')
}
