package relay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc/codes"

	"github.com/simload/simload/providers/internal/httptext"
)

const (
	maxOpen      = 20_000   // calls in flight
	maxWaiting   = 10_000   // calls that a fault is delaying or holding
	maxReadAhead = 16 << 10 // the largest body that is kept in memory during a delay
	// bodyTimeout is how long the proxy waits for the rest of a request's body before it injects a failure.
	bodyTimeout = 250 * time.Millisecond

	// faultHeader marks an injected response. proxyErrorHeader marks an error of the proxy or of the real dependency.
	faultHeader      = "X-Simload-Fault"
	proxyErrorHeader = "X-Simload-Proxy-Error"
)

// proxiedCall is one request on its way through the proxy.
type proxiedCall struct {
	w              http.ResponseWriter
	req            *http.Request
	body           *digestBody
	grpc           bool
	runID          string
	normalizedPath string // caches the result of path

	// These are zero except during a test's fault case. occurrence numbers the calls of one method and path, from 1.
	occurrence, logIndex int
	journal              *journal

	status        int
	injected      faultKind
	callerGaveUp  bool
	upstreamError string
}

func (c *proxiedCall) path() string {
	if c.normalizedPath == "" {
		c.normalizedPath = truncate(cmp.Or(c.req.URL.EscapedPath(), "/"))
		if !c.grpc {
			c.normalizedPath = normalizePath(c.normalizedPath)
		}
	}
	return c.normalizedPath
}

// truncate truncates and copies text, so that the log does not keep a whole request in memory.
func truncate(text string) string { return strings.Clone(text[:min(len(text), maxPathBytes)]) }

// ServeHTTP counts and logs a call, injects a fault if a rule matches, and otherwise forwards it.
func (r *Relay) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	c := &proxiedCall{w: w, req: req, runID: req.Header.Get(httptext.RunHeader), grpc: isGRPC(req)}
	c.body = newDigestBody(req, c.grpc)
	r.counters.calls.Add(1)
	if c.runID != "" {
		r.counters.withRunHeader.Add(1)
	}
	if j := r.journal.Load(); j != nil {
		j.add(c)
	}
	if req.ProtoMajor == 1 {
		r.http1Conns.Store(connOf(req), false)
	}
	defer r.finish(c)
	open := r.open.Add(1)
	if open > maxOpen {
		r.counters.overflowed.Add(1)
		w.Header().Set(proxyErrorHeader, "overloaded")
		c.respond(http.StatusServiceUnavailable, codes.Unavailable,
			fmt.Sprintf("simload's proxy for %s has %d calls open already", r.Name, maxOpen))
		return
	}
	forward := true
	if rule := r.rules.pick(c); rule != nil {
		forward = r.inject(c, rule)
	}
	if forward {
		r.forward(c)
	}
}

func (r *Relay) finish(c *proxiedCall) {
	r.open.Add(-1)
	if c.upstreamError != "" {
		r.counters.addUpstreamError(c.upstreamError)
	}
	c.updateLog(true)
}

// inject applies a rule's fault, and reports whether the call must still be forwarded.
func (r *Relay) inject(c *proxiedCall, rule *activeRule) (forward bool) {
	waits := rule.Kind == kindDelay || rule.Kind == kindTimeout && rule.Hold
	if waits {
		defer r.waiting.Add(-1)
		waits = r.waiting.Add(1) <= maxWaiting
		if !waits {
			r.counters.overflowed.Add(1)
		}
	}
	if rule.Kind == kindDelay && !waits {
		return true
	}
	c.injected = rule.Kind
	r.counters.addInjected(rule.ID)
	c.updateLog(false)
	if rule.Kind == kindDelay {
		return c.delay(rule)
	}
	if waits {
		c.hold(rule)
	} else {
		c.finishDigest()
	}
	if !c.callerGaveUp {
		c.fail(rule, "simload injected "+string(rule.Kind)+" into "+r.Name)
	}
	return false
}

