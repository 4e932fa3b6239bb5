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
	whole := x.URL
	end := strings.IndexAny(whole, "?#")
	if end < 0 {
		x.URL = masker.Mask(whole)
		return x, ""
	}
	// The URL is cut first, since a secret may hold the "?". The masker finds such a secret's start at the end.
	x.URL = masker.Mask(whole[:end])
	query, kept := strings.CutPrefix(masker.Mask(whole), x.URL+"?")
	if !kept && whole[end] == '?' {
		return x, redact.Masked
	} else if !kept {
		return x, ""
	}
	query, _, _ = strings.Cut(query, "#")
	return x, query
}

// LastRequest remembers how the last request of an action was masked, since most actions repeat theirs.
type LastRequest struct{ raw, masked call.Exchange }

// Mask returns an exchange's method, its URL without the query, and its status. secrets is called only if needed.
func (l *LastRequest) Mask(x call.Exchange, secrets func() []string) call.Exchange {
	if request := (call.Exchange{Method: x.Method, URL: x.URL}); request != l.raw {
		l.raw = request
		l.masked, _ = Exchange(request, redact.NewMasker(secrets()))
	}
	return call.Exchange{Method: l.masked.Method, URL: l.masked.URL, Status: x.Status, HasStatus: x.HasStatus}
}
