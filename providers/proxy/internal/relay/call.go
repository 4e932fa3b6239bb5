package relay

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/simload/simload/providers/internal/httptext"
)

const (
	maxOpen    = 20_000
	maxWaiting = 10_000
	// maxReadAhead is the largest body that is kept in memory during a delay.
	maxReadAhead = 16 << 10
	// bodyTime is how long a call that is failed at once has for sending what its digest takes.
	bodyTime = 250 * time.Millisecond

	// faultHeader marks an injected answer, and troubleHeader one that the proxy gave for lack of a real one.
	faultHeader   = "X-Simload-Fault"
	troubleHeader = "X-Simload-Proxy-Error"
)

// call is one request on its way through the proxy.
type call struct {
	w    http.ResponseWriter
	req  *http.Request
	body *body
	grpc bool
	run  string
	// folded is empty until path has been called.
	folded string

	// These are zero outside a case.
	occurrence, place int
	journal           *journal

	status        int
	injected      kind
	gaveUp        bool
	upstreamError string
}

func (c *call) path() string {
	if c.folded == "" {
		if c.folded = clip(cmp.Or(c.req.URL.EscapedPath(), "/")); !c.grpc {
			c.folded = fold(c.folded)
		}
	}
	return c.folded
}

// clip copies text, so that the log does not keep a whole request alive.
func clip(text string) string { return strings.Clone(text[:min(len(text), maxPath)]) }

func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	c := &call{w: w, req: req, run: req.Header.Get(httptext.RunHeader), grpc: isGRPC(req)}
	c.body = newBody(req, c.grpc)
	if r.tally.calls.Add(1); c.run != "" {
		r.tally.marked.Add(1)
	}
	if j := r.current.Load(); j != nil {
		j.add(c)
	}
	if req.ProtoMajor == 1 {
		r.kept.Store(connOf(req), false)
	}
	defer r.finish(c)
	if r.open.Add(1) > maxOpen {
		r.tally.overflowed.Add(1)
		w.Header().Set(troubleHeader, "overloaded")
		c.answer(http.StatusServiceUnavailable, codes.Unavailable, fmt.Sprintf("simload's proxy for %s has %d calls open already", r.Name, maxOpen))
		return
	}
	if rule := r.rules.pick(c); rule == nil || r.inject(c, rule) {
		r.pass(c)
	}
}

func (r *Relay) finish(c *call) {
	r.open.Add(-1)
	if c.upstreamError != "" {
		r.tally.upstreamFailed(c.upstreamError)
	}
	c.note(true)
}

// inject reports whether the call is still to be passed on.
func (r *Relay) inject(c *call, rule *liveRule) (pass bool) {
	waits := rule.Kind == kindDelay || rule.Kind == kindTimeout && rule.Hold
	if waits {
		defer r.waiting.Add(-1)
		if waits = r.waiting.Add(1) <= maxWaiting; !waits {
			r.tally.overflowed.Add(1)
		}
	}
	if rule.Kind == kindDelay && !waits {
		return true
	}
	c.injected = rule.Kind
	r.tally.injected(rule.ID)
	c.note(false)
	if rule.Kind == kindDelay {
		return c.delay(rule)
	}
	if waits {
		c.hold(rule)
	} else {
		c.finishDigest()
	}
	if !c.gaveUp {
		c.fail(rule, "simload injected "+string(rule.Kind)+" into "+r.Name)
	}
	return false
}

func (c *call) fail(rule *liveRule, message string) {
	c.w.Header().Set(faultHeader, string(rule.Kind))
	switch rule.Kind {
	case kindReset:
		c.reset()
	case kindTimeout:
		c.answer(http.StatusGatewayTimeout, codes.DeadlineExceeded, message)
	case kindOpenCircuit:
		c.w.Header().Set("X-Envoy-Overloaded", "true")
		c.answer(http.StatusServiceUnavailable, codes.Unavailable, message)
	default:
		c.answer(cmp.Or(rule.Status, http.StatusInternalServerError), codes.Internal, message)
	}
}

// delay reports whether the caller is still there.
func (c *call) delay(rule *liveRule) bool {
	over, cancel := context.WithTimeout(rule.lifted, rule.Delay)
	defer cancel()
	// Over HTTP/1, a caller is seen to leave only once its body has been read.
	if size := c.req.ContentLength; c.req.ProtoMajor == 1 && size > 0 && size <= maxReadAhead {
		whole := make([]byte, size)
		if _, err := io.ReadFull(c.body, whole); err != nil {
			c.gaveUp = true
			return false
		}
		c.body.ReadCloser, c.body.wanted = io.NopCloser(bytes.NewReader(whole)), 0
	}
	select {
	case <-over.Done():
	case <-c.req.Context().Done():
		c.gaveUp = true
		c.finishDigest()
	}
	return !c.gaveUp
}

// hold waits until the caller gives up or the rule is lifted.
func (c *call) hold(rule *liveRule) {
	c.discard(rule.lifted, func() bool { _, ended := c.body.progress(); return ended })
	c.note(false)
	select {
	case <-rule.lifted.Done():
	case <-c.req.Context().Done():
		c.gaveUp = rule.lifted.Err() == nil
	}
}

// finishDigest gives a call that is not passed on the digest that it would have had.
func (c *call) finishDigest() {
	if c.journal != nil {
		limit, cancel := context.WithTimeout(context.Background(), bodyTime)
		defer cancel()
		c.discard(limit, func() bool { digested, _ := c.body.progress(); return digested })
	}
}

// discard reads the body until it has had enough, or limit ends.
func (c *call) discard(limit context.Context, enough func() bool) {
	if enough() {
		return
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(limit, func() {
		_ = http.NewResponseController(c.w).SetReadDeadline(time.Now())
		close(interrupted)
	})
	scrap := make([]byte, 4<<10)
	for err := error(nil); err == nil && !enough(); {
		_, err = c.body.Read(scrap)
	}
	if !stop() {
		<-interrupted
		c.closeAfter()
	}
}

// closeAfter makes this call the last on an HTTP/1 connection.
func (c *call) closeAfter() {
	if c.req.ProtoMajor == 1 {
		c.w.Header().Set("Connection", "close")
	}
}

// limitReuse comes before each answer. See begin for why a case reuses no connection.
func (c *call) limitReuse() {
	if _, ended := c.body.progress(); c.occurrence > 0 || !ended {
		c.closeAfter()
	}
}

// answer is the proxy's own, in the caller's protocol.
func (c *call) answer(status int, code codes.Code, message string) {
	if c.grpc {
		c.status = statusOf(code)
		answerGRPC(c.w, code, message)
		return
	}
	// Closing on a body that has not been read would reset the connection under the answer.
	if size := c.req.ContentLength; c.injected != "" && c.req.ProtoMajor == 1 && size != 0 {
		limit, cancel := context.WithTimeout(context.Background(), bodyTime)
		defer cancel()
		c.discard(limit, func() bool { _, ended := c.body.progress(); return ended })
	}
	c.status = status
	c.limitReuse()
	http.Error(c.w, message, status)
}

// reset ends the call with a TCP RST, or over HTTP/2 with RST_STREAM. It does not return.
func (c *call) reset() {
	if c.req.ProtoMajor == 1 {
		_ = connOf(c.req).SetLinger(0)
	}
	panic(http.ErrAbortHandler)
}
