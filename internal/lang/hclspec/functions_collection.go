package hclspec

import (
	"errors"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/simload/simload/internal/base/limit"
)

var lengthFunc = function.New(&function.Spec{
	Params: []parameter{{Name: "value", Type: cty.DynamicPseudoType, AllowMarked: true}},
	Type:   function.StaticReturnType(cty.Number),
	Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
		v, marks := args[0].Unmark()
		switch {
		case v.Type() == cty.String:
			return stdlib.Strlen(args[0])
		case v.Type().IsObjectType():
			return cty.NumberIntVal(int64(v.LengthInt())).WithMarks(marks), nil
		case v.CanIterateElements():
			return v.Length().WithMarks(marks), nil
		}
		return cty.NilVal, function.NewArgErrorf(0, "a string, a list or an object is required")
	},
})

var rangeVarParam = &parameter{Name: "limit and step", Type: cty.Number}

func numberRange(args []cty.Value) (cty.Value, error) {
	if len(args) > 3 {
		return cty.NilVal, errors.New("range takes a limit, a start and a limit, or those and a step")
	}
	if len(args) == 1 {
		args = []cty.Value{cty.Zero, args[0]}
	}
	start, end := args[0], args[1].AsBigFloat()
	direction := end.Cmp(start.AsBigFloat())
	step := cty.NumberIntVal(int64(direction | 1)) // 1 or -1, never 0
	if len(args) == 3 {
		step = args[2]
	}
	if sign := step.AsBigFloat().Sign(); sign == 0 || sign == -direction {
		return cty.NilVal, function.NewArgErrorf(2, "the step must lead from the start to the limit")
	}
	if direction == 0 {
		return cty.ListValEmpty(cty.Number), nil
	}
	if args[1].Subtract(start).Divide(step).GreaterThan(cty.NumberIntVal(limit.Elements)).True() {
		return cty.NilVal, limit.ErrElements
	}
	var numbers []cty.Value
	for n := start; end.Cmp(n.AsBigFloat()) == direction && len(numbers) < limit.Elements; n = n.Add(step) {
		numbers = append(numbers, n)
	}
	return cty.ListVal(numbers), nil
}

func sum(args []cty.Value) (cty.Value, error) {
	total := cty.MustParseNumberVal("0") // parsed, to get HCL's full precision
	for _, n := range args[0].AsValueSlice() {
		if n.IsNull() {
			return cty.NilVal, function.NewArgErrorf(0, "the list holds a null")
		}
		total = total.Add(n)
	}
	return total, nil
}

// quantifier returns anytrue if isAny is set, and otherwise alltrue. A null element counts as false.
func quantifier(isAny bool) function.Function {
	return whenKnown(cty.Bool, parameters(cty.List(cty.Bool), "list"), nil, func(args []cty.Value) (cty.Value, error) {
		for _, b := range args[0].AsValueSlice() {
			if b.RawEquals(cty.True) == isAny {
				return cty.BoolVal(isAny), nil
			}
		}
		return cty.BoolVal(!isAny), nil
	})
}

func listElements(v cty.Value) ([]cty.Value, error) {
	if t := v.Type(); !t.IsListType() && !t.IsTupleType() && !t.IsSetType() {
		return nil, function.NewArgErrorf(0, "a list is required")
	}
	return v.AsValueSlice(), nil
}

func one(args []cty.Value) (cty.Value, error) {
	elements, err := listElements(args[0])
	switch {
	case err != nil:
		return cty.NilVal, err
	case len(elements) > 1:
		return cty.NilVal, function.NewArgErrorf(0, "the list has more than one element")
	case len(elements) == 0:
		return cty.NullVal(cty.DynamicPseudoType), nil
	}
	return elements[0], nil
}

// indexOf returns an element's position, as Terraform's index does. cty's index returns the element at a position.
func indexOf(args []cty.Value) (cty.Value, error) {
	elements, err := listElements(args[0])
	if err != nil {
		return cty.NilVal, err
	}
	for i, element := range elements {
		if element.Equals(args[1]).RawEquals(cty.True) {
			return cty.NumberIntVal(int64(i)), nil
		}
	}
	return cty.NilVal, errors.New("the list does not hold that value")
}

func nullable(name string) *parameter {
	return &parameter{Name: name, Type: cty.DynamicPseudoType, AllowNull: true, AllowDynamicType: true}
}

var lookupParams = []parameter{{Name: "map", Type: cty.DynamicPseudoType}, {Name: "key", Type: cty.String}}

// lookup differs from cty's in that the default may be null or left out.
func lookup(args []cty.Value) (cty.Value, error) {
	switch t := args[0].Type(); {
	case len(args) > 3:
		return cty.NilVal, errors.New("lookup takes one default at most")
	case !t.IsObjectType() && !t.IsMapType():
		return cty.NilVal, function.NewArgErrorf(0, "a map or an object is required")
	case t.IsObjectType() && t.HasAttribute(args[1].AsString()):
		return args[0].GetAttr(args[1].AsString()), nil
	case t.IsMapType() && args[0].HasIndex(args[1]).True():
		return args[0].Index(args[1]), nil
	case len(args) == 3:
		return args[2], nil
	}
	return cty.NilVal, errors.New("the key is missing and there is no default")
}

// coalesce differs from cty's in that it also skips empty strings.
func coalesce(args []cty.Value) (cty.Value, error) {
	var present []cty.Value
	var types []cty.Type
	for _, arg := range args {
		if !arg.IsNull() {
			present = append(present, arg)
			types = append(types, arg.Type())
		}
	}
	for _, arg := range present {
		if arg.RawEquals(cty.StringVal("")) {
			continue
		}
		if common, _ := convert.UnifyUnsafe(types); common != cty.NilType {
			return convert.Convert(arg, common)
		}
		return arg, nil
	}
	return cty.NilVal, errors.New("every argument is null or empty")
}

func toCollection(want cty.Type) function.Function {
	f := stdlib.MakeToFunc(want)
	return wrapCall(f, func(args []cty.Value) (cty.Value, error) {
		return f.Call([]cty.Value{limit.Preconvert(want, args[0])})
	})
}

func totalLength(lists []cty.Value) (total float64) {
	for _, list := range lists {
		total += knownLength(list)
	}
	return total
}

func checkConcatSize(lists []cty.Value) error { return checkListSize(totalLength(lists)) }

func checkProductSize(lists []cty.Value) error {
	total := 1.0
	for _, list := range lists {
		total *= knownLength(list)
	}
	return checkListSize(total)
}

// distinctFunc uses a hash set, whereas cty's distinct compares every pair.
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
