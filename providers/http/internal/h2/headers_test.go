package h2

import (
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"
)

func TestTraceParentIsNeverIndexed(t *testing.T) {
	encoder, decoder := newRequestEncoder(), hpack.NewDecoder(defaultTableSize, nil)
	for _, value := range []string{"first", "second", "second", strings.Repeat("long", 50)} {
		for _, r := range []Request{{TraceParent: value}, {Fields: []Field{{"Traceparent", value}}}} {
			fields, err := decoder.DecodeFull(encoder.encode(&r))
			if err != nil {
				t.Fatal(err)
			}
			equal(t, "field", fields[len(fields)-1], hpack.HeaderField{Name: "traceparent", Value: value, Sensitive: true})
		}
	}
}
