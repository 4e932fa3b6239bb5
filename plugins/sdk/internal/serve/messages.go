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
	type scratch struct {
		message  M
		text     []byte
		counters []int64
	}
	scratchPool := sync.Pool{New: func() any { return new(scratch) }}
	emit := func(e *emitter, message M) error {
		t := e.call.template
		if !t.streaming {
			return e.emit(nil, nil)
		}
		f := scratchPool.Get().(*scratch)
		f.message = message
		fields := reflect.ValueOf(&f.message).Elem()
		text := t.message.Encode(f.text[:0], fields, t.messageReads)
		counters := t.message.AppendCounters(f.counters[:0], fields)
		err := e.emit(text, counters)
		*f = scratch{counters: counters}
		if cap(text) <= maxPooledBuffer {
			f.text = text
		}
		scratchPool.Put(f)
		return err
	}
	o := d.declare(operationKey{proto.Op_ACTION, kind}, reflect.TypeFor[A](), reflect.TypeFor[R](), reflect.TypeFor[M]())
	o.handle = adapt(func(p P, ctx context.Context, args A) (result R, err error) {
		e := &emitter{call: From(ctx)}
		defer func() {
			err = e.finish(err)
			if e.reported != nil {
				result = withoutReported(result, e)
			}
		}()
		return handler(p, ctx, args, func(message M) error { return emit(e, message) })
	})
}

// withoutReported returns a result whose counters leave out what the call's messages have reported.
func withoutReported[R any](result R, e *emitter) R {
	e.call.template.result.SubtractCounters(reflect.ValueOf(&result).Elem(), e.reported)
	return result
}

// emitter is the state of one call's messages. It is guarded by call.mu.
type emitter struct {
	call  *Call
	err   error // why no more messages are accepted
	begun bool
	// reported has the totals of the counters as of the last message that was sent.
	reported []int64
}

// emit queues a message, and only then waits for room in the outbox. So a busy stream cannot delay a quiet stream's
// message, and each stream exceeds the outbox's limit by at most one message.
func (e *emitter) emit(message []byte, counters []int64) error {
	if err := e.queue(message, counters); err != nil || message == nil {
		return err
	}
	if drained := e.call.stream.outbox.Backpressure(); drained != nil {
		select {
		case <-drained:
		case <-e.call.Done():
			return e.queue(nil, nil)
		}
	}
	return nil
}

// queue sends a message unless it is nil, and returns an error if the stream has ended. It holds call.mu throughout, so
// that no message follows the final reply, which is sent only after cancelContext or finish has taken the same lock.
func (e *emitter) queue(message []byte, counters []int64) error {
	c := e.call
	c.mu.Lock()
	defer c.mu.Unlock()
	e.begun = true
	switch {
	case e.err != nil:
	case c.ending != notEnded:
		e.err = c.ending.err()
	case len(message) > wire.MaxValueBytes:
		e.err = errMessageTooLarge
	case message != nil:
		reply := call.Reply{
			ID: c.id, Status: call.StatusMessage, Result: wire.UnsafeString(message),
			ServiceTime: time.Since(c.received) - c.started, Counters: e.increases(counters),
		}
		c.moveExtras(&reply)
		c.stream.outbox.AddReply(&reply)
	}
	return e.err
}

// increases turns the counters' totals so far, in place, into what they have gained since the last message.
func (e *emitter) increases(counters []int64) []int64 {
	if e.reported == nil && len(counters) > 0 {
		e.reported = make([]int64, len(counters))
	}
	for i, total := range counters {
		counters[i] = max(total-e.reported[i], 0)
		e.reported[i] += counters[i]
	}
	return counters
}

// finish closes the stream to further messages, and corrects the handler's error where it would mislead.
func (e *emitter) finish(err error) error {
	e.call.mu.Lock()
	emitErr, begun := e.err, e.begun
	e.err = errReturned
	e.call.mu.Unlock()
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
