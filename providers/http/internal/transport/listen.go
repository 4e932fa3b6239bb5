package transport

import (
	"errors"
	"io"
)

// streams reports whether r's body is passed to Stream.
func (o ReadOptions) streams(r *Response) bool { return o.Stream != nil && r.Status/100 == 2 }

// streamedBody is a body that is read as it arrives. It attaches a kind to every error except io.EOF.
type streamedBody struct {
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

// streamBody passes the body to opts.Stream, and reports whether all of it was read.
func (c *conn) streamBody(head Response, length int, opts ReadOptions) bool {
	address := c.socket.RemoteAddr().String()
	body := &streamedBody{from: c.in.body(length), remaining: length, classify: func(err error) error { return classify(err, address) }}
	head.Headers = c.in.headers()
	opts.Stream(head, body)
	return body.complete
}
