package sdk

import (
	"context"
	"fmt"
	"os"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/internal/codec"
	"github.com/simload/simload/plugins/sdk/internal/serve"
)

// JSON is a value of any type, left as JSON text; its underlying type is string. Empty is null.
//
// In a result it is pruned to the paths that the configuration reads, keeping every digit. Invalid JSON becomes null.
type JSON = codec.JSON

// File is an argument that the user sets to a file's path. Its fields are Name, a string, and Content, a []byte. If the
// name does not matter, use a string or []byte with the option "file".
type File = codec.File

// Provider is the declaration of a provider whose handlers are methods of P. [New] creates one.
type Provider[P any] struct{ *definition }

// definition lets Provider embed the internal type as an unexported field.
type definition = serve.Definition

// New declares a provider with settings S. name is as in required_providers: lower-case letters, digits and dashes.
//
// configure runs before the first call, and again when the settings change. Its context ends when it returns. Calls in
// flight keep the P that they began with. A P that is an io.Closer is closed once the settings have changed or the
// provider has halted, and its last call is over.
func New[P, S any](name, version string, configure func(context.Context, S) (P, error)) *Provider[P] {
	return &Provider[P]{serve.Define(name, version, configure)}
}

// Action declares an action with arguments A and result R, both structs. A configuration names it PROVIDER_kind.
func Action[P, A, R any](p *Provider[P], kind string, handler func(P, context.Context, A) (R, error)) {
	serve.Add(p.definition, proto.Op_ACTION, kind, handler)
}

// Stream declares an action that also emits messages M, a struct, for the action's on_message block. The handler passes
// each message to its last parameter, emit, which keeps no reference to it.
//
// emit blocks while simload is behind, so read more from the target only after it returns. It drops the message if the
// action has no on_message. It fails once the call has ended, and the handler must then return the error.
//
// A stream usually ends by being cancelled, as when `until` holds. Return the result so far along with the error: the
// action's `expect` and `set` read it.
func Stream[P, A, M, R any](p *Provider[P], kind string,
	handler func(P, context.Context, A, func(M) error) (R, error)) {
	serve.AddStream(p.definition, kind, handler)
}

// Verdict is the result of checking a pool's item.
type Verdict struct {
	Healthy bool   `sim:"healthy" doc:"Whether the item can be used."`
	Reason  string `sim:"reason" doc:"What is wrong with the item."` // shown only if the item is not healthy
}

// Check declares a check of a pool's items. A configuration names it in `uses`, as the provider's name, "_" and name.
// If check returns an error, the item gets no verdict and is checked again.
//
// fix, which may be nil, runs with the same arguments when the item is not healthy. It must be safe to repeat.
func Check[P, A any](p *Provider[P], name string, check func(P, context.Context, A) (Verdict, error),
	fix func(P, context.Context, A) error) {
	serve.Add(p.definition, proto.Op_CHECK, name, check)
	if fix != nil {
		serve.Add(p.definition, proto.Op_FIX, name, func(provider P, ctx context.Context, args A) (struct{}, error) {
			return struct{}{}, fix(provider, ctx, args)
		})
	}
}

// Serve handles calls from simload, which must have started this process. It does not return: the process exits when
// simload stops it or is gone. Print nothing to standard output before calling it, as simload reads the address there.
func Serve[P any](p *Provider[P]) {
	if err := serve.Main(p.definition); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Reject returns the error that a handler returns along with its result when the target answered with a failure, of a
// kind such as "status_409". The action's `expect` may still accept the answer, provided that it reads the result's
// field named by the kind's first word, or else "status". Wrap the error to add a message; errors.Is compares the kind.
func Reject(kind string) error { return serve.Rejection(kind) }

// Kind attaches a kind to an error. The report counts errors by kind, so use few kinds. A problem on simload's own side
// has a kind that starts with "generator_", and a message that gives the remedy. A call that fails as
// "invalid_argument" is assumed not to have been sent. Kind returns nil for nil.
func Kind(err error, kind string) error { return serve.Kind(err, kind) }

// ErrNotSent is returned by a handler to say that nothing left the machine.
// The call is not counted as an attempt. Unless it had been cancelled, the run lists a gap.
var ErrNotSent = serve.ErrNotSent
