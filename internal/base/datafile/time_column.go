package datafile

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// findTimes returns the column of a series' times. valueColumn is -1 if it is not known either, and then only
// a file of two columns is searched. If none reads as times, it returns the first, whose error will say why.
func (t *Table) findTimes(valueColumn int) int {
	if valueColumn < 0 && len(t.Header.Cells) > 2 {
		return 0
	}
	var possible []int
	for column := range t.Header.Cells {
		if column != valueColumn && t.holdsTimes(column) {
			possible = append(possible, column)
		}
	}
	switch {
	case len(possible) == 0 && valueColumn == 0:
		return 1
	case len(possible) == 0:
		return 0
	case len(possible) == 1, valueColumn >= 0 && !t.head().all(possible[0], isDayCount):
		return possible[0]
	}
	return t.likelierTimes(possible[0], possible[1])
}

// holdsTimes goes by most of the first rows, so that one bad cell is reported as such.
func (t *Table) holdsTimes(column int) bool {
	balance := 0
	for _, row := range t.head() {
		if cell := row.Cells[column]; couldBeTime(cell) {
			balance++
		} else if !isGap(cell) {
			balance--
		}
	}
	return balance > 0
}

// isDayCount reports whether a cell is a number too small for Unix time.
func isDayCount(cell string) bool {
	m := count.FindStringSubmatch(strings.TrimSpace(cell))
	return m != nil && len(m[1]) <= 5
}

var timeName = regexp.MustCompile(`^(t|ts|at|msec|day|hour|minute)$|date|epoch|stamp|time$`)

// likelierTimes chooses between two columns that both read as times, as a count of 40000 does.
func (t *Table) likelierTimes(first, second int) int {
	rows := t.head()
	isText := func(column int) bool {
		return !rows.all(column, func(cell string) bool { return isGap(cell) || couldBeNumber(cell) })
	}
	isNamed := func(column int) bool { return timeName.MatchString(NormalizeName(t.Header.Cells[column])) }
	for _, sign := range []func(column int) bool{isText, isNamed, rows.isOrdered} {
		switch {
		case sign(first) && !sign(second):
			return first
		case sign(second) && !sign(first):
			return second
		}
	}
	if t.Ambiguity == nil && rows.all(first, isDayCount) {
		t.Ambiguity = &Ambiguity{t.Header.Line, fmt.Sprintf("columns %d and %d could both hold the times; set time to the name of the one that does", first+1, second+1)}
	}
	return first
}

// isOrdered reports whether a column's numbers only rise, or only fall.
func (s sample) isOrdered(column int) bool {
	numbers := make([]float64, len(s))
	for i, row := range s {
		numbers[i], _, _ = amount(strings.ReplaceAll(row.Cells[column], ",", "."), '.')
	}
	differ := len(slices.Compact(slices.Clone(numbers))) == len(numbers)
	return differ && (slices.IsSorted(numbers) || slices.IsSortedFunc(numbers, func(a, b float64) int { return cmp.Compare(b, a) }))
}
