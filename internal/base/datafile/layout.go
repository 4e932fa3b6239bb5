package datafile

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// separators are those that are found without being told; the first is the default.
const separators = ",;\t|"

// The layout is found from headRows rows, not counting empty ones, or those that start within headBytes.
const (
	headRows  = 50
	headBytes = 1 << 20
)

// layout is one way to read the head of a file.
type layout struct {
	separator rune
	// header is the line of the columns' names.
	header int
	// columns counts the names, and fitting the rows under them that have a value for each, and no more.
	columns, fitting, rows int
	// rival is another line that could be the header, or 0.
	rival int
	// mayBeOneColumn says that nothing but the separator tells the header from a value under the file's first line.
	mayBeOneColumn bool
	// first is the line of the file's first row.
	first int
}

// Excel reads, and other programs therefore write, a first line such as "sep=;".
var separatorLine = regexp.MustCompile(`^"?(?i:sep)=([^"\n])"?[,;\t ]*\n`)

// candidates returns the separators that a file may have, and the line from which to look at it.
func (f Format) candidates(text []byte) (candidates string, start int) {
	candidates, start = separators, max(f.headerLine, 1)
	if m := separatorLine.FindSubmatch(text); m != nil {
		candidates, start = string(m[1]), max(start, 2)
	}
	if f.separator != 0 {
		candidates = string(f.separator)
	}
	return candidates, start
}

// split is the head of a file by one separator.
type split struct {
	separator rune
	rows      sample
}

// splits returns at least one. It leaves out a separator that is only ever inside brackets, unless it is the last.
func (f Format) splits(text []byte, line int, candidates string) (splits []split) {
	for _, separator := range candidates {
		rows := head(text, line, separator, f.footerRows)
		if !rows.cutsBrackets() || len(splits) == 0 && strings.HasSuffix(candidates, string(separator)) {
			splits = append(splits, split{separator, rows})
		}
	}
	return splits
}

// findLayout takes the separator that makes a table of the file's head from the earliest line on.
func (t *Table) findLayout(text []byte) (layout, error) {
	candidates, start := t.format.candidates(text)
	text = fromLine(text, start)
	if line, _, _ := bytes.Cut(text, []byte("\n")); t.format.headerLine > 0 && len(bytes.Trim(line, candidates+" ")) == 0 {
		return layout{}, t.errorf(start, "header_line names this line, but there is nothing on it")
	}
	var layouts []layout
	for _, s := range t.format.splits(text, start, candidates) {
		layouts = append(layouts, s.rows.layout(s.separator, t.format.headerLine == 0))
	}
	slices.SortStableFunc(layouts, compareLayouts)
	best := layouts[0]
	// A separator that was named is not in doubt.
	best.mayBeOneColumn = best.mayBeOneColumn && len(candidates) > 1
	if len(layouts) > 1 && best.isTable() && layouts[1].isTable() && layouts[1].header == best.header {
		return best, t.errorf(best.header, "both %q and %q could separate the columns; set separator", best.separator, layouts[1].separator)
	}
	if best.rival > 0 {
		first, second := min(best.header, best.rival), max(best.header, best.rival)
		return best, t.errorf(first, "this could be the header, or a title above a header on line %d; set header_line = %d or %d", second, first, second)
	}
	return best, nil
}

func (l layout) isTable() bool { return l.columns > 1 && l.fitting == l.rows }

// compareLayouts puts first the one to read by, which, if none is a table, is the one whose error helps most.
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

// sample is the head of a file, without its empty rows.
type sample []Row

