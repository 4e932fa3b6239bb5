// Package ident splits the names of fields, headers and operations into words, and normalises them.
package ident

import (
	"cmp"
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// Snake converts text to snake_case, dropping everything but ASCII letters and digits.
func Snake(text string) string {
	name := make([]byte, 0, len(text)+4)
	for word := range strings.FieldsFuncSeq(text, IsSeparator) {
		for i, c := range []byte(word) {
			if len(name) > 0 && (i == 0 || isUpper(c) && !isUpper(word[i-1])) {
				name = append(name, '_')
			}
			name = append(name, c)
		}
	}
	return strings.ToLower(string(name))
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }

// IsSeparator reports whether r is anything but an ASCII letter or digit.
func IsSeparator(r rune) bool {
	return (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}

// FoldedWords splits a name of any script into lower-case words without accents.
func FoldedWords(name string) []string {
	var b strings.Builder
	previous := ' '
	for _, r := range norm.NFKD.String(name) {
		if unicode.IsMark(r) {
			continue
		}
		if unicode.IsUpper(r) && unicode.IsLower(previous) {
			b.WriteByte(' ')
		}
		b.WriteRune(cmp.Or(strokedLetters[unicode.ToLower(r)], unicode.ToLower(r)))
		previous = r
	}
	return strings.FieldsFunc(b.String(), func(r rune) bool { return !unicode.IsLetter(r) })
}

// strokedLetters maps the letters that Unicode does not decompose into a base letter and an accent.
var strokedLetters = map[rune]rune{'ł': 'l', 'ø': 'o', 'đ': 'd', 'ı': 'i'}

var idName = regexp.MustCompile(`^(?:(.*)_)?(?:ids?|uuid|guid|number|no|ref|code|slug|sku)$`)

// IDNoun returns "order" for "order_id", and whether name is that of an id. It takes snake case.
func IDNoun(name string) (string, bool) {
	if m := idName.FindStringSubmatch(name); m != nil {
		return Singular(m[1]), true
	}
	return Singular(name), false
}

// Singular returns the last word of a name without its plural ending, so that "orders" and "order" compare equal.
func Singular(name string) string {
	name = Snake(name)
	name = name[strings.LastIndexByte(name, '_')+1:]
	if stem, ok := strings.CutSuffix(name, "ies"); ok {
		return stem + "y"
	} else if strings.HasSuffix(name, "sses") || strings.HasSuffix(name, "xes") || strings.HasSuffix(name, "ches") {
		return name[:len(name)-2]
	} else if strings.HasSuffix(name, "ss") {
		return name
	}
	return strings.TrimSuffix(name, "s")
}
