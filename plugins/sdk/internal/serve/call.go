package serve

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/simload/simload/internal/plugin/call"
)

// Call is a call in flight. It is also its handler's context.Context, so that it costs one allocation: it has no timer,
// and no channel unless Done is called.
type Call struct {
	*arrival
	template   *template // the action, with its constant arguments
	id, client uint64
	args       string
	timeout    time.Duration
	span       *call.SpanContext // nil unless the simulation has a tracing block

	// Guarded by stream.mu.
	tableLinks
	deadlineEntry
	nextInQueue *Call
	inGrace     bool // it was cancelled or timed out before its handler returned
	answered    bool

	tracing     bool
	holdsMemory bool // the call has one of Server.memorySlots; only the handler's goroutine uses this

	// mu guards the rest.
	clockStarted, clockStopped bool
	ending                     ending
	mu                         sync.Mutex
	done                       chan struct{}
	closer                     io.Closer
	extras                     *extras
	details                    *details // the executor's, from when the handler begins until the final reply
	// The service clock, which measures the time charged to the target. Both are offsets from received.
	started, stopped time.Duration
}

// tracedCall is a call with its span, in one allocation.
type tracedCall struct {
	Call
	spanValue call.SpanContext
}

// newCall returns a call that has nothing but the given span, which may be zero.
func newCall(span *call.SpanContext) *Call {
	if span.TraceID == ([16]byte{}) {
		return new(Call)
	}
	c := &tracedCall{spanValue: *span}
	c.span = &c.spanValue
	return &c.Call
}

// extras are the parts of a reply that few calls have. They are apart to keep a Call small.
type extras struct {
	trace   strings.Builder
	secrets []call.Secret
	queued  time.Duration
}

// ensureExtras returns c.extras, which it creates if needed. The caller must hold c.mu.
func (c *Call) ensureExtras() *extras {
	if c.extras == nil {
		c.extras = new(extras)
	}
	return c.extras
}

// ending is why a call's context has ended.
type ending uint8

const (
	notEnded ending = iota
	cancelled
	timedOut
)

func (e ending) err() error {
	switch e {
	case cancelled:
		return context.Canceled
	case timedOut:
		return context.DeadlineExceeded
	default:
		return nil
	}
}

type callKey struct{}

// From returns the call that ctx belongs to, or nil.
func From(ctx context.Context) *Call {
	if c, direct := ctx.(*Call); direct {
		return c
	}
	c, _ := ctx.Value(callKey{}).(*Call)
	return c
}

// Value implements context.Context.
func (c *Call) Value(key any) any {
	if _, ok := key.(callKey); ok {
		return c
	}
	return nil
}

// Deadline implements context.Context.
func (c *Call) Deadline() (time.Time, bool) { return c.received.Add(c.timeout), c.timeout > 0 }

// Done implements context.Context.
func (c *Call) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.done == nil {
		c.done = make(chan struct{})
		if c.ending != notEnded {
			close(c.done)
		}
	}
	return c.done
}

// Err implements context.Context.
func (c *Call) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.ending.err()
}

// cancelContext cancels the context, and reports whether this was the first cancellation.
func (c *Call) cancelContext(cause ending) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.end(cause)
}

// handlerReturned releases the contexts that were derived from the call's. It closes nothing.
func (c *Call) handlerReturned() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closer = nil
	c.end(cancelled)
}

// end is cancelContext for a caller that holds c.mu.
func (c *Call) end(cause ending) bool {
	if c.ending != notEnded {
		return false
	}
	c.ending = cause
	if c.done != nil {
		close(c.done)
	}
	if closer := c.closer; closer != nil {
		go func() { _ = catchPanic(closer.Close) }()
	}
	return true
}

// CloseOnCancel sets what is closed if the call is cancelled or times out.
func (c *Call) CloseOnCancel(closer io.Closer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closer = closer
	return c.ending.err()
}

// Ready returns nil if the call may still begin to send.
func (c *Call) Ready() error {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.readyAt(now, now.Sub(c.received))
}

