package hclspec

import (
	"math"
	"strconv"

	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
)

type mark string

// Sensitive is the cty mark on a value that must not be shown.
const Sensitive mark = "sensitive"

// Functions returns, in a new map, the functions that depend on their arguments alone.
func Functions() map[string]function.Function {
	return map[string]function.Function{
		"abs":             stdlib.AbsoluteFunc,
		"alltrue":         quantifier(false),
		"anytrue":         quantifier(true),
		"base64decode":    textFunc(base64Decode),
		"base64encode":    textFunc(base64Encode),
		"can":             tryfunc.CanFunc,
		"ceil":            stdlib.CeilFunc,
		"chomp":           stdlib.ChompFunc,
		"chunklist":       stdlib.ChunklistFunc,
		"coalesce":        coalesceFunc,
		"coalescelist":    stdlib.CoalesceListFunc,
		"compact":         stdlib.CompactFunc,
		"concat":          concatFunc,
		"contains":        stdlib.ContainsFunc,
		"css":             cssFunc,
		"css_all":         cssAllFunc,
		"csvdecode":       stdlib.CSVDecodeFunc,
		"distance_m":      distanceFunc,
		"distinct":        distinctFunc,
		"element":         stdlib.ElementFunc,
		"endswith":        endsWithFunc,
		"flatten":         stdlib.FlattenFunc,
		"floor":           stdlib.FloorFunc,
		"format":          formatFunc,
		"formatdate":      stdlib.FormatDateFunc,
		"formatlist":      formatListFunc,
		"hmac_sha256":     hmacFunc,
		"indent":          indentFunc,
		"index":           indexFunc,
		"join":            joinFunc,
		"jsondecode":      jsonDecodeFunc,
		"jsonencode":      stdlib.JSONEncodeFunc,
		"keys":            stdlib.KeysFunc,
		"length":          lengthFunc,
		"log":             inDecimal(stdlib.LogFunc),
		"lookup":          lookupFunc,
		"lower":           stdlib.LowerFunc,
		"max":             stdlib.MaxFunc,
		"merge":           stdlib.MergeFunc,
		"min":             stdlib.MinFunc,
		"move_toward":     moveTowardFunc,
		"one":             oneFunc,
		"parseint":        stdlib.ParseIntFunc,
		"pow":             inDecimal(stdlib.PowFunc),
		"range":           rangeFunc,
		"regex":           stdlib.RegexFunc,
		"regexall":        stdlib.RegexAllFunc,
		"replace":         replaceFunc,
		"reverse":         stdlib.ReverseListFunc,
		"setintersection": stdlib.SetIntersectionFunc,
		"setproduct":      setProductFunc,
		"setsubtract":     stdlib.SetSubtractFunc,
		"setunion":        stdlib.SetUnionFunc,
		"sha256":          textFunc(sha256Hex),
		"signum":          stdlib.SignumFunc,
		"slice":           stdlib.SliceFunc,
		"sort":            stdlib.SortFunc,
		"split":           stdlib.SplitFunc,
		"startswith":      startsWithFunc,
		"strcontains":     strContainsFunc,
		"strrev":          stdlib.ReverseFunc,
		"substr":          stdlib.SubstrFunc,
		"sum":             sumFunc,
		"timeadd":         stdlib.TimeAddFunc,
		"title":           stdlib.TitleFunc,
		"tobool":          stdlib.MakeToFunc(cty.Bool),
		"tolist":          toCollection(cty.List(cty.DynamicPseudoType)),
		"tomap":           toCollection(cty.Map(cty.DynamicPseudoType)),
		"tonumber":        stdlib.MakeToFunc(cty.Number),
		"toset":           toCollection(cty.Set(cty.DynamicPseudoType)),
		"tostring":        stdlib.MakeToFunc(cty.String),
		"trim":            stdlib.TrimFunc,
		"trimprefix":      stdlib.TrimPrefixFunc,
		"trimspace":       stdlib.TrimSpaceFunc,
		"trimsuffix":      stdlib.TrimSuffixFunc,
		"try":             tryFunc,
		"upper":           stdlib.UpperFunc,
		"urlencode":       textFunc(urlEncode),
		"values":          stdlib.ValuesFunc,
		"zipmap":          stdlib.ZipmapFunc,
	}
}

// shortestDecimal returns the shortest decimal that stands for x.
// Arithmetic keeps every digit, and would otherwise bring out the 50 digits of the binary fraction.
func shortestDecimal(x float64) cty.Value {
	if x == math.Trunc(x) {
		return cty.NumberFloatVal(x)
	}
	return cty.MustParseNumberVal(strconv.FormatFloat(x, 'e', -1, 64))
}

// inDecimal applies shortestDecimal to the result of a function that computes in float64.
func inDecimal(f function.Function) function.Function {
	return function.New(&function.Spec{
		Params: f.Params(),
		Type:   f.ReturnTypeForValues,
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			result, err := f.Call(args)
			if err != nil || !result.IsKnown() {
				return result, err
			}
			nearest, _ := result.AsBigFloat().Float64()
			return shortestDecimal(nearest), nil
		},
	})
}

// strict makes a function whose result is unknown until every part of every argument is known.
func strict(result cty.Type, params []function.Parameter, rest *function.Parameter, impl func([]cty.Value) (cty.Value, error)) function.Function {
	return function.New(&function.Spec{
		Params:   params,
		VarParam: rest,
		Type:     function.StaticReturnType(result),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			for _, arg := range args {
				if !arg.IsWhollyKnown() {
					return cty.UnknownVal(result), nil
				}
			}
			return impl(args)
		},
	})
}

func parameters(of cty.Type, names ...string) []function.Parameter {
	params := make([]function.Parameter, len(names))
	for i, name := range names {
		params[i] = function.Parameter{Name: name, Type: of}
	}
	return params
}
