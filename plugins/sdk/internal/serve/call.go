package serve

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/simload/simload/internal/plugin/call"
)

// Call is one call that is out, and its handler's context. It costs one
// allocation: there is no timer, and no channel unless Done is asked for.
type Call struct {
	id, client uint64
	args       []byte
	received   time.Time
	timeout    time.Duration
	server     *Server
	template   *template
	instance   *instance
	permit     *permit
	trace      *strings.Builder // nil unless one is asked for; written under mu

	// Guarded by server.mu.
	next, previous *Call // among the client's calls
	due            time.Time
	slot           int
	answered       bool

	// expanding says that the call holds one of server.expanding. Only the handler's goroutine touches it.
	expanding bool

	mu     sync.Mutex
	err    error
	done   chan struct{}
	closer io.Closer
	// secrets is a pointer to keep a Call small, since few calls have any.
	secrets *[]call.Secret
	// Times are counted from received.
	started, stopped, queued time.Duration
	begun, frozen            bool // of the service clock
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
		if c.done = make(chan struct{}); c.err != nil {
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

// end ends the context, and reports whether it was still live.
func (c *Call) end(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return false
	}
	if c.err = cause; c.done != nil {
		close(c.done)
	}
	if closer := c.closer; closer != nil {
		go func() { _ = guard(closer.Close) }()
	}
	return true
}

// CloseOnCancel replaces what is closed if the call is cut short.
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
	case errors.Is(c.Err(), context.Canceled) || !c.permit.covers(now):
		return ErrNotSent
	case c.overdue(now):
		return context.DeadlineExceeded
	}
	return nil
}

func (c *Call) overdue(now time.Time) bool { return c.timeout > 0 && now.Sub(c.received) >= c.timeout }

// begin starts the service clock, if the call may still be made. A timeout
// that has passed already was spent in simload, and is no fault of the target's.
func (c *Call) begin() error {
	now := time.Now()
	if err := c.readyAt(now); errors.Is(err, context.DeadlineExceeded) {
		return errLate
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.started, c.begun = now.Sub(c.received), true
	return nil
}

func (c *Call) hasBegun() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.begun
}

// Queued moves a wait for a connection out of the service time.
func (c *Call) Queued(waited time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.frozen {
		waited = min(max(waited, 0), time.Since(c.received)-c.started)
		c.queued, c.started = c.queued+waited, c.started+waited
	}
}

// StopClock ends the service time, unless it has ended.
func (c *Call) StopClock() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopClock()
}

func (c *Call) stopClock() {
	if c.begun && !c.frozen {
		c.stopped, c.frozen = time.Since(c.received), true
	}
}

// Elapsed is the time since the service clock started.
func (c *Call) Elapsed() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.received) - c.started
}

// Wants reports whether anything reads a field of the result.
func (c *Call) Wants(field string) bool { return c.template.reads.Under(field) != nil }

// Run is the id of the call's run.
func (c *Call) Run() string { return c.template.run }

// reusable is what was built from a template's arguments under some settings.
type reusable struct {
	instance *instance
	value    any
}

// Reuse returns what build gave before, if the arguments and settings are the same.
func Reuse[T any](c *Call, build func() (T, error)) (T, error) {
	if c.template.varying != 0 {
		return build()
	}
	if kept := c.template.reused.Load(); kept != nil && kept.instance == c.instance {
		if value, ok := kept.value.(T); ok {
			return value, nil
		}
	}
	value, err := build()
	if err == nil {
		c.template.reused.Store(&reusable{c.instance, value})
	}
	return value, err
}
