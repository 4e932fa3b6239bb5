package transport

import (
	"net/http"
	"unsafe"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

// compressedExcerptBytes is how much is kept of a failure's compressed body. zstd decodes only whole blocks, which
// have up to 128 KiB.
const compressedExcerptBytes = 129 << 10

// Excerpt is what a sample shows of a response. It is filled in as the response arrives, so it outlasts an error. It
// reuses its memory, so its texts are valid only until Reset.
type Excerpt struct {
	Status    int // zero until a response's head has come
	RequestID exchange.RequestID
	// Encoding and ContentType are set if any of the body is kept.
	Encoding, ContentType string

	id, body  []byte
	bodyLimit int
}

// Reset empties the excerpt.
func (e *Excerpt) Reset() {
	if cap(e.body) > 4*sdk.MaxReplyBytes {
		e.body = nil
	}
	e.Status, e.RequestID, e.body, e.bodyLimit = 0, exchange.RequestID{}, e.body[:0], 0
}

// Body returns the start of the body, still compressed.
func (e *Excerpt) Body() string { return view(e.body) }

// offerID notes a header's value if it is the request's id.
func (e *Excerpt) offerID(name, value []byte) {
	taken := e.RequestID.Offer(view(name), view(value))
	if taken {
		e.id = append(e.id[:0], value...)
		e.RequestID.Value = view(e.id)
	}
}

// begin notes a response's head, and decides how much of its body to keep. A success is never decompressed for a sample.
func (e *Excerpt) begin(r *Response, opts *ReadOptions) {
	e.Status, e.Encoding, e.ContentType = r.Status, r.Encoding, r.ContentType
	switch {
	case !opts.excerpts(r.Status) || r.Location != "":
	case r.Encoding == "":
		e.bodyLimit = sdk.MaxReplyBytes
	case opts.rejects(r.Status):
		e.bodyLimit = compressedExcerptBytes
	}
}

// keep adds the next part of the body, as far as it is wanted.
func (e *Excerpt) keep(part []byte) {
	if room := e.bodyLimit - len(e.body); room > 0 {
		e.body = append(e.body, part[:min(len(part), room)]...)
	}
}

// rejects reports whether the caller takes a response that is not passed to Stream for a failure.
func (o *ReadOptions) rejects(status int) bool {
	return status >= http.StatusBadRequest || o.Stream != nil
}

// excerpts reports whether the start of the body is wanted for a sample.
func (o *ReadOptions) excerpts(status int) bool { return o.ExcerptOfSuccess || o.rejects(status) }

// view returns b as a string without copying. b must not change while the string is in use.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
