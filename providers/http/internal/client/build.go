package client

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/net/http/httpguts"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/http/internal/transport"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/httptext"
)

// hop is one request of a call: the action's own, or one that follows a redirect.
type hop struct {
	parsedURL
	method      string
	dropBody    bool // a redirect has changed the method to GET
	crossOrigin bool // a redirect has left the origin of the action's own request
}

// preparedRequest is a hop's request, ready to be sent.
type preparedRequest struct {
	hop
	request transport.Request
	url     string // what hop.String returns
	host    string // the Host header, which is the name that cookies are stored under
	id      exchange.RequestID
	// derived are credentials in a form that simload does not know, and so cannot mask.
	derived        []string
	hasTraceParent bool // the user has set that header
}

// buildRequest fills in a request that has only its hop. It does so by hand, because net/http would add headers and
// clean the path.
func (c *Client) buildRequest(req *preparedRequest, a *arguments, s *callState) error {
	h := &req.hop
	if !httpguts.ValidHeaderFieldValue(s.runID) {
		return errors.New("the run's id cannot be sent in a header")
	}
	fields := c.mergeHeaders(make(fieldList, 0, 16), a, h.Host, s)
	body, contentType, err := a.encodeBody(fields.value("Content-Type"))
	if err != nil {
		return err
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
	if !s.traceParent.IsZero() {
		req.hasTraceParent = fields.find(httptext.TraceParentHeader) >= 0
		fields = fields.withBaggageMember(s.baggage)
	}
	r := &req.request
	r.Method, r.Target = h.method, h.target
	r.Close = httpguts.HeaderValuesContainsToken([]string{fields.value("Connection")}, "close")
	if c.dialer.HTTP2 || s.tracing {
		r.Fields, r.Body = append(r.Fields, fields...), body
	}
	if c.dialer.HTTP2 {
		req.url = h.String()
	} else {
		r.Serialised, req.url = c.serialise(h, fields, body)
		r.HeadersEnd = len(r.Serialised) - len(body) - len("\r\n")
	}
	req.host, req.id, req.derived = fields.value("Host"), fields.requestID(), c.derivedCredentials(a, contentType)
	return nil
}

// serialise returns a request for HTTP/1.1, and its URL. They share one allocation.
func (c *Client) serialise(h *hop, fields fieldList, body string) (request []byte, address string) {
	const protocol = " HTTP/1.1\r\n"
	urlBytes := len(h.Scheme) + len("://") + len(h.Host) + len(h.target)
	target := h.target
	if c.dialer.UsesForwardProxy(h.Origin) {
		target = h.String()
	}
	text := make([]byte, 0, urlBytes+len(h.method)+1+len(target)+len(protocol)+fields.size()+len(body))
	text = append(append(text, h.Scheme...), "://"...)
	text = append(append(text, h.Host...), h.target...)
	text = append(append(text, h.method...), ' ')
	text = append(append(text, target...), protocol...)
	text = append(fields.appendTo(text), body...)
	return text[urlBytes:], unsafe.String(unsafe.SliceData(text), urlBytes)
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
	if s.readOptions.Stream != nil {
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
	if userAgent := l.value("User-Agent"); userAgent != c.userAgent {
		l = l.with("User-Agent", strings.TrimSpace(userAgent+" "+c.userAgent))
	}
	return l
}

// addHopHeaders adds the headers that depend on the hop and on the connection.
func (c *Client) addHopHeaders(l fieldList, h *hop, cookies *jar, length int) fieldList {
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
	const lowerCaseBit = 0x20 // ORed in to compare the first letters cheaply, ignoring case
	for i := range l {
		other := l[i].Name
		if len(other) == len(name) && other[0]|lowerCaseBit == name[0]|lowerCaseBit &&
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

func (l fieldList) requestID() (id exchange.RequestID) {
	for i := range l {
		if exchange.MayHoldID(l[i].Name) {
			id.Offer(l[i].Name, l[i].Value)
		}
	}
	return id
}

func (l fieldList) with(name, value string) fieldList {
	if i := l.find(name); i >= 0 {
		l[i] = field(name, value)
		return l
	}
	return append(l, field(name, value))
}

// withBaggageMember adds a member to the header baggage, and adds that header if the user has not set it.
func (l fieldList) withBaggageMember(member string) fieldList {
	if i := l.find(httptext.BaggageHeader); i >= 0 {
		l[i] = field(httptext.BaggageHeader, httptext.ExtendBaggage(l[i].Value, member))
		return l
	}
	return append(l, field(httptext.BaggageHeader, member))
}

func (l fieldList) withAll(h httptext.Headers) fieldList {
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
			return p, exchange.Errorf("invalid_argument", "url: %w", err)
		}
	case p.Address == "":
		return p, sdk.Kind(errNoBase, "invalid_argument")
	case a.Path != nil:
		p.target = httptext.JoinPath(p.target, string(*a.Path))
	}
	p.target = httptext.WithQuery(httptext.RequestTarget(p.target), a.Query)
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

// mergePaths resolves path relative to page, the path of the current URL, and removes "." and ".." segments.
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
