package datafile

import (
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

// matchingDateOrders returns the orders under which a cell is valid, or all of them for a cell that is never valid.
func matchingDateOrders(cell string, orders []string) (matching []string) {
	parsed, err := interpretTimestamp(cell, orders)
	if err != nil {
		return orders
	}
	for _, r := range parsed {
		matching = append(matching, r.order)
	}
	return matching
}

// instantsInZone returns the instants at which a zone's clocks show wall: 0 in a skipped hour, 2 in a repeated one.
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

// notations holds the pattern of a number for each decimal mark. The submatches are the sign, the whole part, the
// fraction and the exponent. Digits may be grouped in threes, or as in India.
var notations = map[rune]*regexp.Regexp{'.': notation(`\.`, `,`), ',': notation(`,`, `\.`)}

func notation(decimal, group string) *regexp.Regexp {
	group = `[` + group + ` '’\x{A0}\x{202F}\x{2009}]`
	whole := `\d*|[1-9]\d{0,2}(?:` + group + `\d{3})+|[1-9]\d?(?:` + group + `\d\d)+` + group + `\d{3}`
	return regexp.MustCompile(`^([-+]?)(` + whole + `)(?:` + decimal + `(\d+))?([eE][-+]?\d{1,3})?$`)
}

func isDigit(r rune) bool { return r >= '0' && r <= '9' }

func allDigits(text string) bool { return text != "" && strings.TrimLeftFunc(text, isDigit) == "" }

// maxNumberBytes is more than any number or time needs.
const maxNumberBytes = 400

// normalizeNumber rewrites a number in the form 1234.5, keeping every digit. It returns "" for any other text.
func normalizeNumber(cell string, decimal rune) string {
	cell = strings.TrimSpace(cell)
	if len(cell) > maxNumberBytes {
		return ""
	} else if allDigits(cell) {
		return cell
	}
	m := notations[decimal].FindStringSubmatch(cell)
	if m == nil || m[2]+m[3] == "" {
		return ""
	}
	whole := strings.Join(strings.FieldsFunc(m[2], func(r rune) bool { return !isDigit(r) }), "")
	return m[1] + whole + strings.TrimSuffix("."+m[3], ".") + m[4]
}

func couldBeNumber(cell string) bool {
	return normalizeNumber(cell, '.') != "" || normalizeNumber(cell, ',') != ""
}

// decimalMark returns a column's decimal mark: from the settings, or else from the first value that is unambiguous.
func (t *Table) decimalMark(column int) (rune, error) {
	if t.format.decimal != 0 {
		return t.format.decimal, nil
	}
	var ambiguous error
	for _, row := range t.Rows {
		cell := row.Cells[column]
		switch point, comma := normalizeNumber(cell, '.'), normalizeNumber(cell, ','); {
		case point == comma:
		case comma == "":
			return '.', nil
		case point == "":
			return ',', nil
		// In a comma-separated file, 1.234 is always a fraction.
		case ambiguous == nil && (t.format.separator != ',' || strings.Contains(cell, ",")):
			ambiguous = t.errorf(row.Line,
				`%q could be %s or %s; set decimal = "." for the first, or decimal = "," for the second`, cell, point, comma)
		}
	}
	return '.', ambiguous
}

// parseNumber returns a cell as normalizeNumber does, or "" if the value is missing.
func (t *Table) parseNumber(row Row, column int, decimal rune) (string, error) {
	cell := row.Cells[column]
	if plain := normalizeNumber(cell, decimal); plain != "" || isMissing(cell) {
		return plain, nil
	}
	if couldBeNumber(cell) {
		return "", t.errorf(row.Line, "%q is not a number with the decimal mark %q, which column %q has; "+
			"write all its values alike, or set decimal", cell, decimal, t.Header.Cells[column])
	}
	return "", t.errorf(row.Line,
		"%.40q, in column %q, is not a number such as 1234.5, with no unit", cell, t.Header.Cells[column])
}

// Numbers returns a column's values in the form 1234.5, with "" for each missing value.
func (t *Table) Numbers(column int) ([]string, error) {
	decimal, err := t.decimalMark(column)
	numbers := make([]string, len(t.Rows))
	for i := 0; i < len(numbers) && err == nil; i++ {
		numbers[i], err = t.parseNumber(t.Rows[i], column, decimal)
	}
	return numbers, err
}
