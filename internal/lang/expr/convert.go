package expr

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/value"
)

// maxUnifyBytes bounds the collections whose types a ?: unifies, since cty takes quadratic time to do so. A larger
// collection is passed on unconverted.
const maxUnifyBytes = 4096

func isCollection(v value.Value) bool { return v.IsArray() || v.IsObject() }

// unify converts v to the type that it has in common with other, as HCL does for the two results of a ?:.
func unify(v, other value.Value) value.Value {
	if !isCollection(v) {
		if other.Kind() == value.KindString {
			text, _ := v.AsString()
			return value.String(text)
		}
		return v
	}
	if !isCollection(other) || max(len(v.String()), len(other.String())) > maxUnifyBytes || !mayChange(v, other) {
		return v
	}
	typed := toCty(v)
	common, _ := convert.UnifyUnsafe([]cty.Type{typed.Type(), toCty(other).Type()})
	if common == cty.NilType {
		return v
	}
	converted, err := convert.Convert(typed, common) // resolves the types that nulls left dynamic
	if err != nil {
		return v
	}
	return value.Parse(string(appendAs(nil, v, converted.Type())))
}

// mayChange reports whether unifying could change v. It cannot if both have the same structure, and no number or bool
// of v corresponds to a string of other.
func mayChange(v, other value.Value) bool {
	if !isCollection(v) || !isCollection(other) {
		return !v.IsNull() && v.Kind() != value.KindString && other.Kind() == value.KindString
	}
	if v.Len() != other.Len() {
		return v.Len() > 0
	}
	for key, element := range v.Elements() {
		var opposite value.Value
		var ok bool
		if v.IsArray() {
			i, _ := key.AsInt()
			opposite, ok = other.Index(i)
		} else {
			name, _ := key.AsString()
			opposite, ok = other.Field(name)
		}
		if !ok || mayChange(element, opposite) {
			return true
		}
	}
	return false
}

// appendAs writes v as JSON, with strings wherever t has the type string. cty's conversion would normalise Unicode.
func appendAs(dst []byte, v value.Value, t cty.Type) []byte {
	if t == cty.String && !v.IsNull() {
		v = unify(v, value.String(""))
	}
	if !isCollection(v) {
		return v.AppendJSON(dst)
	}
	text := v.String()
	dst = append(dst, text[0])
	for key, element := range v.Elements() {
		if v.IsObject() {
			dst = append(key.AppendJSON(dst), ':')
		}
		dst = append(appendAs(dst, element, elementType(t, key)), ',')
	}
	return closeWith(dst, text[len(text)-1])
}

func elementType(t cty.Type, key value.Value) cty.Type {
	name, _ := key.AsString()
	i, err := key.AsInt()
	switch {
	case t.IsCollectionType():
		return t.ElementType()
	case t.IsObjectType() && t.HasAttribute(name):
		return t.AttributeType(name)
	case t.IsTupleType() && err == nil && i >= 0 && int(i) < t.Length():
		return t.TupleElementType(int(i))
	}
	return cty.DynamicPseudoType
}

const (
	// trustedDigits is fewer than the 154 digits of HCL's numbers, as arithmetic leaves errors in the last ones.
	trustedDigits = 120
	// maxDigits is the most significant digits that a decimal may have to count as terminating.
	maxDigits = 100
)

var (
	errUnknown    = errors.New("the value is not known")
	errRange      = errors.New("the number is infinite or too large")
	errNoJSONForm = errors.New("the value has no JSON form")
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
	case v.Type().IsCapsuleType():
		return value.Value{}, fmt.Errorf("it refers to a block, and %s.NAME is not a value here", v.Type().FriendlyName())
	case !v.CanIterateElements():
		return value.Value{}, errNoJSONForm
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

// fromFraction keeps every digit of a terminating decimal. Any other, such as 1/3, becomes a float64.
func fromFraction(f *big.Float) value.Value {
	nearest, _ := f.Float64()
	// If f is what HCL parses from nearest's shortest text, there is no need to format f, which is slow.
	if f.Prec() <= 64 || nearest == 0 || value.Float(nearest).Big().Cmp(f) == 0 {
		return value.Float(nearest)
	}
	mantissa, exponent, _ := strings.Cut(f.Text('e', trustedDigits), "e")
	mantissa = strings.TrimRight(mantissa, "0")
	if len(strings.TrimPrefix(mantissa, "-")) > maxDigits+len(".") {
		return value.Float(nearest)
	}
	return value.Parse(mantissa + "0e" + exponent)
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
