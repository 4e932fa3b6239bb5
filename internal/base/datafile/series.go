package datafile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/tz"
)

// Sample is a recorded value at its time.
type Sample struct {
	At    time.Time
	Value float64
	Line  int
}

// Selection picks a series out of a table: a column of times, a column of values, and a window of time.
type Selection struct {
	// Time and Value name columns. If one is empty, that column is detected.
	Time, Value string
	// From and Until are inclusive bounds; nil leaves that side open.
	From, Until *Timestamp
}

// ErrEmptyWindow is wrapped by the error for a Selection whose bounds exclude every row.
var ErrEmptyWindow = errors.New("no rows in the window")

// Series returns the selected samples in order of time, skipping missing values. There are at least two, at different
// times, and their values are finite and not negative. It may set t.Ambiguity.
func (t *Table) Series(s Selection) ([]Sample, error) {
	timeColumn, valueColumn, err := t.seriesColumns(s)
	if err != nil {
		return nil, err
	}
	stamps, err := t.readTimestamps(timeColumn)
	if err != nil {
		return nil, t.withColumnHint(err, "time", timeColumn, couldBeTime)
	}
	from, until, err := t.resolveWindow(s, stamps)
	if err != nil {
		return nil, err
	}
	samples, err := t.readSamples(valueColumn, stamps, from, until)
	if err != nil {
		return nil, t.withColumnHint(err, "value", valueColumn, couldBeNumber)
	}
	if len(samples) == 0 {
		return nil, t.emptySeriesError(valueColumn, stamps, from, until)
	}
	return t.sortSamples(samples)
}

// withColumnHint adds a hint to err if even the column's first cell is invalid, since it is likely the wrong column.
func (t *Table) withColumnHint(err error, setting string, column int, fits func(cell string) bool) error {
	switch cell := t.Rows[0].Cells[column]; {
	case isMissing(cell) || fits(cell):
		return err
	case len(t.Header.Cells) > 2:
		return fmt.Errorf("%w. If another column has the %ss, set %s to its name", err, setting, setting)
	case !strings.ContainsFunc(cell, isDigit) && !t.format.noHeader:
		return fmt.Errorf("%w. If the names of the columns are below line %d, set header_line", err, t.Header.Line)
	}
	return err
}

func couldBeTime(cell string) bool {
	_, _, err := splitTimestamp(strings.TrimSpace(cell))
	return err == nil || scientificNotation.MatchString(cell)
}

func (t *Table) seriesColumns(s Selection) (timeColumn, valueColumn int, err error) {
	if len(t.Header.Cells) < 2 {
		return 0, 0, t.errorf(t.Header.Line, "a series needs a column of times and one of values, "+
			"but there is only %.40q; if there are more, set separator or header_line", t.Header.Cells[0])
	}
	columns := [2]int{-1, -1}
	for i, name := range []string{s.Time, s.Value} {
		if name != "" {
			if columns[i], err = t.Column(name); err != nil {
				return 0, 0, err
			}
		}
	}
	if len(t.Rows) == 0 {
		return 0, 0, t.errorf(t.Header.Line, "there are no rows under the header")
	}
	timeColumn, valueColumn = columns[0], columns[1]
	if timeColumn < 0 {
		timeColumn = t.findTimeColumn(valueColumn)
	}
	if valueColumn < 0 {
		valueColumn = 1
		if timeColumn == 1 {
			valueColumn = 0
		}
	}
	name := t.Header.Cells[timeColumn]
	switch _, parseErr := interpretTimestamp(name, possibleDateOrders(name)); {
	case parseErr == nil:
		names := `"time", "value"`
		if valueColumn < timeColumn {
			names = `"value", "time"`
		}
		err = t.errorf(t.Header.Line, "%q is a time, where the names of the columns should be; "+
			"name them with columns, such as columns = [%s]", name, names)
	case timeColumn == valueColumn:
		err = t.errorf(t.Header.Line, "column %q would be both the time and the value; name both", name)
	}
	return timeColumn, valueColumn, err
}

// resolveWindow returns a selection's bounds as times that can be compared with the rows' timestamps.
func (t *Table) resolveWindow(s Selection, stamps []Timestamp) (from, until time.Time, err error) {
	bounds := [2]time.Time{{}, time.Date(10000, 1, 3, 0, 0, 0, 0, time.UTC)}
	first := slices.IndexFunc(stamps, func(s Timestamp) bool { return !s.isMissing() })
	for i, bound := range []*Timestamp{s.From, s.Until} {
		switch {
		case bound == nil, first < 0:
		case !bound.zoned && t.format.zone != nil:
			instants := instantsInZone(bound.at, t.format.zone)
			if len(instants) != 1 {
				return from, until, fmt.Errorf("the clocks of %s change at the window's %s, "+
					"so it needs an offset, such as -05:00", t.format.zone, bound)
			}
			bounds[i] = instants[0]
		case bound.zoned == stamps[first].zoned:
			bounds[i] = bound.at
		case bound.zoned:
			return from, until, t.errorf(t.Rows[first].Line,
				"the times have no zone, but the window's %s has one; leave that out, or set timezone", bound)
		default:
			offset := tz.Offset(stamps[first].at)
			other := slices.IndexFunc(stamps, func(s Timestamp) bool { return !s.isMissing() && tz.Offset(s.at) != offset })
			if other >= 0 {
				return from, until, t.errorf(t.Rows[other].Line, "the offset from UTC changes here, "+
					"so the window's %s needs one too, such as -05:00 or Z; or set timezone", bound)
			}
			bounds[i] = bound.at.Add(-offset)
		}
	}
	return bounds[0], bounds[1], nil
}

