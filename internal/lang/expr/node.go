package expr

import (
	"errors"
	"fmt"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/value"
)

type (
	evaluator func(*Env) (value.Value, error)
	appender  func([]byte, *Env) ([]byte, error)
)

// shape is what is known of a node's HCL type without evaluating it.
type shape uint8

const (
	anyShape shape = iota
	stringShape
	numberOrBoolShape
	setShape
)

// node is one compiled part of an expression.
type node struct {
	eval  evaluator
	json  appender // set when writing the text directly is cheaper than eval
	rng   hcl.Range
	name  string // such as "state.ride", for messages; may be empty
	shape shape

	constant bool
	value    value.Value
	folded   *cty.Value // the constant with its HCL type, if HCL worked it out
}

func literal(v value.Value, rng hcl.Range) *node {
	text := v.String()
	return &node{
		eval: func(*Env) (value.Value, error) { return v, nil },
		json: func(dst []byte, _ *Env) ([]byte, error) { return append(dst, text...), nil },
		rng:  rng, constant: true, value: v,
	}
}

func failing(rng hcl.Range, message string) *node {
	err := &Error{Range: rng, Message: message}
	return &node{rng: rng, eval: func(*Env) (value.Value, error) { return value.Value{}, err }}
}

// written makes the node for a value that is put together as JSON text.
func written(rng hcl.Range, write appender) *node {
	return &node{rng: rng, json: write, eval: func(env *Env) (value.Value, error) {
		text, err := env.collect(write)
		return value.Parse(text), err
	}}
}

// collect returns what write appends.
func (env *Env) collect(write appender) (string, error) {
	buffer := env.scratch
	env.scratch = nil // write may collect too
	text, err := write(buffer[:0], env)
	if err != nil {
		env.scratch = buffer
		return "", err
	}
	env.scratch = text
	return string(text), nil
}

func (n *node) appendJSON(dst []byte, env *Env) ([]byte, error) {
	if len(dst) > limit.DataBytes {
		return dst, n.errorf("%v", limit.ErrText)
	}
	if n.json != nil {
		return n.json(dst, env)
	}
	v, err := n.eval(env)
	return v.AppendJSON(dst), err
}

func (n *node) subject() string {
	if n.name == "" {
		return "the value"
	}
	return n.name
}

func (n *node) errorf(format string, args ...any) error {
	return &Error{Range: n.rng, Message: fmt.Sprintf(format, args...)}
}

// blame reports that the value of n will not do.
func (n *node) blame(cause error) error {
	failure := &Error{Range: n.rng, Message: cause.Error()}
	if n.name != "" {
		failure.Message = n.name + ": " + failure.Message
	}
	if unset, ok := errors.AsType[unsetError](cause); ok {
		failure.unsetVariable = &unset.name
	}
	return failure
}

func evalAs[T any](n *node, env *Env, convert func(value.Value) (T, error)) (T, error) {
	v, err := n.eval(env)
	if err != nil {
		var zero T
		return zero, err
	}
	converted, err := convert(v)
	if err != nil {
		return converted, n.blame(err)
	}
	return converted, nil
}
