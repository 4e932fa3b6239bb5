// Package serve carries out the provider's side of the protocol: it keeps
// templates and settings, runs handlers, and gives each call one last reply.
package serve

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"

	"github.com/simload/simload/internal/wire"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/internal/codec"
)

// The names that the language itself uses in a block.
var (
	reservedInSettings = []string{"alias", "for_each"}
	reservedInActions  = []string{
		"provider", "for_each", "description", "when", "percent", "timeout", "let", "expect", "set",
		"outcomes", "measures", "retry", "impatience", "mock", "on_message",
	}
)

// Definition is a provider as its author declared it.
type Definition struct {
	schema    *proto.Schema
	settings  *operation
	configure func(context.Context, reflect.Value) (instance any, err error)
	actions   map[string]*operation
	faults    []error
}

type operation struct {
	argsType     reflect.Type
	args, result *codec.Record
	// handle runs the handler, and leaves its result and timings in the worker.
	handle func(*Call, *worker) error
}

// Define begins a provider whose instances, of type P, are made from settings S.
func Define[P, S any](name, version string, configure func(context.Context, S) (P, error)) *Definition {
	d := &Definition{
		schema:  &proto.Schema{Name: name, Version: version},
		actions: map[string]*operation{},
		configure: func(ctx context.Context, settings reflect.Value) (any, error) {
			return configure(ctx, settings.Interface().(S))
		},
	}
	d.settings = d.declare(proto.Op_SETTINGS, name, reflect.TypeFor[S](), reflect.TypeFor[struct{}](), reservedInSettings)
	return d
}

// AddAction declares an action with arguments A and result R.
func AddAction[P, A, R any](d *Definition, kind string, handler func(P, context.Context, A) (R, error)) {
	if d.actions[kind] != nil {
		d.faults = append(d.faults, fmt.Errorf("action %q is declared twice", kind))
	}
	op := d.declare(proto.Op_ACTION, kind, reflect.TypeFor[A](), reflect.TypeFor[R](), reservedInActions)
	d.actions[kind] = op

	// What reflection touches lives on the heap, so it is recycled.
	type frame struct {
		args   A
		result R
	}
	frames := sync.Pool{New: func() any { return new(frame) }}
	op.handle = func(c *Call, w *worker) (err error) {
		f := frames.Get().(*frame)
		defer func() { *f = frame{}; frames.Put(f) }()
		f.args = *c.template.constants.(*A)
		if err := c.decodeArguments(reflect.ValueOf(&f.args).Elem()); err != nil {
			return err
		}
		if err := c.begin(); err != nil {
			return err
		}
		provider, _ := c.instance.value.(P) // P's zero value, if P is an interface and nil
		f.result, err = handler(provider, c, f.args)
		c.StopClock()
		w.keep(c.template, reflect.ValueOf(&f.result).Elem(), err)
		return err
	}
}

func (c *Call) decodeArguments(args reflect.Value) error {
	t := c.template
	if t.varying == 0 {
		return nil
	}
	if faults := t.args.Decode(wire.Text(c.args), args, t.varying); faults != nil {
		return Kind(faults[0], "invalid_argument")
	}
	return Kind(t.args.Validate(args), "invalid_argument")
}

func (d *Definition) declare(op proto.Op, name string, args, result reflect.Type, reserved []string) *operation {
	o := &operation{argsType: args}
	var argsErr, resultErr error
	o.args, argsErr = codec.NewRecord(args)
	o.result, resultErr = codec.NewRecord(result)
	if err := errors.Join(argsErr, resultErr); err != nil {
		d.faults = append(d.faults, err)
		return o
	}
	if !codec.ValidName(name) {
		d.faults = append(d.faults, fmt.Errorf("%q is not a lower_case name", name))
	}
	described := &proto.Operation{Op: op, Name: name, Args: o.args.Describe(), Result: o.result.Describe(), Timings: o.result.Timings()}
	for _, f := range described.Args {
		if slices.Contains(reserved, f.Name) {
			d.faults = append(d.faults, fmt.Errorf("%s: the name %q belongs to simload", args, f.Name))
		}
	}
	d.schema.Operations = append(d.schema.Operations, described)
	return o
}