func (s Timestamp) within(from, until time.Time) bool {
	return !s.isMissing() && !s.at.Before(from) && !s.at.After(until)
}

func (t *Table) readSamples(column int, stamps []Timestamp, from, until time.Time) (samples []Sample, err error) {
	decimal, err := t.decimalMark(column)
	if err != nil {
		return nil, err
	}
	samples = make([]Sample, 0, len(t.Rows))
	for i, row := range t.Rows {
		if stamps[i].isMissing() && !isMissing(row.Cells[column]) {
			return nil, t.errorf(row.Line, "this row has a value but no time")
		}
		if !stamps[i].within(from, until) || isMissing(row.Cells[column]) {
			continue
		}
		plain, err := t.parseNumber(row, column, decimal)
		if err != nil {
			return nil, err
		}
		v, err := strconv.ParseFloat(plain, 64)
		if err != nil || v < 0 {
			return nil, t.errorf(row.Line, "the value must be a finite number that is not negative, not %s", plain)
		}
		samples = append(samples, Sample{stamps[i].at, v, row.Line})
	}
	return samples, nil
}

func (t *Table) emptySeriesError(column int, stamps []Timestamp, from, until time.Time) error {
	stamps = slices.DeleteFunc(stamps, Timestamp.isMissing)
	if len(stamps) == 0 || slices.ContainsFunc(stamps, func(s Timestamp) bool { return s.within(from, until) }) {
		return t.errorf(t.Header.Line, "column %q has only gaps in the rows to play", t.Header.Cells[column])
	}
	order := func(a, b Timestamp) int { return a.at.Compare(b.at) }
	return fmt.Errorf("%s has %w; its times run from %s to %s",
		t.File, ErrEmptyWindow, slices.MinFunc(stamps, order), slices.MaxFunc(stamps, order))
}

// sortSamples sorts by time and drops exact duplicates, as where two exports overlap.
func (t *Table) sortSamples(samples []Sample) ([]Sample, error) {
	slices.SortFunc(samples, func(a, b Sample) int { return cmp.Or(a.At.Compare(b.At), a.Line-b.Line) })
	samples = slices.CompactFunc(samples, func(a, b Sample) bool { return a.At.Equal(b.At) && a.Value == b.Value })
	if len(samples) == 1 {
		return nil, t.errorf(samples[0].Line, "this is the only row to play, and a series needs two")
	}
	hint := ""
	if len(t.Header.Cells) != 2 { // the other columns may be what distinguishes rows with the same time
		hint = ". A file holds one series, with the date and the time of day in one column"
	}
	for i, s := range samples[1:] {
		if s.At.Equal(samples[i].At) {
			return nil, t.errorf(s.Line, "this row has the same time as line %d, and another value; "+
				"keep one, or, if the clocks went back, set timezone%s", samples[i].Line, hint)
		}
	}
	return samples, nil
}

// findTimeColumn returns the column of a series' times. If valueColumn is unknown too (-1), only a file of two columns
// is searched. If no column holds times it returns the first possible column, whose parsing then fails.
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
	case len(possible) == 1, valueColumn >= 0 && !t.firstRows().allInColumn(possible[0], isDayCount):
		return possible[0]
	}
	return t.likelierTimeColumn(possible[0], possible[1])
}

// holdsTimes reports whether most of a column's first cells are times, so that one bad cell gets its own error.
func (t *Table) holdsTimes(column int) bool {
	timesMinusOthers := 0
	for _, row := range t.firstRows() {
		if cell := row.Cells[column]; couldBeTime(cell) {
			timesMinusOthers++
		} else if !isMissing(cell) {
			timesMinusOthers--
		}
	}
	return timesMinusOthers > 0
}

// isDayCount reports whether a cell is a number too small for Unix time, and so may be a spreadsheet's serial date.
func isDayCount(cell string) bool {
	m := numericTime.FindStringSubmatch(strings.TrimSpace(cell))
	return m != nil && len(m[1]) <= 5
}

var timeName = regexp.MustCompile(`^(t|ts|at|msec|day|hour|minute)$|date|epoch|stamp|time$`)

// likelierTimeColumn chooses between two columns that both parse as times. (40000 is a valid spreadsheet date.)
func (t *Table) likelierTimeColumn(first, second int) int {
	rows := t.firstRows()
	isText := func(column int) bool {
		return !rows.allInColumn(column, func(cell string) bool { return isMissing(cell) || couldBeNumber(cell) })
	}
	isNamed := func(column int) bool { return timeName.MatchString(NormalizeName(t.Header.Cells[column])) }
	for _, criterion := range []func(column int) bool{isText, isNamed, rows.isOrdered} {
		switch {
		case criterion(first) && !criterion(second):
			return first
		case criterion(second) && !criterion(first):
			return second
		}
	}
	if t.Ambiguity == nil && rows.allInColumn(first, isDayCount) {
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
	allDistinct := len(slices.Compact(slices.Clone(numbers))) == len(numbers)
	descending := slices.IsSortedFunc(numbers, func(a, b float64) int { return cmp.Compare(b, a) })
	return allDistinct && (descending || slices.IsSorted(numbers))
}
