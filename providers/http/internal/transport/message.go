// Package transport exchanges HTTP messages with servers, over HTTP/1.1 or
// HTTP/2. It repeats a request that may have been processed only if that is idempotent
// and met the close of an idle connection. It gives up on a request the moment that its call ends.
package transport

import (
	"io"
	"time"
)

// Origin is where a request goes.
type Origin struct {
	Scheme string
	// Host is as a URL has it, and Address is always host:port, in lower case.
	Host, Address string
}

func (o Origin) String() string { return o.Scheme + "://" + o.Host }

// Same reports whether two origins differ at most in spelling.
func (o Origin) Same(other Origin) bool {
	return o.Scheme == other.Scheme && o.Address == other.Address
}

// Field is one header.
type Field struct{ Name, Value string }

// Request is a request, ready to be sent. Exchange only reads it.
type Request struct {
	Method string
	// Target is the path and query.
	Target string
	// Text is the whole request, which HTTP/1.1 needs.
	Text []byte
	// Fields and Body are what HTTP/2 needs.
	Fields []Field
	Body   string
	// Last says that the request asks for its connection to be closed.
	Last bool
}

// Keep says which parts of a response are wanted. The rest is read and dropped.
type Keep struct {
	Headers, Body bool
	// Limit is the most bytes that a wanted body may have, once decoded.
	Limit int
	// Sample is how many bytes to keep of a body that is not wanted.
	Sample int
	// Follow says that a redirect will be followed, so that its body is not
	// wanted and the service time goes on.
	Follow bool
	// Listen, if set, is given a 2xx response with all its headers, and reads as
	// much of the body as it likes. The body's errors are its own to report.
	Listen func(head Response, body io.Reader)
}

// Response is the status, and the parts that were kept.
type Response struct {
	Status int
	// Headers are by lower-case name, in the order that they came within one name.
	Headers []Field
	// Cookies holds each Set-Cookie header.
	Cookies []string
	// Location is set only on a redirect that is to be followed.
	Location string
	// Body is as it was sent, in Encoding. Size counts its bytes, kept or not.
	Body, Encoding string
	Size           int
	// ContentType is set if any of the body is kept.
	ContentType string
	// Heard says that the response went to Keep.Listen.
	Heard bool
}

// Timings are the parts of a call that are timed, over all of its exchanges.
type Timings struct {
	// Connect and TLS are sums, and zero if no connection was made.
	Connect, TLS time.Duration
	// FirstByte runs from the start of the call to that of the last response.
	FirstByte time.Duration
	// Resend sums the waits on idle connections that closed, after which the request was sent again.
	Resend time.Duration
}
