package table

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Sample is a recorded value at its time.
type Sample struct {
	At    time.Time
	Value float64
	Line  int
}

// Selection picks a series out of a table.
type Selection struct {
	// Time and Value name columns; empty, they are the first and the second.
	Time, Value string
	// From and Until are both included; nil leaves that side open.
	From, Until *Stamp
}

// Series returns the selected samples in order of time: at least two, at
// different times, with values that are finite and not negative.
func (t *Table) Series(s Selection) ([]Sample, error) {
	timeColumn, valueColumn, err := t.seriesColumns(s)
	if err != nil {
		return nil, err
	}
	stamps, err := t.stamps(timeColumn)
	if err != nil {
		return nil, err
	}
	from, until, err := t.window(s, stamps)
	if err != nil {
		return nil, err
	}
	var samples []Sample
	for i, row := range t.Rows {
		if at := stamps[i].at; !at.Before(from) && !at.After(until) {
			v, err := number(row.Cells[valueColumn])
			if err != nil {
				return nil, t.Errorf(row.Line, "%w", err)
			}
			samples = append(samples, Sample{at, v, row.Line})
		}
	}
	if len(samples) == 0 {
		order := func(a, b Stamp) int { return a.at.Compare(b.at) }
		return nil, fmt.Errorf("%s has %w; its times run from %s to %s", t.File, ErrEmptyWindow, slices.MinFunc(stamps, order), slices.MaxFunc(stamps, order))
	}
	if err := t.checkGrouping(valueColumn); err != nil {
		return nil, err
	}
	return samples, t.order(samples)
}

// ErrEmptyWindow is in the error for a Selection that leaves out every row.
var ErrEmptyWindow = errors.New("no rows in the window")

func (t *Table) seriesColumns(s Selection) (timeColumn, valueColumn int, err error) {
	if len(t.Header.Cells) < 2 {
		return 0, 0, t.Errorf(t.Header.Line, "a series needs a column of times and one of values, but there is only %q", t.Header.Cells[0])
	}
	columns := [2]int{0, 1}
	for i, name := range []string{s.Time, s.Value} {
		if name != "" {
			if columns[i], err = t.Column(name); err != nil {
				return 0, 0, err
			}
		}
	}
	name := t.Header.Cells[columns[0]]
	if _, notTime := ParseStamp(name); notTime == nil {
		err = t.Errorf(t.Header.Line, "%q is a time, where the names of the columns should be; add a first row such as time,value", name)
	} else if columns[0] == columns[1] {
		err = t.Errorf(t.Header.Line, "column %q would be both the time and the value; name both", name)
	}
	return columns[0], columns[1], err
}

func (t *Table) stamps(column int) ([]Stamp, error) {
	if len(t.Rows) == 0 {
		return nil, t.Errorf(t.Header.Line, "there are no rows under the header")
	}
	stamps := make([]Stamp, len(t.Rows))
	for i, row := range t.Rows {
		var err error
		if stamps[i], err = ParseStamp(row.Cells[column]); err != nil {
			return nil, t.Errorf(row.Line, "in the time column, %q: %w", t.Header.Cells[column], err)
		}
		if stamps[i].zoned != stamps[0].zoned {
			return nil, t.Errorf(row.Line, "only one of %q and line %d's %q says which zone it is in; write all times alike", row.Cells[column], t.Rows[0].Line, t.Rows[0].Cells[column])
		}
	}
	return stamps, nil
}

// window puts a selection's ends on the clock of the rows.
func (t *Table) window(s Selection, rows []Stamp) (from, until time.Time, err error) {
	ends := [2]time.Time{{}, time.Date(10000, 1, 2, 0, 0, 0, 0, time.UTC)}
	for i, end := range []*Stamp{s.From, s.Until} {
		switch {
		case end == nil:
		case end.zoned == rows[0].zoned:
			ends[i] = end.at
		case end.zoned:
			return from, until, t.Errorf(t.Rows[0].Line, "the times have no zone, so the window's %s must have none", end)
		default:
			if other := slices.IndexFunc(rows, func(row Stamp) bool { return row.offset() != rows[0].offset() }); other >= 0 {
				return from, until, t.Errorf(t.Rows[other].Line, "the offset from UTC changes here, so the window's %s needs one too, such as -05:00 or Z", end)
			}
			ends[i] = end.at.Add(-rows[0].offset())
		}
	}
	return ends[0], ends[1], nil
}

func (t *Table) order(samples []Sample) error {
	if len(samples) == 1 {
		return t.Errorf(samples[0].Line, "this is the only row to play, and a series needs two")
	}
	slices.SortStableFunc(samples, func(a, b Sample) int { return a.At.Compare(b.At) })
	for i, s := range samples[1:] {
		if s.At.Equal(samples[i].At) {
			return t.Errorf(s.Line, "this row has the same time as line %d; keep one, or, if the clocks went back, give the times their offsets", samples[i].Line)
		}
	}
	return nil
}

func number(cell string) (float64, error) {
	cell = strings.TrimSpace(cell)
	v, err := strconv.ParseFloat(cell, 64)
	switch {
	case cell == "":
		return 0, errors.New("the value is empty; write 0 for no traffic, or remove the row to join its neighbours")
	case err != nil && !errors.Is(err, strconv.ErrRange):
		return 0, fmt.Errorf("%q is not a plain number, such as 1234.5, with a decimal point and no grouping or unit", cell)
	case v < 0 || math.IsNaN(v) || math.IsInf(v, 0):
		return 0, fmt.Errorf("the value must be a finite number that is not negative, not %s", cell)
	}
	return v, nil
}

var groupedByPoint = regexp.MustCompile(`^\s*[1-9]\d{0,2}\.\d{3}\s*$`)

// checkGrouping refuses 1.234 where it may be a thousand and more: semicolons
// come from spreadsheets that write so, unless another value shows a decimal point.
func (t *Table) checkGrouping(column int) (err error) {
	if t.Separator != ';' {
		return nil
	}
	for _, row := range slices.Backward(t.Rows) {
		if cell := row.Cells[column]; groupedByPoint.MatchString(cell) {
			err = t.Errorf(row.Line, "in a file with semicolons, the point in %q could group thousands; remove it, or add a 0 at the end if it is a decimal point", cell)
		} else if strings.Contains(cell, ".") {
			return nil
		}
	}
	return err
}
