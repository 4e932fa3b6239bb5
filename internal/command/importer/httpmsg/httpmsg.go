package httpmsg

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

type Pair struct{ Name, Value string }

func FindHeader(headers []Pair, name string) (string, bool) {
	i := slices.IndexFunc(headers, func(h Pair) bool { return strings.EqualFold(h.Name, name) })
	if i < 0 {
		return "", false
	}
	return headers[i].Value, true
}

// IsSendableMethod says whether http_request takes this method.
func IsSendableMethod(method string) bool {
	return httpguts.ValidHeaderFieldName(method) && method == strings.ToUpper(method) && method != "CONNECT"
}

// URL is an HTTP URL, with its path and query escaped as they were.
type URL struct {
	Scheme string
	// host has no port if that is the scheme's own, so a site is one host under both schemes.
	Host        string
	User        *url.Userinfo
	Path, Query string
}

var (
	URLPattern   = regexp.MustCompile(`(?is)^(https?)://([^/?#]+)([^?#]*)\??([^#]*)`)
	defaultPorts = map[string]string{"http": ":80", "https": ":443"}
	ErrNotHTTP   = errors.New("not an http:// or https:// URL")
)

// ParseURL leaves the path and query unparsed, as browsers send some that net/url refuses.
func ParseURL(address string) (URL, error) {
	m := URLPattern.FindStringSubmatch(address)
	if m == nil {
		return URL{}, ErrNotHTTP
	}
	u, err := url.Parse(m[1] + "://" + m[2])
	if err != nil || u.Hostname() == "" {
		return URL{}, ErrNotHTTP
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), defaultPorts[u.Scheme])
	return URL{u.Scheme, host, u.User, "/" + strings.TrimPrefix(m[3], "/"), m[4]}, nil
}

func (l URL) Origin() string { return l.Scheme + "://" + l.Host }

func (l URL) String() string {
	if l.Query == "" {
		return l.Origin() + l.Path
	}
	return l.Origin() + l.Path + "?" + l.Query
}

// resolve returns where a link leads from l, or nothing if that is no HTTP URL.
func (l URL) Resolve(link string) URL {
	if to, err := ParseURL(link); err == nil || link == "" {
		return to
	}
	from, fromErr := url.Parse(l.String())
	relative, err := url.Parse(link)
	if fromErr != nil || err != nil {
		return URL{}
	}
	to, _ := ParseURL(from.ResolveReference(relative).String())
	return to
}

// DecodeFields takes a query or a form apart, unless it is not made of name=value pairs.
func DecodeFields(encoded string) (fields []Pair, ok bool) {
	for one := range strings.SplitSeq(encoded, "&") {
		name, value, paired := strings.Cut(one, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if !paired || nameErr != nil || valueErr != nil || strings.ContainsAny(name, "<>{}\"\n") {
			return nil, false
		}
		fields = append(fields, Pair{name, value})
	}
	return fields, true
}

// PercentDecode lets a bare "%" stand, as in a name that nobody escaped.
func PercentDecode(s string) string {
	if decoded, err := url.PathUnescape(s); err == nil {
		return decoded
	}
	return s
}

// escapeTarget escapes the bytes that a request line cannot hold.
func EscapeTarget(s string) string { return EscapeBytes(s, "#") }

// escapeBytes percent-encodes all but visible ASCII, and the reserved characters too.
func EscapeBytes(s, reserved string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if c <= ' ' || c > '~' || strings.IndexByte(reserved, c) >= 0 {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}

var EscapeSegment = strings.NewReplacer("%", "%25", "/", "%2F", "?", "%3F", ";", "%3B").Replace

var (
	StaticType = regexp.MustCompile(`^(image|font|audio|video)/|css$|(java|ecma)script|font|wasm|manifest`)
	StaticPath = regexp.MustCompile(`(?i)\.(css|m?js|map|png|jpe?g|gif|webp|avif|svg|ico|bmp|woff2?|[ot]tf|eot|mp[34]|webm|ogg|wasm|webmanifest)$`)
)
