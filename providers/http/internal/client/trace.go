package client

import (
	"fmt"
	"net/http"

	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/tracing"
)

// sampleBytes is how much of a body is decoded, only for it to be shown.
const sampleBytes = 1 << 20

// describeRequest shows a body in UTF-8 whatever its charset, since that is the form in which secrets are masked.
func describeRequest(a *arguments, m *message) string {
	body, note := m.request.Body, ""
	if body != "" && a.Multipart == nil {
		if plain, _, _ := a.content(""); plain != body {
			body, note = plain, "> (shown in UTF-8, and sent in the declared charset)\n"
		}
	}
	return describe("> ", m.method+" "+m.String(), m.request.Fields, body, fmt.Sprintf("%d bytes", len(m.request.Body))) + note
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
	if charsetParameter(r.ContentType) != "" || isText(r.ContentType) {
		body = replyText(body, r.ContentType)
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
