package hclspec

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/ext/customdecode"
	"github.com/hashicorp/hcl/v2/ext/tryfunc"
	"github.com/paulmach/orb"
	"github.com/paulmach/orb/geo"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"
	"github.com/zclconf/go-cty/cty/gocty"

	"github.com/simload/simload/internal/base/limit"
)

type (
	mark           string
	parameter      = function.Parameter
	implementation = func(args []cty.Value) (cty.Value, error)
)

// Sensitive is the cty mark on a value that must not be shown.
const Sensitive mark = "sensitive"

// Functions returns, in a new map, the pure functions: those whose result depends only on their arguments. To add one,
// add a line here and list it in docs/functions.md. For one that needs a running simulation, see expr's builtins.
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
		"coalesce":        whenKnown(cty.DynamicPseudoType, nil, nullable("values"), coalesce),
		"coalescelist":    stdlib.CoalesceListFunc,
		"compact":         stdlib.CompactFunc,
		"concat":          withSizeCheck(stdlib.ConcatFunc, checkConcatSize),
		"contains":        stdlib.ContainsFunc,
		"css":             cssFunc,
		"css_all":         cssAllFunc,
		"csvdecode":       stdlib.CSVDecodeFunc,
		"distance_m":      whenKnown(cty.Number, parameters(pointType, "a", "b"), nil, distance),
		"distinct":        distinctFunc,
		"element":         stdlib.ElementFunc,
		"endswith":        textPredicate("suffix", strings.HasSuffix),
		"flatten":         stdlib.FlattenFunc,
		"floor":           stdlib.FloorFunc,
		"format":          withSizeCheck(stdlib.FormatFunc, checkFormatSize),
		"formatdate":      stdlib.FormatDateFunc,
		"formatlist":      withSizeCheck(stdlib.FormatListFunc, checkFormatSize),
		"hmac_sha256":     whenKnown(cty.String, parameters(cty.String, "key", "message"), nil, hmacSHA256),
		"indent":          withSizeCheck(stdlib.IndentFunc, checkIndentSize),
		"index":           whenKnown(cty.Number, parameters(cty.DynamicPseudoType, "list", "value"), nil, indexOf),
		"join":            withSizeCheck(stdlib.JoinFunc, checkJoinSize),
		"jsondecode":      jsonDecodeFunc,
		"jsonencode":      stdlib.JSONEncodeFunc,
		"keys":            stdlib.KeysFunc,
		"length":          lengthFunc,
		"log":             inDecimal(stdlib.LogFunc),
		"lookup":          whenKnown(cty.DynamicPseudoType, lookupParams, nullable("default"), lookup),
		"lower":           stdlib.LowerFunc,
		"max":             stdlib.MaxFunc,
		"merge":           stdlib.MergeFunc,
		"min":             stdlib.MinFunc,
		"move_toward":     whenKnown(pointType, moveParams, nil, moveToward),
		"one":             whenKnown(cty.DynamicPseudoType, parameters(cty.DynamicPseudoType, "list"), nil, one),
		"parseint":        stdlib.ParseIntFunc,
		"pow":             inDecimal(stdlib.PowFunc),
		"range":           whenKnown(cty.List(cty.Number), parameters(cty.Number, "limit"), rangeVarParam, numberRange),
		"regex":           stdlib.RegexFunc,
		"regexall":        stdlib.RegexAllFunc,
		"replace":         whenKnown(cty.String, parameters(cty.String, "str", "search", "replacement"), nil, replace),
		"reverse":         stdlib.ReverseListFunc,
		"setintersection": stdlib.SetIntersectionFunc,
		"setproduct":      withSizeCheck(stdlib.SetProductFunc, checkProductSize),
		"setsubtract":     stdlib.SetSubtractFunc,
		"setunion":        stdlib.SetUnionFunc,
		"sha256":          textFunc(sha256Hex),
		"signum":          stdlib.SignumFunc,
		"slice":           stdlib.SliceFunc,
		"sort":            stdlib.SortFunc,
		"split":           stdlib.SplitFunc,
		"startswith":      textPredicate("prefix", strings.HasPrefix),
		"strcontains":     textPredicate("substr", strings.Contains),
		"strrev":          stdlib.ReverseFunc,
		"substr":          stdlib.SubstrFunc,
		"sum":             whenKnown(cty.Number, parameters(cty.List(cty.Number), "list"), nil, sum),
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

// shortestDecimal returns the shortest decimal that parses to x. Later arithmetic keeps every digit, and would
// otherwise expose the 50 digits of the binary fraction.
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

// whenKnown makes a function whose result is unknown until every part of every argument is known.
func whenKnown(result cty.Type, params []parameter, variadic *parameter, impl implementation) function.Function {
	return function.New(&function.Spec{
		Params:   params,
		VarParam: variadic,
		Type:     function.StaticReturnType(result),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			if slices.ContainsFunc(args, func(arg cty.Value) bool { return !arg.IsWhollyKnown() }) {
				return cty.UnknownVal(result), nil
			}
			return impl(args)
		},
	})
}

func parameters(of cty.Type, names ...string) []parameter {
	params := make([]parameter, len(names))
	for i, name := range names {
		params[i] = parameter{Name: name, Type: of}
	}
	return params
}

var pointType = cty.Object(map[string]cty.Type{"lat": cty.Number, "lon": cty.Number})

var moveParams = append(parameters(pointType, "from", "to"), parameter{Name: "metres", Type: cty.Number})

