package serve

import (
	"encoding/binary"
	"net/url"

	"github.com/simload/simload/internal/plugin/call"
)

const unsampledParent = "00-00000000000000000000000000000000-0000000000000000-00"

// TraceParentBytes is the length of a W3C traceparent.
const TraceParentBytes = len(unsampledParent)

// AppendTraceParent appends a span as a W3C traceparent.
func AppendTraceParent(dst []byte, span *call.SpanContext) []byte {
	dst = append(dst, unsampledParent...)
	text := (*[TraceParentBytes]byte)(dst[len(dst)-TraceParentBytes:])
	putHex(text[3:], span.TraceID[:])
	putHex(text[36:], span.SpanID[:])
	if span.Sampled {
		text[TraceParentBytes-1] = '1'
	}
	return dst
}

// putHex writes src, whose length is a multiple of 4, in hex. It converts eight digits at a time, which is several
// times as fast as package hex.
func putHex(dst, src []byte) {
	const eachByte = 0x0101010101010101
	for ; len(src) >= 4; dst, src = dst[8:], src[4:] {
		// Give each digit a byte of its own.
		x := uint64(binary.BigEndian.Uint32(src))
		x = (x | x<<16) & 0x0000ffff0000ffff
		x = (x | x<<8) & 0x00ff00ff00ff00ff
		x = (x | x<<4) & (0x0f * eachByte)
		isLetter := (x + 6*eachByte) >> 4 & eachByte
		binary.BigEndian.PutUint64(dst, x+'0'*eachByte+isLetter*('a'-'0'-10))
	}
}

// baggageOf returns the W3C baggage that names a run.
func baggageOf(runID string) string { return "simload.run=" + url.PathEscape(runID) }

// TraceContext returns the call's span and the value of the header baggage, or nothing if the call has no span.
func (c *Call) TraceContext() (span *call.SpanContext, baggage string) {
	if c.span == nil {
		return nil, ""
	}
	return c.span, c.template.baggage
}
