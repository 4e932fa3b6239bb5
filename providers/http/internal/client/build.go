package client

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/httptext"
)

// hop is one request of a call: the action's own, or one that follows a redirect.
type hop struct {
	parsedURL
	method string
	// dropBody says that a redirect has changed the method to GET.
	dropBody bool
	// crossOrigin says that a redirect has left the action's origin.
	crossOrigin bool
}

// preparedRequest is a hop's request, ready to be sent.
type preparedRequest struct {
	hop
	request transport.Request
	// hostHeader is the Host header, which is the name that cookies are stored under.
	host string
}

// buildRequest builds the request by hand, because net/http would add headers and clean the path.
func (c *Client) build(a *arguments, h hop, s *callState) (preparedRequest, error) {
	if !httpguts.ValidHeaderFieldValue(s.runID) {
		return preparedRequest{}, errors.New("the run's id cannot be sent in a header")
	}
	fields := c.mergeHeaders(make(fieldList, 0, 16), a, h.Host, s)
	body, contentType, err := a.encodeBody(fields.value("Content-Type"))
	if err != nil {
		return preparedRequest{}, err
	}
	if a.Multipart != nil {
		// Only the multipart encoder knows the boundary, so its Content-Type overrides the user's.
		fields = fields.with("Content-Type", contentType)
	}
	if h.dropBody {
		body, fields = "", fields.without(describesBody)
	}
	if h.crossOrigin {
		fields = fields.without(mayBeCredential).with("Host", h.Host)
	}
	fields = c.addHopHeaders(fields, h, s.jar, len(body))
	r := transport.Request{
		Method: h.method, Target: h.target,
		Close: httpguts.HeaderValuesContainsToken([]string{fields.value("Connection")}, "close"),
	}
	if c.dialer.HTTP2 || s.tracing {
		r.Fields, r.Body = append(r.Fields, fields...), body
	}
	if !c.dialer.HTTP2 {
		r.Text = c.serialise(h, fields, body)
	}
	return preparedRequest{h, r, fields.value("Host")}, nil
}

func (c *Client) serialise(h hop, fields fieldList, body string) []byte {
	const protocol = " HTTP/1.1\r\n"
	target := h.target
	if c.dialer.UsesForwardProxy(h.Origin) {
		target = h.String()
	}
	text := make([]byte, 0, len(h.method)+1+len(target)+len(protocol)+fields.size()+len(body))
	text = append(append(text, h.method...), ' ')
	text = append(append(text, target...), protocol...)
	return append(fields.appendTo(text), body...)
}

// mergeHeaders appends a request's headers to l. In rising precedence they come from the defaults, the provider's
// headers, the action's other arguments, and the action's headers.
func (c *Client) mergeHeaders(l fieldList, a *arguments, host string, s *callState) fieldList {
	contentType := a.impliedType()
	l = append(l, field("Host", host), field("User-Agent", c.userAgent), field(httptext.RunHeader, s.runID),
		field("Accept-Encoding", transport.Encodings))
	if contentType != "" {
		l = append(l, field("Content-Type", contentType))
	}
	l = l.withAll(c.headers)
	if s.read.Stream != nil {
		// A compressing proxy would delay events.
		l = l.with("Accept", eventStream).with("Accept-Encoding", "identity").with("Cache-Control", "no-cache")
	}
	if a.Form != nil && !strings.HasPrefix(l.value("Content-Type"), contentType) {
		// The provider's headers may give a form its charset, but not another type.
		l = l.with("Content-Type", contentType)
	}
	if a.Bearer != "" {
		l = l.with("Authorization", "Bearer "+string(a.Bearer))
	}
	if user := a.BasicAuth; user != nil {
		l = l.with("Authorization", basicAuth(user.Username, user.Password))
	}
	l = l.withAll(a.Headers)
	if agent := l.value("User-Agent"); agent != c.userAgent {
		l = l.with("User-Agent", strings.TrimSpace(agent+" "+c.userAgent))
	}
	return l
}

// addHopHeaders adds the headers that depend on the hop and on the connection.
func (c *Client) addHopHeaders(l fieldList, h hop, cookies *jar, length int) fieldList {
	if cookies != nil {
		if header := cookies.header(h.parsedURL, l.value("Host"), l.value("Cookie")); header != "" {
			l = l.with("Cookie", header)
		}
	}
	if c.dialer.ProxyAuthorization != "" && c.dialer.UsesForwardProxy(h.Origin) {
		l = l.with("Proxy-Authorization", c.dialer.ProxyAuthorization)
	}
	if !c.keepAlive {
		l = l.with("Connection", "close")
	}
	if length > 0 || h.method == http.MethodPost || h.method == http.MethodPut || h.method == http.MethodPatch {
		l = l.with("Content-Length", strconv.Itoa(length))
	}
	return l
}

func field(name, value string) transport.Field { return transport.Field{Name: name, Value: value} }

// fieldList holds headers in order. Names are unique, ignoring case.
type fieldList []transport.Field

func (l fieldList) find(name string) int {
	const lowerCase = 0x20
	for i := range l {
		other := l[i].Name
		if len(other) == len(name) && other[0]|lowerCase == name[0]|lowerCase &&
			(other == name || strings.EqualFold(other, name)) {
			return i
		}
	}
	return -1
}

func (l fieldList) value(name string) string {
	if i := l.find(name); i >= 0 {
		return l[i].Value
	}
	return ""
}

func (l fieldList) with(name, value string) fieldList {
	if i := l.find(name); i >= 0 {
		l[i] = field(name, value)
		return l
	}
	return append(l, field(name, value))
}

func (l fieldList) withAll(h headers) fieldList {
	if len(h) == 0 {
		return l
	}
	for _, name := range httptext.AppendSortedKeys(make([]string, 0, 16), h) {
		l = l.with(name, h[name])
	}
	return l
}

func (l fieldList) without(unwanted func(lowerName string) bool) fieldList {
	return slices.DeleteFunc(l, func(f transport.Field) bool { return unwanted(strings.ToLower(f.Name)) })
}

func (l fieldList) size() int {
	n := len("\r\n")
	for _, f := range l {
		n += len(f.Name) + len(f.Value) + len(": \r\n")
	}
	return n
}

func (l fieldList) appendTo(dst []byte) []byte {
	for _, f := range l {
		dst = append(append(dst, f.Name...), ": "...)
		dst = append(append(dst, f.Value...), "\r\n"...)
	}
	return append(dst, "\r\n"...)
}
