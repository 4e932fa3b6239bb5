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

// Base is a base_url, taken apart.
type Base struct {
	Scheme string
	// Host is as the URL has it, and Address is always host:port, in lower case.
	Host, Address string
	// Path is escaped as it was written.
	Path string
}

// BaseRule is what one provider takes for a base_url, and how it says so.
type BaseRule struct {
	// Ports has the default port of each scheme that is allowed.
	Ports map[string]string
	// Schemes names them, with an example. Login and Query say where those go in its place.
	Schemes, Login, Query string
}

// Parse does not quote text in its errors, as it may hold a password.
func (r *BaseRule) Parse(text string) (Base, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || r.Ports[u.Scheme] == "" || u.Hostname() == "":
		return Base{}, errors.New("must be a URL that starts with " + r.Schemes)
	case u.User != nil:
		return Base{}, errors.New("must not hold a username or password; set " + r.Login)
	case strings.ContainsAny(text, "?#"):
		return Base{}, errors.New("must not hold a query or a fragment; set " + r.Query)
	case !httpguts.ValidHostHeader(u.Host):
		return Base{}, errors.New("the host must be written in ASCII, with xn-- for an international name")
	}
	port, err := strconv.ParseUint(cmp.Or(u.Port(), r.Ports[u.Scheme]), 10, 16)
	if err != nil || port == 0 {
		return Base{}, errors.New("the port must be between 1 and 65535")
	}
	return Base{u.Scheme, u.Host, net.JoinHostPort(strings.ToLower(u.Hostname()), strconv.Itoa(int(port))), u.EscapedPath()}, nil
}
