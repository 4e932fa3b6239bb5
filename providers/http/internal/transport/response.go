package transport

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/httptext"
)

const maxHeaderBytes = httptext.MaxHeaderBytes

// What fasthttp gives as the length of a body that has none stated.
const (
	chunked    = -1
	untilClose = -2
)

// receive reads a response, and reports whether the connection can carry another.
func (c *conn) receive(ctx context.Context, head bool, keep Keep, t *Timings) (resp Response, reusable bool, err error) {
	// Interim responses, such as 103 Early Hints, precede the real one.
	for resp.Status < http.StatusOK && resp.Status != http.StatusSwitchingProtocols {
		// fasthttp would report any failure at the first byte as io.EOF.
		if _, err := c.reader.Peek(1); err != nil {
			return Response{}, false, err
		}
		t.FirstByte = sdk.Elapsed(ctx)
		if err := c.readHeader(); err != nil {
			return Response{}, false, err
		}
		resp.Status = c.header.StatusCode()
	}
	c.noteHeaders(&resp, keep)
	length := c.header.ContentLength()
	if head || resp.Status < http.StatusOK || resp.Status == http.StatusNoContent || resp.Status == http.StatusNotModified {
		length = 0
	}
	if resp.Heard = keep.listens(&resp); resp.Heard {
		if !c.listen(resp, length, keep) {
			return resp, false, nil
		}
	} else if err := c.readBody(&resp, length, keep); err != nil {
		return Response{}, false, err
	}
	reusable = !c.header.ConnectionClose() && length != untilClose && resp.Status >= http.StatusOK && c.reader.Buffered() == 0
	return resp, reusable, nil
}

func (c *conn) readHeader() error {
	err := c.header.Read(c.reader)
	if err == nil {
		return nil
	}
	if _, small := errors.AsType[*fasthttp.ErrSmallBuffer](err); !small {
		return malformed(err)
	}
	if c.reader.Size() >= maxHeaderBytes {
		return errHeadersTooLarge
	}
	// Nothing was consumed, so a larger reader over this one sees the headers from their start.
	c.reader = bufio.NewReaderSize(c.reader, maxHeaderBytes)
	return c.readHeader()
}

// noteHeaders copies out the headers that decide what happens next.
func (c *conn) noteHeaders(r *Response, keep Keep) {
	for _, cookie := range c.header.Cookies() {
		r.Cookies = append(r.Cookies, string(cookie))
	}
	if keep.Body || keep.Sample > 0 || keep.Listen != nil {
		r.Encoding = string(c.header.ContentEncoding())
	}
	if keep.follows(r.Status) {
		r.Location = c.location()
	}
}

func (c *conn) location() string {
	for name, value := range c.header.All() {
		if bytes.EqualFold(name, []byte("Location")) {
			return string(value)
		}
	}
	return ""
}

// headers returns those of the last response.
func (c *conn) headers() (all []Field) {
	for name, value := range c.header.All() {
		all = append(all, Field{strings.ToLower(string(name)), string(value)})
	}
	return all
}

func (c *conn) readBody(r *Response, length int, keep Keep) error {
	room, strict := keep.room(r)
	switch {
	case length == untilClose:
		return r.consume(c.reader, length, keep)
	case length == chunked:
		err := r.consume(httputil.NewChunkedReader(c.reader), length, keep)
		if err == nil {
			err = c.skipTrailers()
		}
		return malformed(err)
	case strict && length > room:
		return tooLarge(keep.Limit)
	case length > c.reader.Buffered():
		return r.consume(io.LimitReader(c.reader, int64(length)), length, keep)
	}
	// The usual case: the body came with the headers, and neither step can fail.
	body, _ := c.reader.Peek(length)
	_, _ = c.reader.Discard(length)
	r.Body, r.Size = string(body[:min(length, room)]), length
	return nil
}

func (c *conn) skipTrailers() error {
	for total, lineStart := 0, true; total <= maxHeaderBytes; {
		line, err := c.reader.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if lineStart && len(bytes.TrimRight(line, "\r\n")) == 0 {
			return nil
		}
		total, lineStart = total+len(line), err == nil
	}
	return errHeadersTooLarge
}
