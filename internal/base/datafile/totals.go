package datafile

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The words with which spreadsheets and people label a row that sums up the others.
var (
	totalWords = wordSet(`total totals subtotal sub-total sum overall all count summe gesamt gesamtsumme gesamtergebnis
		ergebnis insgesamt zwischensumme somme totaux totale totali totaal eindtotaal totalt totales suma soma summa razem
		celkem összesen yhteensä toplam итого всего 合計 総計 小計 合计 总计 總計 합계 총계`)
	meanWords = wordSet(`average avg mean mittelwert durchschnitt moyenne media média promedio`)
)

// maxFooterRows is how many rows from the end a footer may start.
const maxFooterRows = 5

// totalsLabel is a cell, such as "Total", that may mark a row of totals.
type totalsLabel struct {
	column int
	// standalone is set unless the word is part of a longer name, as in "Total Recall". mean is set for an average.
	standalone, mean bool
}

func parseLabel(cell string) (l totalsLabel, found bool) {
	if len(cell) > 40 {
		return l, false
	}
	text, _, hasColon := strings.Cut(strings.ToLower(cell), ":")
	text, _, _ = strings.Cut(text, "(")
	words := strings.Fields(strings.TrimPrefix(strings.TrimSpace(text), "grand "))
	for _, word := range words {
		l.mean = l.mean || meanWords[word]
		found = found || l.mean || totalWords[word]
	}
	l.standalone = hasColon || len(words) == 1
	return l, found && len(words) <= 3
}

// findLabel looks for a label in the first filled cell of row i or, near the end of the file, in any cell.
func (t *Table) findLabel(i int) (l totalsLabel, found bool) {
	for column, cell := range t.Rows[i].Cells {
		l, found = parseLabel(cell)
		l.column = column
		if found || !isBlank(cell) && i < len(t.Rows)-maxFooterRows {
			break
		}
	}
	return l, found
}

// totalsAmbiguity looks for a row of totals, in the first row with a totalsLabel and in the file's last rows. The row's
// other cells must support the label.
func (t *Table) totalsAmbiguity() *Ambiguity {
	if len(t.Rows) < 2 {
		return nil
	}
	for i := 0; i < len(t.Rows); i++ {
		l, labelled := t.findLabel(i)
		isTotals := labelled && t.isLabelledTotals(i, l) || !labelled && i == len(t.Rows)-1 && t.isUnlabelledTotals(i)
		switch {
		case isTotals && t.startsFooter(i):
			return ambiguityf(t.Rows[i].Line, "this looks like a row of totals; "+
				"set footer_rows = %d to leave it out, or footer_rows = 0 if it is data", len(t.Rows)-i)
		case isTotals:
			return ambiguityf(t.Rows[i].Line,
				"this looks like a row of totals; remove such rows, or set footer_rows = 0 if they are data")
		case labelled:
			i = max(i, len(t.Rows)-maxFooterRows-1)
		}
	}
	return nil
}

// startsFooter reports whether only a few rows follow row i, each with a label or a single cell.
func (t *Table) startsFooter(i int) bool {
	for next := i + 1; next < len(t.Rows); next++ {
		_, labelled := t.findLabel(next)
		isNote := len(t.Header.Cells) > 1 && len(trimBlankTail(t.Rows[next].Cells)) == 1
		if next >= i+maxFooterRows || !labelled && !isNote {
			return false
		}
	}
	return i > 0
}

// totalsEvidence compares a row's cells with those of the rows that it may sum up.
type totalsEvidence struct {
	// sums counts the numbers that equal their column's total, and otherNumbers those that do not.
	sums, otherNumbers int
	texts              int
	// outliers lists the columns whose cell is unlike all others: blank, a word among numbers, or a count among words.
	outliers []int
}

