package datafile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Times returns a column as times, with the zero time for each gap. Those that
// have no zone, and are given none, are in UTC.
func (t *Table) Times(column int) ([]time.Time, error) {
	stamps, err := t.stamps(column)
	times := make([]time.Time, len(stamps))
	for i, s := range stamps {
		times[i] = s.at
	}
	return times, err
}

func (s Timestamp) isGap() bool { return s.at.IsZero() }

// stamps reads a column. Either all of its times have a zone, or none has.
func (t *Table) stamps(column int) ([]Timestamp, error) {
	order, err := t.dateOrder(column)
	if err != nil {
		return nil, err
	}
	stamps, first := make([]Timestamp, len(t.Rows)), -1
	for i, row := range t.Rows {
		cell := row.Cells[column]
		if isGap(cell) {
			continue
		}
		readings, err := readStamp(cell, []string{order})
		if err != nil {
			return nil, t.badTime(row, column, order, err)
		}
		if stamps[i] = readings[0].Timestamp; first < 0 {
			first = i
		}
		if stamps[i].zoned != stamps[first].zoned {
			return nil, t.errorf(row.Line, "only one of %q and line %d's %q says which zone it is in; write all times alike", cell, t.Rows[first].Line, t.Rows[first].Cells[column])
		}
	}
	if first >= 0 && !stamps[first].zoned && t.format.zone != nil {
		err = t.localise(stamps)
	}
	return stamps, err
}

func (t *Table) badTime(row Row, column int, order string, err error) error {
	if _, other := readStamp(row.Cells[column], []string{dayFirst, monthFirst, yearFirst}); other == nil && errors.Is(err, errNoSuchTime) {
		return t.errorf(row.Line, "%w in the order %q; write all dates alike, or set date_order", err, order)
	}
	return t.errorf(row.Line, "in the time column, %q: %w", t.Header.Cells[column], err)
}

// dateOrder returns a column's: the one set, else the one that fits all its dates.
func (t *Table) dateOrder(column int) (string, error) {
	if t.format.dateOrder != "" {
		return t.format.dateOrder, nil
	}
	var orders []string
	for _, row := range t.Rows {
		if cell := row.Cells[column]; len(orders) == 1 {
			return orders[0], nil
		} else if !isGap(cell) && !showsOrder(cell) {
			if orders == nil {
				orders = ordersOf(cell)
			}
			orders = fitting(cell, orders)
		}
	}
	if orders == nil {
		return dayFirst, nil
	}
	for _, row := range t.Rows {
		if readings, err := readStamp(row.Cells[column], orders); err == nil {
			if a, b, differ := disagreement(readings); differ {
				return "", t.errorf(row.Line, "%q could be %s or %s, and no other row tells; set date_order = %q for the first, or %q for the second",
					row.Cells[column], a.at.Format("2 January 2006"), b.at.Format("2 January 2006"), a.order, b.order)
			}
		}
	}
	return orders[0], nil
}

// showsOrder reports whether a time starts with its year, or is a number.
func showsOrder(cell string) bool { return len(cell) >= 4 && allDigits(cell[:4]) }

// fitting leaves the orders as they are for a cell that none fits, which is reported later.
func fitting(cell string, orders []string) (left []string) {
	readings, err := readStamp(cell, orders)
	if err != nil {
		return orders
	}
	for _, r := range readings {
		left = append(left, r.order)
	}
	return left
}

// inZone returns when the clocks of a zone show a time: never, once, or, as they go back, twice.
func inZone(wall time.Time, zone *time.Location) (instants []time.Time) {
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		offset := Timestamp{at: wall.Add(near).In(zone)}.offset()
		if at := wall.Add(-offset).In(zone); (Timestamp{at: at}).offset() == offset && !slices.ContainsFunc(instants, at.Equal) {
			instants = append(instants, at)
		}
	}
	return instants
}

// localise puts times in the zone that is set. Those of an hour that comes twice
// are told apart by their place in the file, which must then be in order of time.
func (t *Table) localise(stamps []Timestamp) error {
	var rows []int
	for i, s := range stamps {
		if !s.isGap() {
			rows = append(rows, i)
		}
	}
	if stamps[rows[0]].at.After(stamps[rows[len(rows)-1]].at) {
		slices.Reverse(rows)
	}
	var previous time.Time
	var twice error
	inOrder := true
	for _, i := range rows {
		instants := inZone(stamps[i].at, t.format.zone)
		if len(instants) == 0 {
			return t.errorf(t.Rows[i].Line, "the clocks of %s skip %s; check timezone", t.format.zone, stamps[i])
		}
		at := instants[0]
		if len(instants) > 1 && twice == nil {
			twice = t.errorf(t.Rows[i].Line, "the clocks of %s show %s twice, and the rows are not in an order that tells which this is; give the times their offsets", t.format.zone, stamps[i])
		}
		if !at.After(previous) {
			at = instants[len(instants)-1]
		}
		stamps[i], previous, inOrder = Timestamp{at, true}, at, inOrder && !at.Before(previous)
	}
	if inOrder {
		return nil
	}
	return twice
}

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
