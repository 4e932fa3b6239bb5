package client

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
)

// traceSampleBytes is how much of a body is decoded for a trace, the text of an exchange that `simload try` shows.
const traceSampleBytes = 1 << 20

// describeRequest shows a body in UTF-8 whatever its charset, since that is the form in which secrets are masked.
func describeRequest(a *arguments, req *preparedRequest) string {
	body, note := req.request.Body, ""
	if body != "" && a.Multipart == nil {
		if plain, _, _ := a.encodeBody(""); plain != body {
			body, note = plain, "> (shown in UTF-8, and sent in the declared charset)\n"
		}
	}
	size := fmt.Sprintf("%d bytes", len(req.request.Body))
	fields := req.request.Fields
	if parent := req.request.TraceParent.String(); parent != "" {
		fields = append(slices.Clip(fields), field(httptext.TraceParentHeader, parent))
	}
	return describe("> ", req.method+" "+req.url, fields, body, size) + note
}

func describeResponse(r *transport.Response) string {
	body, err := r.Decode(traceSampleBytes)
	size := fmt.Sprintf("%d bytes", len(body))
	if err != nil || len(r.Body) < r.Size {
		size = fmt.Sprintf("%d bytes as sent", r.Size)
	}
	if err != nil && body == "" {
		body = "(" + err.Error() + ")"
	}
	// Valid UTF-8 is shown unchanged whatever its declared charset, since decoding could keep a secret from being masked.
	readable := utf8.ValidString(body) && !strings.ContainsRune(body, 0)
	if !readable {
		body = decodeIfText(body, r.ContentType)
	}
	return describe("< ", fmt.Sprint(r.Status, " ", http.StatusText(r.Status)), r.Headers, body, size)
}

// decodeIfText converts a text body to UTF-8. It leaves a binary body unchanged, so that only its size is shown.
func decodeIfText(body, contentType string) string {
	text := decodeText(body, contentType)
	declared := charsetParameter(contentType) != "" || isText(contentType)
	if declared || !strings.ContainsRune(text, utf8.RuneError) && contentType != "" {
		return text
	}
	return body
}

// maskRecodedFields reports a form's recoded fields as secrets.
func maskRecodedFields(ctx context.Context, form httptext.Parameters, contentType string) {
	for _, escaped := range recodedFields(form, contentType) {
		sdk.Secret(ctx, "form "+escaped, escaped)
	}
}

// recodedFields returns, as it is sent, each form value that changes when converted to the request's charset. Any value
// may be a secret, and simload would not recognise the converted form if the target quoted it.
func recodedFields(form httptext.Parameters, contentType string) (escaped []string) {
	charset := charsetParameter(contentType)
	if charset == "" || isUTF8(charset) {
		return nil
	}
	form.Each(func(_, value string) {
		encoded, err := encodeText(value, charset)
		if err == nil && encoded != value {
			escaped = append(escaped, url.QueryEscape(encoded))
		}
	})
	return escaped
}

func describe(prefix, start string, fields []transport.Field, body, size string) string {
	lines := []string{start}
	for _, f := range fields {
		lines = append(lines, exchange.FormatHeader(f.Name, f.Value))
	}
	if body != "" {
		lines = append(append(lines, ""), exchange.FormatBody(body, size)...)
	}
	return exchange.FormatLines(prefix, lines)
}
