package client

import (
	"fmt"
	"net/http"

	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/tracing"
)

// sampleBytes is how much of a body is decoded, only for it to be shown.
const sampleBytes = 1 << 20

func describeRequest(m *message) string {
	body := m.request.Body
	return describe("> ", m.method+" "+m.String(), m.request.Fields, body, fmt.Sprintf("%d bytes", len(body)))
}

func describeResponse(r *transport.Response) string {
	body, err := r.Decode(sampleBytes)
	size := fmt.Sprintf("%d bytes", len(body))
	if err != nil || len(r.Body) < r.Size {
		size = fmt.Sprintf("%d bytes as sent", r.Size)
	}
	if err != nil && body == "" {
		body = "(" + err.Error() + ")"
	}
	return describe("< ", fmt.Sprint(r.Status, " ", http.StatusText(r.Status)), r.Headers, body, size)
}

func describe(prefix, start string, fields []transport.Field, body, size string) string {
	lines := []string{start}
	for _, f := range fields {
		lines = append(lines, tracing.Header(f.Name, f.Value))
	}
	if body != "" {
		lines = append(append(lines, ""), tracing.Excerpt(body, size)...)
	}
	return tracing.Lines(prefix, lines)
}
