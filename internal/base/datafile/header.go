package datafile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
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
