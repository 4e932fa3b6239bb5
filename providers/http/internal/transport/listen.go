package transport

import (
	"errors"
	"io"
)

// listens reports whether r's body goes to Keep.Listen.
func (k Keep) listens(r *Response) bool { return k.Listen != nil && r.Status/100 == 2 }

// liveBody is a body that is read as it comes. Its errors have their kinds, but for io.EOF.
type liveBody struct {
	from     io.Reader
	classify func(error) error
	missing  int // bytes of a stated length that are still to come
	whole    bool
}

func (b *liveBody) Read(p []byte) (int, error) {
	n, err := b.from.Read(p)
	b.missing -= n
	switch {
	case err == nil:
		return n, nil
	case !errors.Is(err, io.EOF):
		return n, b.classify(err)
	case b.missing > 0:
		return n, b.classify(io.ErrUnexpectedEOF)
	}
	b.whole = true
	return n, io.EOF
}

// listen hands the body to keep.Listen, and reports whether all of it was read.
func (c *conn) listen(head Response, length int, keep Keep) bool {
	address := c.socket.RemoteAddr().String()
	body := &liveBody{from: c.in.body(length), missing: length, classify: func(err error) error { return classify(err, address) }}
	head.Headers = c.in.headers()
	keep.Listen(head, body)
	return body.whole
}
