package expr

import (
	"errors"
	"math"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/value"
)

// exactFloat is the size below which a float64 holds every whole number.
const exactFloat = 1 << 53

var errDivision = errors.New("division by zero")

// operation is one arithmetic operator, in three forms from the cheapest up.
type operation struct {
	// whole declines a result that is not an int64.
	whole func(a, b int64) (int64, bool)
	// scaled gives the result for a/scale and b/scale, as a fraction.
	scaled  func(a, b, scale float64) (numerator, denominator float64)
	big     func(a, b cty.Value) cty.Value
	divides bool
}

var operations = map[*hclsyntax.Operation]operation{
	hclsyntax.OpAdd: {
		whole:  func(a, b int64) (int64, bool) { return a + b, (a+b > a) == (b > 0) },
		scaled: func(a, b, scale float64) (float64, float64) { return a + b, scale },
		big:    cty.Value.Add,
	},
	hclsyntax.OpSubtract: {
		whole:  func(a, b int64) (int64, bool) { return a - b, (a-b < a) == (b > 0) },
		scaled: func(a, b, scale float64) (float64, float64) { return a - b, scale },
		big:    cty.Value.Subtract,
	},
	hclsyntax.OpMultiply: {
		whole:  func(a, b int64) (int64, bool) { return a * b, math.Abs(float64(a)*float64(b)) < 1<<62 },
		scaled: func(a, b, scale float64) (float64, float64) { return a * b, scale * scale },
		big:    cty.Value.Multiply,
	},
	hclsyntax.OpDivide: {
		whole:   func(a, b int64) (int64, bool) { return a / b, a%b == 0 && a != math.MinInt64 },
		scaled:  func(a, b, _ float64) (float64, float64) { return a, b },
		big:     cty.Value.Divide,
		divides: true,
	},
	hclsyntax.OpModulo: {
		whole:   func(a, b int64) (int64, bool) { return a % b, true },
		scaled:  func(a, b, scale float64) (float64, float64) { return math.Mod(a, b), scale },
		big:     cty.Value.Modulo,
		divides: true,
	},
}

func (op operation) apply(a, b value.Value) (value.Value, error) {
	x, errX := a.AsFloat()
	y, errY := b.AsFloat()
	switch {
	case errX != nil || errY != nil:
		return value.Value{}, errRange
	case op.divides && y == 0:
		return value.Value{}, errDivision
	case a.Kind() == value.KindInt && b.Kind() == value.KindInt:
		i, _ := a.AsInt()
		j, _ := b.AsInt()
		if n, ok := op.whole(i, j); ok {
			return value.Int(n), nil
		}
	}
	long := a.Kind() == value.KindJSON || b.Kind() == value.KindJSON
	if !long && math.Abs(x) < exactFloat && math.Abs(y) < exactFloat {
		numerator, denominator := op.scaled(commonScale(x, y))
		if f := numerator / denominator; math.Abs(f) < exactFloat {
			return value.Float(f), nil
		}
	}
	return FromCty(op.big(toCty(a), toCty(b)))
}

// commonScale turns short decimals into whole numbers over one power of ten, so
// that 0.1 + 0.2 is 0.3 and 19.99 * 100 is 1999. Other numbers stay as they are.
func commonScale(x, y float64) (a, b, scale float64) {
	for scale = 1; scale <= 1e9; scale *= 10 {
		a, b = math.Round(x*scale), math.Round(y*scale)
		if a/scale == x && b/scale == y && max(math.Abs(a), math.Abs(b)) < exactFloat/2 {
			return a, b, scale
		}
	}
	return x, y, 1
}
