package sanitize

import (
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/plugin/call"
)

// Exchange masks the secrets in an exchange, and takes the query out of its URL. It returns that query, masked,
// beside it. The results share no memory with x.
func Exchange(x call.Exchange, secrets []string) (masked call.Exchange, query string) {
	mask := func(text string) string {
		return strings.Clone(strings.ToValidUTF8(redact.Values(text, secrets), "\uFFFD"))
	}
	x.Method, x.RequestID, x.Reply = mask(x.Method), mask(x.RequestID), mask(x.Reply)
	x.URL, _, _ = strings.Cut(mask(x.URL), "#")
	x.URL, query, _ = strings.Cut(x.URL, "?")
	return x, query
}
