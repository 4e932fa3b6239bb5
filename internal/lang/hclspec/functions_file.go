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

// fileFunctions returns the functions that read a file. Each is also named in syntax.FileFunctions.
func (c *Config) fileFunctions() map[string]function.Function {
	name, settings := parameters(cty.String, "name"), &parameter{Name: "settings", Type: cty.DynamicPseudoType}
	return map[string]function.Function{
		"csv":          whenKnown(cty.DynamicPseudoType, name, settings, c.readCSV),
		"file":         whenKnown(cty.String, name, nil, c.readText),
		"filebase64":   whenKnown(cty.String, name, nil, c.readBase64),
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

func notTextError(name string) error { return function.NewArgErrorf(0, "%q is not UTF-8 text", name) }

func (c *Config) readText(args []cty.Value) (cty.Value, error) {
	content, err := c.readArgument(args[0].AsString())
	if err != nil {
		return cty.NilVal, err
	}
	text, ok := decodeText(content)
	if !ok {
		return cty.NilVal, notTextError(args[0].AsString())
	}
	return cty.StringVal(string(text)), nil
}

func (c *Config) readBase64(args []cty.Value) (cty.Value, error) {
	content, err := c.readArgument(args[0].AsString())
	return cty.StringVal(base64.StdEncoding.EncodeToString(content)), err
}

// templateFunction returns templatefile(name, vars). It parses and caches the file even while vars is unknown, so that
// a run can render the template without reading anything.
func (c *Config) templateFunction() function.Function {
	var parsed sync.Map // file name to hcl.Expression
	functions := sync.OnceValue(Functions)
	return function.New(&function.Spec{
		Params: []parameter{
			{Name: "name", Type: cty.String},
			{Name: "vars", Type: cty.DynamicPseudoType, AllowUnknown: true, AllowDynamicType: true},
		},
		Type: function.StaticReturnType(cty.DynamicPseudoType),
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
	content, ok := decodeSource(content)
	if !ok {
		return nil, notTextError(name)
	}
	if diag := limit.CheckSyntax(hclsyntax.LexTemplate, content, name); diag != nil {
		return nil, firstError(hcl.Diagnostics{diag})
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
			return cty.NilVal, fmt.Errorf("%s uses %s, which is not among the values given%s",
				syntax.Location(use.SourceRange()), use.RootName(), strings.TrimSuffix("."+hint, "."))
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

// The settings of csv() that list columns: to be read as text, as numbers and as times.
const (
	textColumns   = "columns"
	numberColumns = "numbers"
	timeColumns   = "times"
)

var columnLists = []string{textColumns, numberColumns, timeColumns}

// appliesTo maps a setting to the list of columns without which it would have no effect.
var appliesTo = map[string]string{"decimal": numberColumns, "date_order": timeColumns, "timezone": timeColumns}

// csvSettings are csv()'s second argument.
type csvSettings struct {
	format datafile.Format
	lists  map[string][]string
}

// FileAmbiguity is a sign that csv() misread a file. A function cannot return warnings, so the Config keeps them.
type FileAmbiguity struct {
	File string
	datafile.Ambiguity
}

// FileAmbiguities returns what all calls of csv() so far have found, in any order.
func (c *Config) FileAmbiguities() (found []FileAmbiguity) {
	for ambiguity := range c.ambiguities.Range {
		found = append(found, ambiguity.(FileAmbiguity))
	}
	return found
}

// readCSV is csv(name) and csv(name, settings).
func (c *Config) readCSV(args []cty.Value) (cty.Value, error) {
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
		c.ambiguities.Store(FileAmbiguity{File: t.File, Ambiguity: *t.Ambiguity}, nil)
	}
	columns, err := settings.columns(t)
	if err != nil {
		return cty.NilVal, err
	}
	return csvRows(columns, len(t.Rows)), nil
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
	columns, ok := asStrings(v)
	if !ok {
		return errors.New(`a list of columns is required, such as ["a"]`)
	}
	s.lists[name] = columns
	return nil
}

// csvColumn is one attribute of csv()'s objects.
type csvColumn struct {
	name string
	typ  cty.Type
	cell func(row int) cty.Value
}

// columns returns t's columns. A column that a setting lists is renamed to the spelling used there.
func (s *csvSettings) columns(t *datafile.Table) ([]csvColumn, error) {
	columns := make([]csvColumn, len(t.Header.Cells))
	for i, name := range t.Header.Cells {
		columns[i] = csvColumn{name, cty.String, func(row int) cty.Value { return cty.StringVal(t.Rows[row].Cells[i]) }}
	}
	for _, list := range columnLists {
		for _, name := range s.lists[list] {
			i, err := t.Column(name)
			if err == nil && list == numberColumns {
				columns[i], err = numberColumn(t, i)
			} else if err == nil && list == timeColumns {
				columns[i], err = timeColumn(t, i)
			}
			if err != nil {
				return nil, err
			}
			columns[i].name = name
		}
	}
	return columns, nil
}

func numberColumn(t *datafile.Table, column int) (csvColumn, error) {
	numbers, err := t.Numbers(column)
	return csvColumn{typ: cty.Number, cell: func(row int) cty.Value {
		if numbers[row] == "" {
			return cty.NullVal(cty.Number)
		}
		return cty.MustParseNumberVal(numbers[row])
	}}, err
}

func timeColumn(t *datafile.Table, column int) (csvColumn, error) {
	times, err := t.Times(column)
	return csvColumn{typ: cty.String, cell: func(row int) cty.Value {
		if times[row].IsZero() {
			return cty.NullVal(cty.String)
		}
		return cty.StringVal(times[row].Format(time.RFC3339Nano))
	}}, err
}

// rowsPerBatch bounds memory: each new row has its own cty type, larger than its data, until its batch becomes a list.
const rowsPerBatch = 1024

func csvRows(columns []csvColumn, count int) cty.Value {
	if count == 0 {
		types := map[string]cty.Type{}
		for _, c := range columns {
			types[c.name] = c.typ
		}
		return cty.ListValEmpty(cty.Object(types))
	}
	rows, fields := make([]cty.Value, count), make(map[string]cty.Value, len(columns))
	for from := 0; from < count; from += rowsPerBatch {
		batch := rows[from:min(from+rowsPerBatch, count)]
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
