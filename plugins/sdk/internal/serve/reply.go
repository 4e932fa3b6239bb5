package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"reflect"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

const maxErrorBytes = 1024

// ErrNotSent says that nothing left the machine.
var ErrNotSent = errors.New("not sent")

var errLate = Kind(
	errors.New("the timeout passed before simload could begin the call; give it more CPU, or send less"),
	"generator_late")

// Rejection is the error for an answer that the provider considers a failure. Its value is the error kind.
type Rejection string

func (r Rejection) Error() string { return string(r) }

func isRejection(err error) bool {
	_, ok := errors.AsType[Rejection](err)
	return ok
}

type kindError struct {
	error
	kind string
}

func (e *kindError) Unwrap() error { return e.error }

// Kind attaches an error kind, the label that reports count errors by, to err. It returns nil for nil.
func Kind(err error, kind string) error {
	if err == nil {
		return nil
	}
	return &kindError{err, kind}
}

// finalReply builds the reply to a call that ended with err. The result is added by worker.attachResult.
func (c *Call) finalReply(err error) call.Reply {
	r := call.Reply{ID: c.id, Status: call.StatusOK}
	if err != nil {
		// An error's own methods are the provider's code too, and may panic.
		panicErr := catchPanic(func() error { c.classify(&r, err); return nil })
		if panicErr != nil {
			c.classify(&r, panicErr)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopClock()
	r.ServiceTime, r.Queued = c.stopped-c.started, c.queued
	r.Trace, r.Secrets = c.takeTrace(), c.takeSecrets()
	return r
}

// classify sets r's status and error. A kind that starts with "generator_" blames simload, and is kept after a timeout.
func (c *Call) classify(r *call.Reply, err error) {
	r.Status, r.ErrorKind = call.StatusFailed, "error"
	if rejection, ok := errors.AsType[Rejection](err); ok {
		r.Status, r.ErrorKind, r.Error = call.StatusRejected, sanitize(string(rejection)), sanitize(err.Error())
		return
	}
	withKind, _ := errors.AsType[*kindError](err)
	switch {
	case errors.Is(err, ErrNotSent):
		r.Status, r.ErrorKind = call.StatusNotSent, ""
	case errors.Is(c.Err(), context.Canceled):
		r.Status, r.ErrorKind = call.StatusCancelled, ""
	case c.isOverdue(time.Now()) && (withKind == nil || !strings.HasPrefix(withKind.kind, "generator_")):
		r.ErrorKind, r.Error = "timeout", fmt.Sprintf("no answer within %s", c.timeout)
	case withKind != nil:
		r.ErrorKind, r.Error = sanitize(withKind.kind), sanitize(err.Error())
	default:
		r.ErrorKind, r.Error = defaultKind(err), sanitize(err.Error())
	}
}

// defaultKind classifies an error with no kind. It singles out failures to connect, after which the engine backs off.
func defaultKind(err error) string {
	op, _ := errors.AsType[*net.OpError](err)
	_, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case errors.Is(err, syscall.EMFILE):
		return "generator_no_descriptors"
	case isDNS:
		return "dns"
	case op == nil || op.Op != "dial":
		return "error"
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return "generator_no_ports"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection_refused"
	}
	return "unreachable"
}

// attachResult adds the worker's result and timings to a reply. The reply shares the worker's buffers, so it must be
// sent before the worker's next call.
func (w *worker) attachResult(r *call.Reply) {
	r.Timings = w.timings
	if len(w.result) > wire.MaxValueBytes {
		r.Status, r.ErrorKind = call.StatusFailed, "reply_too_large"
		r.Error = fmt.Sprintf("the result is over the limit of %d MiB", wire.MaxValueBytes>>20)
	} else if r.Status != call.StatusFailed && r.Status != call.StatusNotSent {
		r.Result = wire.UnsafeString(w.result)
	}
}

// sanitize makes text short, valid UTF-8, and safe to print on one line.
func sanitize(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text[:min(len(text), maxErrorBytes)])
}

// firstPanic keeps a handler that always panics from flooding the log.
var firstPanic sync.Once

