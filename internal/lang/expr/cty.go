package expr

import (
	"errors"
	"math"
	"math/big"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/value"
)

const (
	// trustedDigits is fewer than the 154 digits of HCL's numbers, as arithmetic leaves errors in the last ones.
	trustedDigits = 120
	// maxDigits is the most significant digits of a decimal that is taken to end.
	maxDigits = 100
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
	return fromFraction(f), nil
}

// fromFraction keeps every digit of a decimal that ends. One that does not, such as 1/3, becomes a float64.
func fromFraction(f *big.Float) value.Value {
	nearest, _ := f.Float64()
	if f.Prec() <= 64 || nearest == 0 || isShortestForm(nearest, f) {
		return value.Float(nearest)
	}
	mantissa, exponent, _ := strings.Cut(f.Text('e', trustedDigits), "e")
	mantissa = strings.TrimRight(mantissa, "0")
	if len(strings.TrimPrefix(mantissa, "-")) > maxDigits+len(".") {
		return value.Float(nearest)
	}
	return value.Parse(mantissa + "0e" + exponent)
}

// isShortestForm reports whether f is what HCL reads from the shortest text of x. It spares writing out f, which is slow.
func isShortestForm(x float64, f *big.Float) bool {
	return value.Float(x).Big().Cmp(f) == 0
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
