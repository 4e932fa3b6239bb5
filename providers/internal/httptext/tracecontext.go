package httptext

import (
	"context"
	"strings"

	"github.com/simload/simload/plugins/sdk"
)

// The headers of W3C Trace Context and W3C Baggage, in the lower case that gRPC needs.
const (
	TraceParentHeader = "traceparent"
	BaggageHeader     = "baggage"
)

// ExtendBaggage adds simload's member, such as "simload.run=x", to the user's own baggage, which may be empty. If that
// has a member of the same name already, it is left as it is.
func ExtendBaggage(own, member string) string {
	if strings.TrimSpace(own) == "" {
		return member
	}
	name, _, _ := strings.Cut(member, "=")
	for existing := range strings.SplitSeq(own, ",") {
		if key, _, _ := strings.Cut(existing, "="); strings.TrimSpace(key) == name {
			return own
		}
	}
	return own + "," + member
}

// AddTraceContext adds a call's trace context to headers, under the given spellings of the two names. The user's own
// traceparent is kept.
func AddTraceContext(ctx context.Context, headers map[string][]string, spell func(string) string) {
	traceParent, baggage := sdk.TraceContext(ctx)
	if traceParent.IsZero() {
		return
	}
	if name := spell(TraceParentHeader); headers[name] == nil {
		headers[name] = []string{traceParent.String()}
	}
	name := spell(BaggageHeader)
	headers[name] = []string{ExtendBaggage(strings.Join(headers[name], ","), baggage)}
}
