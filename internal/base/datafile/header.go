package datafile

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/suggest"
)

// columnWords are common column names, or common last words of them. A row that has some is likely the header.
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

// lastWord matches the last word of "Order ID", "order_id" or "orderId".
var lastWord = regexp.MustCompile(`(?:[A-Z]?[a-z]+|[A-Z]+)$`)

func isCommonName(cell string) bool {
	cell = strings.TrimSpace(cell)
	if len(cell) > 40 || strings.ContainsAny(cell, "0123456789@/.") {
		return false
	}
	return columnWords[NormalizeName(cell)] || columnWords[strings.ToLower(lastWord.FindString(cell))]
}

func countCommonNames(cells []string) (n int) {
	for _, cell := range cells {
		if isCommonName(cell) {
			n++
		}
	}
	return n
}

func (t *Table) firstRows() rowList { return t.Rows[:min(len(t.Rows), headRows)] }

// titleRows is how many rows are searched for the real header below a title that is as wide as the table.
const titleRows = 10

// headerAmbiguity looks for signs that t.Header is the wrong row, or that the header continues on the next row.
// confirmed says that t.Header contains a name from the `columns` setting.
func (t *Table) headerAmbiguity(confirmed bool) *Ambiguity {
	s, line := slices.Concat(rowList{t.Header}, t.firstRows()), t.Header.Line
	if len(s) > 2 && s.isUnitsRow(1) {
		return ambiguityf(s[1].Line, "this looks like a row of units or a second row of the header; "+
			"remove it, or, if it is data, set header_line = %d", line)
	}
	if confirmed {
		return nil
	}
	for i := 1; i < min(len(s)-1, titleRows); i++ {
		if s.isLikelierHeader(i) {
			return ambiguityf(line, headerOrTitle, s[i].Line, line)
		}
	}
	if len(s) > 1 && s.startsWithValues() {
		return ambiguityf(line, "this looks like data, and not like the names of columns; "+
			"list the names in columns, or, if it is the header, set header_line = %d", line)
	}
	return nil
}

// isLikelierHeader reports whether row i looks at least as much like the header as the first row does.
func (s rowList) isLikelierHeader(i int) bool {
	cells, first := s[i].Cells, s[0].Cells
	if !s.couldBeHeader(i) || slices.ContainsFunc(cells, isBlank) {
		return false
	}
	common, commonInFirst := countCommonNames(cells), countCommonNames(first)
	mayBeTitle := slices.ContainsFunc(first, isProse) || !s.couldBeHeader(0)
	aboveValues := len(s) > i+2 && s.isAboveValues(i)
	switch {
	case common > 0 && common >= commonInFirst && aboveValues:
		return true
	case common > commonInFirst && common > countCommonNames(s[i+1].Cells):
		return common == len(cells) && len(cells) > 1 || mayBeTitle && (common*2 > len(cells) || !s.couldBeHeader(0))
	case i > 1 || commonInFirst > 0 || !mayBeTitle:
		return false
	}
	return aboveValues || s[0].looksLikeTitle() || s.startsBlock(i)
}

var titleWords = regexp.MustCompile(`(?i)\w \b(report|export)\b|` +
	`\b(report|export|exported|generated|created) (of|for|from|on|by)\b|\b(19|20)\d\d\b`)

// looksLikeTitle reports whether a row is a "Label:" and its text, or has a year or words like "Sales report".
func (r Row) looksLikeTitle() bool {
	isLabel := strings.HasSuffix(r.Cells[0], ":") && !strings.HasSuffix(r.Cells[len(r.Cells)-1], ":")
	return isLabel || slices.ContainsFunc(r.Cells, titleWords.MatchString)
}

var year = regexp.MustCompile(`^(19|20)\d\d$`)

// startsWithValues reports whether the first row is data: some column has an email address, URL or UUID in every row,
// or a number in every row. Numbers count only in the first column or if the row has no common column name, since a
// header may have a column for each size.
func (s rowList) startsWithValues() bool {
	noCommonNames := countCommonNames(s[0].Cells) == 0
	for column, cell := range s[0].Cells {
		allNumbers := s.allInColumn(column, numberOrTime.MatchString) && !year.MatchString(cell)
		if s.allInColumn(column, identifier.MatchString) || allNumbers && (column == 0 || noCommonNames) {
			return true
		}
	}
	return false
}

var bracketed = regexp.MustCompile(`^\s*(\(.*\)|\[.*\])\s*$`)

// isUnitsRow reports whether row i gives units, such as "(ms)": it has text above a column of numbers, and all its
// filled cells are in brackets. Units without brackets count only if the first cell is blank in this row alone.
func (s rowList) isUnitsRow(i int) bool {
	below, found := s[i+1:], false
	isFilled := func(cell string) bool { return !isBlank(cell) }
	onlyBlankFirstCell := slices.IndexFunc(s[i].Cells, isFilled) > 0 && below.allInColumn(0, isFilled)
	for column, cell := range s[i].Cells {
		aboveNumbers := below.allInColumn(column, numberOrTime.MatchString) &&
			!numberOrTime.MatchString(cell) && !isMissing(cell)
		isUnit := bracketed.MatchString(cell) || onlyBlankFirstCell && aboveNumbers
		if isFilled(cell) && !isUnit {
			return false
		}
		found = found || aboveNumbers
	}
	return found
}

