// Package httptext validates and writes what the providers' HTTP messages share: base URLs, paths, queries and headers.
package httptext

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
)

// RunHeader carries the run's id, which marks a request as test traffic.
const RunHeader = "X-Simload-Run"

// UserAgent returns the User-Agent header of a version of simload.
func UserAgent(version string) string { return "simload/" + version }

// MaxHeaderBytes bounds the headers of a response, as curl does.
const MaxHeaderBytes = 300 << 10

// ErrControlCharacter is the error for a header value with a control character.
var ErrControlCharacter = errors.New("must not hold a line break or another control character")

// Token is an argument that goes into a header's value.
type Token string

// Validate rejects control characters, which could end the header.
func (t Token) Validate() error {
	if !httpguts.ValidHeaderFieldValue(string(t)) {
		return ErrControlCharacter
	}
	return nil
}

// Headers is an argument that holds headers by name.
type Headers map[string]string

// reservedHeaders are set by simload, to frame the request or mark it as test traffic.
var reservedHeaders = []string{"Content-Length", "Transfer-Encoding", RunHeader}

// Validate rejects invalid names and values, and the headers that simload sets itself.
func (h Headers) Validate() error {
	for name, value := range h {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%q is not a valid name for a header", name)
		}
		if !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("the value of %s %w", name, ErrControlCharacter)
		}
		for _, reserved := range reservedHeaders {
			if strings.EqualFold(name, reserved) {
				return fmt.Errorf("simload sets %s itself; leave it out", reserved)
			}
		}
	}
	return nil
}

// JoinPath adds an action's path to that of base_url. Neither is cleaned.
func JoinPath(base, path string) string {
	switch {
	case path == "" || path[0] == '?':
		return base + path
	case path[0] == '/':
		return strings.TrimSuffix(base, "/") + path
	}
	return strings.TrimSuffix(base, "/") + "/" + path
}

// RequestTarget turns a path and query into the target of a request line. It escapes only bytes that are illegal there.
func RequestTarget(target string) string {
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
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

// AppendSortedKeys appends m's keys to dst and sorts it. Unlike slices.Sorted, it lets the keys stay on the stack.
func AppendSortedKeys[V any](dst []string, m map[string]V) []string {
	for key := range m {
		dst = append(dst, key)
	}
	slices.Sort(dst)
	return dst
}

// Rejection returns the error for a failing status. It quotes neither the URL nor the response, which may hold secrets.
func Rejection(status int) error {
	code := strconv.Itoa(status)
	message := strings.TrimSpace("the target answered " + code + " " + http.StatusText(status))
	return exchange.Reject("status_"+code, message)
}

// BaseURL is a parsed base_url.
type BaseURL struct {
	Scheme string
	// Host is as written in the URL. Address is always host:port, in lower case.
	Host, Address string
	Path          string // escaped as it was written
}

// BaseURLParser holds the schemes that one provider allows in base_url, and the wording of its errors.
type BaseURLParser struct {
	Ports map[string]string // the default port of each scheme that is allowed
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

// Parameters is an argument that holds a query or a form. A value is text, or a list of texts for a repeated name.
type Parameters map[string]sdk.JSON

// Validate refuses an object, and a list inside a list.
func (p Parameters) Validate() error {
	for name, value := range p {
		if !isList(value) && value[0] != '{' {
			continue
		}
		for _, element := range Elements(value) {
			if element.Type == gjson.JSON {
				return fmt.Errorf("%q must be text, or a list of texts; use jsonencode() to send JSON in it", name)
			}
		}
	}
	return nil
}

func isList(value sdk.JSON) bool { return value[0] == '[' }

// Elements returns the elements of a list that are not null, or else the value alone.
func Elements(value sdk.JSON) []gjson.Result {
	isNull := func(element gjson.Result) bool { return element.Type == gjson.Null }
	return slices.DeleteFunc(gjson.Parse(string(value)).Array(), isNull)
}

// Text returns a string's content, or a number or a bool as it was written.
func Text(v gjson.Result) string {
	if v.Type == gjson.String {
		return v.Str
	}
	return v.Raw
}

// Each calls visit for every value, in order of name and then in the order of its list.
func (p Parameters) Each(visit func(name, value string)) {
	for _, name := range AppendSortedKeys(make([]string, 0, 16), p) {
		value := p[name]
		if !isList(value) {
			visit(name, Text(gjson.Parse(string(value))))
			continue
		}
		for _, element := range Elements(value) {
			visit(name, Text(element))
		}
	}
}

// WithQuery adds parameters to a target, escaped.
func WithQuery(target string, query Parameters) string {
	if len(query) == 0 {
		return target
	}
	separator := byte('?')
	if strings.Contains(target, "?") {
		separator = '&'
	}
	text := append(make([]byte, 0, 256), target...)
	query.Each(func(name, value string) {
		text = AppendParameter(append(text, separator), name, value)
		separator = '&'
	})
	return string(text)
}

// AppendParameter appends name=value, escaped.
func AppendParameter(dst []byte, name, value string) []byte {
	dst = append(dst, url.QueryEscape(name)...)
	return append(append(dst, '='), url.QueryEscape(value)...)
}
