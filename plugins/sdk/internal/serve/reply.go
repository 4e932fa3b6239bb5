package serve

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"syscall"
	"time"
	"unicode"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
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

// finalReply fills in r, the reply to a call that ended with err. The result is added by executor.attachResult.
func (c *Call) finalReply(r *call.Reply, err error) {
	r.ID, r.Status = c.id, call.StatusOK
	if err != nil {
		// An error's own methods are the provider's code too, and may panic.
		panicErr := catchPanic(func() error { c.classify(r, err); return nil })
		if panicErr != nil {
			c.classify(r, panicErr)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopClock()
	r.ServiceTime = c.stopped - c.started
	if c.extras != nil {
		r.Queued = c.extras.queued
	}
	c.moveExtras(r)
	c.moveDetails(r)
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
	case c.isOverdue(time.Since(c.received)) && (withKind == nil || !strings.HasPrefix(withKind.kind, "generator_")):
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

// attachResult adds the executor's result, timings and counters to a reply. The reply shares the executor's buffers, so
// it must be sent before the executor's next call.
func (e *executor) attachResult(r *call.Reply) {
	r.Timings, r.Counters = e.timings, e.counters
	if len(e.result) > wire.MaxValueBytes {
		r.Status, r.ErrorKind = call.StatusFailed, "reply_too_large"
		r.Error = fmt.Sprintf("the result is over the limit of %d MiB", wire.MaxValueBytes>>20)
	} else if r.Status != call.StatusFailed && r.Status != call.StatusNotSent {
		r.Result = wire.UnsafeString(e.result)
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
