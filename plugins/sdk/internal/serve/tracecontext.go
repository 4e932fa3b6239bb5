package serve

import (
	"encoding/hex"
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
	hex.Encode(text[3:35], span.TraceID[:])
	hex.Encode(text[36:52], span.SpanID[:])
	if span.Sampled {
		text[size-1] = '1'
	}
	return wire.UnsafeString(text[:])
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