func distance(args []cty.Value) (cty.Value, error) {
	points, err := twoPoints(args)
	if err != nil {
		return cty.NilVal, err
	}
	return shortestDecimal(metresBetween(points)), nil
}

// moveToward moves along the great circle, and stops exactly at the destination.
func moveToward(args []cty.Value) (cty.Value, error) {
	points, err := twoPoints(args)
	if err != nil {
		return cty.NilVal, err
	}
	metres, _ := args[2].AsBigFloat().Float64()
	switch {
	case metres < 0:
		return cty.NilVal, function.NewArgErrorf(2, "the distance cannot be negative")
	case metres == 0:
		return wrapLongitude(args[0], points[0]), nil
	case metres >= metresBetween(points):
		return wrapLongitude(args[1], points[1]), nil
	}
	return pointValue(geo.PointAtBearingAndDistance(points[0], geo.Bearing(points[0], points[1]), metres)), nil
}

// pointValue converts a point, with its longitude wrapped to the range from -180 to 180.
func pointValue(p orb.Point) cty.Value {
	return cty.ObjectVal(map[string]cty.Value{
		"lat": cty.NumberFloatVal(p.Lat()),
		"lon": cty.NumberFloatVal(math.Remainder(p.Lon(), 360)),
	})
}

// wrapLongitude returns the given point with its exact digits, unless its longitude needs wrapping.
func wrapLongitude(given cty.Value, p orb.Point) cty.Value {
	if math.Abs(p.Lon()) > 180 {
		return pointValue(p)
	}
	return given
}

func metresBetween(points [2]orb.Point) float64 {
	metres := geo.DistanceHaversine(points[0], points[1])
	if math.IsNaN(metres) { // rounding, at opposite ends of the Earth
		return math.Pi * orb.EarthRadius
	}
	return metres
}

func twoPoints(args []cty.Value) (points [2]orb.Point, err error) {
	for i := range points {
		lat, lon := args[i].GetAttr("lat"), args[i].GetAttr("lon")
		if lat.IsNull() || lon.IsNull() {
			return points, function.NewArgErrorf(i, "lat and lon must not be null")
		}
		y, _ := lat.AsBigFloat().Float64()
		x, _ := lon.AsBigFloat().Float64()
		if math.Abs(y) > 90 || math.Abs(x) > 360 {
			return points, function.NewArgErrorf(i, "lat must be from -90 to 90, and lon from -360 to 360")
		}
		points[i] = orb.Point{x, y}
	}
	return points, nil
}

// wrapCall returns a function with f's parameters that runs impl. impl also gets marked and unknown arguments.
func wrapCall(f function.Function, impl implementation) function.Function {
	allowAnything := func(p *parameter) { p.AllowMarked, p.AllowUnknown, p.AllowDynamicType = true, true, true }
	spec := &function.Spec{
		Params: f.Params(), VarParam: f.VarParam(), Type: function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) { return impl(args) },
	}
	for i := range spec.Params {
		allowAnything(&spec.Params[i])
	}
	if spec.VarParam != nil {
		allowAnything(spec.VarParam)
	}
	return function.New(spec)
}

// withSizeCheck returns f with a check before each call, for a function whose result can far exceed its arguments.
func withSizeCheck(f function.Function, checkSize func(args []cty.Value) error) function.Function {
	return wrapCall(f, func(args []cty.Value) (cty.Value, error) {
		if err := checkSize(args); err != nil {
			return cty.NilVal, err
		}
		return f.Call(args)
	})
}

// knownString returns the text of a known string, and "" for any other value.
func knownString(v cty.Value) string {
	v, _ = v.Unmark()
	if v.IsKnown() && !v.IsNull() && v.Type() == cty.String {
		return v.AsString()
	}
	return ""
}

// asStrings converts an unmarked value to a list of strings. It fails if any part is null or unknown.
func asStrings(v cty.Value) (texts []string, ok bool) {
	list, err := convert.Convert(v, cty.List(cty.String))
	ok = err == nil && !list.IsNull() && gocty.FromCtyValue(list, &texts) == nil
	return texts, ok
}

// knownLength returns the length of a known collection, or else 0. It is a float, so products cannot overflow.
func knownLength(v cty.Value) float64 {
	v, _ = v.Unmark()
	if v.IsKnown() && !v.IsNull() && v.CanIterateElements() {
		return float64(v.LengthInt())
	}
	return 0
}

func checkTextSize(bytes float64) error {
	if bytes > limit.DataBytes {
		return limit.ErrText
	}
	return nil
}

func checkListSize(elements float64) error {
	if elements > limit.Elements {
		return limit.ErrElements
	}
	return nil
}

// tryFunc evaluates each argument once. HCL's try does so twice, which doubles the work at each level of nesting.
var tryFunc = function.New(&function.Spec{
	VarParam: tryfunc.TryFunc.VarParam(),
	Type:     function.StaticReturnType(cty.DynamicPseudoType),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		failure := errors.New("at least one argument is required")
		for _, arg := range args {
			switch v, diags := customdecode.ExpressionClosureFromVal(arg).Value(); {
			case diags.HasErrors():
				failure = errors.New("no expression succeeded, and the last failed with " + firstError(diags).Error())
			case !v.IsWhollyKnown(): // it may still fail once it is known
				return cty.DynamicVal, nil
			default:
				return v, nil
			}
		}
		return cty.NilVal, failure
	},
})
