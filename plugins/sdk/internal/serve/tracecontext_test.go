package serve

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/plugin/call"
)

func TestATraceParentHasTheSpansIDsAndFlag(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.Make[call.SpanContext]().Draw(t, "span")
		flags := map[bool]string{false: "00", true: "01"}[s.Sampled]
		want := fmt.Sprintf("before 00-%x-%x-%s", s.TraceID, s.SpanID, flags)
		if got := string(AppendTraceParent([]byte("before "), &s)); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	})
}
