package datafile

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/tz"
)

// Times returns a column as times, with the zero time for each missing value. The default zone is UTC.
func (t *Table) Times(column int) ([]time.Time, error) {
	stamps, err := t.readTimestamps(column)
	times := make([]time.Time, len(stamps))
	for i, s := range stamps {
		times[i] = s.at
	}
	return times, err
}

func (s Timestamp) isMissing() bool { return s.at.IsZero() }

// readTimestamps parses a column. Either all of its times have a zone, or none has.
func (t *Table) readTimestamps(column int) ([]Timestamp, error) {
	order, err := t.dateOrder(column)
	if err != nil {
		return nil, err
	}
	stamps, first := make([]Timestamp, len(t.Rows)), -1
	for i, row := range t.Rows {
		cell := row.Cells[column]
		if isMissing(cell) {
			continue
		}
		parsed, err := interpretTimestamp(cell, []string{order})
		if err != nil {
			return nil, t.timeError(row, column, order, err)
		}
		stamps[i] = parsed[0].Timestamp
		if first < 0 {
			first = i
		}
		if stamps[i].zoned != stamps[first].zoned {
			return nil, t.errorf(row.Line, "only one of %q and line %d's %q says which zone it is in; write all times alike",
				cell, t.Rows[first].Line, t.Rows[first].Cells[column])
		}
	}
	if first >= 0 && !stamps[first].zoned && t.format.zone != nil {
		err = t.applyZone(stamps)
	}
	return stamps, err
}

func (t *Table) timeError(row Row, column int, order string, err error) error {
	_, anyOrderErr := interpretTimestamp(row.Cells[column], []string{dayFirst, monthFirst, yearFirst})
	if anyOrderErr == nil && errors.Is(err, errNoSuchTime) {
		return t.errorf(row.Line, "%w in the order %q; write all dates alike, or set date_order", err, order)
	}
	return t.errorf(row.Line, "in the time column, %q: %w", t.Header.Cells[column], err)
}

// dateOrder returns a column's order of day, month and year: from the settings, or else the one that fits all rows.
func (t *Table) dateOrder(column int) (string, error) {
	if t.format.dateOrder != "" {
		return t.format.dateOrder, nil
	}
	var orders []string
	for _, row := range t.Rows {
		if cell := row.Cells[column]; !isMissing(cell) && !hasUnambiguousOrder(cell) {
			if orders == nil {
				orders = possibleDateOrders(cell)
			}
			orders = matchingDateOrders(cell, orders)
		}
		if len(orders) == 1 {
			return orders[0], nil
		}
	}
	if orders == nil {
		return dayFirst, nil
	}
	for _, row := range t.Rows {
		if parsed, err := interpretTimestamp(row.Cells[column], orders); err == nil {
			if a, b, differ := findConflict(parsed); differ {
				return "", t.errorf(row.Line, "%q could be %s or %s, and no other row tells; "+
					"set date_order = %q for the first, or %q for the second",
					row.Cells[column], a.at.Format("2 January 2006"), b.at.Format("2 January 2006"), a.order, b.order)
			}
		}
	}
	return orders[0], nil
}

// hasUnambiguousOrder reports whether a time starts with its year, or is a number.
func hasUnambiguousOrder(cell string) bool { return len(cell) >= 4 && allDigits(cell[:4]) }

// matchingDateOrders returns the orders under which a cell is valid. If none is, it keeps all; the error comes later.
func matchingDateOrders(cell string, orders []string) (left []string) {
	parsed, err := interpretTimestamp(cell, orders)
	if err != nil {
		return orders
	}
	for _, r := range parsed {
		left = append(left, r.order)
	}
	return left
}

// instantsInZone returns the instants at which a zone has a wall time: one, or none or two at a change of offset.
func instantsInZone(wall time.Time, zone *time.Location) (instants []time.Time) {
	for _, near := range []time.Duration{-24 * time.Hour, 24 * time.Hour} {
		offset := tz.Offset(wall.Add(near).In(zone))
		if at := wall.Add(-offset).In(zone); tz.Offset(at) == offset && !slices.ContainsFunc(instants, at.Equal) {
			instants = append(instants, at)
		}
	}
	return instants
}

// applyZone converts wall times to the timezone setting. A time in a repeated hour is resolved by its position in the
// file, which must then be in order of time.
func (t *Table) applyZone(stamps []Timestamp) error {
	var rows []int
	for i, s := range stamps {
		if !s.isMissing() {
			rows = append(rows, i)
		}
	}
	if stamps[rows[0]].at.After(stamps[rows[len(rows)-1]].at) {
		slices.Reverse(rows)
	}
	var previous time.Time
	var repeatedErr error
	inOrder := true
	for _, i := range rows {
		instants := instantsInZone(stamps[i].at, t.format.zone)
		if len(instants) == 0 {
			return t.errorf(t.Rows[i].Line, "the clocks of %s skip %s; check timezone", t.format.zone, stamps[i])
		}
		at := instants[0]
		if len(instants) > 1 && repeatedErr == nil {
			repeatedErr = t.errorf(t.Rows[i].Line, "the clocks of %s show %s twice, and the rows are not in an order "+
				"that tells which this is; give the times their offsets", t.format.zone, stamps[i])
		}
		if !at.After(previous) {
			at = instants[len(instants)-1]
		}
		stamps[i] = Timestamp{at, true}
		inOrder = inOrder && !at.Before(previous)
		previous = at
	}
	if inOrder {
		return nil
	}
	return repeatedErr
}

// findTimeColumn returns the column of a series' times. If valueColumn is unknown too (-1), only a file of two columns
// is searched. If no column holds times it returns the first, so that parsing it gives the error.
func (t *Table) findTimeColumn(valueColumn int) int {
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
	return t.likelierTimeColumn(possible[0], possible[1])
}

// holdsTimes reports whether most of a column's first cells are times, so that one bad cell gets its own error.
func (t *Table) holdsTimes(column int) bool {
	balance := 0
	for _, row := range t.head() {
		if cell := row.Cells[column]; couldBeTime(cell) {
			balance++
		} else if !isMissing(cell) {
			balance--
		}
	}
	return balance > 0
}

// isDayCount reports whether a cell is a number too small for Unix time.
func isDayCount(cell string) bool {
	m := numericTime.FindStringSubmatch(strings.TrimSpace(cell))
	return m != nil && len(m[1]) <= 5
}

var timeName = regexp.MustCompile(`^(t|ts|at|msec|day|hour|minute)$|date|epoch|stamp|time$`)

// likelierTimeColumn chooses between two columns that both parse as times, as a count of 40000 does.
func (t *Table) likelierTimeColumn(first, second int) int {
	rows := t.head()
	isText := func(column int) bool {
		return !rows.all(column, func(cell string) bool { return isMissing(cell) || couldBeNumber(cell) })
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
		t.Ambiguity = ambiguityf(t.Header.Line,
			"columns %d and %d could both hold the times; set time to the name of the one that does", first+1, second+1)
	}
	return first
}

// isOrdered reports whether a column's numbers only rise, or only fall.
func (s rowList) isOrdered(column int) bool {
	numbers := make([]float64, len(s))
	for i, row := range s {
		numbers[i], _, _ = parseAmount(strings.ReplaceAll(row.Cells[column], ",", "."), '.')
	}
	differ := len(slices.Compact(slices.Clone(numbers))) == len(numbers)
	descending := slices.IsSortedFunc(numbers, func(a, b float64) int { return cmp.Compare(b, a) })
	return differ && (descending || slices.IsSorted(numbers))
}
