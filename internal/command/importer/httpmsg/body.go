package httpmsg

import (
	"maps"
	"mime"
	"mime/multipart"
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

const (
	FormType      = "application/x-www-form-urlencoded"
	JSONType      = "application/json"
	MultipartType = "multipart/form-data"
)

// MediaType is a Content-Type in lower case, without its parameters.
func MediaType(contentType string) string {
	kind, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

const GzipSignature = "\x1f\x8b"

// hasControls says whether s has control characters that text does not.
func HasControls(s string) bool {
	return strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\r' && r != '\n' })
}

// Charset is the one that is declared for a body, and in which http_request sends text. The zero value is UTF-8.
type Charset struct {
	// NonUTF8 says that it is not UTF-8. Its encoding is nil if it is unknown.
	NonUTF8  bool
	encoding encoding.Encoding
}

var (
	charsetParameter = regexp.MustCompile(`(?i);\s*charset\s*=[ \t"']*([^;]*?)[ \t"']*(?:;|$)`)
	xmlDeclaration   = regexp.MustCompile(`^<\?xml\s[^>]*\bencoding\s*=\s*["']([\w.:-]+)`)
)

// CharsetOf follows http_request's rules: the Content-Type decides, or else the declaration of a body that is sent as XML.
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

// encode returns the bytes of a text in a foreign charset, if that has all of its characters.
func (c Charset) Encode(text string) (string, bool) {
	if c.encoding == nil {
		return "", false
	}
	bytes, err := c.encoding.NewEncoder().String(text)
	return bytes, err == nil
}

func (c Charset) EncodeOrKeep(text string) string {
	if bytes, ok := c.Encode(text); ok {
		return bytes
	}
	return text
}

// decode returns the text that is sent as exactly these bytes, if there is one.
func (c Charset) Decode(bytes string) (string, bool) {
	if !c.NonUTF8 {
		return bytes, utf8.ValidString(bytes)
	}
	if c.encoding == nil {
		return bytes, IsASCII(bytes)
	}
	text, err := c.encoding.NewDecoder().String(bytes)
	again, _ := c.Encode(text)
	return text, err == nil && again == bytes && ast.IsNormalized(text)
}

// Alters says whether these bytes, written as text, would be sent as others.
func (c Charset) Alters(bytes string) bool {
	text, ok := c.Decode(bytes)
	return !ok || text != bytes
}

func IsASCII(s string) bool { return utf8.ValidString(s) && utf8.RuneCountInString(s) == len(s) }

// PartHeader is what the headers of a part of a multipart form say.
type PartHeader struct {
	Name, Filename, ContentType string
	// noFileChosen says that the filename is there and empty, as browsers send a file input that was left alone.
	NoFileChosen bool
	// Extra are the remaining headers that bear on the content.
	Extra []Pair
}

func ParsePartHeader(p *multipart.Part) PartHeader {
	// The part's own FileName would drop the folder of an upload.
	_, disposition, _ := mime.ParseMediaType(p.Header.Get("Content-Disposition"))
	filename, hasFilename := disposition["filename"]
	head := PartHeader{Name: disposition["name"], Filename: filename, ContentType: p.Header.Get("Content-Type"), NoFileChosen: hasFilename && filename == ""}
	for _, name := range slices.Sorted(maps.Keys(p.Header)) {
		value := p.Header.Get(name)
		changesNothing := name == "Content-Transfer-Encoding" && slices.Contains([]string{"binary", "8bit", "7bit"}, strings.ToLower(value))
		if !changesNothing && !slices.Contains([]string{"Content-Disposition", "Content-Type", "Content-Length"}, name) {
			head.Extra = append(head.Extra, Pair{name, value})
		}
	}
	return head
}

var quotePartName = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A", `\`, `\\`).Replace

// Format returns the part's headers as a browser writes them, with the empty line after them.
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

func (h PartHeader) HasContentType() bool {
	return h.ContentType != "" && httpguts.ValidHeaderFieldValue(h.ContentType)
}

func BaseName(file string) string { return file[strings.LastIndexAny(file, `/\`)+1:] }
