package serve

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/plugin/call"
)

func TestEachCallOfABatchGetsItsOwnTraceParent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spans := rapid.SliceOfN(rapid.Make[call.SpanContext](), 1, 5).Draw(t, "spans")
		var parents traceParents
		var got []string
		for i := range spans {
			got = append(got, parents.format(&spans[i], len(spans)-i))
		}
		for i, s := range spans {
			flags := map[bool]string{false: "00", true: "01"}[s.Sampled]
			if want := fmt.Sprintf("00-%x-%x-%s", s.TraceID, s.SpanID, flags); got[i] != want {
				t.Fatalf("got %s, want %s", got[i], want)
			}
		}
	})
}
