package client

import (
	"context"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/publicsuffix"
)

// jar holds one client's cookies. It remembers its last Cookie header, since most requests repeat it, and package
// cookiejar copies and sorts the cookies each time.
type jar struct {
	cookies *cookiejar.Jar

	mu         sync.Mutex
	lastScope  cookieScope // zero if lastHeader is not valid
	lastHeader string
	hasPaths   bool // a cookie has been stored that may not be for every path
	// firstExpiry is the earliest expiry of all the cookies ever stored, or zero. After it, no header is reused.
	firstExpiry time.Time
}

// cookieScope is the part of a URL that decides which cookies are sent.
type cookieScope struct{ scheme, host, path string }

func newJar(context.Context) (*jar, error) {
	cookies, err := cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List})
	return &jar{cookies: cookies}, err
}

// cookieURL returns the URL to give to the jar. The path stays escaped, which is how browsers match it.
func cookieURL(p parsedURL, host string) *url.URL {
	path, _, _ := strings.Cut(p.target, "?")
	return &url.URL{Scheme: p.Scheme, Host: host, Path: path}
}

func (j *jar) store(from *url.URL, c *http.Cookie) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now, expiry := time.Now(), c.Expires
	if c.MaxAge != 0 {
		expiry = now.Add(time.Duration(c.MaxAge) * time.Second)
	}
	if expiry.After(now) && (j.firstExpiry.IsZero() || expiry.Before(j.firstExpiry)) {
		j.firstExpiry = expiry
	}
	j.hasPaths = j.hasPaths || c.Path != "/"
	j.lastScope = cookieScope{}
	j.cookies.SetCookies(from, []*http.Cookie{c})
}

// header returns the Cookie header to send: userHeader, plus the jar's cookies of other names.
func (j *jar) header(p parsedURL, host, userHeader string) string {
	if userHeader != "" {
		return j.buildHeader(p, host, userHeader)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	scope := cookieScope{scheme: p.Scheme, host: host}
	if j.hasPaths {
		scope.path, _, _ = strings.Cut(p.target, "?")
	}
	if scope != j.lastScope || !j.firstExpiry.IsZero() && time.Until(j.firstExpiry) <= 0 {
		// The copies keep the jar from holding on to a request's arguments.
		j.lastScope = cookieScope{strings.Clone(scope.scheme), strings.Clone(scope.host), strings.Clone(scope.path)}
		j.lastHeader = j.buildHeader(p, host, "")
	}
	return j.lastHeader
}

func (j *jar) buildHeader(p parsedURL, host, userHeader string) string {
	text := append(make([]byte, 0, 512), userHeader...)
	for _, c := range j.cookies.Cookies(cookieURL(p, host)) {
		if hasCookie(userHeader, c.Name) {
			continue
		}
		if len(text) > 0 {
			text = append(text, "; "...)
		}
		// Cookie.String would add quotes that the server did not send.
		if c.Quoted {
			c.Value = `"` + c.Value + `"`
		}
		text = append(append(append(text, c.Name...), '='), c.Value...)
	}
	return string(text)
}

func hasCookie(header, name string) bool {
	for pair := range strings.SplitSeq(header, ";") {
		if other, _, _ := strings.Cut(pair, "="); strings.TrimSpace(other) == name {
			return true
		}
	}
	return false
}
