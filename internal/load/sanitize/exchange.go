package sanitize

import (
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/plugin/call"
)

// Exchange masks the secrets in an exchange, and takes the query out of its URL. It returns that query, masked,
// beside it.
func Exchange(x call.Exchange, masker redact.Masker) (masked call.Exchange, query string) {
	x.Method, x.RequestID, x.Reply = masker.Mask(x.Method), masker.Mask(x.RequestID), masker.Mask(x.Reply)
	x.URL, _, _ = strings.Cut(masker.Mask(x.URL), "#")
	x.URL, query, _ = strings.Cut(x.URL, "?")
	return x, query
}
