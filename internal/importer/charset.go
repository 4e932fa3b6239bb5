package importer

import (
	"mime"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// charset is the one that a Content-Type declares, in which http_request sends text. The zero value is UTF-8.
type charset struct {
	// foreign says that it is not UTF-8. Its encoding is nil if it is unknown.
	foreign  bool
	encoding encoding.Encoding
}

func charsetOf(contentType string) charset {
	_, parameters, _ := mime.ParseMediaType(contentType) // one that does not parse declares nothing
	label := parameters["charset"]
	known, _ := htmlindex.Get(label)
	if label == "" || known == unicode.UTF8 {
		return charset{}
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

func isASCII(s string) bool { return utf8.ValidString(s) && utf8.RuneCountInString(s) == len(s) }
