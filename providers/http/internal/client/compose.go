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
	"github.com/simload/simload/providers/internal/release"
)

// hop is one request of a call: the action's own, or one that a redirect asks for.
type hop struct {
	place
	method string
	// bodiless says that a redirect has dropped the body.
	bodiless bool
	// abroad says that a redirect has left the action's origin.
	abroad bool
}

// message is a hop's request, ready to be sent.
type message struct {
	hop
	request transport.Request
	// site is the Host header, which is the name that cookies belong to.
	site string
}

// compose writes the request by hand, as net/http would add headers and tidy the path.
func (c *Client) compose(a *arguments, h hop, v *visit) (message, error) {
	if !httpguts.ValidHeaderFieldValue(v.run) {
		return message{}, errors.New("the run's id cannot be sent in a header")
	}
	fields := c.fields(make(fieldList, 0, 16), a, h.Host, v)
	body, contentType, err := a.content(fields.value("Content-Type"))
	if err != nil {
		return message{}, err
	}
	if a.Multipart != nil {
		// Nobody else knows the boundary.
		fields = fields.with("Content-Type", contentType)
	}
	if h.bodiless {
		body, fields = "", fields.without(describesBody)
	}
	if h.abroad {
		fields = fields.without(staysHome).with("Host", h.Host)
	}
	fields = c.finish(fields, h, v.jar, len(body))
	r := transport.Request{
		Method: h.method, Target: h.target,
		Last: httpguts.HeaderValuesContainsToken([]string{fields.value("Connection")}, "close"),
	}
	if c.dialer.HTTP2 || v.tracing {
		r.Fields, r.Body = append(r.Fields, fields...), body
	}
	if !c.dialer.HTTP2 {
		r.Text = c.serialise(h, fields, body)
	}
	return message{h, r, fields.value("Host")}, nil
}

func (c *Client) serialise(h hop, fields fieldList, body string) []byte {
	const protocol = " HTTP/1.1\r\n"
	target := h.target
	if c.dialer.Relays(h.Origin) {
		target = h.String()
	}
	text := make([]byte, 0, len(h.method)+1+len(target)+len(protocol)+fields.size()+len(body))
	text = append(append(text, h.method...), ' ')
	text = append(append(text, target...), protocol...)
	return append(fields.appendTo(text), body...)
}

// fields lays the action's headers over its other arguments, and those over the provider's headers.
func (c *Client) fields(l fieldList, a *arguments, host string, v *visit) fieldList {
	contentType := a.impliedType()
	l = append(l, field("Host", host), field("User-Agent", release.UserAgent), field(httptext.RunHeader, v.run), field("Accept-Encoding", transport.Encodings))
	if contentType != "" {
		l = append(l, field("Content-Type", contentType))
	}
	l = l.withAll(c.headers)
	if v.keep.Listen != nil {
		// A compressor on the way would hold events back.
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
		l = l.with("Authorization", basic(user.Username, user.Password))
	}
	l = l.withAll(a.Headers)
	if agent := l.value("User-Agent"); agent != release.UserAgent {
		l = l.with("User-Agent", strings.TrimSpace(agent+" "+release.UserAgent))
	}
	return l
}

// finish adds the headers that depend on the hop and on the connection.
func (c *Client) finish(l fieldList, h hop, cookies *jar, length int) fieldList {
	if cookies != nil {
		if header := cookies.header(h.place, l.value("Host"), l.value("Cookie")); header != "" {
			l = l.with("Cookie", header)
		}
	}
	if c.dialer.ProxyAuthorization != "" && c.dialer.Relays(h.Origin) {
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

// fieldList holds headers in order, one for each name whatever its case.
type fieldList []transport.Field

func (l fieldList) find(name string) int {
	const lowerCase = 0x20
	for i := range l {
		other := l[i].Name
		if len(other) == len(name) && other[0]|lowerCase == name[0]|lowerCase && (other == name || strings.EqualFold(other, name)) {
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
