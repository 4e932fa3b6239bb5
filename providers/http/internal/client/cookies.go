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

// shortestSecret leaves out such values as "en", which a text has by chance.
const shortestSecret = 8

// jar holds one client's cookies.
type jar struct{ *cookiejar.Jar }

func newJar(context.Context) (*jar, error) {
	j, err := cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List})
	return &jar{j}, err
}

// scope leaves the path escaped, which is how browsers match it.
func scope(p place, site string) *url.URL {
	path, _, _ := strings.Cut(p.target, "?")
	return &url.URL{Scheme: p.Scheme, Host: site, Path: path}
}

// header adds the jar's cookies to a Cookie header, whose own take precedence.
func (j *jar) header(p place, site, own string) string {
	var text strings.Builder
	text.WriteString(own)
	for _, c := range j.Cookies(scope(p, site)) {
		if namesCookie(own, c.Name) {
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

func namesCookie(header, name string) bool {
	for pair := range strings.SplitSeq(header, ";") {
		if other, _, _ := strings.Cut(pair, "="); strings.TrimSpace(other) == name {
			return true
		}
	}
	return false
}

// accept stores the Set-Cookie headers that answered m. Malformed ones are ignored.
func (v *visit) accept(ctx context.Context, m *message, headers []string) {
	if v.jar == nil {
		var err error
		if v.jar, err = sdk.PerClient(ctx, newJar); err != nil {
			return // the call is over, and perhaps the client
		}
	}
	from := scope(m.place, m.site)
	for _, header := range headers {
		c := parseSetCookie(header)
		if c == nil {
			continue
		}
		if len(c.Value) >= shortestSecret {
			sdk.Secret(ctx, c.Name+" "+m.site+c.Path, c.Value)
		}
		if maySet(from, c) {
			v.jar.SetCookies(from, []*http.Cookie{c})
		}
		if v.given != nil {
			v.noteGiven(c)
		}
	}
}

// noteGiven keeps a cookie for result.cookies, whether or not the jar took it.
func (v *visit) noteGiven(c *http.Cookie) {
	expired := c.MaxAge < 0 || c.MaxAge == 0 && !c.Expires.IsZero() && c.Expires.Before(time.Now())
	if expired {
		delete(v.given, c.Name)
	} else {
		v.given[c.Name] = c.Value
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

// cookies adds to those that were given the others that the client has for m's URL.
func (v *visit) cookies(m *message) map[string]string {
	if v.jar == nil {
		return v.given
	}
	for _, c := range v.jar.Cookies(scope(m.place, m.site)) {
		if _, known := v.given[c.Name]; !known {
			v.given[c.Name] = c.Value
		}
	}
	return v.given
}
