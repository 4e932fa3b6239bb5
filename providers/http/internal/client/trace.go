package client

import (
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/simload/simload/providers/http/internal/transport"
)

const (
	// shownBytes is where a body is cut.
	shownBytes = 2 << 10
	// sampleBytes is how much of a body is decoded, only for it to be shown.
	sampleBytes = 1 << 20
	mask        = "(sensitive)"
)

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
		lines = append(lines, f.Name+": "+masked(f))
	}
	if body != "" {
		lines = append(append(lines, ""), excerpt(body, size)...)
	}
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(prefix + strings.TrimSuffix(line, "\r") + "\n")
	}
	return text.String()
}

func excerpt(body, size string) []string {
	end := min(len(body), shownBytes)
	for end < len(body) && end > shownBytes-utf8.UTFMax && !utf8.RuneStart(body[end]) {
		end--
	}
	shown := body[:end]
	if !utf8.ValidString(shown) || strings.ContainsRune(shown, 0) {
		return []string{"(binary, " + size + ")"}
	}
	lines := strings.Split(strings.TrimSuffix(shown, "\n"), "\n")
	if end < len(body) {
		lines = append(lines, "(cut at 2 KiB of "+size+")")
	}
	return lines
}

// masked keeps the names and attributes of cookies, which show why one was or was not sent.
func masked(f transport.Field) string {
	switch strings.ToLower(f.Name) {
	case "authorization", "proxy-authorization":
		return mask
	case "cookie":
		pairs := strings.Split(f.Value, ";")
		for i := range pairs {
			pairs[i] = maskedPair(pairs[i])
		}
		return strings.Join(pairs, ";")
	case "set-cookie":
		pair, _, _ := strings.Cut(f.Value, ";")
		return maskedPair(pair) + f.Value[len(pair):]
	}
	return f.Value
}

func maskedPair(pair string) string {
	// With nothing but "=" after it, the name may be a bare token in base64.
	if name, value, _ := strings.Cut(pair, "="); strings.Trim(value, "=") != "" {
		return name + "=" + mask
	}
	return mask
}
