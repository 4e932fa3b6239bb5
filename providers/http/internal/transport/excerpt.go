package transport

import (
	"net/http"
	"sync"
	"unsafe"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

// compressedExcerptBytes is how much is kept of a failure's compressed body. zstd decodes only whole blocks, which
// have up to 128 KiB.
const compressedExcerptBytes = 129 << 10

// Excerpt is what a sample shows of a response. It is filled in as the response arrives, so it outlasts an error. Its
// texts are valid only until Release.
type Excerpt struct {
	Status    int // zero until a response's head has come
	RequestID exchange.RequestID
	// Encoding and ContentType are set if any of the body is kept.
	Encoding, ContentType string

	bodyLimit int
	whole     string         // the body, if the response holds all of it
	memory    *excerptMemory // nil until it is needed
}

type excerptMemory struct{ id, body []byte }

var excerptPool = sync.Pool{New: func() any { return new(excerptMemory) }}

func (e *Excerpt) ensureMemory() *excerptMemory {
	if e.memory == nil {
		e.memory = excerptPool.Get().(*excerptMemory)
		e.memory.body = e.memory.body[:0]
	}
	return e.memory
}

// Release empties the excerpt, and leaves its memory to another.
func (e *Excerpt) Release() {
	if m := e.memory; m != nil && cap(m.body) <= 4*sdk.MaxReplyBytes {
		excerptPool.Put(m)
	}
	*e = Excerpt{}
}

// Body returns the start of the body, still compressed.
func (e *Excerpt) Body() string {
	if e.memory == nil || e.whole != "" {
		return e.whole
	}
	return view(e.memory.body)
}

// offerID notes a header's value if it is the request's id.
func (e *Excerpt) offerID(name, value []byte) {
	taken := e.RequestID.Offer(view(name), view(value))
	if taken {
		m := e.ensureMemory()
		m.id = append(m.id[:0], value[:min(len(value), sdk.MaxReplyBytes)]...)
		e.RequestID.Value = view(m.id)
	}
}

// begin notes a response's head, and decides how much of its body to keep. A success is not decompressed for a sample.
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
	if e.bodyLimit > 0 {
		m := e.ensureMemory()
		m.body = append(m.body, part[:min(len(part), e.bodyLimit-len(m.body))]...)
	}
}

// keepWhole is keep for a body that needs no copy.
func (e *Excerpt) keepWhole(body string) { e.whole = body[:min(len(body), e.bodyLimit)] }

// rejects reports whether the caller takes a response that is not passed to Stream for a failure.
func (o *ReadOptions) rejects(status int) bool {
	return status >= http.StatusBadRequest || o.Stream != nil
}

// excerpts reports whether the start of the body is wanted for a sample.
func (o *ReadOptions) excerpts(status int) bool { return o.ExcerptOfSuccess || o.rejects(status) }

// view returns b as a string without copying. b must not change while the string is in use.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
