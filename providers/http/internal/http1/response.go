package http1

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"

	"github.com/valyala/fasthttp"
)

// Limits on a response.
const (
	maxHeaderBytes = 64 << 10
	maxBodyBytes   = 10 << 20
)

// What fasthttp gives as the length of a body that has none stated.
const (
	chunked    = -1
	untilClose = -2
)

// receive reads a response, and reports whether the connection can carry another.
func (c *conn) receive(head, keepBody bool) (resp Response, reusable bool, err error) {
	// Interim responses, such as 103 Early Hints, precede the real one.
	for resp.Status < http.StatusOK && resp.Status != http.StatusSwitchingProtocols {
		if err := c.readHeader(); err != nil {
			return Response{}, false, err
		}
		resp.Status = c.header.StatusCode()
	}
	length := c.header.ContentLength()
	if head || resp.Status < http.StatusOK || resp.Status == http.StatusNoContent || resp.Status == http.StatusNotModified {
		length = 0
	}
	if resp.Body, err = c.readBody(length, keepBody); err != nil {
		return Response{}, false, err
	}
	reusable = !c.header.ConnectionClose() && length != untilClose && resp.Status >= http.StatusOK && c.reader.Buffered() == 0
	return resp, reusable, nil
}

func (c *conn) readHeader() error {
	// fasthttp would report any failure at the first byte as io.EOF.
	if _, err := c.reader.Peek(1); err != nil {
		return err
	}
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

// headers returns those of the last response, by lower-case name.
func (c *conn) headers() map[string]string {
	all := map[string]string{}
	for key, value := range c.header.All() {
		name := strings.ToLower(string(key))
		if earlier, repeated := all[name]; repeated {
			all[name] = earlier + ", " + string(value)
		} else {
			all[name] = string(value)
		}
	}
	return all
}

func (c *conn) readBody(length int, keep bool) (string, error) {
	switch {
	case length == untilClose:
		return consume(c.reader, length, keep)
	case length == chunked:
		body, err := consume(httputil.NewChunkedReader(c.reader), length, keep)
		if err == nil {
			err = c.skipTrailers()
		}
		return body, malformed(err)
	case keep && length > maxBodyBytes:
		return "", errBodyTooLarge
	case length > c.reader.Buffered():
		return consume(io.LimitReader(c.reader, int64(length)), length, keep)
	}
	// The usual case: the body came with the headers, and neither step can fail.
	body, _ := c.reader.Peek(length)
	_, _ = c.reader.Discard(length)
	if !keep {
		return "", nil
	}
	return string(body), nil
}

// A copyBuffer is larger than a connection's own, so reads go straight into it.
type copyBuffer [64 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// consume reads a body to its end. A negative length is unknown.
func consume(body io.Reader, length int, keep bool) (string, error) {
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	var kept strings.Builder
	for total := 0; ; {
		n, err := body.Read(buffer[:])
		if total += n; keep {
			if total > maxBodyBytes {
				return "", errBodyTooLarge
			}
			kept.Write(buffer[:n])
		}
		switch {
		case errors.Is(err, io.EOF) && total < length:
			return "", io.ErrUnexpectedEOF
		case errors.Is(err, io.EOF):
			return kept.String(), nil
		case err != nil:
			return "", err
		}
	}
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
