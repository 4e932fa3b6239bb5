package client

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/httptext"
)

// place is a URL, taken apart. Its zero value stands for no base_url.
type place struct {
	transport.Origin
	target string // the path and query, escaped as they were written
}

func (p place) String() string { return p.Origin.String() + p.target }

var baseRule = httptext.BaseRule{
	Ports:   map[string]string{"http": "80", "https": "443"},
	Schemes: `http:// or https://, such as "http://127.0.0.1:8080"`,
	Login:   "basic_auth on the actions",
	Query:   "query on the actions",
}

func parseBase(text string) (place, error) {
	b, err := baseRule.Parse(text)
	return place{transport.Origin{Scheme: b.Scheme, Host: b.Host, Address: b.Address}, b.Path}, err
}

var errNoBase = errors.New("the provider has no base_url, so url must be set, and start with http:// or https://")

// locate finds where an action's request goes, given that p is base_url.
func (p place) locate(a *arguments) (place, error) {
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

// resolve finds where a link on the page at p leads. Only a relative path is
// cleaned, as a browser would. Errors do not quote the link.
func (p place) resolve(link string) (place, error) {
	link, _, _ = strings.Cut(link, "#")
	if strings.HasPrefix(link, "//") && p.Address != "" {
		link = p.Scheme + ":" + link
	}
	if scheme, rest, absolute := strings.Cut(link, "://"); absolute && !strings.ContainsAny(scheme, "/?") {
		end := strings.IndexAny(rest+"/", "/?")
		other, err := parseBase(scheme + "://" + rest[:end])
		return place{other.Origin, rest[end:]}, err
	}
	if p.Address == "" {
		return p, errNoBase
	}
	if strings.HasPrefix(link, "/") {
		return place{p.Origin, link}, nil
	}
	page, pageErr := url.Parse(p.String())
	relative, err := url.Parse(link)
	if pageErr != nil || err != nil || relative.IsAbs() {
		return p, errNotHTTP
	}
	return place{p.Origin, page.ResolveReference(relative).RequestURI()}, nil
}