// catchPanic runs the provider's own code, and turns a panic into an error.
func catchPanic(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			firstPanic.Do(func() { fmt.Fprintf(os.Stderr, "recovered from a panic: %v\n%s", cause, debug.Stack()) })
			err = Kind(fmt.Errorf("the provider panicked, which is for its author to fix: %v", cause), "provider_panic")
		}
	}()
	return f()
}

var (
	errReturned        = errors.New("the stream's handler has returned")
	errMessageTooLarge = Kind(fmt.Errorf("a message is over the limit of %d MiB", wire.MaxValueBytes>>20),
		"reply_too_large")
)

// AddStream declares an action that also emits messages M.
func AddStream[P, A, M, R any](d *Definition, kind string,
	handler func(P, context.Context, A, func(M) error) (R, error)) {
	// The buffers are pooled across calls, so that an idle stream holds none.
	type scratch struct {
		message M
		text    []byte
	}
	scratchPool := sync.Pool{New: func() any { return new(scratch) }}
	emit := func(s *stream, message M) error {
		t := s.call.template
		if !t.streaming {
			return s.emit(nil)
		}
		f := scratchPool.Get().(*scratch)
		f.message = message
		text := t.message.Encode(f.text[:0], reflect.ValueOf(&f.message).Elem(), t.messageReads)
		err := s.emit(text)
		*f = scratch{}
		if cap(text) <= maxPooledBuffer {
			f.text = text
		}
		scratchPool.Put(f)
		return err
	}
	o := d.declare(operationKey{proto.Op_ACTION, kind}, reflect.TypeFor[A](), reflect.TypeFor[R](), reflect.TypeFor[M]())
	o.handle = adapt(func(p P, ctx context.Context, args A) (result R, err error) {
		s := &stream{call: From(ctx)}
		defer func() { err = s.finish(err) }()
		return handler(p, ctx, args, func(message M) error { return emit(s, message) })
	})
}

// stream is the state of one call's messages. It is guarded by call.mu.
type stream struct {
	call  *Call
	err   error // why no more messages are accepted
	begun bool
}

// emit queues a message, and only then waits for room in the outbox. So a busy stream cannot delay a quiet stream's
// message, and each stream exceeds the outbox's limit by at most one message.
func (s *stream) emit(message []byte) error {
	if err := s.queue(message); err != nil || message == nil {
		return err
	}
	if drained := s.call.server.outbox.Backpressure(); drained != nil {
		select {
		case <-drained:
		case <-s.call.Done():
			return s.queue(nil)
		}
	}
	return nil
}

// queue sends a message unless it is nil, and returns an error if the stream has ended. It holds call.mu throughout, so
// that no message follows the final reply, which is sent only after cancelContext or finish has taken the same lock.
func (s *stream) queue(message []byte) error {
	c := s.call
	c.mu.Lock()
	defer c.mu.Unlock()
	s.begun = true
	switch {
	case s.err != nil:
	case c.err != nil:
		s.err = c.err
	case len(message) > wire.MaxValueBytes:
		s.err = errMessageTooLarge
	case message != nil:
		c.server.send(&call.Reply{
			ID: c.id, Status: call.StatusMessage, Result: wire.UnsafeString(message),
			ServiceTime: time.Since(c.received) - c.started,
			Trace:       c.takeTrace(), Secrets: c.takeSecrets(),
		})
	}
	return s.err
}

// finish closes the stream to further messages, and corrects the handler's error where it would mislead.
func (s *stream) finish(err error) error {
	s.call.mu.Lock()
	emitErr, begun := s.err, s.begun
	s.err = errReturned
	s.call.mu.Unlock()
	switch {
	case err == nil:
		return emitErr // a stream that was cut short did not succeed
	case begun && errors.Is(err, ErrNotSent):
		return errors.New("the stream was stopped after it had begun")
	}
	return err
}

// Streaming reports whether the action has on_message.
func (c *Call) Streaming() bool { return c.template.streaming }

// WantsInMessage reports whether anything reads a field of the messages.
func (c *Call) WantsInMessage(field string) bool { return c.template.messageReads.Child(field) != nil }
