package datafile

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// separators are those that can be detected. The first is the default.
const separators = ",;\t|"

// The head of a file, from which its layout is detected, is headRows non-empty rows that start within headBytes.
const (
	headRows  = 50
	headBytes = 1 << 20
)

const (
	headerOrTitle = "this could be the header, or a title above a header on line %d; set header_line = %d or %[1]d"
	twoSeparators = "both %q and %q could separate the columns; set separator"
)

// layout is one candidate reading of a file's head: a separator and the line of the header.
type layout struct {
	separator rune
	// header is the line of the column names.
	header int
	// columns counts the names, rows the rows below them, and fitting those rows with exactly that many values.
	columns, fitting, rows int
	// otherHeader is another line that could be the header, or 0.
	otherHeader int
	// mayBeOneColumn is set if the header could also be a value in a single column, named by the file's first line.
	mayBeOneColumn bool
	// firstLine is the line of the file's first row.
	firstLine int
}

// Excel reads, and other programs therefore write, a first line such as "sep=;".
var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([^"\n])"?[,;\t ]*\n`)

// separatorCandidates returns the separators that a file may have, and the first line to read.
func (f Format) separatorCandidates(text []byte) (candidates string, start int) {
	candidates, start = separators, max(f.headerLine, 1)
	if m := separatorLine.FindSubmatch(text); m != nil {
		candidates, start = string(m[1]), max(start, 2)
	}
	if f.separator != 0 {
		candidates = string(f.separator)
	}
	return candidates, start
}

// parsedHead is the head of a file, parsed with one candidate separator.
type parsedHead struct {
	separator rune
	rows      rowList
}

// parseHeads parses the head of a text with each candidate separator. It skips a separator that occurs only inside
// brackets, unless that would leave none. line is the line of the file on which text starts.
func (f Format) parseHeads(text []byte, line int, candidates string) (parses []parsedHead) {
	for _, separator := range candidates {
		rows := readHead(text, line, separator, f.footerRows)
		if !rows.splitsInsideBrackets() || len(parses) == 0 && strings.HasSuffix(candidates, string(separator)) {
			parses = append(parses, parsedHead{separator, rows})
		}
	}
	return parses
}

// findLayout chooses the separator that gives a table with the earliest header.
func (t *Table) findLayout(text []byte) (layout, error) {
	candidates, start := t.format.separatorCandidates(text)
	text = fromLine(text, start)
	line, _, _ := bytes.Cut(text, []byte("\n"))
	if t.format.headerLine > 0 && len(bytes.Trim(line, candidates+" ")) == 0 {
		return layout{}, t.errorf(start, "header_line names this line, but there is nothing on it")
	}
	var layouts []layout
	for _, s := range t.format.parseHeads(text, start, candidates) {
		layouts = append(layouts, s.rows.detectLayout(s.separator, t.format.headerLine == 0))
	}
	slices.SortStableFunc(layouts, compareLayouts)
	best := layouts[0]
	// A separator that the user or the file named is not ambiguous.
	best.mayBeOneColumn = best.mayBeOneColumn && len(candidates) > 1
	if len(layouts) > 1 && best.isTable() && layouts[1].isTable() && layouts[1].header == best.header {
		return best, t.errorf(best.header, twoSeparators, best.separator, layouts[1].separator)
	}
	if best.otherHeader > 0 {
		first, second := min(best.header, best.otherHeader), max(best.header, best.otherHeader)
		return best, t.errorf(first, headerOrTitle, second, first)
	}
	return best, nil
}

func (l layout) isTable() bool { return l.columns > 1 && l.fitting == l.rows }

// compareLayouts sorts the best layout first. If no layout fits every row, the first gives the most helpful error.
func compareLayouts(a, b layout) int {
	if a.isTable() && b.isTable() {
		return cmp.Compare(a.header, b.header)
	}
	rank := func(l layout) []int {
		switch {
		case l.isTable():
			return []int{2}
		case l.columns > 1:
			return []int{1, l.fitting, l.columns}
		}
		return []int{0, -strings.IndexRune(separators, l.separator)}
	}
	return slices.Compare(rank(b), rank(a))
}

// rowList is some non-empty rows of a file, usually the first. Its methods guess which row is the header.
type rowList []Row

// readHead returns the first rows of a text. It does not check quotes, since a title may have stray ones.
func readHead(text []byte, line int, separator rune, footerRows int) (rows rowList) {
	r := newRowReader(text, line, separator)
	if !unicode.IsSpace(separator) {
		r.csv.TrimLeadingSpace = true
	}
	for len(rows)-footerRows < headRows && (len(rows) == 0 || r.csv.InputOffset() < headBytes) {
		row, err := r.next()
		if err != nil {
			return rows[:max(len(rows)-footerRows, min(len(rows), 1))]
		}
		rows = append(rows, row)
	}
	return rows[:min(len(rows), headRows)]
}

// splitsInsideBrackets reports whether the separator occurs, and in every such row first occurs inside brackets, as in
// "Mozilla/5.0 (X11; Linux)" or a JSON object.
func (s rowList) splitsInsideBrackets() bool {
	found := false
	for _, row := range s {
		if len(row.Cells) == 1 {
			continue
		}
		depth := 0
		for _, pair := range []string{"()", "[]", "{}"} {
			depth += strings.Count(row.Cells[0], pair[:1]) - strings.Count(row.Cells[0], pair[1:])
		}
		if depth <= 0 || !strings.ContainsAny(strings.Join(row.Cells[1:], ""), ")]}") {
			return false
		}
		found = true
	}
	return found
}

func (s rowList) detectLayout(separator rune, mayHaveTitle bool) layout {
	if len(s) == 0 {
		return layout{separator: separator, header: 1}
	}
	l := s.layoutWithHeader(0)
	if mayHaveTitle {
		l = s.layoutBelowTitle(l)
	}
	l.separator, l.firstLine = separator, s[0].Line
	return l
}

func (s rowList) layoutWithHeader(header int) layout {
	l := layout{header: s[header].Line, columns: len(trimBlankTail(s[header].Cells)), rows: len(s) - header - 1}
	for _, row := range s[header+1:] {
		if row.fits(l.columns) {
			l.fitting++
		}
	}
	return l
}

// layoutBelowTitle looks for a header below the first row. If there is none it returns plain, the layout without title.
func (s rowList) layoutBelowTitle(plain layout) layout {
	if plain.fitting == plain.rows {
		// A title as wide as the table can be recognised only by the rows below it.
		if len(s) > 3 && s.couldBeHeader(1) && s.isAboveNumbers(1) && (s.startsBlock(1) || !s.couldBeHeader(0)) {
			plain.otherHeader = s[1].Line
		}
		return plain
	}
	for i := 1; i < len(s)-1; i++ {
		l := s.layoutWithHeader(i)
		if l.columns < 2 || l.fitting*2 <= l.rows || !s.couldBeHeader(i) {
			continue
		}
		underWideRow := slices.ContainsFunc(s[:i], func(row Row) bool { return len(trimBlankTail(row.Cells)) >= l.columns })
		if underWideRow && (!s.followsBlankLine(i) || !s.isAboveNumbers(i)) {
			break
		}
		if !s.followsBlankLine(i) && !s.isAboveNumbers(i) && !s.hasPlainTitle(i) {
			l.otherHeader = plain.header
		}
		l.mayBeOneColumn = len(s[0].Cells) == 1 && !s.isSurelyHeader(i)
		return l
	}
	return plain
}

// isSurelyHeader reports whether row i, below a line without separators, is clearly a header and not a value.
func (s rowList) isSurelyHeader(i int) bool {
	if s.startsBlock(i) || strings.HasPrefix(s[i-1].Cells[0], "#") || len(s) > i+2 && s.isAboveValues(i) {
		return true
	}
	common := countCommonNames(s[i].Cells)
	return common*2 > len(trimBlankTail(s[i].Cells)) && common > countCommonNames(s[i+1].Cells) &&
		!isCommonName(s[0].Cells[0])
}

// followsBlankLine reports whether there is an empty line above row i.
func (s rowList) followsBlankLine(i int) bool {
	return s[i].Line > s[i-1].Line+1+strings.Count(strings.Join(s[i-1].Cells, ""), "\n")
}

// startsBlock reports whether row i has an empty line above it and none below it.
func (s rowList) startsBlock(i int) bool { return s.followsBlankLine(i) && !s.followsBlankLine(i+1) }

// hasPlainTitle reports whether the rows above row i are single cells that are clearly a title. If the first could be a
// column name, row i must have no prose: "Smith, John" under "name" may well be a value.
func (s rowList) hasPlainTitle(i int) bool {
	firstIsTitle := len(s[0].Cells) > 1 || strings.ContainsAny(strings.TrimSpace(s[0].Cells[0]), " #")
	return !slices.ContainsFunc(s[:i], func(row Row) bool { return len(trimBlankTail(row.Cells)) > 1 }) &&
		(firstIsTitle || !slices.ContainsFunc(s[i].Cells, isProse))
}

// isProse reports whether a cell is unlike a variable name: it is capitalised, or has spaces or punctuation.
func isProse(cell string) bool { return !plainName.MatchString(strings.TrimSpace(cell)) }

var (
	plainName    = regexp.MustCompile(`^([a-z_][\w.-]*|[A-Z_]+)?$`)
	numberOrTime = regexp.MustCompile(`^\s*[-+]?\d[\d\s.,:/'+TZAPM-]*$`)
	// identifier matches an email address, a URL or a UUID.
	identifier = regexp.MustCompile(`^\s*(\S+@\S+\.\w+|\w+://\S+|(?i:[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}))\s*$`)
)

// couldBeHeader reports whether row i has no number, time, URL, email address or "Label:".
func (s rowList) couldBeHeader(i int) bool {
	return !slices.ContainsFunc(s[i].Cells, func(cell string) bool {
		return numberOrTime.MatchString(cell) || strings.Contains(cell, "://") ||
			strings.HasSuffix(cell, ":") || strings.Index(cell, "@") > 0
	})
}

// isAboveNumbers reports whether row i has a word above a column of numbers or times.
func (s rowList) isAboveNumbers(i int) bool { return s.isAbove(i, numberOrTime.MatchString) }

// isAboveValues is isAboveNumbers that also accepts a column of email addresses, URLs or UUIDs.
func (s rowList) isAboveValues(i int) bool {
	return s.isAboveNumbers(i) || s.isAbove(i, identifier.MatchString)
}

func (s rowList) isAbove(i int, isValue func(cell string) bool) bool {
	for column, name := range s[i].Cells {
		if !isMissing(name) && !isValue(name) && s[i+1:].allInColumn(column, isValue) {
			return true
		}
	}
	return false
}

func (s rowList) allInColumn(column int, test func(cell string) bool) bool {
	return !slices.ContainsFunc(s, func(row Row) bool { return column >= len(row.Cells) || !test(row.Cells[column]) })
}
