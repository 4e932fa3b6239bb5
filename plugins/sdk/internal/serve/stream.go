package serve

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
	"github.com/simload/simload/plugins/proto"
)

var (
	errReturned        = errors.New("the stream's handler has returned")
	errMessageTooLarge = Kind(fmt.Errorf("a message is over the limit of %d MiB", wire.MaxValueBytes>>20),
		"reply_too_large")
)

// AddStream declares an action that also emits messages M.
func AddStream[P, A, M, R any](d *Definition, kind string,
	handler func(P, context.Context, A, func(M) error) (R, error)) {
	// The buffers are pooled across calls, so that an idle stream holds none.
	type frame struct {
		message M
		text    []byte
	}
	frames := sync.Pool{New: func() any { return new(frame) }}
	emit := func(s *stream, message M) error {
		t := s.call.template
		if !t.streaming {
			return s.emit(nil)
		}
		f := frames.Get().(*frame)
		f.message = message
		text := t.message.Encode(f.text[:0], reflect.ValueOf(&f.message).Elem(), t.messageReads)
		err := s.emit(text)
		*f = frame{}
		if cap(text) <= maxPooledBuffer {
			f.text = text
		}
		frames.Put(f)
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
	call *Call
	// err is why no more messages are accepted.
	err   error
	begun bool
}

// emit queues a message, and then waits for room in the outbox. In that order, a busy stream cannot delay the message
// of a quiet one, and each stream exceeds the limit by at most one message.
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
// that no message follows the final reply: that comes only after cancelContext or finish, which take the same lock.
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
			Service: time.Since(c.received) - c.started,
			Trace:   c.takeTrace(), Secrets: c.takeSecrets(),
		})
	}
	return s.err
}

// finish closes the stream to further messages, and corrects the handler's error where it would mislead.
func (s *stream) finish(err error) error {
	s.call.mu.Lock()
	refusal, begun := s.err, s.begun
	s.err = errReturned
	s.call.mu.Unlock()
	switch {
	case err == nil:
		return refusal // a stream that was cut short did not succeed
	case begun && errors.Is(err, ErrNotSent):
		return errors.New("the stream was stopped after it had begun")
	}
	return err
}

// Streaming reports whether the action has on_message.
func (c *Call) Streaming() bool { return c.template.streaming }

// WantsInMessage reports whether anything reads a field of the messages.
func (c *Call) WantsInMessage(field string) bool { return c.template.messageReads.Under(field) != nil }
