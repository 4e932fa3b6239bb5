package api

import (
	"crypto/sha256"
	"crypto/subtle"
	"io"
	"net/http"
	"strings"
)

// right is what a token allows. Each includes those before it.
type right uint8

const (
	nothing right = iota
	watchAndHalt
	everything
)

const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

const noTokenPage = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>simload</title>
<h1>This page needs its link</h1>
<p>Run <code>simload status</code>, and open the dashboard link that it prints. The link holds a token.</p>
</html>
`

func protect(h http.Header) {
	h.Set("Content-Security-Policy", contentPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
}

// same compares digests, so that its time does not tell a secret's length either.
func same(given, secret string) bool {
	got, want := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1 && secret != ""
}

func (s *Server) rightOf(token string) right {
	switch {
	case same(token, s.options.Token):
		return everything
	case same(token, s.options.WatchToken()):
		return watchAndHalt
	}
	return nothing
}

// bearerRight looks at the Authorization header alone, which no other site can make a browser send.
func (s *Server) bearerRight(r *http.Request) right {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return nothing
	}
	return s.rightOf(token)
}

func (s *Server) needs(least right, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch has := s.bearerRight(r); {
		case has == nothing:
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, errNoToken)
		case has < least:
			fail(w, errWatchOnly)
		default:
			next.ServeHTTP(w, r)
		}
	}
}

// shell guards the dashboard's page, which a link opens and so takes its token from the address.
func (s *Server) shell(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if s.rightOf(r.URL.Query().Get("token")) != nothing || s.bearerRight(r) != nothing {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, noTokenPage) // the browser has gone
	}
}
