package compile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
)

// Arguments are what a provider is given for its settings or for one action,
// with defaults merged and types converted.
type Arguments struct {
	block schema.Block
	// all holds every argument, and varying those that are not in block.Constants.
	all, varying *object
	// places says where each argument and part of one was written, by pathKey.
	places map[string]place
	// parts holds every expression, for finding the secrets among them.
	parts []*part
	// faulty says that some argument had an error, and was left out.
	faulty bool
}

// Block returns the constant arguments and the names of the others.
func (a *Arguments) Block() schema.Block { return a.block }

// AppendVarying appends the JSON object of the arguments that are not constant,
// or nothing if there are none. Errors are *expr.Error.
func (a *Arguments) AppendVarying(dst []byte, env *expr.Env) ([]byte, error) {
	if len(a.varying.members) == 0 {
		return dst, nil
	}
	out, err := a.varying.encode(dst, env)
	if err != nil {
		return dst, err
	}
	return out, nil
}

// All returns one JSON object of all the arguments. Errors are *expr.Error.
func (a *Arguments) All(env *expr.Env) ([]byte, error) { return a.all.encode(nil, env) }

// An encoder appends one value as wire JSON, and nothing for null.
type encoder interface {
	encode(dst []byte, env *expr.Env) ([]byte, error)
}

// fixed is a constant, already encoded.
type fixed []byte

func (f fixed) encode(dst []byte, _ *expr.Env) ([]byte, error) { return append(dst, f...), nil }

// object is a set of arguments, or a map whose keys are known before the run.
type object struct{ members []member }

type member struct {
	name string
	// key is the name as JSON, with its colon.
	key   []byte
	value encoder
	// fallback is the wire JSON that stands for null, or "".
	fallback string
	required bool
	at       hcl.Range
}

func newMember(name string, v encoder) member {
	return member{name: name, key: append(value.AppendString(nil, name), ':'), value: v}
}

func (o *object) encode(dst []byte, env *expr.Env) ([]byte, error) {
	dst = append(dst, '{')
	for i := range o.members {
		m := &o.members[i]
		start := len(dst)
		dst = append(separate(dst), m.key...)
		out, err := m.value.encode(dst, env)
		switch {
		case err != nil:
			return nil, err
		case len(out) > len(dst):
			dst = out
		case m.fallback != "":
			dst = append(dst, m.fallback...)
		case m.required:
			return nil, &expr.Error{Range: m.at, Message: m.name + " is required, and is null"}
		default:
			dst = dst[:start]
		}
	}
	return append(dst, '}'), nil
}

// separate appends a comma, unless an object or a list has just been opened.
func separate(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

// list is a list whose length is known before the run.
type list []encoder

func (l list) encode(dst []byte, env *expr.Env) ([]byte, error) {
	dst = append(dst, '[')
	for _, element := range l {
		dst = separate(dst)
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
type computed struct {
	name      string
	x         *expr.Expr
	typ       *schema.Type
	sensitive bool
}

func (c *computed) encode(dst []byte, env *expr.Env) ([]byte, error) {
	// Templates and objects write themselves straight to dst, with no value between.
	if kind := c.typ.Kind; kind == schema.JSON || kind == schema.String {
		out, err := c.x.AppendJSON(dst, env)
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
	v, err := c.x.Eval(env)
	if err != nil {
		return nil, err
	}
	out, err := appendAs(dst, v, c.typ)
	return out, c.failure(err)
}

// quote makes a string of the number or bool at dst[start:].
func quote(dst []byte, start int) []byte {
	dst = append(dst, '"', '"')
	copy(dst[start+1:], dst[start:len(dst)-2])
	dst[start] = '"'
	return dst
}

func (c *computed) failure(err error) error {
	if err == nil {
		return nil
	}
	if c.sensitive {
		err = errSecret
	}
	return &expr.Error{Range: c.x.Range(), Message: fmt.Sprintf("this value does not suit %s: %s", c.name, err)}
}

// merged is a map from a client's defaults under one from an action, when the
// keys of either are known only while running.
type merged struct {
	under, over *computed
	anyCase     bool
}

var errNotObject = errors.New("an object is required, such as { name = value }")

func (m *merged) encode(dst []byte, env *expr.Env) ([]byte, error) {
	over, err := m.over.object(env)
	if err != nil || over.IsNull() {
		return dst, err
	}
	under, err := m.under.object(env)
	if err != nil {
		return nil, err
	}
	dst = append(dst, '{')
	for key, v := range under.Elements() {
		if name, _ := key.AsString(); !m.replaced(over, name) {
			if dst, err = appendMember(dst, name, v, m.under.typ.Elem); err != nil {
				return nil, m.under.failure(err)
			}
		}
	}
	if dst, err = appendMembers(dst, over, m.over.typ.Elem); err != nil {
		return nil, m.over.failure(err)
	}
	return append(dst, '}'), nil
}

func (m *merged) replaced(over value.Value, name string) bool {
	for key := range over.Elements() {
		if other, _ := key.AsString(); sameKey(name, other, m.anyCase) {
			return true
		}
	}
	return false
}

func sameKey(a, b string, anyCase bool) bool { return a == b || anyCase && strings.EqualFold(a, b) }

// object evaluates c to an object or null.
func (c *computed) object(env *expr.Env) (value.Value, error) {
	v, err := c.x.Eval(env)
	if err == nil && !v.IsNull() && !v.IsObject() {
		err = c.failure(errNotObject)
	}
	return v, err
}