func (c *proxiedCall) fail(rule *activeRule, message string) {
	c.w.Header().Set(faultHeader, string(rule.Kind))
	switch rule.Kind {
	case kindReset:
		c.reset()
	case kindTimeout:
		c.respond(http.StatusGatewayTimeout, codes.DeadlineExceeded, message)
	case kindOpenCircuit:
		c.w.Header().Set("X-Envoy-Overloaded", "true")
		c.respond(http.StatusServiceUnavailable, codes.Unavailable, message)
	default:
		c.respond(cmp.Or(rule.Status, http.StatusInternalServerError), codes.Internal, message)
	}
}

// delay waits for the rule's delay, and reports whether the caller is still connected.
func (c *proxiedCall) delay(rule *activeRule) bool {
	delayCtx, cancel := context.WithTimeout(rule.ctx, rule.Delay)
	defer cancel()
	// Over HTTP/1, the server notices that a caller has left only after the body has been read.
	if size := c.req.ContentLength; c.req.ProtoMajor == 1 && size > 0 && size <= maxReadAhead {
		body := make([]byte, size)
		if _, err := io.ReadFull(c.body, body); err != nil {
			c.callerGaveUp = true
			return false
		}
		c.body.ReadCloser, c.body.remaining = io.NopCloser(bytes.NewReader(body)), 0
	}
	select {
	case <-delayCtx.Done():
	case <-c.req.Context().Done():
		c.callerGaveUp = true
		c.finishDigest()
	}
	return !c.callerGaveUp
}

// hold waits until the caller gives up or the rule ends.
func (c *proxiedCall) hold(rule *activeRule) {
	c.discard(rule.ctx, c.body.isEnded)
	c.updateLog(false)
	select {
	case <-rule.ctx.Done():
	case <-c.req.Context().Done():
		c.callerGaveUp = rule.ctx.Err() == nil
	}
}

// finishDigest reads enough of a request that is not forwarded to complete its digest, by which retries are recognised.
func (c *proxiedCall) finishDigest() {
	if c.journal != nil {
		readCtx, cancel := context.WithTimeout(context.Background(), bodyTimeout)
		defer cancel()
		c.discard(readCtx, c.body.isDigested)
	}
}

// discard reads and drops the body until enough returns true or limit is done.
func (c *proxiedCall) discard(readCtx context.Context, enough func() bool) {
	if enough() {
		return
	}
	interrupted := make(chan struct{})
	stop := context.AfterFunc(readCtx, func() {
		_ = http.NewResponseController(c.w).SetReadDeadline(time.Now())
		close(interrupted)
	})
	buffer := make([]byte, 4<<10)
	for err := error(nil); err == nil && !enough(); {
		_, err = c.body.Read(buffer)
	}
	inTime := stop()
	if !inTime {
		<-interrupted
		c.closeAfterResponse()
	}
}

// closeAfterResponse makes this call the last on an HTTP/1 connection.
func (c *proxiedCall) closeAfterResponse() {
	if c.req.ProtoMajor == 1 {
		c.w.Header().Set("Connection", "close")
	}
}

// limitReuse must precede each response. It closes the connection afterwards if the body is unread. It also does so in
// a fault case, because a client may silently resend a request that is reset on a reused connection, hiding the fault.
func (c *proxiedCall) limitReuse() {
	if c.occurrence > 0 || !c.body.isEnded() {
		c.closeAfterResponse()
	}
}

// respond writes a response from the proxy itself, in the caller's protocol.
func (c *proxiedCall) respond(status int, code codes.Code, message string) {
	if c.grpc {
		c.status = statusOf(code)
		respondGRPC(c.w, code, message)
		return
	}
	// Closing with an unread body would reset the connection, and the caller could lose the response.
	if size := c.req.ContentLength; c.injected != "" && c.req.ProtoMajor == 1 && size != 0 {
		readCtx, cancel := context.WithTimeout(context.Background(), bodyTimeout)
		defer cancel()
		c.discard(readCtx, c.body.isEnded)
	}
	c.status = status
	c.limitReuse()
	http.Error(c.w, message, status)
}

// reset ends the call with a TCP RST, or over HTTP/2 with RST_STREAM. It does not return.
func (c *proxiedCall) reset() {
	if c.req.ProtoMajor == 1 {
		_ = connOf(c.req).SetLinger(0)
	}
	panic(http.ErrAbortHandler)
}

