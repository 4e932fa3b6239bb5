package expr

import (
	"errors"
	"math"
	"math/big"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/limit"
	"github.com/simload/simload/internal/value"
)

var (
	errUnknown = errors.New("the value is not known")
	errRange   = errors.New("the number is infinite or too large")
	errOpaque  = errors.New("the value has no JSON form")
)

// FromCty converts a known value, dropping its marks. Lists, sets and tuples become arrays.
func FromCty(v cty.Value) (value.Value, error) {
	v, _ = v.Unmark()
	switch {
	case !v.IsKnown():
		return value.Value{}, errUnknown
	case v.IsNull():
		return value.Value{}, nil
	case v.Type() == cty.Bool:
		return value.Bool(v.True()), nil
	case v.Type() == cty.String:
		return value.String(v.AsString()), nil
	case v.Type() == cty.Number:
		return fromBig(v.AsBigFloat())
	case !v.CanIterateElements():
		return value.Value{}, errOpaque
	}
	text, err := appendCollection(nil, v)
	if err != nil {
		return value.Value{}, err
	}
	return value.Parse(string(text)), nil
}

func fromBig(f *big.Float) (value.Value, error) {
	if f.IsInf() || f.MantExp(nil) > limit.NumberBits {
		return value.Value{}, errRange
	}
	if f.IsInt() {
		n, _ := f.Int(nil)
		return value.BigInt(n), nil
	}
	nearest, _ := f.Float64()
	return value.Float(nearest), nil
}

func appendCollection(dst []byte, v cty.Value) ([]byte, error) {
	brackets := "[]"
	if v.Type().IsObjectType() || v.Type().IsMapType() {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for key, element := range v.Elements() {
		converted, err := FromCty(element)
		if err != nil {
			return nil, err
		}
		if brackets == "{}" {
			dst = append(value.AppendString(dst, key.AsString()), ':')
		}
		dst = append(converted.AppendJSON(dst), ',')
	}
	return closeWith(dst, brackets[1]), nil
}

// toCty converts v, with arrays as tuples. cty normalises the Unicode of its strings.
func toCty(v value.Value) cty.Value {
	switch {
	case v.IsNull():
		return cty.NullVal(cty.DynamicPseudoType)
	case v.Kind() == value.KindBool:
		return cty.BoolVal(v == value.Bool(true))
	case v.IsNumber():
		if _, err := v.AsFloat(); err != nil && strings.ContainsAny(v.String(), "eE") {
			// cty would try to write out every digit of a reply's 1e999999999.
			return cty.NumberFloatVal(math.Inf(v.Big().Sign()))
		}
		return cty.NumberVal(v.Big())
	case v.IsArray():
		var elements []cty.Value
		for _, element := range v.Elements() {
			elements = append(elements, toCty(element))
		}
		return cty.TupleVal(elements)
	case v.IsObject():
		attributes := map[string]cty.Value{}
		for name, field := range fieldsOf(v) {
			attributes[name] = toCty(field)
		}
		return cty.ObjectVal(attributes)
	}
	text, _ := v.AsString()
	return cty.StringVal(text)
}
