package transport

import (
	"context"
	"io"
	"net/http"

	"github.com/simload/simload/plugins/sdk"
)

// receive reads the response to a request, and reports whether the connection can carry another.
func (c *conn) receive(ctx context.Context, method string, keep Keep, t *Timings) (resp Response, reusable bool, err error) {
	s, err := c.finalHead(ctx, t)
	if err != nil {
		return Response{}, false, err
	}
	resp.Status = s.code
	f := c.in.interpret(&resp, keep)
	length := 0
	if hasBody(method, s.code) {
		length, err = f.length()
	}
	if err != nil {
		return Response{}, false, err
	}
	whole := true
	resp.Heard = keep.listens(&resp)
	if resp.Heard {
		whole = c.listen(resp, length, keep)
	} else if err := c.in.readBody(&resp, length, keep); err != nil {
		return Response{}, false, err
	}
	if f.announced {
		c.maxIdle = maxIdleFor(f.timeout)
	}
	reusable = whole && f.persists(s) && length != untilClose && s.code != http.StatusSwitchingProtocols && c.in.Buffered() == 0
	return resp, reusable, nil
}

// finalHead reads heads up to one that is not interim, as 103 Early Hints is.
func (c *conn) finalHead(ctx context.Context, t *Timings) (status, error) {
	for {
		if _, err := c.in.Peek(1); err != nil {
			return status{}, err
		}
		c.answering, t.FirstByte = true, sdk.Elapsed(ctx)
		s, err := c.in.readHead()
		if err != nil || s.code >= http.StatusOK || s.code == http.StatusSwitchingProtocols {
			return s, err
		}
	}
}

func hasBody(method string, status int) bool {
	return method != http.MethodHead && status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified
}

// interpret copies into r the headers of the last head that decide what happens next, and returns its framing.
func (in *input) interpret(r *Response, keep Keep) framing {
	f := framing{stated: untilClose}
	follows, reads := keep.follows(r.Status), keep.Body || keep.Sample > 0 || keep.Listen != nil
	for name, value := range in.fields() {
		switch {
		case is(name, "Set-Cookie"):
			r.Cookies = append(r.Cookies, string(value))
		case follows && r.Location == "" && is(name, "Location"):
			r.Location = string(value)
		case reads && is(name, "Content-Encoding"):
			r.Encoding = join(r.Encoding, string(value))
		case reads && is(name, "Content-Type"):
			r.ContentType = in.intern(value)
		default:
			f.note(name, value)
		}
	}
	if f.codings != "" {
		r.Encoding = join(r.Encoding, f.codings)
	}
	return f
}

// intern returns a Content-Type as a string. It is mostly the same as the last, which spares an allocation.
func (in *input) intern(contentType []byte) string {
	if in.contentType != string(contentType) {
		in.contentType = string(contentType)
	}
	return in.contentType
}

// body returns a reader of the body that follows the last head.
func (in *input) body(length int) io.Reader {
	switch length {
	case untilClose:
		return in
	case chunked:
		return &chunkedBody{in: in}
	}
	return io.LimitReader(in, int64(length))
}

func (in *input) readBody(r *Response, length int, keep Keep) error {
	room, strict := keep.room(r)
	if strict && length > room {
		return tooLarge(keep.Limit)
	}
	if length < 0 || length > in.Buffered() {
		return r.consume(in.body(length), length, keep)
	}
	// The usual case: the body came with the headers, and neither step can fail.
	body, _ := in.Peek(length)
	_, _ = in.Discard(length)
	r.Body, r.Size = string(body[:min(length, room)]), length
	return nil
}
