package hclspec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/base/datafile"
	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

// fileFunctions returns those that syntax.FileFunctions names.
func (c *Config) fileFunctions() map[string]function.Function {
	return map[string]function.Function{
		"csv":          c.csvFunction(),
		"file":         c.textFunction(),
		"filebase64":   c.base64Function(),
		"templatefile": c.templateFunction(),
	}
}

func (c *Config) readArgument(name string) ([]byte, error) {
	content, err := c.ReadFile(name, ".")
	if err != nil {
		return nil, function.NewArgErrorf(0, "%q cannot be read: %s", name, err)
	}
	return content, nil
}

func notText(name string) error { return function.NewArgErrorf(0, "%q is not UTF-8 text", name) }

func (c *Config) textFunction() function.Function {
	return strict(cty.String, parameters(cty.String, "name"), nil, func(args []cty.Value) (cty.Value, error) {
		content, err := c.readArgument(args[0].AsString())
		if err != nil {
			return cty.NilVal, err
		}
		text, ok := decodeText(content)
		if !ok {
			return cty.NilVal, notText(args[0].AsString())
		}
		return cty.StringVal(string(text)), nil
	})
}

func (c *Config) base64Function() function.Function {
	return strict(cty.String, parameters(cty.String, "name"), nil, func(args []cty.Value) (cty.Value, error) {
		content, err := c.readArgument(args[0].AsString())
		return cty.StringVal(base64.StdEncoding.EncodeToString(content)), err
	})
}

// templateFunction returns templatefile(name, vars). It reads a file once, even
// while vars is unknown, so that a run can fill it in without reading anything.
func (c *Config) templateFunction() function.Function {
	var parsed sync.Map // by name, of hcl.Expression
	functions := sync.OnceValue(Functions)
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "name", Type: cty.String}, {Name: "vars", Type: cty.DynamicPseudoType, AllowUnknown: true, AllowDynamicType: true}},
		Type:   function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			name := args[0].AsString()
			known, _ := parsed.Load(name)
			template, ok := known.(hcl.Expression)
			if !ok {
				var err error
				if template, err = c.parseTemplate(name); err != nil {
					return cty.NilVal, err
				}
				parsed.Store(name, template)
			}
			return render(template, args[1], functions())
		},
	})
}

func (c *Config) parseTemplate(name string) (hcl.Expression, error) {
	content, err := c.readArgument(name)
	if err != nil {
		return nil, err
	}
	if len(content) > limit.SourceBytes {
		return nil, function.NewArgErrorf(0, "%q cannot be a template: %s", name, limit.TooLarge(limit.SourceBytes))
	}
	content, ok := sourceText(content)
	if !ok {
		return nil, notText(name)
	}
	if refusal := limit.CheckSyntax(hclsyntax.LexTemplate, content, name); refusal != nil {
		return nil, firstError(hcl.Diagnostics{refusal})
	}
	template, diags := hclsyntax.ParseTemplate(content, name, hcl.InitialPos)
	return template, firstError(diags)
}

func render(template hcl.Expression, vars cty.Value, functions map[string]function.Function) (cty.Value, error) {
	if !vars.IsKnown() {
		return cty.DynamicVal, nil
	}
	if t := vars.Type(); !t.IsObjectType() && !t.IsMapType() {
		return cty.NilVal, function.NewArgErrorf(1, "an object is required, such as { id = 1 }")
	}
	variables := vars.AsValueMap()
	for _, use := range template.Variables() {
		if _, given := variables[use.RootName()]; !given {
			hint := suggest.Hint(use.RootName(), slices.Sorted(maps.Keys(variables)))
			return cty.NilVal, fmt.Errorf("%s uses %s, which is not among the values given%s", syntax.Location(use.SourceRange()), use.RootName(), strings.TrimSuffix("."+hint, "."))
		}
	}
	v, diags := limit.Evaluate(template, &hcl.EvalContext{Variables: variables, Functions: functions})
	return v, firstError(diags)
}

func firstError(diags hcl.Diagnostics) error {
	if !diags.HasErrors() {
		return nil
	}
	return errors.New(strings.TrimSuffix(diags.Errs()[0].Error(), "."))
}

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
