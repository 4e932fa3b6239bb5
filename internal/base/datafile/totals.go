package datafile

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// The words with which spreadsheets and people label a row that sums up the others.
var (
	totalWords = wordSet(`total totals subtotal sub-total sum overall all count summe gesamt gesamtsumme gesamtergebnis ergebnis
		insgesamt zwischensumme somme totaux totale totali totaal eindtotaal totalt totales suma soma summa razem celkem összesen
		yhteensä toplam итого всего 合計 総計 小計 合计 总计 總計 합계 총계`)
	meanWords = wordSet(`average avg mean mittelwert durchschnitt moyenne media média promedio`)
)

// footerReach is how many rows from the end a footer may start.
const footerReach = 5

// label is a cell that may name a row of totals.
type label struct {
	column int
	// bare says that no other word makes a name of it, as one does in "Total Recall".
	bare, mean bool
}

func readLabel(cell string) (l label, found bool) {
	if len(cell) > 40 {
		return l, false
	}
	text, _, colon := strings.Cut(strings.ToLower(cell), ":")
	text, _, _ = strings.Cut(text, "(")
	words := strings.Fields(strings.TrimPrefix(strings.TrimSpace(text), "grand "))
	for _, word := range words {
		l.mean = l.mean || meanWords[word]
		found = found || l.mean || totalWords[word]
	}
	l.bare = colon || len(words) == 1
	return l, found && len(words) <= 3
}

// labelOf looks at a row's first cell that is not blank, and in the footer at all of them.
func (t *Table) labelOf(i int) (l label, found bool) {
	for column, cell := range t.Rows[i].Cells {
		l, found = readLabel(cell)
		l.column = column
		if found || !isBlank(cell) && i < len(t.Rows)-footerReach {
			break
		}
	}
	return l, found
}

// totalsDoubt looks at the first row that has a label, and at the last rows. A label alone is not enough.
func (t *Table) totalsDoubt() *Ambiguity {
	if len(t.Rows) < 2 {
		return nil
	}
	for i := 0; i < len(t.Rows); i++ {
		l, labelled := t.labelOf(i)
		isTotals := labelled && t.isLabelledTotals(i, l) || !labelled && i == len(t.Rows)-1 && t.isUnlabelledTotals(i)
		switch {
		case isTotals && t.startsFooter(i):
			return &Ambiguity{t.Rows[i].Line, fmt.Sprintf("this looks like a row of totals; set footer_rows = %d to leave it out, or footer_rows = 0 if it is data", len(t.Rows)-i)}
		case isTotals:
			return &Ambiguity{t.Rows[i].Line, "this looks like a row of totals; remove such rows, or set footer_rows = 0 if they are data"}
		case labelled:
			i = max(i, len(t.Rows)-footerReach-1)
		}
	}
	return nil
}

// startsFooter reports whether only a few rows follow one, each with a label or at most one cell.
func (t *Table) startsFooter(i int) bool {
	for next := i + 1; next < len(t.Rows); next++ {
		_, labelled := t.labelOf(next)
		isNote := len(t.Header.Cells) > 1 && len(filled(t.Rows[next].Cells)) == 1
		if next >= i+footerReach || !labelled && !isNote {
			return false
		}
	}
	return i > 0
}

// evidence is how a row's cells differ from those of the rows that it may sum up.
type evidence struct {
	// sums counts the numbers that their column adds up to, and otherNumbers those that it does not.
	sums, otherNumbers int
	texts              int
	// odd lists the columns whose cell is of another kind than all the others: blank, a word among figures, or a count among words.
	odd []int
}

func (t *Table) evidenceOf(i int, mean bool) (e evidence) {
	others := sample(t.Rows[:i])
	if i == 0 {
		others = t.Rows[1:]
	}
	for column, cell := range t.Rows[i].Cells {
		var odd bool
		switch {
		case isGap(cell) || strings.TrimSpace(cell) == "-":
			odd = others.all(column, func(other string) bool { return !isGap(other) })
		case !couldBeAmount(cell):
			e.texts++
			odd = others.all(column, figure.MatchString)
		case others.addsUpTo(column, cell, mean):
			e.sums++
		default:
			e.otherNumbers++
			odd = strings.TrimSpace(cell) == strconv.Itoa(len(others)) && others.all(column, func(other string) bool { return !couldBeAmount(other) })
		}
		if odd {
			e.odd = append(e.odd, column)
		}
	}
	return e
}

func (t *Table) isLabelledTotals(i int, l label) bool {
	e, cells := t.evidenceOf(i, l.mean), t.Rows[i].Cells
	leads := len(filled(cells[:l.column])) == 0
	if e.sums > 0 && (leads || e.otherNumbers == 0) && (e.texts == 1 || len(t.Rows) > 2) {
		return true
	}
	isOdd := len(e.odd) > 0 || strings.Contains(cells[l.column], ":")
	return isOdd && l.bare && leads && e.texts == 1 && t.startsFooter(i)
}

// isUnlabelledTotals takes a sum beside a first cell that does not belong in its column.
func (t *Table) isUnlabelledTotals(i int) bool {
	if first := t.Rows[i].Cells[0]; i < 2 || !isBlank(first) && !figure.MatchString(t.Rows[0].Cells[0]) {
		return false
	}
	e := t.evidenceOf(i, false)
	return e.sums > 0 && e.texts <= 1 && slices.Contains(e.odd, 0)
}

// bareNumber takes a currency's sign or a percent sign off a cell.
func bareNumber(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return r == '%' || unicode.IsSpace(r) || unicode.Is(unicode.Sc, r) })
}

func couldBeAmount(cell string) bool { return couldBeNumber(bareNumber(cell)) }

// addsUpTo reports whether a total is the sum or the mean of a column, by either decimal mark.
func (s sample) addsUpTo(column int, total string, mean bool) bool {
	// 3 after 1 and 2 is a row's number.
	if len(s) == 2 && s[0].Cells[column]+s[1].Cells[column]+total == "123" {
		return false
	}
	for decimal := range notations {
		want, slack, isNumber := amount(total, decimal)
		sum, sumSlack, count := s.sum(column, decimal)
		if mean && count > 0 {
			sum, sumSlack = sum/float64(count), 0
			if slack == 0 {
				slack = 0.5
			}
		}
		if isNumber && count > 0 && want != 0 && math.Abs(sum-want) <= min(slack+sumSlack, math.Abs(want)/50)+math.Abs(want)*1e-9 {
			return true
		}
	}
	return false
}

// sum counts 0 values if one is not a number.
func (s sample) sum(column int, decimal rune) (sum, slack float64, count int) {
	for _, row := range s {
		if isGap(row.Cells[column]) {
			continue
		}
		v, rounding, isNumber := amount(row.Cells[column], decimal)
		if !isNumber {
			return 0, 0, 0
		}
		sum, slack, count = sum+v, slack+rounding, count+1
	}
	return sum, slack, count
}

// amount also returns by how much a number with a fraction may have been rounded.
func amount(cell string, decimal rune) (v, rounding float64, isNumber bool) {
	plain := plainNumber(bareNumber(cell), decimal)
	v, err := strconv.ParseFloat(plain, 64)
	if _, fraction, found := strings.Cut(plain, "."); found {
		rounding = math.Pow10(-len(fraction)) / 2
	}
	return v, rounding, err == nil
}