// head does not check quotes, since a title may have any.
func head(text []byte, line int, separator rune, footerRows int) (rows sample) {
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

// cutsBrackets reports whether the separator occurs, and in each row first does so
// inside brackets, as in "Mozilla/5.0 (X11; Linux)" or a JSON object.
func (s sample) cutsBrackets() bool {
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

func (s sample) layout(separator rune, mayHaveTitle bool) layout {
	if len(s) == 0 {
		return layout{separator: separator, header: 1}
	}
	l := s.from(0)
	if mayHaveTitle {
		l = s.underTitle(l)
	}
	l.separator, l.first = separator, s[0].Line
	return l
}

// from returns the layout that has its header in that row.
func (s sample) from(header int) layout {
	l := layout{header: s[header].Line, columns: len(filled(s[header].Cells)), rows: len(s) - header - 1}
	for _, row := range s[header+1:] {
		if len(row.Cells) >= l.columns && len(filled(row.Cells)) <= l.columns {
			l.fitting++
		}
	}
	return l
}

// underTitle looks for a header below the first row. plain is the layout that has it in the first.
func (s sample) underTitle(plain layout) layout {
	if plain.fitting == plain.rows {
		// A title as wide as the table shows only by what comes under it.
		if len(s) > 3 && s.isNames(1) && s.headsFigures(1) && (s.apart(1) && !s.apart(2) || !s.isNames(0)) {
			plain.rival = s[1].Line
		}
		return plain
	}
	for i := 1; i < len(s)-1; i++ {
		l := s.from(i)
		if l.columns < 2 || l.fitting*2 <= l.rows || !s.isNames(i) {
			continue
		}
		underWideRow := slices.ContainsFunc(s[:i], func(row Row) bool { return len(filled(row.Cells)) >= l.columns })
		if underWideRow && (!s.apart(i) || !s.headsFigures(i)) {
			break
		}
		if !s.apart(i) && !s.headsFigures(i) && !s.hasPlainTitle(i) {
			l.rival = plain.header
		}
		l.mayBeOneColumn = len(s[0].Cells) == 1 && !s.isSurelyHeader(i)
		return l
	}
	return plain
}

// isSurelyHeader reports whether a row under a line without separators shows that it is not a value.
func (s sample) isSurelyHeader(i int) bool {
	if s.apart(i) && !s.apart(i+1) || strings.HasPrefix(s[i-1].Cells[0], "#") || len(s) > i+2 && s.headsValues(i) {
		return true
	}
	usual := usualNames(s[i].Cells)
	return usual*2 > len(filled(s[i].Cells)) && usual > usualNames(s[i+1].Cells) && !isUsualName(s[0].Cells[0])
}

// apart reports whether there is an empty line above a row.
func (s sample) apart(i int) bool {
	return s[i].Line > s[i-1].Line+1+strings.Count(strings.Join(s[i-1].Cells, ""), "\n")
}

// hasPlainTitle reports whether the rows above one are each a single text, and it reads
// as a list of names. "Smith, John" under "name" is no more likely a header than a value.
func (s sample) hasPlainTitle(i int) bool {
	return !slices.ContainsFunc(s[:i], func(row Row) bool { return len(filled(row.Cells)) > 1 }) &&
		(len(s[0].Cells) > 1 || strings.ContainsAny(strings.TrimSpace(s[0].Cells[0]), " #") || !slices.ContainsFunc(s[i].Cells, isProse))
}

// isProse reports whether a cell starts with a capital, or has other characters than a name in a program may have.
func isProse(cell string) bool { return !plainName.MatchString(strings.TrimSpace(cell)) }

var (
	plainName = regexp.MustCompile(`^([a-z_][\w.-]*|[A-Z_]+)?$`)
	figure    = regexp.MustCompile(`^\s*[-+]?\d[\d\s.,:/'+TZAPM-]*$`)
	// identifier matches an email address, a URL or a UUID.
	identifier = regexp.MustCompile(`^\s*(\S+@\S+\.\w+|\w+://\S+|[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12})\s*$`)
)

// isNames reports whether a row has nothing that is surely a value or a label.
func (s sample) isNames(i int) bool {
	return !slices.ContainsFunc(s[i].Cells, func(cell string) bool {
		return figure.MatchString(cell) || strings.Contains(cell, "://") || strings.HasSuffix(cell, ":") || strings.Index(cell, "@") > 0
	})
}

// headsFigures reports whether a row has a word above a column of numbers or times.
func (s sample) headsFigures(i int) bool { return s.heads(i, figure.MatchString) }

// headsValues also counts a column of addresses or UUIDs.
func (s sample) headsValues(i int) bool {
	return s.headsFigures(i) || s.heads(i, identifier.MatchString)
}

func (s sample) heads(i int, isValue func(cell string) bool) bool {
	for column, name := range s[i].Cells {
		if !isGap(name) && !isValue(name) && s[i+1:].all(column, isValue) {
			return true
		}
	}
	return false
}

// all reports whether every row has a cell in a column, and each passes a test.
func (s sample) all(column int, test func(cell string) bool) bool {
	return !slices.ContainsFunc(s, func(row Row) bool { return column >= len(row.Cells) || !test(row.Cells[column]) })
}
