package hclspec

import (
	"errors"
	"math"
	"strconv"

	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/paulmach/orb"
	"github.com/paulmach/orb/geo"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/simload/simload/internal/base/limit"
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

var pointType = cty.Object(map[string]cty.Type{"lat": cty.Number, "lon": cty.Number})

var distanceFunc = strict(cty.Number, parameters(pointType, "a", "b"), nil, func(args []cty.Value) (cty.Value, error) {
	ends, err := twoPoints(args)
	if err != nil {
		return cty.NilVal, err
	}
	return shortestDecimal(metresBetween(ends)), nil
})

// moveTowardFunc follows the great circle, and stops exactly at its goal.
var moveTowardFunc = strict(pointType, append(parameters(pointType, "from", "to"), parameters(cty.Number, "metres")...), nil, func(args []cty.Value) (cty.Value, error) {
	ends, err := twoPoints(args)
	if err != nil {
		return cty.NilVal, err
	}
	metres, _ := args[2].AsBigFloat().Float64()
	switch {
	case metres < 0:
		return cty.NilVal, function.NewArgErrorf(2, "the distance cannot be negative")
	case metres == 0:
		return withinRange(args[0], ends[0]), nil
	case metres >= metresBetween(ends):
		return withinRange(args[1], ends[1]), nil
	}
	return pointValue(geo.PointAtBearingAndDistance(ends[0], geo.Bearing(ends[0], ends[1]), metres)), nil
})

// pointValue has a longitude from -180 to 180.
func pointValue(p orb.Point) cty.Value {
	return cty.ObjectVal(map[string]cty.Value{
		"lat": cty.NumberFloatVal(p.Lat()),
		"lon": cty.NumberFloatVal(math.Remainder(p.Lon(), 360)),
	})
}

// withinRange returns a point with the digits that it was given, unless its longitude is past 180.
func withinRange(given cty.Value, p orb.Point) cty.Value {
	if math.Abs(p.Lon()) > 180 {
		return pointValue(p)
	}
	return given
}

func metresBetween(ends [2]orb.Point) float64 {
	metres := geo.DistanceHaversine(ends[0], ends[1])
	if math.IsNaN(metres) { // rounding, at opposite ends of the Earth
		return math.Pi * orb.EarthRadius
	}
	return metres
}

func twoPoints(args []cty.Value) (ends [2]orb.Point, err error) {
	for i := range ends {
		lat, lon := args[i].GetAttr("lat"), args[i].GetAttr("lon")
		if lat.IsNull() || lon.IsNull() {
			return ends, function.NewArgErrorf(i, "lat and lon must not be null")
		}
		y, _ := lat.AsBigFloat().Float64()
		x, _ := lon.AsBigFloat().Float64()
		if math.Abs(y) > 90 || math.Abs(x) > 360 {
			return ends, function.NewArgErrorf(i, "lat must be from -90 to 90, and lon from -360 to 360")
		}
		ends[i] = orb.Point{x, y}
	}
	return ends, nil
}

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
