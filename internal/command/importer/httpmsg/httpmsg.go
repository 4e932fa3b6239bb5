// Package httpmsg parses the parts of recorded HTTP messages: URLs, headers, forms, charsets and multipart headers. It
// is more lenient than the standard library, and keeps the original escaping.
package httpmsg

import (
	"errors"
	"fmt"
	"maps"
	"mime"
	"mime/multipart"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"

	"github.com/simload/simload/internal/command/importer/ast"
)

// Pair is a header, a cookie, or a field of a query or a form.
type Pair struct{ Name, Value string }

// Pairs is a list of headers or fields, in which a name may repeat. Its methods ignore the case of names.
type Pairs []Pair

// Get returns the first value with this name, or "".
func (p Pairs) Get(name string) string {
	if i := slices.IndexFunc(p, isNamed(name)); i >= 0 {
		return p[i].Value
	}
	return ""
}

// Has reports whether any pair has this name.
func (p Pairs) Has(name string) bool { return slices.ContainsFunc(p, isNamed(name)) }

// Add appends a pair.
func (p *Pairs) Add(name, value string) { *p = append(*p, Pair{name, value}) }

// Delete removes every pair with this name.
func (p *Pairs) Delete(name string) { *p = slices.DeleteFunc(*p, isNamed(name)) }

func isNamed(name string) func(Pair) bool {
	return func(p Pair) bool { return strings.EqualFold(p.Name, name) }
}

// IsSendableMethod reports whether the http_request action accepts this method.
func IsSendableMethod(method string) bool {
	return httpguts.ValidHeaderFieldName(method) && method == strings.ToUpper(method) && method != "CONNECT"
}

// URL is an HTTP URL whose path and query keep their original escaping.
type URL struct {
	Scheme string
	// Host omits the scheme's default port, so that a site has the same Host under HTTP and HTTPS.
	Host        string
	User        *url.Userinfo
	Path, Query string
}

var (
	// URLPattern captures the scheme, authority, path and query of an HTTP URL.
	URLPattern   = regexp.MustCompile(`(?is)^(https?)://([^/?#]+)([^?#]*)\??([^#]*)`)
	defaultPorts = map[string]string{"http": ":80", "https": ":443"}
	// ErrNotHTTP is the only error that ParseURL returns.
	ErrNotHTTP = errors.New("not an http:// or https:// URL")
)

// ParseURL parses an HTTP URL. It does not check the path or query, as browsers send some that net/url refuses.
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

// Origin returns the scheme and the host.
func (base URL) Origin() string { return base.Scheme + "://" + base.Host }

func (base URL) String() string {
	if base.Query == "" {
		return base.Origin() + base.Path
	}
	return base.Origin() + base.Path + "?" + base.Query
}

// Resolve resolves a link relative to l. It returns the zero URL unless the result is an HTTP URL.
func (base URL) Resolve(link string) URL {
	if to, err := ParseURL(link); err == nil || link == "" {
		return to
	}
	from, fromErr := url.Parse(base.String())
	relative, err := url.Parse(link)
	if fromErr != nil || err != nil {
		return URL{}
	}
	to, _ := ParseURL(from.ResolveReference(relative).String())
	return to
}

// DecodeFields decodes a query or a form. It returns false unless that consists of name=value pairs.
func DecodeFields(encoded string) (fields []Pair, ok bool) {
	for field := range strings.SplitSeq(encoded, "&") {
		name, value, paired := strings.Cut(field, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		if !paired || nameErr != nil || valueErr != nil || strings.ContainsAny(name, "<>{}\"\n") {
			return nil, false
		}
		fields = append(fields, Pair{name, value})
	}
	return fields, true
}

// PercentDecode decodes s, or returns it unchanged if it has an invalid escape, such as a bare "%".
func PercentDecode(s string) string {
	if decoded, err := url.PathUnescape(s); err == nil {
		return decoded
	}
	return s
}

// EscapeRequestURI escapes the bytes that are not allowed in a request line.
func EscapeRequestURI(s string) string { return EscapeBytes(s, "#") }

// EscapeBytes percent-encodes the reserved characters, and every byte that is not visible ASCII.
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

// EscapeSegment escapes the characters that would end a path segment or start an escape.
var EscapeSegment = strings.NewReplacer("%", "%25", "/", "%2F", "?", "%3F", ";", "%3B").Replace

var (
	// StaticType matches the media types of static files, such as images and scripts.
	StaticType = regexp.MustCompile(`^(image|font|audio|video)/|css$|(java|ecma)script|font|wasm|manifest`)
	// StaticPath matches the paths of static files by their extension.
	StaticPath = regexp.MustCompile(`(?i)\.(css|m?js|map|png|jpe?g|gif|webp|avif|svg|ico|bmp|woff2?|[ot]tf|eot|mp[34]|` +
		`webm|ogg|wasm|webmanifest)$`)
)

// The media types that http_request has an argument for.
const (
	FormType      = "application/x-www-form-urlencoded"
	JSONType      = "application/json"
	MultipartType = "multipart/form-data"
)

// MediaType returns a Content-Type in lower case, without its parameters.
func MediaType(contentType string) string {
	kind, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

// GzipSignature is the start of all gzip data.
const GzipSignature = "\x1f\x8b"

// HasControlChars reports whether s has control characters other than tabs and line breaks, and so is probably binary.
func HasControlChars(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) && r != '\t' && r != '\r' && r != '\n'
	})
}

