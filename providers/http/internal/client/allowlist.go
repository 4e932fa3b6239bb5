package client

import (
	"errors"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// hostRule is an entry of allowed_hosts.
type hostRule string

func (r hostRule) Validate() error {
	_, err := r.parse()
	return err
}

// hostPattern is a parsed hostRule: a host, or with a leading "*." any name under a domain. An empty port matches any.
type hostPattern struct{ host, port string }

var errHostRule = errors.New(`must be a host such as "example.com", "example.com:8443" or "*.example.com", with no scheme or path`)

func (r hostRule) parse() (hostPattern, error) {
	host, port, err := net.SplitHostPort(string(r))
	if err != nil {
		host, port = strings.Trim(string(r), "[]"), ""
	} else if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return hostPattern{}, errHostRule
	} else {
		port = strconv.FormatUint(n, 10)
	}
	host = strings.ToLower(host)
	if _, err := netip.ParseAddr(host); err != nil && !isName(strings.TrimPrefix(host, "*.")) {
		return hostPattern{}, errHostRule
	}
	return hostPattern{host, port}, nil
}

func isName(s string) bool {
	return s != "" && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
}

type allowlist []hostPattern

// newAllowlist skips invalid rules, so they allow nothing.
func newAllowlist(rules []hostRule) (l allowlist) {
	for _, r := range rules {
		if a, err := r.parse(); err == nil {
			l = append(l, a)
		}
	}
	return l
}

// allows reports whether address, a host:port in lower case, matches a rule.
func (l allowlist) allows(address string) bool {
	host, port, _ := net.SplitHostPort(address)
	for _, a := range l {
		suffix, wild := strings.CutPrefix(a.host, "*")
		if (a.port == "" || a.port == port) && (host == a.host || wild && isName(host) && strings.HasSuffix(host, suffix)) {
			return true
		}
	}
	return false
}
