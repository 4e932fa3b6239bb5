package datafile

import (
	"slices"
	"strings"
	"unicode"

	"github.com/simload/simload/internal/base/suggest"
)

// NormalizeName returns what the spellings of a column's name share: "User ID", "user_id" and "userId" are one name.
func NormalizeName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// Column returns the index of the column of that name, or else of the only one that is another spelling of it.
func (t *Table) Column(name string) (int, error) {
	names, folded := t.Header.Cells, NormalizeName(name)
	if i := slices.Index(names, name); i >= 0 {
		return i, nil
	}
	matches := func(other string) bool { return NormalizeName(other) == folded }
	i := slices.IndexFunc(names, matches)
	if i < 0 && t.format.noHeader {
		return 0, t.errorf(t.Header.Line, "%q is not among the names in columns, which are %q", name, names)
	}
	if i < 0 {
		// The columns are not listed: in a file with no header, they are a row, which may hold secrets.
		hint := strings.TrimSuffix("."+suggest.DidYouMean(name, names), ".")
		return 0, t.errorf(t.Header.Line, "there is no column %q; if the names are on another line, set header_line; "+
			"if the file has none, set header_line = 0 and list all %d in columns%s", name, len(names), hint)
	}
	if j := slices.IndexFunc(names[i+1:], matches); j >= 0 {
		return 0, t.errorf(t.Header.Line, "%q could be column %q or %q; spell it as the file does", name, names[i], names[i+1+j])
	}
	return i, nil
}

// has reports whether a cell is a name, in any spelling.
func (r Row) has(name string) bool {
	folded := NormalizeName(name)
	return slices.ContainsFunc(r.Cells, func(cell string) bool { return NormalizeName(cell) == folded })
}

var gaps = []string{"", "null", "undefined", "nan", "none", "na", "n/a", "#n/a"}

// isGap reports whether a cell stands for no value.
func isGap(cell string) bool {
	cell = strings.TrimSpace(cell)
	return slices.ContainsFunc(gaps, func(gap string) bool { return len(gap) == len(cell) && strings.EqualFold(gap, cell) })
}
