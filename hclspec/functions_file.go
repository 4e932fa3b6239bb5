package hclspec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/simload/simload/internal/suggest"
	"github.com/simload/simload/internal/table"
)

// dataFunctions returns the functions, besides file, that read a data file.
func (c *Config) dataFunctions() map[string]function.Function {
	return map[string]function.Function{
		"csv":          c.decoding(cty.DynamicPseudoType, csvRows),
		"filebase64":   c.decoding(cty.String, base64Content),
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

func (c *Config) decoding(result cty.Type, decode func(name string, content []byte) (cty.Value, error)) function.Function {
	return strict(result, parameters(cty.String, "name"), nil, func(args []cty.Value) (cty.Value, error) {
		content, err := c.readArgument(args[0].AsString())
		if err != nil {
			return cty.NilVal, err
		}
		return decode(args[0].AsString(), content)
	})
}

func base64Content(_ string, content []byte) (cty.Value, error) {
	return cty.StringVal(base64.StdEncoding.EncodeToString(content)), nil
}

func csvRows(name string, content []byte) (cty.Value, error) {
	t, err := table.Read(name, content)
	if err != nil {
		return cty.NilVal, err
	}
	object := func(row table.Row) cty.Value {
		fields := make(map[string]cty.Value, len(row.Cells))
		for i, cell := range row.Cells {
			fields[t.Header.Cells[i]] = cty.StringVal(cell)
		}
		return cty.ObjectVal(fields)
	}
	if len(t.Rows) == 0 {
		return cty.ListValEmpty(object(t.Header).Type()), nil
	}
	rows := make([]cty.Value, len(t.Rows))
	for i, row := range t.Rows {
		rows[i] = object(row)
	}
	return cty.ListVal(rows), nil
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
	if !isUTF8(content) {
		return nil, function.NewArgErrorf(0, "%q is not UTF-8 text", name)
	}
	content = []byte(strings.TrimPrefix(string(content), byteOrderMark))
	// As a heredoc, one line down, the template can be measured as any source is.
	if at := tooDeep(append([]byte("<<END_OF_TEMPLATE\n"), content...), name); at != nil {
		return nil, fmt.Errorf("%s line %d is nested too deeply", name, at.Start.Line-1)
	}
	template, diags := hclsyntax.ParseTemplate(content, name, hcl.InitialPos)
	return template, templateError(diags)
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
			at := use.SourceRange()
			hint := suggest.Hint(use.RootName(), slices.Sorted(maps.Keys(variables)))
			return cty.NilVal, fmt.Errorf("%s line %d uses %s, which is not among the values given%s", at.Filename, at.Start.Line, use.RootName(), strings.TrimSuffix("."+hint, "."))
		}
	}
	v, diags := template.Value(&hcl.EvalContext{Variables: variables, Functions: functions})
	return v, templateError(diags)
}

func templateError(diags hcl.Diagnostics) error {
	if !diags.HasErrors() {
		return nil
	}
	return errors.New(strings.TrimSuffix(diags.Errs()[0].Error(), "."))
}
