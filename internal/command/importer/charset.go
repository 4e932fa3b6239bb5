package importer

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
)

// charset is the one that is declared for a body, and in which http_request sends text. The zero value is UTF-8.
type charset struct {
	// foreign says that it is not UTF-8. Its encoding is nil if it is unknown.
	foreign  bool
	encoding encoding.Encoding
}

var (
	charsetParameter = regexp.MustCompile(`(?i);\s*charset\s*=[ \t"']*([^;]*?)[ \t"']*(?:;|$)`)
	xmlDeclaration   = regexp.MustCompile(`^<\?xml\s[^>]*\bencoding\s*=\s*["']([\w.:-]+)`)
)

// charsetOf follows http_request's rules: the Content-Type decides, or else the declaration of a body that is sent as XML.
func charsetOf(contentType, body string) charset {
	declared := charsetParameter.FindStringSubmatch(contentType)
	if declared == nil && strings.Contains(strings.ToLower(contentType), "xml") {
		declared = xmlDeclaration.FindStringSubmatch(body)
	}
	if declared == nil || slices.Contains([]string{"", "utf-8", "utf8"}, strings.ToLower(declared[1])) {
		return charset{}
	}
	known, _ := ianaindex.IANA.Encoding(declared[1])
	if known == nil {
		known, _ = htmlindex.Get(declared[1])
	}
	return charset{foreign: true, encoding: known}
}

// encode returns the bytes of a text in a foreign charset, if that has all of its characters.
func (c charset) encode(text string) (string, bool) {
	if c.encoding == nil {
		return "", false
	}
	bytes, err := c.encoding.NewEncoder().String(text)
	return bytes, err == nil
}

func (c charset) encodeOrKeep(text string) string {
	if bytes, ok := c.encode(text); ok {
		return bytes
	}
	return text
}

// decode returns the text that is sent as exactly these bytes, if there is one.
func (c charset) decode(bytes string) (string, bool) {
	if !c.foreign {
		return bytes, utf8.ValidString(bytes)
	}
	if c.encoding == nil {
		return bytes, isASCII(bytes)
	}
	text, err := c.encoding.NewDecoder().String(bytes)
	again, _ := c.encode(text)
	return text, err == nil && again == bytes && stable(text)
}

// changes says whether these bytes, written as text, would be sent as others.
func (c charset) changes(bytes string) bool {
	text, ok := c.decode(bytes)
	return !ok || text != bytes
}

func isASCII(s string) bool { return utf8.ValidString(s) && utf8.RuneCountInString(s) == len(s) }
