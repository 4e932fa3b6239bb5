package httptext

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// BaseURL is a parsed base_url.
type BaseURL struct {
	Scheme string
	// Host is as written in the URL. Address is always host:port, in lower case.
	Host, Address string
	// Path is escaped as it was written.
	Path string
}

// BaseURLParser holds the schemes that one provider allows in base_url, and the wording of its errors.
type BaseURLParser struct {
	// Ports has the default port of each scheme that is allowed.
	Ports map[string]string
	// These are parts of error messages. SchemesHint lists the schemes, with an example. LoginHint and QueryHint name the
	// arguments to use for credentials and for a query.
	SchemesHint, LoginHint, QueryHint string
}

// Parse parses a base_url. Its errors do not quote text, which may hold a password.
func (r *BaseURLParser) Parse(text string) (BaseURL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || r.Ports[u.Scheme] == "" || u.Hostname() == "":
		return BaseURL{}, errors.New("must be a URL that starts with " + r.SchemesHint)
	case u.User != nil:
		return BaseURL{}, errors.New("must not hold a username or password; set " + r.LoginHint)
	case strings.ContainsAny(text, "?#"):
		return BaseURL{}, errors.New("must not hold a query or a fragment; set " + r.QueryHint)
	case !httpguts.ValidHostHeader(u.Host):
		return BaseURL{}, errors.New("the host must be written in ASCII, with xn-- for an international name")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), r.Ports[u.Scheme]), 10, 16)
	if err != nil || port == 0 {
		return BaseURL{}, errors.New("the port must be between 1 and 65535")
	}
	address := net.JoinHostPort(strings.ToLower(u.Hostname()), strconv.Itoa(int(port)))
	return BaseURL{u.Scheme, u.Host, address, u.EscapedPath()}, nil
}
