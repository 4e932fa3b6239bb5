package sdk

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/plugins/sdk/internal/serve"
)

// Wants reports whether the configuration reads a field of the result; if not, skip it. With an empty field, it
// reports whether any part of the result is read. Outside a call it is true.
func Wants(ctx context.Context, field string) bool {
	c := serve.From(ctx)
	return c == nil || c.Wants(field)
}

// Streaming reports whether the action has on_message to receive a [Stream]'s messages. Outside a call it is true.
func Streaming(ctx context.Context) bool {
	c := serve.From(ctx)
	return c == nil || c.Streaming()
}

// WantsInMessage is [Wants] for a field of a stream's messages.
func WantsInMessage(ctx context.Context, field string) bool {
	c := serve.From(ctx)
	return c == nil || c.WantsInMessage(field)
}

// RunID is the id of the run that the call belongs to, for marking test traffic.
func RunID(ctx context.Context) string {
	if c := serve.From(ctx); c != nil {
		return c.RunID()
	}
	return ""
}

// MaxWorkers is greater than any result of [Worker].
const MaxWorkers = call.MaxWorkers

// Worker is the number of the agent's worker that made the call, from 0. An agent starts a worker for each core that
// its load needs. A handler may keep what calls share, such as idle connections, for each worker, so that cores do not
// wait for one lock. One worker's calls still run concurrently, and a client may move to another worker between two
// actions. Outside a call it is 0.
func Worker(ctx context.Context) int {
	if c := serve.From(ctx); c != nil {
		return c.Worker()
	}
	return 0
}

// StopClock ends the service time, the time charged to the target, which otherwise lasts until the handler returns.
// Call it at the answer's last byte, before decoding.
func StopClock(ctx context.Context) {
	if c := serve.From(ctx); c != nil {
		c.StopClock()
	}
}

// Elapsed is the time since the service time began, for a result's field with the option "timing".
func Elapsed(ctx context.Context) time.Duration {
	if c := serve.From(ctx); c != nil {
		return c.Elapsed()
	}
	return 0
}

// Queued reports that the handler has just waited this long for a connection, because of a limit in the provider's
// settings. The wait counts as latency, but not as service time.
func Queued(ctx context.Context, waited time.Duration) {
	if c := serve.From(ctx); c != nil {
		c.Queued(waited)
	}
}

// Ready returns nil if the call may still be sent. Otherwise the handler must send nothing and return the error. The
// SDK checks this before a handler starts. A handler that then waits, say for a connection, must check it again.
func Ready(ctx context.Context) error {
	if c := serve.From(ctx); c != nil {
		return c.Ready()
	}
	return ctx.Err()
}

// AwaitMemory is for a handler that is about to build a result far larger than what it received, as by decompressing.
// It bounds the total memory by admitting only a few calls at a time, each until its reply is queued. Call it on the
// handler's goroutine, after [StopClock], and wait for nothing else afterwards. It fails if the call ends first, and
// the handler must then return the error.
func AwaitMemory(ctx context.Context) error {
	if c := serve.From(ctx); c != nil {
		return c.AwaitMemory()
	}
	return ctx.Err()
}

// CloseOnCancel closes closer if the call is cancelled or times out. That interrupts a read or a write far more cheaply
// than context.AfterFunc. It replaces the previous closer, and nil removes it.
//
// An error means that the call has ended already: the previous closer is being closed, and the new closer will not be.
// Outside a call it only returns ctx.Err().
func CloseOnCancel(ctx context.Context, closer io.Closer) error {
	if c := serve.From(ctx); c != nil {
		return c.CloseOnCancel(closer)
	}
	return ctx.Err()
}

// Reuse caches the value that build returns, such as a serialised request, for an action whose arguments are all
// constant. Calls share the value, which must depend only on the settings, the arguments and [RunID]. One value is
// cached per action. If an argument varies, build runs every time.
func Reuse[T any](ctx context.Context, build func() (T, error)) (T, error) {
	if c := serve.From(ctx); c != nil {
		return serve.Reuse(c, build)
	}
	return build()
}

// Constant reports whether all of the action's arguments are constant, so that [Reuse] caches its value. A handler
// can then allocate that value, and otherwise build it in place. Outside a call it is false.
func Constant(ctx context.Context) bool {
	c := serve.From(ctx)
	return c != nil && c.Constant()
}

// PerClient returns the calling client's value of type T, and calls dial to create it if needed. Concurrent calls share
// one dial, and a failed dial is tried again by the next call. The value outlives a change of settings, and the context
// that dial was given. If it is an io.Closer, it is closed when the client ends.
func PerClient[T any](ctx context.Context, dial func(context.Context) (T, error)) (T, error) {
	if c := serve.From(ctx); c != nil {
		return serve.PerClient(ctx, c, dial)
	}
	var none T
	return none, errors.New("sdk.PerClient needs the context of a call")
}

// Held returns the value that [PerClient] has created for the calling client, if there is one. It creates nothing, so a
// client without a value costs no memory.
func Held[T any](ctx context.Context) (value T, ok bool) {
	if c := serve.From(ctx); c != nil {
		return serve.Held[T](c)
	}
	return value, false
}

// Tracing reports whether the call is to be described with [Trace], as in `simload try`.
func Tracing(ctx context.Context) bool {
	c := serve.From(ctx)
	return c != nil && c.Tracing()
}

// Trace adds lines to the call's trace, if one was asked for. Start sent lines with "> " and received lines with "< ".
// The handler must mask the protocol's own credentials; the SDK replaces control characters. A stream's message is
// shown with the lines added since the previous message.
func Trace(ctx context.Context, lines string) {
	if c := serve.From(ctx); c != nil {
		c.Trace(lines)
	}
}

// Secret tells simload of a credential that the provider keeps for the calling client, such as a cookie, so that
// simload masks the value where a target quotes it. A later value of the same name replaces the earlier value.
func Secret(ctx context.Context, name, value string) {
	if c := serve.From(ctx); c != nil {
		c.Secret(name, value)
	}
}