// readyAt is Ready at a time when the call has the given age. The caller must hold c.mu.
func (c *Call) readyAt(now time.Time, age time.Duration) error {
	switch {
	case c.ending == cancelled || c.stream.server.halted.Load() || !c.sendDeadline.allows(now):
		return ErrNotSent
	case c.isOverdue(age):
		return context.DeadlineExceeded
	}
	return nil
}

func (c *Call) isOverdue(age time.Duration) bool { return c.timeout > 0 && age >= c.timeout }

// begin starts the service clock, if the call may still be sent. If the timeout has passed already, the time was spent
// in simload, so the error does not blame the target. d is where the handler's description of the attempt goes.
func (c *Call) begin(d *details) error {
	now := time.Now()
	age := now.Sub(c.received)
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.readyAt(now, age)
	switch {
	case err == nil:
		c.started, c.clockStarted = age, true
		c.useDetails(d)
	case errors.Is(err, context.DeadlineExceeded):
		return errLate
	}
	return err
}

func (c *Call) hasBegun() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.clockStarted
}

// Queued moves a wait for a connection out of the service time.
func (c *Call) Queued(waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.clockStopped {
		waited = min(max(waited, 0), time.Since(c.received)-c.started)
		c.ensureExtras().queued += waited
		c.started += waited
	}
}

// StopClock ends the service time. Later calls do nothing.
func (c *Call) StopClock() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopClock()
}

func (c *Call) stopClock() {
	if c.clockStarted && !c.clockStopped {
		c.stopped, c.clockStopped = time.Since(c.received), true
	}
}

// Elapsed is the time since the service clock started.
func (c *Call) Elapsed() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.received) - c.started
}

// Wants reports whether anything reads a field of the result or, if field is empty, any part of it.
func (c *Call) Wants(field string) bool {
	reads := c.template.reads
	return reads != nil && (field == "" || reads.Child(field) != nil)
}

// Worker is the number of the worker that made the call.
func (c *Call) Worker() int { return call.WorkerOf(c.id) }

// RunID is the id of the call's run.
func (c *Call) RunID() string { return c.template.runID }

// Constant reports whether no argument varies.
func (c *Call) Constant() bool { return c.template.varying == 0 }

// reusable is a value cached by Reuse. It is valid only for one instance, that is, until the settings change.
type reusable struct {
	instance *instance
	value    any
}

// Reuse returns the cached result of build, if the arguments and settings are unchanged.
func Reuse[T any](c *Call, build func() (T, error)) (T, error) {
	if !c.Constant() {
		return build()
	}
	if cached := c.template.reused.Load(); cached != nil && cached.instance == c.instance.instance {
		if value, ok := cached.value.(T); ok {
			return value, nil
		}
	}
	value, err := build()
	if err == nil {
		c.template.reused.Store(&reusable{c.instance.instance, value})
	}
	return value, err
}

const maxTraceBytes = 1 << 20

// Tracing reports whether a trace of the call was asked for.
func (c *Call) Tracing() bool { return c.tracing }

// Trace adds whole lines to the trace, as valid UTF-8 that is safe to print.
func (c *Call) Trace(lines string) {
	if !c.tracing {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	trace := &c.ensureExtras().trace
	bytesLeft := maxTraceBytes - trace.Len()
	if bytesLeft <= 0 {
		return
	}
	for _, r := range strings.TrimSuffix(lines[:min(len(lines), bytesLeft)], "\n") {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			r = unicode.ReplacementChar
		}
		trace.WriteRune(r)
	}
	trace.WriteByte('\n')
}

// Secret adds a credential to those that the call's next reply carries.
func (c *Call) Secret(name, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	extras := c.ensureExtras()
	extras.secrets = append(extras.secrets, call.Secret{Name: sanitize(name), Value: value})
}

// moveExtras gives r the trace and the credentials that no reply has carried yet. The caller must hold c.mu.
func (c *Call) moveExtras(r *call.Reply) {
	if e := c.extras; e != nil {
		r.Trace, r.Secrets = e.trace.String(), e.secrets
		e.trace.Reset()
		e.secrets = nil
	}
}
