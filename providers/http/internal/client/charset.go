package client

import (
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// prologBytes is how much of an XML or HTML document is searched for a declaration of its charset.
const prologBytes = 1024

// charsetParameter returns the charset in a Content-Type. mime.ParseMediaType is not used because, unlike a browser, it
// rejects the whole header if any parameter is malformed.
func charsetParameter(contentType string) string {
	_, parameters, found := strings.Cut(contentType, ";")
	if !found {
		return ""
	}
	for parameter := range strings.SplitSeq(parameters, ";") {
		name, value, _ := strings.Cut(parameter, "=")
		if strings.EqualFold(strings.TrimSpace(name), "charset") {
			return strings.Trim(value, " \t\"'")
		}
	}
	return ""
}

var xmlDeclaration = regexp.MustCompile(`^<\?xml\s[^>]*\bencoding\s*=\s*["']([\w.:-]+)`)

// xmlCharset finds the charset in the declaration at the start of an XML document.
func xmlCharset(document string) string {
	if !strings.HasPrefix(document, "<?xml") {
		return ""
	}
	match := xmlDeclaration.FindStringSubmatch(document[:min(len(document), prologBytes)])
	if match == nil {
		return ""
	}
	return match[1]
}

func isUTF8(label string) bool {
	return strings.EqualFold(label, "utf-8") || strings.EqualFold(label, "utf8")
}

// decodeText converts a response's body to UTF-8. A byte order mark overrides any declared charset, and is dropped.
func decodeText(body, contentType string) string {
	label := charsetParameter(contentType)
	if (label == "" || isUTF8(label)) && utf8.ValidString(body) {
		return strings.TrimPrefix(body, "\uFEFF")
	}
	decoder := unicode.BOMOverride(detectCharset(body, contentType, label).NewDecoder())
	// A decoder replaces what it cannot read, and never fails.
	text, _, _ := transform.String(decoder, body)
	return text
}

// detectCharset takes the charset from the header's label, or else from the document, as a browser does.
func detectCharset(body, contentType, label string) encoding.Encoding {
	if e, err := htmlindex.Get(label); err == nil {
		return e
	}
	if utf8.ValidString(body) {
		return unicode.UTF8
	}
	if e, err := htmlindex.Get(xmlCharset(body)); err == nil {
		return e
	}
	if contentType != "" && !isText(contentType) {
		return unicode.UTF8
	}
	e, _, _ := charset.DetermineEncoding([]byte(body[:min(len(body), prologBytes)]), "")
	if e == encoding.Nop {
		// The start of the body looks like UTF-8, so only a few later bytes are invalid.
		return unicode.UTF8
	}
	return e
}

func isText(contentType string) bool {
	lower := strings.ToLower(contentType)
	return strings.HasPrefix(lower, "text/") || strings.HasPrefix(lower, "application/xhtml")
}

// encodeText converts text to the charset that label names. An empty label means UTF-8.
func encodeText(text, label string) (string, error) {
	if label == "" || isUTF8(label) {
		return text, nil
	}
	// IANA's names come first: to a browser, "ISO-8859-1" and "US-ASCII" mean Windows-1252.
	e, _ := ianaindex.IANA.Encoding(label)
	if e == nil {
		e, _ = htmlindex.Get(label)
	}
	if e == nil {
		if strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf }) {
			return "", fmt.Errorf(
				"is declared to be in %q, which is not a charset that simload knows; use body_file to send exact bytes", label)
		}
		return text, nil
	}
	encoded, err := e.NewEncoder().String(text)
	if err != nil {
		return "", fmt.Errorf("is declared to be in %s, and holds a character that %[1]s does not have; declare UTF-8", label)
	}
	return encoded, nil
}
