package client

import (
	"context"
	"net/http"
	"net/http/cookiejar"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"

	"github.com/simload/simload/plugins/sdk"
)

// minSecretBytes keeps short cookie values, such as "en", from being masked wherever they occur by chance.
const minSecretBytes = 8

// jar holds one client's cookies.
type jar struct{ *cookiejar.Jar }

func newJar(context.Context) (*jar, error) {
	j, err := cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List})
	return &jar{j}, err
}

// cookieURL returns the URL to give to the jar. The path stays escaped, which is how browsers match it.
func cookieURL(p parsedURL, host string) *url.URL {
	path, _, _ := strings.Cut(p.target, "?")
	return &url.URL{Scheme: p.Scheme, Host: host, Path: path}
}

// header adds the jar's cookies to own, the user's Cookie header, whose cookies take precedence.
func (j *jar) header(p parsedURL, host, own string) string {
	var text strings.Builder
	text.WriteString(own)
	for _, c := range j.Cookies(cookieURL(p, host)) {
		if hasCookie(own, c.Name) {
			continue
		}
		if text.Len() > 0 {
			text.WriteString("; ")
		}
		// Cookie.String would add quotes that the server did not send.
		if c.Quoted {
			c.Value = `"` + c.Value + `"`
		}
		text.WriteString(c.Name + "=" + c.Value)
	}
	return text.String()
}

func hasCookie(header, name string) bool {
	for pair := range strings.SplitSeq(header, ";") {
		if other, _, _ := strings.Cut(pair, "="); strings.TrimSpace(other) == name {
			return true
		}
	}
	return false
}

// storeCookies stores the Set-Cookie headers of the response to m. Malformed ones are ignored.
func (s *callState) storeCookies(ctx context.Context, m *preparedRequest, headers []string) {
	if s.jar == nil {
		var err error
		if s.jar, err = sdk.PerClient(ctx, newJar); err != nil {
			return // the call is over, and perhaps the client
		}
	}
	from := cookieURL(m.parsedURL, m.host)
	for _, header := range headers {
		c := parseSetCookie(header)
		if c == nil {
			continue
		}
		if len(c.Value) >= minSecretBytes {
			sdk.Secret(ctx, c.Name+" "+m.host+c.Path, c.Value)
		}
		if maySet(from, c) {
			s.jar.SetCookies(from, []*http.Cookie{c})
		}
		if s.received != nil {
			s.recordCookie(c)
		}
	}
}

// recordCookie keeps a cookie for result.cookies, whether or not the jar accepted it.
func (s *callState) recordCookie(c *http.Cookie) {
	expired := c.MaxAge < 0 || c.MaxAge == 0 && !c.Expires.IsZero() && c.Expires.Before(time.Now())
	if expired {
		delete(s.received, c.Name)
	} else {
		s.received[c.Name] = c.Value
	}
}

// maySet applies the rules for secure cookies that browsers have added to RFC 6265, and that the jar lacks.
func maySet(from *url.URL, c *http.Cookie) bool { //nolint:gosec // a client's copy
	switch {
	case c.Secure && from.Scheme != "https" && !isLoopback(from.Hostname()):
		return false
	case strings.HasPrefix(c.Name, "__Host-"):
		return c.Secure && c.Domain == "" && c.Path == "/"
	case strings.HasPrefix(c.Name, "__Secure-"):
		return c.Secure
	}
	return true
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.HasSuffix("."+strings.ToLower(host), ".localhost")
}

// resultCookies returns the cookies that this call received, plus the others that the client has for m's URL.
func (s *callState) resultCookies(m *preparedRequest) map[string]string {
	if s.jar == nil {
		return s.received
	}
	for _, c := range s.jar.Cookies(cookieURL(m.parsedURL, m.host)) {
		if _, known := s.received[c.Name]; !known {
			s.received[c.Name] = c.Value
		}
	}
	return s.received
}
