// Package transport exchanges HTTP messages with servers, over HTTP/1.1 or HTTP/2. A request that the server may have
// processed is sent again only if it is idempotent, and the server closed an idle connection while it was on its way. A
// request is abandoned as soon as its call ends.
package transport

import (
	"errors"
	"fmt"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/rawtcp"
	"github.com/simload/simload/providers/internal/traffic"
)

// Origin is where a request goes.
type Origin struct {
	Scheme string
	// Host is as written in the URL. Address is always host:port, in lower case.
	Host, Address string
}

func (o Origin) String() string { return o.Scheme + "://" + o.Host }

// Same reports whether two origins differ at most in spelling.
func (o Origin) Same(other Origin) bool {
	return o.Scheme == other.Scheme && o.Address == other.Address
}

// Field is one header.
type Field = struct{ Name, Value string }

// Request is a request, ready to be sent. Exchange only reads it.
type Request struct {
	Method     string
	Target     string // the path and query
	Serialised []byte // the whole request, for HTTP/1.1
	// TraceParent, if set, is sent as one more header. It is apart from the rest, which calls may share.
	TraceParent sdk.TraceParent
	HeadersEnd  int // where the empty line after the headers begins in Serialised
	// Fields and Body are for HTTP/2, and for traces.
	Fields []Field
	Body   string
	Close  bool // the request has the header "Connection: close"
}

// ReadOptions say which parts of a response are wanted. The rest is read and dropped.
type ReadOptions struct {
	Headers, Body bool
	// MaxBodyBytes is the limit on a wanted body, after decoding.
	MaxBodyBytes int
	// SampleBytes is how much to keep of a body that is not wanted, for `simload try` to show.
	SampleBytes int
	// FollowRedirects says that the caller follows a redirect, so its body is dropped and the call is still being timed.
	FollowRedirects bool
	// Stream, if set, is called with a 2xx response and all its headers. It reads what it wants, and reports read errors.
	Stream func(head Response, body StreamedBody)
	// ExcerptOfSuccess asks for the start of any body in Stats.Excerpt, and not only for that of a failure.
	ExcerptOfSuccess bool
}

// Response is the status, and the parts that were kept.
type Response struct {
	Status int
	// Headers have lower-case names. Headers of the same name are in the order received.
	Headers  []Field
	Cookies  []string // the value of each Set-Cookie header
	Location string   // set only on a redirect that is to be followed
	// Body is still compressed, as Encoding says. Size counts all of the body's bytes, including those that were dropped.
	Body, Encoding string
	Size           int
	ContentType    string // set if any of the body is kept
	Streamed       bool   // the response was passed to ReadOptions.Stream
}

// Stats are the times and sizes of a call, over all of its exchanges, and an excerpt of its last response.
type Stats struct {
	// Bytes leaves out TLS, and the exchange that opens a proxy's tunnel.
	traffic.Bytes
	// Connect and TLS are sums, and zero if no connection was made.
	Connect, TLS time.Duration
	// FirstByte is the time from the start of the call to the first byte of the last response.
	FirstByte time.Duration
	// ResendWait is the total time lost on idle connections that closed, for requests that were then sent again.
	ResendWait time.Duration
	Excerpt    Excerpt
}

var (
	errStale           = rawtcp.ErrNotQuiet
	errMalformed       = errors.New("the response is not valid HTTP/1.1")
	errBadLength       = errors.New("its Content-Length is not one whole number")
	errHeadersTooLarge = fmt.Errorf("the headers are over the limit of %d KiB", maxHeaderBytes>>10)
)

// bodyTooLargeError is the error for a body over the limit. Its value is the limit in bytes.
type bodyTooLargeError int

func (limit bodyTooLargeError) Error() string {
	return fmt.Sprintf("the body is over the limit of %d bytes; raise max_reply_bytes, or read neither result.body nor "+
		"result.json", int(limit))
}

func isTooLarge(err error) bool {
	_, body := errors.AsType[bodyTooLargeError](err)
	return body || errors.Is(err, errHeadersTooLarge)
}

// classify attaches an error kind to a network or protocol error. It leaves alone the errors that Pool handles.
func classify(err error, address string) error {
	if err == nil {
		return nil
	}
	_, idle := errors.AsType[idleCloseError](err)
	switch {
	case idle || errors.Is(err, errStale):
		return err
	case errors.Is(err, errMalformed):
		return exchange.Errorf("bad_response", "the response from %s is not valid HTTP/1.1; check the URL's scheme and port",
			address)
	case errors.Is(err, errBadLength):
		return exchange.Errorf("bad_response", "the response from %s cannot be read: %w", address, err)
	case isTooLarge(err):
		return exchange.Errorf("reply_too_large", "%s: %w", address, err)
	}
	return network.Classify(err, address)
}
