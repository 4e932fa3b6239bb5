package hclspec

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/suggest"
)

// The settings of csv() that list columns, by how those are read.
const (
	textColumns   = "columns"
	numberColumns = "numbers"
	timeColumns   = "times"
)

var columnLists = []string{textColumns, numberColumns, timeColumns}

// appliesTo names the list without which a setting would do nothing.
var appliesTo = map[string]string{"decimal": numberColumns, "date_order": timeColumns, "timezone": timeColumns}

// csvSettings are csv()'s second argument.
type csvSettings struct {
	format datafile.Format
	lists  map[string][]string
}

// FileAmbiguity is a reason to refuse a file that csv() has read. A function cannot warn, so the Config keeps these.
type FileAmbiguity struct {
	File string
	datafile.Ambiguity
}

// FileAmbiguities returns those of all calls so far, in any order.
func (c *Config) FileAmbiguities() (doubts []FileAmbiguity) {
	for doubt := range c.doubts.Range {
		doubts = append(doubts, doubt.(FileAmbiguity))
	}
	return doubts
}

// csvFunction returns csv(name) and csv(name, settings).
func (c *Config) csvFunction() function.Function {
	optional := &function.Parameter{Name: "settings", Type: cty.DynamicPseudoType}
	return strict(cty.DynamicPseudoType, parameters(cty.String, "name"), optional, func(args []cty.Value) (cty.Value, error) {
		settings := csvSettings{lists: map[string][]string{}}
		if len(args) > 2 {
			return cty.NilVal, function.NewArgErrorf(2, "all settings go in one object")
		} else if len(args) == 2 {
			if err := settings.read(args[1]); err != nil {
				return cty.NilVal, function.NewArgError(1, err)
			}
		}
		content, err := c.readArgument(args[0].AsString())
		if err != nil {
			return cty.NilVal, err
		}
		t, err := datafile.Read(args[0].AsString(), content, settings.format)
		if err != nil {
			return cty.NilVal, err
		}
		if t.Ambiguity != nil {
			c.doubts.Store(FileAmbiguity{File: t.File, Ambiguity: *t.Ambiguity}, nil)
		}
		columns, err := settings.columns(t)
		if err != nil {
			return cty.NilVal, err
		}
		return csvRows(columns, len(t.Rows)), nil
	})
}

func (s *csvSettings) read(object cty.Value) error {
	if t := object.Type(); !t.IsObjectType() && !t.IsMapType() {
		return errors.New(`an object is required, such as { separator = ";" }`)
	}
	var given []string
	for key, v := range object.Elements() {
		if name := key.AsString(); !v.IsNull() {
			if err := s.set(name, v); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			given = append(given, name)
		}
	}
	for _, name := range given {
		if list, needs := appliesTo[name]; needs && !slices.Contains(given, list) {
			return fmt.Errorf(`%s is for the columns listed in %s, such as %[2]s = ["a"]; all others stay text`, name, list)
		}
	}
	s.format.SetColumns(s.lists[textColumns])
	return nil
}

func (s *csvSettings) set(name string, v cty.Value) error {
	switch known := slices.Concat(datafile.Settings(), columnLists); {
	case !slices.Contains(known, name):
		return fmt.Errorf("there is no such setting.%s", suggest.Hint(name, known))
	case !slices.Contains(columnLists, name):
		text, err := convert.Convert(v, cty.String)
		if err != nil {
			return err
		}
		return s.format.Set(name, text.AsString())
	}
	list, err := convert.Convert(v, cty.List(cty.String))
	if err != nil || slices.ContainsFunc(list.AsValueSlice(), cty.Value.IsNull) {
		return errors.New(`a list of columns is required, such as ["a"]`)
	}
	for _, column := range list.Elements() {
		s.lists[name] = append(s.lists[name], column.AsString())
	}
	return nil
}

// csvColumn is one attribute of csv()'s objects.
type csvColumn struct {
	name string
	of   cty.Type
	cell func(row int) cty.Value
}

// columns names each listed column as its list does, and every other as the file does.
func (s *csvSettings) columns(t *datafile.Table) ([]csvColumn, error) {
	columns := make([]csvColumn, len(t.Header.Cells))
	for i, name := range t.Header.Cells {
		columns[i] = csvColumn{name, cty.String, func(row int) cty.Value { return cty.StringVal(t.Rows[row].Cells[i]) }}
	}
	for _, list := range columnLists {
		for _, name := range s.lists[list] {
			i, err := t.Column(name)
			if err == nil && list == numberColumns {
				columns[i], err = numbersOf(t, i)
			} else if err == nil && list == timeColumns {
				columns[i], err = timesOf(t, i)
			}
			if err != nil {
				return nil, err
			}
			columns[i].name = name
		}
	}
	return columns, nil
}

func numbersOf(t *datafile.Table, column int) (csvColumn, error) {
	numbers, err := t.Numbers(column)
	return csvColumn{of: cty.Number, cell: func(row int) cty.Value {
		if numbers[row] == "" {
			return cty.NullVal(cty.Number)
		}
		return cty.MustParseNumberVal(numbers[row])
	}}, err
}

func timesOf(t *datafile.Table, column int) (csvColumn, error) {
	times, err := t.Times(column)
	return csvColumn{of: cty.String, cell: func(row int) cty.Value {
		if times[row].IsZero() {
			return cty.NullVal(cty.String)
		}
		return cty.StringVal(times[row].Format(time.RFC3339Nano))
	}}, err
}

// rowsAtOnce is how many objects keep a type of their own at a time, which costs more than their cells.
const rowsAtOnce = 1024

func csvRows(columns []csvColumn, count int) cty.Value {
	if count == 0 {
		types := map[string]cty.Type{}
		for _, c := range columns {
			types[c.name] = c.of
		}
		return cty.ListValEmpty(cty.Object(types))
	}
	rows, fields := make([]cty.Value, count), make(map[string]cty.Value, len(columns))
	for from := 0; from < count; from += rowsAtOnce {
		batch := rows[from:min(from+rowsAtOnce, count)]
		for i := range batch {
			for _, c := range columns {
				fields[c.name] = c.cell(from + i)
			}
			batch[i] = cty.ObjectVal(fields)
		}
		copy(batch, cty.ListVal(batch).AsValueSlice())
	}
	return cty.ListVal(rows)
}
