package transport

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
)

// follows reports whether a response with this status and a Location is to be followed.
func (k Keep) follows(status int) bool {
	switch status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther,
		http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return k.Follow
	}
	return false
}

// room is how many bytes of r's body to keep, and whether more is an error.
func (k Keep) room(r *Response) (bytes int, strict bool) {
	switch {
	case !k.Body || r.Location != "":
		return k.Sample, false
	case r.Encoding != "":
		// Compression makes noise a little longer. The limit itself applies after decoding.
		return k.Limit + k.Limit/8 + 1024, true
	}
	return k.Limit, true
}

// A copyBuffer is larger than a connection's own, so reads go straight into it.
type copyBuffer [64 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// consume reads r's body to its end. A negative length is unknown.
func (r *Response) consume(body io.Reader, length int, keep Keep) error {
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	room, strict := keep.room(r)
	var kept strings.Builder
	for {
		n, err := body.Read(buffer[:])
		if r.Size += n; strict && r.Size > room {
			return tooLarge(keep.Limit)
		}
		kept.Write(buffer[:min(n, room-kept.Len())])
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
