package h2

import (
	"bytes"
	"errors"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// fieldOverhead is what each field adds to the size of a header list, beside its name and value (RFC 9113, 6.5.2).
const fieldOverhead = 32

const traceParentName = "traceparent"

// headerBytes returns about the size of the request's header list.
func (r *Request) headerBytes() int {
	size := len(":authority:method:path:scheme") + len(r.Authority) + len(r.Method) + len(r.Path) + len(r.Scheme) +
		4*fieldOverhead
	for _, f := range r.Fields {
		size += len(f.Name) + len(f.Value) + fieldOverhead
	}
	if r.TraceParent != "" {
		size += len(traceParentName) + len(r.TraceParent) + fieldOverhead
	}
	return size
}

// requestEncoder turns requests into header blocks, which must be sent in the order that they were encoded.
type requestEncoder struct {
	hpack *hpack.Encoder
	block bytes.Buffer
	// recent holds the first fields of the previous request, by position. Most requests repeat them, and comparing a
	// field is far cheaper than looking it up in HPACK's tables.
	recent   [12]recentField
	position int    // the position of the next field
	version  uint64 // starts at 1, and rises whenever the dynamic table may have changed
}

// recentField is a field, and the bytes that stand for it while the encoder's version is unchanged.
type recentField struct {
	Field
	lowerName string
	encoded   []byte // indexes into the tables; empty for a field that is left out
	version   uint64
}

func newRequestEncoder() *requestEncoder {
	e := &requestEncoder{version: 1}
	e.hpack = hpack.NewEncoder(&e.block)
	return e
}

// setTableSize applies the server's limit on the dynamic table. The table never grows past its default size.
func (e *requestEncoder) setTableSize(size uint32) {
	e.hpack.SetMaxDynamicTableSize(size)
	e.version++
}

// encode returns a request's header block, which is valid until the next call.
func (e *requestEncoder) encode(r *Request) []byte {
	e.block.Reset()
	e.position = 0
	e.add(Field{":authority", r.Authority})
	e.add(Field{":method", r.Method})
	if r.Method != http.MethodConnect {
		e.add(Field{":path", r.Path})
		e.add(Field{":scheme", r.Scheme})
	}
	for _, f := range r.Fields {
		e.add(f)
	}
	if r.TraceParent != "" {
		e.writeTraceParent(r.TraceParent)
	}
	return e.block.Bytes()
}

// writeTraceParent writes a literal that is never indexed (RFC 7541, 6.2.3). Each request has another value, which
// would push the fields that do repeat out of the dynamic table.
func (e *requestEncoder) writeTraceParent(value string) {
	const neverIndexed, maxShortLength = 0x10, 126
	if len(value) > maxShortLength {
		_ = e.hpack.WriteField(hpack.HeaderField{Name: traceParentName, Value: value, Sensitive: true})
		return
	}
	// Writing it here saves searching the tables, and Huffman coding.
	field := append(e.block.AvailableBuffer(), neverIndexed, byte(len(traceParentName)))
	field = append(append(field, traceParentName...), byte(len(value))) //nolint:gosec // it is short
	e.block.Write(append(field, value...))
}

func (e *requestEncoder) add(f Field) {
	recent := &e.recent[min(e.position, len(e.recent)-1)]
	e.position++
	if recent.version == e.version && recent.Field == f {
		e.block.Write(recent.encoded)
		return
	}
	if recent.Name != f.Name {
		recent.lowerName = strings.ToLower(f.Name)
	}
	start := e.block.Len()
	recent.Field, recent.version = f, e.version
	e.translate(recent.lowerName, textproto.TrimString(f.Value))
	if recent.version == e.version {
		recent.encoded = append(recent.encoded[:0], e.block.Bytes()[start:]...)
	}
}

// translate writes a field of HTTP/1.1 as HTTP/2 wants it (RFC 9113, 8.2.2 and 8.2.3).
func (e *requestEncoder) translate(name, value string) {
	switch name {
	case "host", "connection", "proxy-connection", "keep-alive", "transfer-encoding", "upgrade":
	case "te":
		if httpguts.HeaderValuesContainsToken([]string{value}, "trailers") {
			e.write(name, "trailers")
		}
	case traceParentName:
		e.writeTraceParent(value)
	case "cookie":
		for cookie := range strings.SplitSeq(value, ";") {
			if cookie := textproto.TrimString(cookie); cookie != "" {
				e.write(name, cookie)
			}
		}
	default:
		e.write(name, value)
	}
}

func (e *requestEncoder) write(name, value string) {
	const indexedBit = 0x80 // marks a field that is sent as an index, which leaves the table as it is (RFC 7541, 6.1)
	start := e.block.Len()
	_ = e.hpack.WriteField(hpack.HeaderField{Name: name, Value: value}) // writing to a bytes.Buffer cannot fail
	if e.block.Bytes()[start]&indexedBit == 0 {
		e.version++
	}
}

// unknownLength stands for the length of a body that has no content-length.
const unknownLength = -1

// headerList is a decoded header block.
type headerList struct {
	status    int     // zero if there is no :status
	fields    []Field // all but :status
	size      int     // counted as for SETTINGS_MAX_HEADER_LIST_SIZE; if it is over the limit, fields is incomplete
	length    int     // the content-length, or unknownLength
	badLength bool
	malformed bool // the list breaks the rules of RFC 9113, 8.2.1 or 8.3
}

// responseDecoder decodes the header blocks of a connection, which it must be given in order and without exception.
type responseDecoder struct {
	hpack    *hpack.Decoder
	maxBytes int
	list     headerList // the last block
}

func newResponseDecoder(maxBytes int) *responseDecoder {
	d := &responseDecoder{maxBytes: maxBytes}
	d.hpack = hpack.NewDecoder(defaultTableSize, d.add)
	d.hpack.SetMaxStringLength(2 * maxBytes)
	return d
}

const errCompression = http2.ConnectionError(http2.ErrCodeCompression)

// decode decodes the block that begins with first into d.list, and reads its CONTINUATION frames from framer. A block
// that is over the limit is still decoded, to keep the dynamic table in step, unless it is over twice the limit.
func (d *responseDecoder) decode(first *http2.HeadersFrame, framer *http2.Framer) error {
	d.list = headerList{fields: d.list.fields[:0], length: unknownLength}
	fragment, isLast := first.HeaderBlockFragment(), first.HeadersEnded()
	for encodedBytes := 0; ; {
		encodedBytes += frameHeaderBytes + len(fragment)
		_, err := d.hpack.Write(fragment)
		switch {
		case encodedBytes > 2*d.maxBytes || errors.Is(err, hpack.ErrStringLength):
			return ErrHeadersTooLarge
		case err != nil, isLast && d.hpack.Close() != nil:
			return errCompression
		case isLast:
			return nil
		}
		frame, err := framer.ReadFrame()
		if err != nil {
			return err
		}
		next := frame.(*http2.ContinuationFrame) // the framer refuses any other frame here
		fragment, isLast = next.HeaderBlockFragment(), next.HeadersEnded()
	}
}

func (d *responseDecoder) add(f hpack.HeaderField) {
	l := &d.list
	if l.size > d.maxBytes {
		return
	}
	isFirst := l.size == 0
	l.size += len(f.Name) + len(f.Value) + fieldOverhead
	switch {
	case f.Name == ":status" && isFirst:
		l.setStatus(f.Value)
	case !isValidName(f.Name) || !httpguts.ValidHeaderFieldValue(f.Value):
		l.malformed = true
	case f.Name == "content-length":
		l.setLength(f.Value)
		fallthrough
	default:
		l.fields = append(l.fields, Field{Name: f.Name, Value: f.Value})
	}
}

func (l *headerList) setStatus(text string) {
	status, err := strconv.Atoi(text)
	l.status, l.malformed = status, err != nil || len(text) != 3 || status < 100
}

// setLength accepts a repeated length, but not two different ones.
func (l *headerList) setLength(text string) {
	for member := range strings.SplitSeq(text, ",") {
		length, err := strconv.Atoi(textproto.TrimString(member))
		if err != nil || length < 0 || l.length != unknownLength && l.length != length {
			l.badLength = true
		}
		l.length = length
	}
}

// isValidName reports whether name is a token in lower case, which no pseudo-header's name is.
func isValidName(name string) bool {
	for _, c := range []byte(name) {
		if 'A' <= c && c <= 'Z' {
			return false
		}
	}
	return httpguts.ValidHeaderFieldName(name)
}
