package program

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
)

// Arguments are what a provider is given for its settings or for one action,
// with defaults merged and types converted.
type Arguments struct {
	ProviderBlock schema.Block
	// AllFields holds every argument, and varying those that are not in block.Constants.
	AllFields, VaryingFields *Object
	// places says where each argument and part of one was written, by pathKey.
	Places map[string]Place
	// parts holds every expression, for finding the secrets among them.
	Parts []*Part
	// HasErrors says that some argument had an error, and was left out.
	HasErrors bool
}

// Block returns the constant arguments and the names of the others.
func (a *Arguments) Block() schema.Block { return a.ProviderBlock }

// AppendVarying appends the JSON object of the arguments that are not constant,
// or nothing if there are none. Errors are *expr.Error.
func (a *Arguments) AppendVarying(dst []byte, env *expr.Env) ([]byte, error) {
	if len(a.VaryingFields.Members) == 0 {
		return dst, nil
	}
	out, err := a.VaryingFields.encode(dst, env)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// All returns one JSON object of all the arguments. Errors are *expr.Error.
func (a *Arguments) All(env *expr.Env) ([]byte, error) { return a.AllFields.encode(nil, env) }

// An encoder appends one value as wire JSON, and nothing for null.
type Encoder interface {
	encode(dst []byte, env *expr.Env) ([]byte, error)
}

// fixed is a constant, already encoded.
type Fixed []byte

func (f Fixed) encode(dst []byte, _ *expr.Env) ([]byte, error) { return append(dst, f...), nil }

// object is a set of arguments, or a map whose keys are known before the run.
type Object struct{ Members []Member }

type Member struct {
	Name string
	// key is the name as JSON, with its colon.
	key   []byte
	Value Encoder
	// fallback is the wire JSON that stands for null, or "".
	Fallback string
	Required bool
	At       hcl.Range
}

func NewMember(name string, v Encoder) Member {
	return Member{Name: name, key: append(value.AppendString(nil, name), ':'), Value: v}
}

func (o *Object) encode(dst []byte, env *expr.Env) ([]byte, error) {
	dst = append(dst, '{')
	for i := range o.Members {
		m := &o.Members[i]
		start := len(dst)
		dst = append(Separate(dst), m.key...)
		out, err := m.Value.encode(dst, env)
		switch {
		case err != nil:
			return nil, err
		case len(out) > len(dst):
			dst = out
		case m.Fallback != "":
			dst = append(dst, m.Fallback...)
		case m.Required:
			return nil, &expr.Error{Range: m.At, Message: m.Name + " is required, and is null"}
		default:
			dst = dst[:start]
		}
	}
	return append(dst, '}'), nil
}

// separate appends a comma, unless an object or a list has just been opened.
func Separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// list is a list whose length is known before the run.
type List []Encoder

func (l List) encode(dst []byte, env *expr.Env) ([]byte, error) {
	dst = append(dst, '[')
	for _, element := range l {
		dst = Separate(dst)
		out, err := element.encode(dst, env)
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
	X         *expr.Expr
	Typ       *schema.Type
	Sensitive bool
}

func (c *Computed) encode(dst []byte, env *expr.Env) ([]byte, error) {
	// Templates and objects write themselves straight to dst, with no value between.
	if kind := c.Typ.Kind; kind == schema.JSON || kind == schema.String {
		out, err := c.X.AppendJSON(dst, env)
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
	v, err := c.X.Eval(env)
	if err != nil {
		return nil, err
	}
	out, err := AppendAs(dst, v, c.Typ)
	return out, c.failure(err)
}

// quote makes a string of the number or bool at dst[start:].
func quote(dst []byte, start int) []byte {
	dst = append(dst, '"', '"')
	copy(dst[start+1:], dst[start:len(dst)-2])
	dst[start] = '"'
	return dst
}

func (c *Computed) failure(err error) error {
	if err == nil {
		return nil
	}
	if c.Sensitive {
		err = ErrSecret
	}
	return &expr.Error{Range: c.X.Range(), Message: fmt.Sprintf("this value does not suit %s: %s", c.Name, err)}
}

// merged is a map from a client's defaults under one from an action, when the
// keys of either are known only while running.
type Merged struct {
	Under, Over *Computed
	AnyCase     bool
}

var errNotObject = errors.New("an object is required, such as { name = value }")

func (m *Merged) encode(dst []byte, env *expr.Env) ([]byte, error) {
	over, err := m.Over.object(env)
	if err != nil || over.IsNull() {
		return dst, err
	}
	under, err := m.Under.object(env)
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for key, v := range under.Elements() {
		if name, _ := key.AsString(); !m.replaced(over, name) {
			if dst, err = appendMember(dst, name, v, m.Under.Typ.Elem); err != nil {
				return nil, m.Under.failure(err)
			}
		}
	}
	if dst, err = appendMembers(dst, over, m.Over.Typ.Elem); err != nil {
		return nil, m.Over.failure(err)
	}
	return append(dst, '}'), nil
}

func (m *Merged) replaced(over value.Value, name string) bool {
	for key := range over.Elements() {
		if other, _ := key.AsString(); SameKey(name, other, m.AnyCase) {
			return true
		}
	}
	return false
}

func SameKey(a, b string, anyCase bool) bool { return a == b || anyCase && strings.EqualFold(a, b) }

// object evaluates c to an object or null.
func (c *Computed) object(env *expr.Env) (value.Value, error) {
	v, err := c.X.Eval(env)
	if err == nil && !v.IsNull() && !v.IsObject() {
		err = c.failure(errNotObject)
	}
	return v, err
}

var ErrSecret = errors.New("the reason is not shown, as the value is sensitive")

func IsFixed(e Encoder) bool {
	_, ok := e.(Fixed)
	return ok
}

// encodeConstant encodes what is made of fixed parts alone, which cannot fail.
func EncodeConstant(e Encoder) Fixed {
	out, _ := e.encode(nil, nil)
	return out
}

// settled returns o, encoded now if nothing in it varies.
func (o *Object) Settled() Encoder {
	if slices.ContainsFunc(o.Members, func(m Member) bool { return !IsFixed(m.Value) }) {
		return o
	}
	return EncodeConstant(o)
}

// settled returns l, encoded now if nothing in it varies.
func (l List) Settled() Encoder {
	if slices.ContainsFunc(l, func(e Encoder) bool { return !IsFixed(e) }) {
		return l
	}
	return EncodeConstant(l)
}

func IsDuration(v value.Value) error {
	if v.IsNumber() {
		return fmt.Errorf(`a duration needs a unit, in quotes, such as "%[1]ss" or "%[1]sms"`, v)
	}
	_, err := v.AsDuration()
	return err
}

// A rule says what is wrong with a constant value, if anything.
type Rule func(value.Value) error