func (t *Table) gatherEvidence(i int, mean bool) (e totalsEvidence) {
	others := rowList(t.Rows[:i])
	if i == 0 {
		others = t.Rows[1:]
	}
	for column, cell := range t.Rows[i].Cells {
		var outlier bool
		switch {
		case isMissing(cell) || strings.TrimSpace(cell) == "-":
			outlier = others.allInColumn(column, func(other string) bool { return !isMissing(other) })
		case !couldBeAmount(cell):
			e.texts++
			outlier = others.allInColumn(column, numberOrTime.MatchString)
		case others.addsUpTo(column, cell, mean):
			e.sums++
		default:
			e.otherNumbers++
			outlier = strings.TrimSpace(cell) == strconv.Itoa(len(others)) &&
				others.allInColumn(column, func(other string) bool { return !couldBeAmount(other) })
		}
		if outlier {
			e.outliers = append(e.outliers, column)
		}
	}
	return e
}

func (t *Table) isLabelledTotals(i int, l totalsLabel) bool {
	e, cells := t.gatherEvidence(i, l.mean), t.Rows[i].Cells
	labelIsFirst := len(trimBlankTail(cells[:l.column])) == 0
	if e.sums > 0 && (labelIsFirst || e.otherNumbers == 0) && (e.texts == 1 || len(t.Rows) > 2) {
		return true
	}
	hasOutlier := len(e.outliers) > 0 || strings.Contains(cells[l.column], ":")
	return hasOutlier && l.standalone && labelIsFirst && e.texts == 1 && t.startsFooter(i)
}

// isUnlabelledTotals reports whether row i has a column's sum, and a first cell unlike the others in its column.
func (t *Table) isUnlabelledTotals(i int) bool {
	if first := t.Rows[i].Cells[0]; i < 2 || !isBlank(first) && !numberOrTime.MatchString(t.Rows[0].Cells[0]) {
		return false
	}
	e := t.gatherEvidence(i, false)
	return e.sums > 0 && e.texts <= 1 && slices.Contains(e.outliers, 0)
}

// trimUnitSigns removes currency and percent signs from both ends of a cell.
func trimUnitSigns(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return r == '%' || unicode.IsSpace(r) || unicode.Is(unicode.Sc, r) })
}

func couldBeAmount(cell string) bool { return couldBeNumber(trimUnitSigns(cell)) }

// addsUpTo reports whether total is a column's sum (with mean, its average), whichever decimal mark the file uses.
func (s rowList) addsUpTo(column int, total string, mean bool) bool {
	// 1, 2, 3 are row numbers, not a sum.
	if len(s) == 2 && s[0].Cells[column]+s[1].Cells[column]+total == "123" {
		return false
	}
	for decimal := range notations {
		want, tolerance, isNumber := parseAmount(total, decimal)
		sum, sumTolerance, count := s.sum(column, decimal)
		if mean && count > 0 {
			sum, sumTolerance, tolerance = sum/float64(count), 0, cmp.Or(tolerance, 0.5)
		}
		maxError := min(tolerance+sumTolerance, math.Abs(want)/50) + math.Abs(want)*1e-9
		if isNumber && count > 0 && want != 0 && math.Abs(sum-want) <= maxError {
			return true
		}
	}
	return false
}

// sum adds up a column and the rounding errors of its values. count is 0 if any value is not a number.
func (s rowList) sum(column int, decimal rune) (sum, tolerance float64, count int) {
	for _, row := range s {
		if isMissing(row.Cells[column]) {
			continue
		}
		v, rounding, isNumber := parseAmount(row.Cells[column], decimal)
		if !isNumber {
			return 0, 0, 0
		}
		sum, tolerance, count = sum+v, tolerance+rounding, count+1
	}
	return sum, tolerance, count
}

// parseAmount parses a number that may have a unit sign. rounding is half of its last decimal place, if any.
func parseAmount(cell string, decimal rune) (v, rounding float64, isNumber bool) {
	plain := normalizeNumber(trimUnitSigns(cell), decimal)
	v, err := strconv.ParseFloat(plain, 64)
	if _, fraction, found := strings.Cut(plain, "."); found {
		rounding = math.Pow10(-len(fraction)) / 2
	}
	return v, rounding, err == nil
}
