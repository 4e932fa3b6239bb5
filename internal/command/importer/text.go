package importer

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	formType      = "application/x-www-form-urlencoded"
	jsonType      = "application/json"
	multipartType = "multipart/form-data"
)

// mediaType is a Content-Type in lower case, without its parameters.
func mediaType(contentType string) string {
	kind, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(kind))
}

// decodeText follows a byte-order mark, and drops it. It also drops Markdown's fence from around text that was copied with it.
func decodeText(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	opening, _, _ := bytes.Cut(data, []byte("\n"))
	inside, closed := bytes.CutSuffix(bytes.TrimSpace(data), []byte("\n```"))
	if closed && bytes.HasPrefix(opening, []byte("```")) {
		data = inside[len(opening):] // with the line break, so that lines keep their numbers
	}
	return data, err
}

func lineOf(fault *json.SyntaxError, data []byte) int {
	return 1 + bytes.Count(data[:min(int(fault.Offset), len(data))], []byte("\n"))
}

// firstLineWith returns the number of the first line that matches, or 0.
func firstLineWith(data []byte, matches func(line []byte) bool) int {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if matches(line) {
			return number
		}
	}
	return 0
}

// percentDecoded lets a bare "%" stand, as in a name that nobody escaped.
func percentDecoded(s string) string {
	if decoded, err := url.PathUnescape(s); err == nil {
		return decoded
	}
	return s
}

// snake spells text in lower-case ASCII words, joined by underscores.
func snake(text string) string {
	name := make([]byte, 0, len(text)+4)
	for word := range strings.FieldsFuncSeq(text, notInWord) {
		for i, c := range []byte(word) {
			if len(name) > 0 && (i == 0 || isCapital(c) && !isCapital(word[i-1])) {
				name = append(name, '_')
			}
			name = append(name, c)
		}
	}
	return strings.ToLower(string(name))
}

func isCapital(c byte) bool { return 'A' <= c && c <= 'Z' }

func notInWord(r rune) bool {
	return (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

// listed joins the first few items of a list.
func listed(items []string) string {
	const most = 12
	if len(items) > most {
		return strings.Join(items[:most], ", ") + " and more"
	}
	return strings.Join(items, ", ")
}
