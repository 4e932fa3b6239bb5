package sdk

import (
	"context"

	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/plugins/sdk/internal/serve"
)

// TraceContext returns the values of the W3C headers traceparent and baggage, for the handler to send to the target.
// They are zero unless the simulation has a tracing block, and neither header may then be sent.
func TraceContext(ctx context.Context) (traceparent TraceParent, baggage string) {
	if c := serve.From(ctx); c != nil {
		traceparent.span, baggage = c.TraceContext()
	}
	return traceparent, baggage
}

// TraceParent is the value of the header traceparent, which names an attempt's trace and span.
type TraceParent struct{ span *call.SpanContext }

// IsZero reports whether the attempt belongs to no trace.
func (p TraceParent) IsZero() bool { return p.span == nil }

// String returns the header's value, which is empty if p is zero.
func (p TraceParent) String() string {
	return string(p.AppendTo(make([]byte, 0, serve.TraceParentBytes)))
}

// AppendTo appends what String returns, and saves its allocation.
func (p TraceParent) AppendTo(dst []byte) []byte {
	if p.IsZero() {
		return dst
	}
	return serve.AppendTraceParent(dst, p.span)
}
