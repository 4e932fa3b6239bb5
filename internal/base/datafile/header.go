package datafile

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
)

// columnWords are what the names of columns commonly are, or end in.
var columnWords = wordSet(`id uuid guid key code sku number no name username firstname lastname surname first last
	user userid login account customer email mail phone password pass pwd secret token pin role team group company
	address street city town state country region zip zipcode postcode lat lon lng latitude longitude
	date time timestamp value count amount price quantity qty credit balance age type status category
	url path method host term query keyword product item title description note comment`)

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// lastWord finds it in "Order ID", "order_id" and "orderId".
var lastWord = regexp.MustCompile(`(?:[A-Z]?[a-z]+|[A-Z]+)$`)

// isUsualName reports whether a cell is a common name for a column.
func isUsualName(cell string) bool {
	cell = strings.TrimSpace(cell)
	if len(cell) > 40 || strings.ContainsAny(cell, "0123456789@/.") {
		return false
	}
	return columnWords[NormalizeName(cell)] || columnWords[strings.ToLower(lastWord.FindString(cell))]
}

func usualNames(cells []string) (n int) {
	for _, cell := range cells {
		if isUsualName(cell) {
			n++
		}
	}
	return n
}

// head returns the first rows.
func (t *Table) head() sample { return t.Rows[:min(len(t.Rows), headRows)] }

func oneColumnDoubt(l layout) *Ambiguity {
	return &Ambiguity{l.first, fmt.Sprintf("this could be the header of one column whose values hold %q, or a title above a header on line %d; set header_line = %d or %[2]d",
		l.separator, l.header, l.first)}
}

// titleRows is how many rows a title that is as wide as the table is looked for in.
const titleRows = 10

// headerDoubt looks for signs that the row taken for the header is not it, or
// not all of it. confirmed says that it has names which the configuration lists.
func (t *Table) headerDoubt(confirmed bool) *Ambiguity {
	s, line := slices.Concat(sample{t.Header}, t.head()), t.Header.Line
	if len(s) > 2 && s.isUnits(1) {
		return &Ambiguity{s[1].Line, fmt.Sprintf("this looks like a row of units or a second row of the header; remove it, or, if it is data, set header_line = %d", line)}
	}
	if confirmed {
		return nil
	}
	for i := 1; i < min(len(s)-1, titleRows); i++ {
		if s.outranksFirst(i) {
			return &Ambiguity{line, fmt.Sprintf("this could be the header, or a title above a header on line %d; set header_line = %d or %[1]d", s[i].Line, line)}
		}
	}
	if len(s) > 1 && s.startsWithValues() {
		return &Ambiguity{line, fmt.Sprintf("this looks like data, and not like the names of columns; list the names in columns, or, if it is the header, set header_line = %d", line)}
	}
	return nil
}

// outranksFirst reports whether a row looks at least as much like the header as the first does.
func (s sample) outranksFirst(i int) bool {
	cells, first := s[i].Cells, s[0].Cells
	if !s.isNames(i) || slices.ContainsFunc(cells, isBlank) {
		return false
	}
	usual, usualInFirst := usualNames(cells), usualNames(first)
	mayBeTitle := slices.ContainsFunc(first, isProse) || !s.isNames(0)
	headsValues := len(s) > i+2 && s.headsValues(i)
	switch {
	case usual > 0 && usual >= usualInFirst && headsValues:
		return true
	case usual > usualInFirst && usual > usualNames(s[i+1].Cells):
		return usual == len(cells) && len(cells) > 1 || mayBeTitle && (usual*2 > len(cells) || !s.isNames(0))
	case i > 1 || usualInFirst > 0 || !mayBeTitle:
		return false
	}
	return headsValues || s[0].readsAsTitle() || s.apart(i) && !s.apart(i+1)
}

var titleWords = regexp.MustCompile(`(?i)\w \b(report|export)\b|\b(report|export|exported|generated|created) (of|for|from|on|by)\b|\b(19|20)\d\d\b`)

// readsAsTitle reports whether a row is a label and its text, or has a year or words such as "Sales report".
func (r Row) readsAsTitle() bool {
	isLabel := strings.HasSuffix(r.Cells[0], ":") && !strings.HasSuffix(r.Cells[len(r.Cells)-1], ":")
	return isLabel || slices.ContainsFunc(r.Cells, titleWords.MatchString)
}

var year = regexp.MustCompile(`^(19|20)\d\d$`)

// startsWithValues reports whether the first row has an address above addresses, or a figure above figures.
// A table with a column for each year or size has those too, but not in its first column or with a usual name.
func (s sample) startsWithValues() bool {
	unnamed := usualNames(s[0].Cells) == 0
	for column, cell := range s[0].Cells {
		if s.all(column, identifier.MatchString) || s.all(column, figure.MatchString) && !year.MatchString(cell) && (column == 0 || unnamed) {
			return true
		}
	}
	return false
}

var bracketed = regexp.MustCompile(`^\s*(\(.*\)|\[.*\])\s*$`)

// isUnits reports whether a row has a word above figures, and otherwise only such words, blanks and text in brackets.
// Words without brackets count only if the row lacks a first cell, which all the others have.
func (s sample) isUnits(i int) bool {
	below, found := s[i+1:], false
	isFilled := func(cell string) bool { return !isBlank(cell) }
	unkeyed := slices.IndexFunc(s[i].Cells, isFilled) > 0 && below.all(0, isFilled)
	for column, cell := range s[i].Cells {
		overFigures := below.all(column, figure.MatchString) && !figure.MatchString(cell) && !isGap(cell)
		isUnit := bracketed.MatchString(cell) || unkeyed && overFigures
		if isFilled(cell) && !isUnit {
			return false
		}
		found = found || overFigures
	}
	return found
}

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