// Charset is the charset declared for a body, in which http_request encodes its text. The zero value is UTF-8.
type Charset struct {
	// NonUTF8 is set for any other charset. If that is unknown, encoding is nil.
	NonUTF8  bool
	encoding encoding.Encoding
}

var (
	charsetParameter = regexp.MustCompile(`(?i);\s*charset\s*=[ \t"']*([^;]*?)[ \t"']*(?:;|$)`)
	xmlDeclaration   = regexp.MustCompile(`^<\?xml\s[^>]*\bencoding\s*=\s*["']([\w.:-]+)`)
)

// CharsetOf returns the charset in the Content-Type, or else the charset in the declaration of an XML body. These rules
// must match those of the http provider, which this package cannot import.
func CharsetOf(contentType, body string) Charset {
	declared := charsetParameter.FindStringSubmatch(contentType)
	if declared == nil && strings.Contains(strings.ToLower(contentType), "xml") {
		declared = xmlDeclaration.FindStringSubmatch(body)
	}
	if declared == nil || slices.Contains([]string{"", "utf-8", "utf8"}, strings.ToLower(declared[1])) {
		return Charset{}
	}
	known, _ := ianaindex.IANA.Encoding(declared[1])
	if known == nil {
		known, _ = htmlindex.Get(declared[1])
	}
	return Charset{NonUTF8: true, encoding: known}
}

// Encode encodes text. It fails if the charset is UTF-8, is unknown, or lacks one of the characters.
func (c Charset) Encode(text string) (string, bool) {
	if c.encoding == nil {
		return "", false
	}
	bytes, err := c.encoding.NewEncoder().String(text)
	return bytes, err == nil
}

// Decode returns the text that the http provider would encode as exactly these bytes, or false if there is none.
func (c Charset) Decode(bytes string) (string, bool) {
	if !c.NonUTF8 {
		return bytes, utf8.ValidString(bytes)
	}
	if c.encoding == nil {
		return bytes, IsASCII(bytes)
	}
	text, err := c.encoding.NewDecoder().String(bytes)
	reencoded, _ := c.Encode(text)
	return text, err == nil && reencoded == bytes && ast.IsNormalized(text)
}

// Alters reports whether these bytes would be sent differently if they were written as text.
func (c Charset) Alters(bytes string) bool {
	text, ok := c.Decode(bytes)
	return !ok || text != bytes
}

// IsASCII reports whether s has only ASCII characters.
func IsASCII(s string) bool { return utf8.ValidString(s) && utf8.RuneCountInString(s) == len(s) }

// PartHeader holds the headers of one part of a multipart form.
type PartHeader struct {
	Name, Filename, ContentType string
	// NoFileChosen means that the filename is present but empty, as browsers send an unused file input.
	NoFileChosen bool
	// Extra holds the other headers that affect the content.
	Extra Pairs
}

// ParsePartHeader reads the headers of p.
func ParsePartHeader(p *multipart.Part) PartHeader {
	// p.FileName would drop the directory from the name.
	_, disposition, _ := mime.ParseMediaType(p.Header.Get("Content-Disposition"))
	filename, hasFilename := disposition["filename"]
	head := PartHeader{Name: disposition["name"], Filename: filename, ContentType: p.Header.Get("Content-Type")}
	head.NoFileChosen = hasFilename && filename == ""
	for _, name := range slices.Sorted(maps.Keys(p.Header)) {
		value := p.Header.Get(name)
		isIdentity := slices.Contains([]string{"binary", "8bit", "7bit"}, strings.ToLower(value))
		changesNothing := name == "Content-Transfer-Encoding" && isIdentity
		if !changesNothing && !slices.Contains([]string{"Content-Disposition", "Content-Type", "Content-Length"}, name) {
			head.Extra.Add(name, value)
		}
	}
	return head
}

var quotePartName = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A", `\`, `\\`).Replace

// Format returns the headers as a browser writes them, including the empty line that ends them.
func (h PartHeader) Format() string {
	lines := `Content-Disposition: form-data; name="` + quotePartName(h.Name) + `"`
	if h.Filename != "" || h.NoFileChosen {
		lines += `; filename="` + quotePartName(h.Filename) + `"`
	}
	if h.HasContentType() {
		lines += "\r\nContent-Type: " + h.ContentType
	}
	for _, other := range h.Extra {
		lines += "\r\n" + other.Name + ": " + other.Value
	}
	return lines + "\r\n\r\n"
}

// HasContentType reports whether the part has a Content-Type that is valid in a header.
func (h PartHeader) HasContentType() bool {
	return h.ContentType != "" && httpguts.ValidHeaderFieldValue(h.ContentType)
}

// BaseName returns the last element of an upload's path, which may be from Unix or Windows.
func BaseName(file string) string { return file[strings.LastIndexAny(file, `/\`)+1:] }
