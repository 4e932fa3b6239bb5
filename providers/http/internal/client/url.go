package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
)

// base is base_url, taken apart.
type base struct {
	url     *url.URL
	origin  string // scheme://host
	address string // host:port
	path    string // escaped, as it was written
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

// parseBase does not quote text in its errors, as it may hold a password.
func parseBase(text string) (base, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || defaultPorts[u.Scheme] == "" || u.Hostname() == "":
		return base{}, errors.New(`must be a URL that starts with http:// or https://, such as "http://127.0.0.1:8080"`)
	case u.User != nil:
		return base{}, errors.New("must not hold a username or password; set basic_auth on the actions")
	case strings.ContainsAny(text, "?#"):
		return base{}, errors.New("must not hold a query or a fragment; set query on the actions")
	case !httpguts.ValidHostHeader(u.Host):
		return base{}, errors.New("the host must be written in ASCII, with xn-- for an international name")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), defaultPorts[u.Scheme]), 10, 16)
	if err != nil || port == 0 {
		return base{}, errors.New("the port must be between 1 and 65535")
	}
	return base{
		url: u, origin: u.Scheme + "://" + u.Host, path: u.EscapedPath(),
		address: net.JoinHostPort(strings.ToLower(u.Hostname()), strconv.Itoa(int(port))),
	}, nil
}

// tlsConfig is nil for plain HTTP.
func (b *base) tlsConfig() *tls.Config {
	if b.url.Scheme != "https" {
		return nil
	}
	return &tls.Config{ServerName: b.url.Hostname(), NextProtos: []string{"http/1.1"}}
}

// target is the path and query that go in the request line.
func (b *base) target(a *arguments) (string, error) {
	target := b.path
	switch {
	case a.URL != nil:
		var err error
		if target, err = b.resolve(*a.URL); err != nil {
			return "", err
		}
	case a.Path != nil && strings.HasPrefix(string(*a.Path), "/"):
		target = strings.TrimSuffix(b.path, "/") + string(*a.Path)
	case a.Path != nil && strings.HasPrefix(string(*a.Path), "?"):
		target += string(*a.Path)
	case a.Path != nil && *a.Path != "":
		target = strings.TrimSuffix(b.path, "/") + "/" + string(*a.Path)
	}
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	return withQuery(escapeIllegal(target), a.Query), nil
}

// resolve finds a URL's path and query, provided that it stays on base_url's
// host and port. Only a relative path is cleaned, as a browser would.
func (b *base) resolve(link string) (string, error) {
	link, _, _ = strings.Cut(link, "#")
	if strings.HasPrefix(link, "//") {
		link = b.url.Scheme + ":" + link
	}
	if strings.HasPrefix(link, "/") {
		return link, nil
	}
	scheme, rest, absolute := strings.Cut(link, "://")
	if !absolute || strings.ContainsAny(scheme, "/?") {
		relative, err := url.Parse(link)
		if err != nil || relative.IsAbs() {
			return "", sdk.Kind(errors.New("url: this is not an HTTP URL"), "invalid_argument")
		}
		return b.url.ResolveReference(relative).RequestURI(), nil
	}
	end := strings.IndexAny(rest+"/", "/?")
	other, err := parseBase(scheme + "://" + rest[:end])
	if err != nil {
		return "", sdk.Kind(fmt.Errorf("url: %w", err), "invalid_argument")
	}
	if other.address != b.address || other.url.Scheme != b.url.Scheme {
		err := fmt.Errorf("url leads to %s, but only base_url's %s may be contacted", other.origin, b.origin)
		return "", sdk.Kind(err, "host_not_allowed")
	}
	return rest[end:], nil
}

// escapeIllegal escapes only what cannot stand in a request line.
func escapeIllegal(target string) string {
	illegal := func(r rune) bool { return r <= ' ' || r >= 0x7f || r == '#' }
	if !strings.ContainsFunc(target, illegal) {
		return target
	}
	var escaped []byte
	for _, c := range []byte(target) {
		if illegal(rune(c)) {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

func withQuery(target string, query map[string]string) string {
	if len(query) == 0 {
		return target
	}
	separator := byte('?')
	if strings.Contains(target, "?") {
		separator = '&'
	}
	text := append(make([]byte, 0, 256), target...)
	for _, name := range appendSortedKeys(make([]string, 0, 16), query) {
		text = append(append(text, separator), url.QueryEscape(name)...)
		text = append(append(text, '='), url.QueryEscape(query[name])...)
		separator = '&'
	}
	return string(text)
}
