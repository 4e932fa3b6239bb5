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
	id, client   uint64
	args         []byte
	received     time.Time
	timeout      time.Duration
	server       *Server
	template     *template // the action, with its constant arguments
	instance     *instance // the provider, as configured when the call arrived
	sendDeadline *sendDeadline
	trace        *strings.Builder // nil unless one is asked for; written under mu

	// Guarded by server.mu.
	next, previous *Call     // links in the list of the client's calls
	due            time.Time // when the call times out or, once cancelled, is answered without its handler
	heapIndex      int       // the position in server.deadlines, or unscheduled
	answered       bool

	holdsMemory bool // the call has one of server.memorySlots; only the handler's goroutine uses this

	mu     sync.Mutex
	err    error
	done   chan struct{}
	closer io.Closer
	// secrets is a pointer to keep a Call small, since few calls have any.
	secrets *[]call.Secret
	// The service clock, which measures the time charged to the target. started and stopped are offsets from received.
	started, stopped, queued   time.Duration
	clockStarted, clockStopped bool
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
		if c.err != nil {
			close(c.done)
		}
	}
	return c.done
}

// Err implements context.Context.
func (c *Call) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// cancelContext cancels the context, and reports whether this was the first cancellation.
func (c *Call) cancelContext(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return false
	}
	c.err = cause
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
	return c.err
}

// Ready returns nil if the call may still begin to send.
func (c *Call) Ready() error { return c.readyAt(time.Now()) }

func (c *Call) readyAt(now time.Time) error {
	switch {
	case errors.Is(c.Err(), context.Canceled) || !c.sendDeadline.allows(now):
		return ErrNotSent
	case c.isOverdue(now):
		return context.DeadlineExceeded
	}
	return nil
}

func (c *Call) isOverdue(now time.Time) bool {
	return c.timeout > 0 && now.Sub(c.received) >= c.timeout
}

// begin starts the service clock, if the call may still be sent. If the timeout has passed already, the time was spent
// in simload, so the error does not blame the target.
func (c *Call) begin() error {
	now := time.Now()
	if err := c.readyAt(now); errors.Is(err, context.DeadlineExceeded) {
		return errLate
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started, c.clockStarted = now.Sub(c.received), true
	return nil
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
		c.queued += waited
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

// Wants reports whether anything reads a field of the result.
func (c *Call) Wants(field string) bool { return c.template.reads.Child(field) != nil }

// Worker is the number of the worker that made the call.
func (c *Call) Worker() int { return call.WorkerOf(c.id) }

// RunID is the id of the call's run.
func (c *Call) RunID() string { return c.template.runID }

// reusable is a value cached by Reuse. It is valid only for one instance, that is, until the settings change.
type reusable struct {
	instance *instance
	value    any
}

// Reuse returns the cached result of build, if the arguments and settings are unchanged.
func Reuse[T any](c *Call, build func() (T, error)) (T, error) {
	if c.template.varying != 0 {
		return build()
	}
	if cached := c.template.reused.Load(); cached != nil && cached.instance == c.instance {
		if value, ok := cached.value.(T); ok {
			return value, nil
		}
	}
	value, err := build()
	if err == nil {
		c.template.reused.Store(&reusable{c.instance, value})
	}
	return value, err
}

// maxMemorySlots bounds the calls that hold a result far larger than what they received. Building such a result takes
// only CPU, so more slots than cores would gain nothing.
const maxMemorySlots = 4

var errNoMemory = Kind(
	errors.New("the target answered, but the timeout passed before simload could decompress the reply; give it more "+
		"CPU, send less, or do not read the body"),
	"generator_busy")

// AwaitMemory waits until the call has a memory slot and the queue of replies is short.
func (c *Call) AwaitMemory() error {
	if !c.holdsMemory {
		if err := c.awaitSlot(); err != nil {
			return err
		}
		c.holdsMemory = true
	}
	drained := c.server.outbox.Backpressure()
	if drained == nil {
		return nil
	}
	select {
	case <-drained:
		return nil
	case <-c.Done():
		return errNoMemory
	}
}

func (c *Call) awaitSlot() error {
	select {
	case c.server.memorySlots <- struct{}{}:
		return nil
	default: // Done allocates, so call it only if the call must wait
	}
	select {
	case c.server.memorySlots <- struct{}{}:
		return nil
	case <-c.Done():
		return errNoMemory
	}
}

// releaseMemory frees the call's memory slot. Call it after the final reply is queued.
func (c *Call) releaseMemory() {
	if c.holdsMemory {
		c.holdsMemory = false
		<-c.server.memorySlots
	}
}

const maxTraceBytes = 1 << 20

// Tracing reports whether a trace of the call was asked for.
func (c *Call) Tracing() bool { return c.trace != nil }

// Trace adds whole lines to the trace, as valid UTF-8 that is safe to print.
func (c *Call) Trace(lines string) {
	if c.trace == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	bytesLeft := maxTraceBytes - c.trace.Len()
	if bytesLeft <= 0 {
		return
	}
	for _, r := range strings.TrimSuffix(lines[:min(len(lines), bytesLeft)], "\n") {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			r = unicode.ReplacementChar
		}
		c.trace.WriteRune(r)
	}
	c.trace.WriteByte('\n')
}

// takeTrace returns the lines that no reply has carried yet. The caller must hold c.mu.
func (c *Call) takeTrace() string {
	if c.trace == nil {
		return ""
	}
	defer c.trace.Reset()
	return c.trace.String()
}

// Secret adds a credential to those that the call's next reply carries.
func (c *Call) Secret(name, value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.secrets == nil {
		c.secrets = new([]call.Secret)
	}
	*c.secrets = append(*c.secrets, call.Secret{Name: sanitize(name), Value: value})
}

// takeSecrets returns the credentials that no reply has carried yet. The caller must hold c.mu.
func (c *Call) takeSecrets() (secrets []call.Secret) {
	if c.secrets != nil {
		secrets, c.secrets = *c.secrets, nil
	}
	return secrets
}
