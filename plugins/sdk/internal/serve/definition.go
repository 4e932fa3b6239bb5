// Package serve implements the provider's side of the protocol. It stores templates and settings, runs handlers, and
// sends exactly one final reply for each call.
package serve

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/internal/codec"
)

// Definition is a provider as its author declared it.
type Definition struct {
	schema      *proto.Schema
	settings    *operation
	configure   func(context.Context, reflect.Value) (instance any, err error)
	validateFor func(argument, settings reflect.Value) error // calls the argument's ValidateFor, if any
	validator   reflect.Type                                 // the interface with ValidateFor for this provider's settings
	operations  map[operationKey]*operation
	errs        []error
}

// Declaration is implemented by sdk.Provider, which embeds a Definition. That gives sdktest access to the Definition
// without making it part of the public API.
type Declaration interface{ unwrap() *Definition }

func (d *Definition) unwrap() *Definition { return d }

type operationKey struct {
	op   proto.Op
	name string
}

func (k operationKey) String() string {
	return fmt.Sprintf("%s %q", strings.ToLower(k.op.String()), k.name)
}

// validateName checks an operation's name. The settings have the provider's name, which follows a different rule.
func (k operationKey) validateName() error {
	if k.op == proto.Op_SETTINGS {
		return schema.CheckProviderName(k.name)
	}
	if !codec.ValidName(k.name) {
		return fmt.Errorf("%q is not a lower_case name", k.name)
	}
	return nil
}

// operation is an action, a check, a fix, or the provider's settings.
type operation struct {
	argsType     reflect.Type
	args, result *codec.Struct
	message      *codec.Struct // nil unless it streams
	// handle runs the author's handler, and leaves its result, timings and counters in the executor's buffers.
	handle func(*Call, *executor) error
}

// Define starts the definition of a provider. configure turns settings S into an instance P, the handlers' receiver.
func Define[P, S any](name, version string, configure func(context.Context, S) (P, error)) *Definition {
	type validator interface{ ValidateFor(S) error }
	d := &Definition{
		validator:  reflect.TypeFor[validator](),
		schema:     &proto.Schema{Name: name, Version: version, Minor: proto.Minor},
		operations: map[operationKey]*operation{},
		configure: func(ctx context.Context, settings reflect.Value) (any, error) {
			return configure(ctx, settings.Interface().(S))
		},
		validateFor: func(argument, settings reflect.Value) error {
			if a, ok := reflect.TypeAssert[validator](argument); ok {
				return a.ValidateFor(settings.Interface().(S))
			}
			return nil
		},
	}
	d.settings = d.declare(operationKey{proto.Op_SETTINGS, name}, reflect.TypeFor[S](), reflect.TypeFor[struct{}](), nil)
	return d
}

// Add declares an action, a check or a fix with arguments A and result R.
func Add[P, A, R any](d *Definition, op proto.Op, name string, handler func(P, context.Context, A) (R, error)) {
	d.declare(operationKey{op, name}, reflect.TypeFor[A](), reflect.TypeFor[R](), nil).handle = adapt(handler)
}

// adapt wraps a handler so that its arguments are decoded, it is timed, and its result is encoded.
func adapt[P, A, R any](handler func(P, context.Context, A) (R, error)) func(*Call, *executor) error {
	// Values that reflection touches escape to the heap, so they are pooled.
	type scratch struct {
		args   A
		result R
	}
	scratchPool := sync.Pool{New: func() any { return new(scratch) }}
	return func(c *Call, e *executor) (err error) {
		f := scratchPool.Get().(*scratch)
		defer func() { *f = scratch{}; scratchPool.Put(f) }()
		f.args = *c.template.constants.(*A)
		if err := c.decodeArguments(reflect.ValueOf(&f.args).Elem()); err != nil {
			return err
		}
		if err := c.begin(&e.details); err != nil {
			return err
		}
		provider, _ := c.instance.value.(P) // P's zero value, if P is an interface and nil
		f.result, err = handler(provider, c, f.args)
		c.StopClock()
		e.encodeResult(c.template, reflect.ValueOf(&f.result).Elem(), err)
		return err
	}
}

func (c *Call) decodeArguments(args reflect.Value) error {
	t := c.template
	if t.varying == 0 {
		return nil
	}
	if errs := t.args.Decode(c.args, args, t.varying); errs != nil {
		return Kind(errs[0], "invalid_argument")
	}
	return Kind(t.args.Validate(args, t.varying), "invalid_argument")
}

// declare adds an operation to the schema, or records an error in d. message is nil unless the operation streams.
func (d *Definition) declare(key operationKey, args, result, message reflect.Type) *operation {
	o := &operation{argsType: args}
	described, err := o.describe(key, result, message)
	if err == nil {
		err = d.checkValidators(args)
	}
	switch {
	case err != nil:
		d.errs = append(d.errs, fmt.Errorf("%s: %w", key, err))
	case d.operations[key] != nil:
		d.errs = append(d.errs, fmt.Errorf("%s is declared twice", key))
	default:
		d.operations[key] = o
		d.schema.Operations = append(d.schema.Operations, described)
	}
	return o
}

// checkValidators returns an error for a ValidateFor method that would never be called.
func (d *Definition) checkValidators(args reflect.Type) error {
	if _, has := reflect.PointerTo(args).MethodByName("ValidateFor"); has {
		return fmt.Errorf("%s has ValidateFor, which belongs on the type of one argument", args)
	}
	for argument := range args.Fields() {
		t := argument.Type
		if t.Kind() != reflect.Pointer {
			t = reflect.PointerTo(t)
		}
		if _, has := t.MethodByName("ValidateFor"); has && !t.Implements(d.validator) {
			return fmt.Errorf("the ValidateFor of %s must be a %s", t.Elem(), d.validator.Method(0).Type)
		}
	}
	return nil
}

// describe builds the operation's codecs, and its part of the schema.
func (o *operation) describe(key operationKey, result, message reflect.Type) (_ *proto.Operation, err error) {
	if err := key.validateName(); err != nil {
		return nil, err
	}
	if o.args, err = newStructWithoutTimings(o.argsType, nil); err != nil {
		return nil, err
	}
	if o.result, err = codec.NewStruct(result); err != nil {
		return nil, err
	}
	described := &proto.Operation{
		Op: key.op, Name: key.name, Doc: o.args.Doc(),
		Args: o.args.Describe(), Result: o.result.Describe(), Timings: o.result.Timings(), Counters: o.result.Counters(),
	}
	if message != nil {
		if o.message, err = newStructWithoutTimings(message, o.result.Counters()); err != nil {
			return nil, err
		}
		described.Streams, described.Message = true, o.message.Describe()
	}
	for _, f := range described.Args {
		if slices.Contains(f.Options, "item") && key.op != proto.Op_CHECK && key.op != proto.Op_FIX {
			return nil, fmt.Errorf("%q has the option item, which is for a check's arguments", f.Name)
		}
	}
	return described, wire.ValidateNames(described)
}

// newStructWithoutTimings builds the codec of arguments or of a message. It has either no counters or the given ones.
func newStructWithoutTimings(t reflect.Type, counters []string) (*codec.Struct, error) {
	r, err := codec.NewStruct(t)
	if err == nil && r.Timings() != nil {
		return nil, fmt.Errorf("%q has the option timing, which is for a result", r.Timings()[0])
	}
	if err == nil && r.Counters() != nil && !slices.Equal(r.Counters(), counters) {
		return nil, fmt.Errorf("%q has the option counter, which is for a result, or for a message that has all of "+
			"the result's counters in their order", r.Counters()[0])
	}
	return r, err
}