// lacksHeader reports whether the file's first row is data. Unless header_line decides, that is so if the `columns`
// setting has a name for each cell of that row, and the file does not contain those names.
func (t *Table) lacksHeader(text []byte) bool {
	names := t.format.columns
	if t.format.noHeader || t.format.headerLine > 0 || len(names) == 0 {
		return t.format.noHeader
	}
	candidates, start := t.format.separatorCandidates(text)
	parses := t.format.parseHeads(fromLine(text, start), start, candidates)
	for _, s := range parses {
		for i, row := range s.rows {
			lacksSome := slices.ContainsFunc(names, func(name string) bool { return !row.has(name) })
			if !lacksSome || i == 0 && slices.ContainsFunc(names, row.has) {
				return false
			}
		}
	}
	if len(names) == 1 {
		// Any file could be taken for a single column.
		return len(parses[0].rows) > 0 && !slices.ContainsFunc(parses, parsedHead.hasSeparator)
	}
	rows := sortByScore(parses, len(names))[0].rows
	first := slices.IndexFunc(rows, func(row Row) bool { return row.fits(len(names)) })
	return first == 0 || first > 0 && !rows.couldBeHeader(first)
}

// hasSeparator reports whether any row has the separator between two values.
func (s parsedHead) hasSeparator() bool {
	return slices.ContainsFunc(s.rows, func(row Row) bool { return !row.fits(1) })
}

func (r Row) fits(width int) bool {
	return len(r.Cells) >= width && len(trimBlankTail(r.Cells)) <= width
}

// score ranks a separator for a table of the given width. Scores are compared with slices.Compare: first by the number
// of rows that fit, then by whether every row has the separator. If width is 1, the criteria are swapped.
func (s parsedHead) score(width int) []int {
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

func sortByScore(parses []parsedHead, width int) []parsedHead {
	slices.SortStableFunc(parses, func(a, b parsedHead) int { return slices.Compare(b.score(width), a.score(width)) })
	return parses
}

func (t *Table) readWithoutHeader(text []byte) error {
	names, declared := t.format.columns, t.format.noHeader
	candidates, start := t.format.separatorCandidates(text)
	if err := t.checkNames(start); err != nil {
		return err
	}
	text = fromLine(text, start)
	parses := sortByScore(t.format.parseHeads(text, start, candidates), len(names))
	best := parses[0]
	if len(best.rows) == 0 {
		return t.errorf(1, "the file is empty")
	}
	t.format.separator, t.format.noHeader = best.separator, true
	t.Header = Row{best.rows[0].Line, slices.Clone(names)}
	if len(names) > 1 && len(parses) > 1 && parses[1].score(len(names))[0] >= len(best.rows) {
		return t.errorf(t.Header.Line, twoSeparators, best.separator, parses[1].separator)
	}
	if !declared {
		if err := t.checkFirstRows(best.rows); err != nil {
			return err
		}
	}
	return t.parse(text, start, detectPadding(text, best.separator))
}

// checkFirstRows rejects a title, or a header with other names, in a file that was assumed to have no header.
func (t *Table) checkFirstRows(s rowList) error {
	const otherwise = "or, if it is data, set header_line = 0"
	if s.startsWithTitle() {
		return t.errorf(s[0].Line, "this looks like a title; remove it, %s", otherwise)
	}
	for i := 0; i < min(len(s), 2) && s.couldBeHeader(i); i++ {
		if s[i:].startsWithNames(t.format.columns) {
			return t.errorf(s[i].Line, "this looks like a header, but has none of the names in columns; "+
				"list the file's own names there, %s", otherwise)
		}
	}
	return nil
}

// startsWithTitle reports whether the first row is a single cell that either has a blank line below it, or has several
// words and only wider rows below it.
func (s rowList) startsWithTitle() bool {
	if len(s) < 3 || len(trimBlankTail(s[0].Cells)) > 1 {
		return false
	}
	isShort := func(row Row) bool { return len(trimBlankTail(row.Cells)) == 1 }
	hasWords := strings.Contains(strings.TrimSpace(s[0].Cells[0]), " ")
	return s.startsBlock(1) || hasWords && !slices.ContainsFunc(s[1:], isShort)
}

func (t *Table) checkNames(line int) error {
	names := t.format.columns
	if len(names) == 0 {
		return t.errorf(line,
			`a file without a header needs columns, with a name for each, such as columns = ["user", "password"]`)
	}
	for i, name := range names {
		if isBlank(name) || slices.Contains(names[:i], name) {
			return t.errorf(line, "each name in columns must be different, and not empty; %q is not", name)
		}
	}
	return nil
}

// detectPadding treats spaces as padding if every separator in the first headBytes of text has them on that side.
func detectPadding(text []byte, separator rune) padding {
	text = text[:min(len(text), headBytes)]
	text = text[:max(bytes.LastIndexByte(text, '\n'), 0)]
	mark := string(separator)
	total := bytes.Count(text, []byte(mark))
	return padding{
		before: total > 0 && bytes.Count(text, []byte(" "+mark)) == total,
		after:  total > 0 && bytes.Count(text, []byte(mark+" ")) == total,
	}
}

// startsWithNames reports whether the first row looks like a header and the second does not. listed is `columns`.
func (s rowList) startsWithNames(listed []string) bool {
	countNames := func(row Row) (n int) {
		for _, cell := range row.Cells {
			resembles := func(name string) bool {
				return strings.Contains(NormalizeName(cell), NormalizeName(name)) && len(name) > 2 || suggest.Resembles(cell, name)
			}
			if isCommonName(cell) || !strings.ContainsFunc(cell, isDigit) && slices.ContainsFunc(listed, resembles) {
				n++
			}
		}
		return n
	}
	first := countNames(s[0])
	if len(s) == 1 {
		return first == len(listed)
	}
	return s.isAboveValues(0) || first*2 > len(listed) && first > countNames(s[1])
}
