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