// isGRPC is false for gRPC-Web, whose clients expect an HTTP status.
func isGRPC(req *http.Request) bool {
	rest, ok := strings.CutPrefix(req.Header.Get("Content-Type"), "application/grpc")
	return ok && req.ProtoMajor == 2 && !strings.HasPrefix(rest, "-")
}

// respondGRPC sends a response of trailers only.
func respondGRPC(w http.ResponseWriter, code codes.Code, message string) {
	w.Header().Set("Content-Type", "application/grpc")
	w.Header().Set("Grpc-Status", strconv.Itoa(int(code)))
	w.Header().Set("Grpc-Message", url.PathEscape(message))
	w.WriteHeader(http.StatusOK)
}

// grpcStatus returns the HTTP equivalent of a response's gRPC status. The response must have been read to its end.
func grpcStatus(res *http.Response) int {
	code, err := strconv.ParseUint(cmp.Or(res.Trailer.Get("Grpc-Status"), res.Header.Get("Grpc-Status")), 10, 32)
	if err != nil {
		return res.StatusCode
	}
	return statusOf(codes.Code(code))
}

// statuses follows google/rpc/code.proto. All other codes map to 500.
var statuses = map[codes.Code]int{
	codes.OK: 200, codes.Canceled: 499, codes.InvalidArgument: 400, codes.DeadlineExceeded: 504, codes.NotFound: 404,
	codes.AlreadyExists: 409, codes.PermissionDenied: 403, codes.ResourceExhausted: 429, codes.FailedPrecondition: 400,
	codes.Aborted: 409, codes.OutOfRange: 400, codes.Unimplemented: 501, codes.Unavailable: 503,
	codes.Unauthenticated: 401,
}

func statusOf(code codes.Code) int { return cmp.Or(statuses[code], http.StatusInternalServerError) }

const (
	// digestBytes is how much of a body goes into the digest that identifies a request.
	digestBytes = 64 << 10
	// grpcPrefixBytes is the size of the flag and the length that precede each gRPC message.
	grpcPrefixBytes = 5
)

// digestBody is a request's body, hashed as it is read. For a gRPC stream only the first message is hashed, since a
// call that gets an injected failure never sends the other messages.
type digestBody struct {
	io.ReadCloser

	// mu is needed because the transport reads on its own goroutine.
	mu        sync.Mutex
	ended     bool
	hash      xxhash.Digest
	remaining int64 // how many more bytes go into the digest
	// prefix collects the prefix of the first gRPC message. It is nil once that is complete, or if the call is not gRPC.
	prefix []byte
}

func newDigestBody(req *http.Request, grpc bool) *digestBody {
	b := &digestBody{ReadCloser: req.Body, remaining: digestBytes, ended: req.ContentLength == 0}
	if grpc {
		b.remaining, b.prefix = grpcPrefixBytes, make([]byte, 0, grpcPrefixBytes)
	}
	b.hash.Reset()
	_, _ = b.hash.WriteString(req.Method + " " + req.URL.RequestURI() + "\n")
	return b
}

func (b *digestBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.ended = b.ended || err == io.EOF
	for rest := p[:n]; len(rest) > 0 && b.remaining > 0; {
		part := rest[:min(int64(len(rest)), b.remaining)]
		rest = rest[len(part):]
		b.remaining -= int64(len(part))
		_, _ = b.hash.Write(part)
		if b.prefix == nil {
			continue
		}
		b.prefix = append(b.prefix, part...)
		if b.remaining == 0 {
			b.remaining, b.prefix = min(int64(binary.BigEndian.Uint32(b.prefix[1:])), digestBytes), nil
		}
	}
	return n, err
}

// isDigested reports whether the digest is complete.
func (b *digestBody) isDigested() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ended || b.remaining == 0
}

// isEnded reports whether the whole body has been read.
func (b *digestBody) isEnded() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.ended
}

func (b *digestBody) digest() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strconv.FormatUint(b.hash.Sum64(), 16)
}
