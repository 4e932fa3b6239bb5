package client

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/httptext"
)

// parsedURL is a URL split into origin and request target. The zero value means that there is no base_url.
type parsedURL struct {
	transport.Origin
	target string // the path and query, escaped as they were written
}

func (p parsedURL) String() string { return p.Origin.String() + p.target }

var baseParser = httptext.BaseURLParser{
	Ports:       map[string]string{"http": "80", "https": "443"},
	SchemesHint: `http:// or https://, such as "http://127.0.0.1:8080"`,
	LoginHint:   "basic_auth on the actions",
	QueryHint:   "query on the actions",
}

func parseBase(text string) (parsedURL, error) {
	b, err := baseParser.Parse(text)
	return parsedURL{transport.Origin{Scheme: b.Scheme, Host: b.Host, Address: b.Address}, b.Path}, err
}

var errNoBase = errors.New("the provider has no base_url, so url must be set, and start with http:// or https://")

// requestURL returns the URL of an action's request, given that p is base_url.
func (p parsedURL) requestURL(a *arguments) (parsedURL, error) {
	switch {
	case a.URL != nil:
		var err error
		if p, err = p.resolve(*a.URL); err != nil {
			return p, sdk.Kind(fmt.Errorf("url: %w", err), "invalid_argument")
		}
	case p.Address == "":
		return p, sdk.Kind(errNoBase, "invalid_argument")
	case a.Path != nil:
		p.target = httptext.Join(p.target, string(*a.Path))
	}
	p.target = httptext.WithQuery(httptext.Target(p.target), a.Query)
	return p, nil
}

var errNotHTTP = errors.New("this is not an HTTP URL")

// reference is a URI reference, split as in RFC 3986. url.Parse is not used, because it rejects a stray % and escapes
// characters that browsers and curl send unchanged.
type reference struct {
	scheme string
	// authority starts with its two slashes, and query with its question mark. Each is empty if the link has none.
	authority, path, query string
}

func parseReference(link string) (r reference) {
	link = strings.Trim(link, " \t\r\n")
	link, _, _ = strings.Cut(link, "#")
	if i := strings.IndexByte(link, '?'); i >= 0 {
		link, r.query = link[:i], link[i:]
	}
	if scheme, rest, found := strings.Cut(link, ":"); found && isScheme(scheme) {
		r.scheme, link = strings.ToLower(scheme), rest
	}
	if rest, found := strings.CutPrefix(link, "//"); found {
		host, _, _ := strings.Cut(rest, "/")
		r.authority, link = link[:len("//")+len(host)], rest[len(host):]
	}
	r.path = link
	return r
}

func isScheme(text string) bool {
	const letters = "abcdefghijklmnopqrstuvwxyz"
	text = strings.ToLower(text)
	return text != "" && strings.Contains(letters, text[:1]) && strings.Trim(text, letters+"0123456789+-.") == ""
}

// resolve resolves a link relative to p, following RFC 3986, 5.2. Errors do not quote the link.
func (p parsedURL) resolve(link string) (parsedURL, error) {
	r := parseReference(link)
	switch {
	case p.Address == "" && r.scheme == "":
		return p, errNoBase
	case r.authority != "":
		origin, err := parseOrigin(cmp.Or(r.scheme, p.Scheme), r.authority[len("//"):])
		return parsedURL{origin, mergePaths("/", r.path) + r.query}, err
	case r.scheme != "":
		return p, errNotHTTP
	case r.path == "" && r.query == "":
		return p, nil
	}
	page, _, _ := strings.Cut(p.target, "?")
	if r.path == "" {
		return parsedURL{p.Origin, page + r.query}, nil
	}
	return parsedURL{p.Origin, mergePaths(page, r.path) + r.query}, nil
}

// mergePaths resolves a path against a page's, and removes its dot segments.
func mergePaths(page, path string) string {
	if strings.HasPrefix(path, "/") && !strings.Contains(path, "/.") {
		return path
	}
	// url.URL escapes Path on the way in and unescapes it on the way out, so the text's own escapes are preserved.
	return (&url.URL{Path: cmp.Or(page, "/")}).ResolveReference(&url.URL{Path: path}).Path
}

// parseOrigin normalises the host as a browser does for the Host header: in ASCII, and without the default port.
func parseOrigin(scheme, authority string) (transport.Origin, error) {
	authority = strings.TrimSuffix(strings.TrimSuffix(authority, ":"+baseParser.Ports[scheme]), ":")
	if ascii, err := httpguts.PunycodeHostPort(strings.ToLower(authority)); err == nil {
		authority = ascii
	}
	p, err := parseBase(scheme + "://" + authority)
	return p.Origin, err
}
