package transport

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/traffic"
)

// receive reads the response to a request into resp, and reports whether the connection can carry another.
func (c *conn) receive(ctx context.Context, method string, opts *ReadOptions, t *Stats,
	resp *Response) (reusable bool, err error) {
	s, err := c.finalHead(ctx, t)
	if err != nil {
		return false, err
	}
	resp.Status = s.code
	f := c.in.extractHeaders(resp, opts, &t.Excerpt)
	t.Excerpt.begin(resp, opts)
	length := 0
	if hasBody(method, s.code) {
		length, err = f.length()
	}
	if err != nil {
		return false, err
	}
	bodyComplete := true
	resp.Streamed = opts.streams(resp)
	if resp.Streamed {
		bodyComplete = c.streamBody(*resp, length, opts)
	} else if err := c.in.readBody(resp, length, opts, &t.Excerpt); err != nil {
		return false, err
	}
	if f.hasTimeout {
		c.maxIdle = maxIdleFor(f.timeout)
	}
	reusable = bodyComplete && f.keepsAlive(s) && length != untilClose && s.code != http.StatusSwitchingProtocols &&
		c.in.Buffered() == 0
	return reusable, nil
}

// finalHead reads heads (a status line and headers) until one is not an interim response, such as 103 Early Hints.
func (c *conn) finalHead(ctx context.Context, t *Stats) (statusLine, error) {
	for {
		if _, err := c.in.Peek(1); err != nil {
			return statusLine{}, err
		}
		c.gotResponse = true
		t.FirstByte = sdk.Elapsed(ctx)
		s, err := c.in.readHead()
		if err != nil || s.code >= http.StatusOK || s.code == http.StatusSwitchingProtocols {
			return s, err
		}
	}
}

func hasBody(method string, status int) bool {
	return method != http.MethodHead && status >= http.StatusOK && status != http.StatusNoContent &&
		status != http.StatusNotModified
}

// extractHeaders copies into r the cookies, location, encoding and content type, where needed, and returns the framing.
// It notes the request's id in e.
func (in *responseReader) extractHeaders(r *Response, opts *ReadOptions, e *Excerpt) framing {
	f := framing{contentLength: untilClose}
	follows, keepsBody := opts.follows(r.Status), opts.Body || opts.SampleBytes > 0 || opts.excerpts(r.Status)
	for name, value := range in.fields() {
		switch {
		case equalFold(name, "Set-Cookie"):
			r.Cookies = append(r.Cookies, string(value))
		case follows && r.Location == "" && equalFold(name, "Location"):
			r.Location = string(value)
		case keepsBody && equalFold(name, "Content-Encoding"):
			r.Encoding = joinList(r.Encoding, string(value))
		case keepsBody && equalFold(name, "Content-Type"):
			r.ContentType = in.intern(value)
		case exchange.MayHoldID(name):
			e.offerID(name, value)
			fallthrough
		default:
			f.addHeader(name, value)
		}
	}
	if f.codings != "" {
		r.Encoding = joinList(r.Encoding, f.codings)
	}
	return f
}

// intern returns a Content-Type as a string. It usually equals the previous one, which saves an allocation.
func (in *responseReader) intern(contentType []byte) string {
	if in.contentType != string(contentType) {
		in.contentType = string(contentType)
	}
	return in.contentType
}

// body returns a reader of the body that follows the last head.
func (in *responseReader) body(length int) io.Reader {
	switch length {
	case untilClose:
		return in
	case chunked:
		return &chunkedBody{in: in}
	}
	return io.LimitReader(in, int64(length))
}

func (in *responseReader) readBody(r *Response, length int, opts *ReadOptions, e *Excerpt) error {
	limit, strict := opts.bodyLimit(r)
	if strict && length > limit {
		return bodyTooLargeError(opts.MaxBodyBytes)
	}
	if length < 0 || length > in.Buffered() {
		return r.consume(in.body(length), length, *opts, e)
	}
	// The usual case: the body arrived with the headers, so neither Peek nor Discard can fail.
	body, _ := in.Peek(length)
	_, _ = in.Discard(length)
	r.Body, r.Size = string(body[:min(length, limit)]), length
	if len(r.Body) == length {
		e.keepWhole(r.Body)
	} else {
		e.keep(body)
	}
	return nil
}

