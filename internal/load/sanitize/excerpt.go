package sanitize

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize/english"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
)

// Reports and notices are passed around, so they show of a reply only the figures that a condition read.

const (
	// maxWordLen has room for a status such as "unavailable".
	maxWordLen = 12
	// maxIDLen has room for a UUID with a prefix.
	maxIDLen = 64
	// maxElements is where a list is cut.
	maxElements = 20
)

// TextFilter reports whether a string that a condition read may be shown.
type TextFilter func(string) bool

var TextFilters = map[program.Origin]TextFilter{program.PartOfReply: isID, program.WholeReply: IsFigure}

// IsFigure accepts a number, as Prometheus gives one, and a short word.
func IsFigure(text string) bool {
	_, notNumber := strconv.ParseFloat(text, 64)
	isWord := len(text) <= maxWordLen && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) })
	return notNumber == nil || isWord
}

// isID accepts any short text that is not a document.
func isID(text string) bool {
	return len(text) <= maxIDLen && !strings.ContainsAny(text, "{<\n")
}

// Excerpt returns, as JSON text, the parts of a value that the paths lead to. Numbers, bools and
// nulls are shown as they are. Any other part that is not shown is described by its kind and size.
func Excerpt(v value.Value, paths []program.Path, shows TextFilter) string {
	whole := slices.ContainsFunc(paths, func(p program.Path) bool { return len(p) == 0 })
	switch {
	case v.IsArray() && len(paths) > 0:
		return "[" + strings.Join(excerptsOfElements(v, paths, shows), ",") + "]"
	case v.IsObject() && whole:
		return "{" + strings.Join(excerptsOfElements(v, paths, func(string) bool { return false }), ",") + "}"
	case v.IsObject() && len(paths) > 0:
		return "{" + strings.Join(excerptsOfElements(v, paths, shows), ",") + "}"
	case v.IsArray():
		return fmt.Sprintf(`"(a list of %d)"`, v.Len())
	case v.IsObject():
		return `"(an object)"`
	case v.Kind() != value.KindString:
		return v.String()
	}
	text, _ := v.AsString()
	if whole && shows(text) {
		return v.String()
	}
	return `"` + DescribeText(text) + `"`
}

// WithoutDocuments describes each text in a value that is longer than an id, as a target's page or body is.
func WithoutDocuments(v value.Value) value.Value {
	if !v.IsArray() && !v.IsObject() {
		if text, _ := v.AsString(); v.Kind() == value.KindString && !isID(text) {
			return value.String(DescribeText(text))
		}
		return v
	}
	var parts []string
	for key, element := range v.Elements() {
		part := WithoutDocuments(element).String()
		if v.IsObject() {
			part = key.String() + ":" + part
		}
		parts = append(parts, part)
	}
	if v.IsArray() {
		return value.Parse("[" + strings.Join(parts, ",") + "]")
	}
	return value.Parse("{" + strings.Join(parts, ",") + "}")
}

func DescribeText(text string) string {
	return "(text of " + english.Plural(len(text), "byte", "") + ")"
}

// excerptsOfElements leaves out the fields of an object that no path leads into.
func excerptsOfElements(v value.Value, paths []program.Path, shows TextFilter) (parts []string) {
	for key, element := range v.Elements() {
		name, _ := key.AsString()
		var inner []program.Path
		for _, path := range paths {
			if rest, leads := path.Descend(name); leads {
				inner = append(inner, rest)
			}
		}
		switch {
		case len(parts) == maxElements:
			return parts
		case v.IsArray():
			parts = append(parts, Excerpt(element, inner, shows))
		case len(inner) > 0:
			parts = append(parts, key.String()+":"+Excerpt(element, inner, shows))
		}
	}
	return parts
}
