package transport

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
)

// follows reports whether a response with this status and a Location is to be followed.
func (o ReadOptions) follows(status int) bool {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return o.FollowRedirects
	}
	return false
}

// bodyLimit returns how many bytes of r's body to keep, and whether a longer body is an error.
func (o ReadOptions) limit(r *Response) (bytes int, strict bool) {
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
func (r *Response) consume(body io.Reader, length int, opts ReadOptions) error {
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	limit, strict := opts.limit(r)
	var kept strings.Builder
	for {
		n, err := body.Read(buffer[:])
		r.Size += n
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