// follows reports whether a response with this status and a Location is to be followed.
func (o *ReadOptions) follows(status int) bool {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return o.FollowRedirects
	}
	return false
}

// bodyLimit returns how many bytes of r's body to keep, and whether a longer body is an error.
func (o *ReadOptions) bodyLimit(r *Response) (bytes int, strict bool) {
	switch {
	case !o.Body || r.Location != "":
		return o.SampleBytes, false
	case r.Encoding != "":
		// Compression can make random data a little longer. The exact limit is applied after decoding.
		return o.MaxBodyBytes + o.MaxBodyBytes/8 + 1024, true
	}
	return o.MaxBodyBytes, true
}

// A copyBuffer is larger than a connection's read buffer, so reads bypass that buffer.
type copyBuffer [64 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// consume reads r's body to its end, and keeps as much as the options ask for. A negative length means unknown.
func (r *Response) consume(body io.Reader, length int, opts ReadOptions, e *Excerpt) error {
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	limit, strict := opts.bodyLimit(r)
	var kept strings.Builder
	for {
		n, err := body.Read(buffer[:])
		r.Size += n
		e.keep(buffer[:n])
		if strict && r.Size > limit {
			return bodyTooLargeError(opts.MaxBodyBytes)
		}
		kept.Write(buffer[:min(n, limit-kept.Len())])
		switch {
		case errors.Is(err, io.EOF) && r.Size < length:
			return io.ErrUnexpectedEOF
		case errors.Is(err, io.EOF):
			r.Body = kept.String()
			return nil
		case err != nil:
			return err
		}
	}
}

// streams reports whether r's body is passed to Stream.
func (o *ReadOptions) streams(r *Response) bool { return o.Stream != nil && r.Status/100 == 2 }

// StreamedBody is the body of a response that is passed to ReadOptions.Stream.
type StreamedBody interface {
	io.Reader
	// Bytes returns how many bytes the exchange has sent and received so far.
	Bytes() traffic.Bytes
}

// streamedBody is a body that is read as it arrives. It attaches a kind to every error except io.EOF.
type streamedBody struct {
	bytes     func() traffic.Bytes
	from      io.Reader
	classify  func(error) error
	remaining int // bytes of a stated length that are still to come
	complete  bool
}

func (b *streamedBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	b.remaining -= n
	switch {
	case err == nil:
		return n, nil
	case !errors.Is(err, io.EOF):
		return n, b.classify(err)
	case b.remaining > 0:
		return n, b.classify(io.ErrUnexpectedEOF)
	}
	b.complete = true
	return n, io.EOF
}

func (b *streamedBody) Bytes() traffic.Bytes { return b.bytes() }

// streamBody passes the body to opts.Stream, and reports whether all of it was read.
func (c *conn) streamBody(head Response, length int, opts *ReadOptions) bool {
	address := c.socket.RemoteAddr().String()
	body := &streamedBody{
		from: c.in.body(length), remaining: length, classify: func(err error) error { return classify(err, address) },
		bytes: func() traffic.Bytes { return c.bytes },
	}
	head.Headers = c.in.headers()
	opts.Stream(head, body)
	return body.complete
}

// These values replace the length of a body that has no Content-Length.
const (
	chunked    = -1
	untilClose = -2
)

// framing is what a response's headers say about the body's length and connection reuse (RFC 9112, 6.3 and 9.3).
type framing struct {
	contentLength int // the value of that header, or untilClose
	badLength     bool
	chunked       bool
	// codings are the other transfer codings, joined with commas.
	codings          string
	close, keepAlive bool
	// timeout is how long the server keeps an idle connection open. It is valid if hasTimeout is set.
	timeout    time.Duration
	hasTimeout bool
}

func (f *framing) addHeader(name, value []byte) {
	switch {
	case equalFold(name, "Content-Length"):
		f.parseLength(value)
	case equalFold(name, "Transfer-Encoding"):
		f.parseCodings(value)
	case equalFold(name, "Connection"), equalFold(name, "Proxy-Connection"):
		for option := range splitList(value) {
			f.close = f.close || equalFold(option, "close")
			f.keepAlive = f.keepAlive || equalFold(option, "keep-alive")
		}
	case equalFold(name, "Keep-Alive"):
		f.parseTimeout(value)
	}
}

// parseLength accepts a repeated length, but not two different ones.
func (f *framing) parseLength(value []byte) {
	for member := range splitList(value) {
		length, err := strconv.Atoi(string(member))
		if err != nil || length < 0 || f.contentLength != untilClose && f.contentLength != length {
			f.badLength = true
		}
		f.contentLength = length
	}
}

func (f *framing) parseCodings(value []byte) {
	for coding := range splitList(value) {
		if equalFold(coding, "chunked") {
			f.chunked = true
		} else if len(coding) > 0 && !equalFold(coding, "identity") {
			f.codings = joinList(f.codings, string(coding))
		}
	}
}

func (f *framing) parseTimeout(value []byte) {
	for parameter := range splitList(value) {
		name, number, _ := bytes.Cut(parameter, []byte("="))
		if !equalFold(trim(name), "timeout") {
			continue
		}
		seconds, err := strconv.ParseUint(string(bytes.Trim(number, " \t\"")), 10, 31)
		if err == nil {
			f.timeout, f.hasTimeout = time.Duration(seconds)*time.Second, true
		}
	}
}

// length returns the length of a response that has a body.
func (f *framing) length() (int, error) {
	switch {
	case f.chunked:
		return chunked, nil
	case f.badLength:
		return 0, errBadLength
	}
	return f.contentLength, nil
}

// keepsAlive reports whether the server keeps the connection open after the response.
func (f *framing) keepsAlive(s statusLine) bool { return !f.close && (f.keepAlive || !s.http10) }

func joinList(list, member string) string {
	if list == "" {
		return member
	}
	return list + "," + member
}

// chunkedBody reads a chunked body and its trailers. net/http's reader is not used because it refuses a space before an
// extension and a bare line feed, which browsers and curl accept.
type chunkedBody struct {
	in        *responseReader
	remaining uint64 // bytes of the current chunk that are still to be read
	begun     bool
	ended     bool
}

func (b *chunkedBody) Read(p []byte) (int, error) {
	if b.remaining == 0 && !b.ended {
		if err := b.nextChunk(); err != nil {
			return 0, err
		}
	}
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.in.Read(p[:min(uint64(len(p)), b.remaining)])
	b.remaining -= uint64(n) //nolint:gosec // a count is never negative
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (b *chunkedBody) nextChunk() error {
	var buffer [32]byte
	if b.begun {
		rest, err := b.in.appendLine(buffer[:0])
		if err != nil {
			return err
		}
		if len(rest) > 0 {
			return errMalformed
		}
	}
	b.begun = true
	line, err := b.in.appendLine(buffer[:0])
	if err != nil {
		return err
	}
	size, _, _ := bytes.Cut(line, []byte(";"))
	b.remaining, err = strconv.ParseUint(string(trim(size)), 16, 63)
	if err != nil {
		return errMalformed
	}
	if b.remaining > 0 {
		return nil
	}
	err = b.skipTrailers()
	b.ended = err == nil
	return err
}

// skipTrailers collects the lines only so that the limit on headers applies to them together.
func (b *chunkedBody) skipTrailers() (err error) {
	var trailers []byte
	for {
		before := len(trailers)
		trailers, err = b.in.appendLine(trailers)
		if err != nil || len(trailers) == before {
			return err
		}
	}
}
