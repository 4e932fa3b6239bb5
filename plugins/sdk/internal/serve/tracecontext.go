package serve

import (
	"encoding/binary"
	"net/url"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/plugin/wire"
)

const unsampledParent = "00-00000000000000000000000000000000-0000000000000000-00"

// traceParents is the unused memory for the traceparent values of a batch's calls, which share one allocation.
type traceParents struct{ free []byte }

// format returns a span as a W3C traceparent. callsLeft is the most calls that can still need one, including this one.
func (p *traceParents) format(span *call.SpanContext, callsLeft int) string {
	const size = len(unsampledParent)
	if len(p.free) == 0 {
		p.free = make([]byte, size*callsLeft)
	}
	text := (*[size]byte)(p.free)
	p.free = p.free[size:]
	copy(text[:], unsampledParent)
	putHex(text[3:], span.TraceID[:])
	putHex(text[36:], span.SpanID[:])
	if span.Sampled {
		text[size-1] = '1'
	}
	return wire.UnsafeString(text[:])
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

// TraceContext returns the values of the headers traceparent and baggage, or nothing if the call has no span.
func (c *Call) TraceContext() (traceParent, baggage string) {
	if c.traceParent == "" {
		return "", ""
	}
	return c.traceParent, c.template.baggage
}
