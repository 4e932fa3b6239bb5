package datafile

import (
	"bytes"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
)

// lacksHeader reports whether the file's first row is data. Unless header_line says so, it is if the
// setting columns has a name for each of that row's cells, and the file does not have those names.
func (t *Table) lacksHeader(text []byte) bool {
	names := t.format.columns
	if t.format.noHeader || t.format.headerLine > 0 || len(names) == 0 {
		return t.format.noHeader
	}
	candidates, start := t.format.candidates(text)
	splits := t.format.splits(fromLine(text, start), start, candidates)
	for _, s := range splits {
		for i, row := range s.rows {
			lacksSome := slices.ContainsFunc(names, func(name string) bool { return !row.has(name) })
			if !lacksSome || i == 0 && slices.ContainsFunc(names, row.has) {
				return false
			}
		}
	}
	if len(names) == 1 {
		// Any file could be taken for a single column.
		return len(splits[0].rows) > 0 && !slices.ContainsFunc(splits, split.occurs)
	}
	rows := byFit(splits, len(names))[0].rows
	first := slices.IndexFunc(rows, func(row Row) bool { return row.fits(len(names)) })
	return first == 0 || first > 0 && !rows.isNames(first)
}

// occurs reports whether any row has the separator between two values.
func (s split) occurs() bool {
	return slices.ContainsFunc(s.rows, func(row Row) bool { return !row.fits(1) })
}

func (r Row) fits(width int) bool { return len(r.Cells) >= width && len(filled(r.Cells)) <= width }

// fit is how well a separator gives rows of a width: by whether it occurs in
// all of them, as it must not in a single column, and then by how many fit.
func (s split) fit(width int) []int {
	inAll, fitting := 1, 0
	for _, row := range s.rows {
		if len(row.Cells) == 1 {
			inAll = 0
		}
		if row.fits(width) {
			fitting++
		}
	}
	if width == 1 {
		return []int{inAll, fitting}
	}
	return []int{fitting, inAll}
}

// byFit sorts the best separator first.
func byFit(splits []split, width int) []split {
	slices.SortStableFunc(splits, func(a, b split) int { return slices.Compare(b.fit(width), a.fit(width)) })
	return splits
}

func (t *Table) readWithoutHeader(text []byte) error {
	names, declared := t.format.columns, t.format.noHeader
	candidates, start := t.format.candidates(text)
	if err := t.checkNames(start); err != nil {
		return err
	}
	text = fromLine(text, start)
	splits := byFit(t.format.splits(text, start, candidates), len(names))
	best := splits[0]
	if len(best.rows) == 0 {
		return t.errorf(1, "the file is empty")
	}
	t.format.separator, t.format.noHeader = best.separator, true
	t.Header = Row{best.rows[0].Line, slices.Clone(names)}
	if len(names) > 1 && len(splits) > 1 && splits[1].fit(len(names))[0] >= len(best.rows) {
		return t.errorf(t.Header.Line, "both %q and %q could separate the columns; set separator", best.separator, splits[1].separator)
	}
	if !declared {
		if err := t.checkFirstRows(best.rows); err != nil {
			return err
		}
	}
	return t.parse(text, start, paddingOfAll(text, best.separator))
}

// checkFirstRows refuses a title, and a header whose names are not those that were listed.
func (t *Table) checkFirstRows(s sample) error {
	const otherwise = "or, if it is data, set header_line = 0"
	if s.startsWithTitle() {
		return t.errorf(s[0].Line, "this looks like a title; remove it, %s", otherwise)
	}
	for i := 0; i < min(len(s), 2) && s.isNames(i); i++ {
		if s[i:].startsWithNames(t.format.columns) {
			return t.errorf(s[i].Line, "this looks like a header, but has none of the names in columns; list the file's own names there, %s", otherwise)
		}
	}
	return nil
}

// startsWithTitle reports whether the first row is a single text, set off or of several words, above full rows.
func (s sample) startsWithTitle() bool {
	if len(s) < 3 || len(filled(s[0].Cells)) > 1 {
		return false
	}
	isShort := func(row Row) bool { return len(filled(row.Cells)) == 1 }
	hasWords := strings.Contains(strings.TrimSpace(s[0].Cells[0]), " ")
	return s.apart(1) && !s.apart(2) || hasWords && !slices.ContainsFunc(s[1:], isShort)
}

func (t *Table) checkNames(line int) error {
	names := t.format.columns
	if len(names) == 0 {
		return t.errorf(line, `a file without a header needs columns, with a name for each, such as columns = ["user", "password"]`)
	}
	for i, name := range names {
		if isBlank(name) || slices.Contains(names[:i], name) {
			return t.errorf(line, "each name in columns must be different, and not empty; %q is not", name)
		}
	}
	return nil
}

// paddingOfAll takes spaces for layout if every separator at the head of a text has them.
func paddingOfAll(text []byte, separator rune) padding {
	text = text[:min(len(text), headBytes)]
	text = text[:max(bytes.LastIndexByte(text, '\n'), 0)]
	mark := string(separator)
	all := bytes.Count(text, []byte(mark))
	return padding{
		before: all > 0 && bytes.Count(text, []byte(" "+mark)) == all,
		after:  all > 0 && bytes.Count(text, []byte(mark+" ")) == all,
	}
}

// startsWithNames reports whether the first row, which has no figures, looks like a header and unlike the second.
func (s sample) startsWithNames(listed []string) bool {
	likeness := func(row Row) (n int) {
		for _, cell := range row.Cells {
			resembles := func(name string) bool {
				return strings.Contains(NormalizeName(cell), NormalizeName(name)) && len(name) > 2 || suggest.Resembles(cell, name)
			}
			if isUsualName(cell) || !strings.ContainsFunc(cell, isDigit) && slices.ContainsFunc(listed, resembles) {
				n++
			}
		}
		return n
	}
	first := likeness(s[0])
	if len(s) == 1 {
		return first == len(listed)
	}
	return s.headsValues(0) || first*2 > len(listed) && first > likeness(s[1])
}
