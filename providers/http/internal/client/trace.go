package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/simload/simload/plugins/sdk"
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
	// Text that is UTF-8 whatever it declares stays so, since a secret in it would not be masked once it was misread.
	readable := utf8.ValidString(body) && !strings.ContainsRune(body, 0)
	if !readable {
		body = asTextIfItIs(body, r.ContentType)
	}
	return describe("< ", fmt.Sprint(r.Status, " ", http.StatusText(r.Status)), r.Headers, body, size)
}

// asTextIfItIs leaves a binary body as it is, so that it is shown by its size.
func asTextIfItIs(body, contentType string) string {
	text := replyText(body, contentType)
	declared := charsetParameter(contentType) != "" || isText(contentType)
	if declared || !strings.ContainsRune(text, utf8.RuneError) && contentType != "" {
		return text
	}
	return body
}

// maskRecodedFields has simload mask a form's values as they are in another charset, where a target quotes them. Any of them may be a secret.
func maskRecodedFields(ctx context.Context, form parameters, contentType string) {
	form.Each(func(_, value string) {
		encoded, err := inCharset(value, charsetParameter(contentType))
		if err == nil && encoded != value {
			escaped := url.QueryEscape(encoded)
			sdk.Secret(ctx, "form "+escaped, escaped)
		}
	})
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
