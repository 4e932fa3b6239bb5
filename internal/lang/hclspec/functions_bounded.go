package hclspec

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/simload/simload/internal/base/limit"
)

// These stand in for the functions of cty and HCL whose result, or whose work,
// can be out of all proportion to their arguments.
var (
	concatFunc     = bounded(stdlib.ConcatFunc, concatFits)
	formatFunc     = bounded(stdlib.FormatFunc, formatFits)
	formatListFunc = bounded(stdlib.FormatListFunc, formatFits)
	indentFunc     = bounded(stdlib.IndentFunc, indentFits)
	joinFunc       = bounded(stdlib.JoinFunc, joinFits)
	jsonDecodeFunc = bounded(stdlib.JSONDecodeFunc, func(args []cty.Value) error { return limit.CheckJSONDepth(textIn(args[0])) })
	setProductFunc = bounded(stdlib.SetProductFunc, productFits)
)

// before returns f with a step in front, which sees every argument as it came and may replace it.
func before(f function.Function, prepare func(args []cty.Value) ([]cty.Value, error)) function.Function {
	open := func(p *function.Parameter) { p.AllowMarked, p.AllowUnknown, p.AllowDynamicType = true, true, true }
	spec := &function.Spec{Params: f.Params(), VarParam: f.VarParam(), Type: function.StaticReturnType(cty.DynamicPseudoType)}
	for i := range spec.Params {
		open(&spec.Params[i])
	}
	if spec.VarParam != nil {
		open(spec.VarParam)
	}
	spec.Impl = func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		args, err := prepare(args)
		if err != nil {
			return cty.NilVal, err
		}
		return f.Call(args)
	}
	return function.New(spec)
}

func bounded(f function.Function, fits func(args []cty.Value) error) function.Function {
	return before(f, func(args []cty.Value) ([]cty.Value, error) { return args, fits(args) })
}

func toCollection(want cty.Type) function.Function {
	return before(stdlib.MakeToFunc(want), func(args []cty.Value) ([]cty.Value, error) {
		return []cty.Value{limit.Preconvert(want, args[0])}, nil
	})
}

// textIn is empty for all but a known string.
func textIn(v cty.Value) string {
	if v, _ = v.Unmark(); v.IsKnown() && !v.IsNull() && v.Type() == cty.String {
		return v.AsString()
	}
	return ""
}

// lengthOf is 0 for all but a known collection. Sizes are floats, as a product would overflow.
func lengthOf(v cty.Value) float64 {
	if v, _ = v.Unmark(); v.IsKnown() && !v.IsNull() && v.CanIterateElements() {
		return float64(v.LengthInt())
	}
	return 0
}

func textFits(bytes float64) error {
	if bytes > limit.DataBytes {
		return limit.ErrText
	}
	return nil
}

func listFits(elements float64) error {
	if elements > limit.Elements {
		return limit.ErrElements
	}
	return nil
}

func concatFits(lists []cty.Value) error {
	var total float64
	for _, list := range lists {
		total += lengthOf(list)
	}
	return listFits(total)
}

func productFits(lists []cty.Value) error {
	total := 1.0
	for _, list := range lists {
		total *= lengthOf(list)
	}
	return listFits(total)
}

func joinFits(args []cty.Value) error {
	var elements float64
	for _, list := range args[1:] {
		elements += lengthOf(list)
	}
	return textFits((elements - 1) * float64(len(textIn(args[0]))))
}

func indentFits(args []cty.Value) error {
	spaces, _ := args[0].Unmark()
	if !spaces.IsKnown() {
		return nil
	}
	width, _ := spaces.AsBigFloat().Float64()
	return textFits(width * float64(max(1, strings.Count(textIn(args[1]), "\n"))))
}

// wideVerb finds a width or a precision that is large enough to matter.
var wideVerb = regexp.MustCompile(`%%|%[-+# .\d]*?([1-9]\d{2,})`)

// formatFits counts the padding, and each use of an argument by its position, once for each result.
func formatFits(args []cty.Value) error {
	format, longest, results := textIn(args[0]), 0, 1.0
	for _, arg := range args[1:] {
		longest, results = max(longest, len(textIn(arg))), max(results, lengthOf(arg))
	}
	bytes := float64(len(format) + longest*strings.Count(format, "["))
	for _, verb := range wideVerb.FindAllStringSubmatch(format, -1) {
		width, _ := strconv.ParseFloat(verb[1], 64) // 0 for %%, and infinite when out of range
		bytes += width
	}
	return textFits(bytes * results)
}

// distinctFunc hashes, where cty's compares each pair.
var distinctFunc = function.New(&function.Spec{
	Params: parameters(cty.List(cty.DynamicPseudoType), "list"),
	Type:   func(args []cty.Value) (cty.Type, error) { return args[0].Type(), nil },
	Impl: func(args []cty.Value, list cty.Type) (cty.Value, error) {
		if !args[0].IsWhollyKnown() {
			return cty.UnknownVal(list), nil
		}
		seen := cty.NewValueSet(list.ElementType())
		var kept []cty.Value
		for _, element := range args[0].Elements() {
			if !seen.Has(element) {
				seen.Add(element)
				kept = append(kept, element)
			}
		}
		if kept == nil {
			return args[0], nil
		}
		return cty.ListVal(kept), nil
	},
})

// tryFunc evaluates an argument once. HCL's does so twice, which doubles the work at each level of nesting.
var tryFunc = function.New(&function.Spec{
	VarParam: tryfunc.TryFunc.VarParam(),
	Type:     function.StaticReturnType(cty.DynamicPseudoType),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		failure := errors.New("at least one argument is required")
		for _, arg := range args {
			switch v, diags := customdecode.ExpressionClosureFromVal(arg).Value(); {
			case diags.HasErrors():
				failure = errors.New("no expression succeeded, and the last failed with " + firstError(diags).Error())
			case !v.IsWhollyKnown(): // it may yet fail
				return cty.DynamicVal, nil
			default:
				return v, nil
			}
		}
		return cty.NilVal, failure
	},
})
