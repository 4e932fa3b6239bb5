package importer

import (
	"math/big"
	"regexp"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// modestNumber keeps exact arithmetic on a document's numbers cheap.
var modestNumber = regexp.MustCompile(`^-?[\d.]{1,400}([eE][-+]?\d{1,3})?$`)

// exactField returns a schema's minimum or the like with every digit, or nil.
func exactField(s *openapi3.Schema, name string) *big.Rat {
	digits, _ := s.Extensions[exactDigits+name].(string)
	if !modestNumber.MatchString(digits) {
		return nil
	}
	n, _ := new(big.Rat).SetString(digits)
	return n
}

// bound is a limit on a number. With no value, it is no limit.
type bound struct {
	value     *big.Rat
	exclusive bool
}

// tighter returns the stricter of two bounds. inward is 1 for lower bounds, and -1 for upper ones.
func (b bound) tighter(other bound, inward int) bound {
	if other.value == nil {
		return b
	}
	if b.value == nil {
		return other
	}
	if order := other.value.Cmp(b.value); order == inward || order == 0 && other.exclusive {
		return other
	}
	return b
}

// steps returns the number of steps from 0 to the nearest multiple that the bound allows.
func (b bound) steps(step *big.Rat, inward int) *big.Int {
	quotient := new(big.Rat).Quo(b.value, step)
	steps := new(big.Int).Div(quotient.Num(), quotient.Denom()) // rounded down
	if quotient.IsInt() && b.exclusive || !quotient.IsInt() && inward > 0 {
		steps.Add(steps, big.NewInt(int64(inward)))
	}
	return steps
}

// bounds takes one that is exclusive in either way: as a number of its own, or by a flag.
func (m merged) bounds() (low, high bound) {
	for _, s := range m.all {
		low = low.tighter(bound{exactField(s, "minimum"), s.ExclusiveMin}, 1)
		low = low.tighter(bound{exactField(s, "exclusiveMinimum"), true}, 1)
		high = high.tighter(bound{exactField(s, "maximum"), s.ExclusiveMax}, -1)
		high = high.tighter(bound{exactField(s, "exclusiveMaximum"), true}, -1)
	}
	return low, high
}

// number is the allowed one nearest to 1, and whole if one is.
func (m merged) number() literal {
	one := big.NewRat(1, 1)
	step := firstOf(m, func(s *openapi3.Schema) *big.Rat { return exactField(s, "multipleOf") })
	if step == nil || step.Sign() <= 0 {
		step = one
	}
	low, high := m.bounds()
	steps := low.tighter(bound{value: one}, 1).steps(step, 1)
	if high.value != nil && high.steps(step, -1).Cmp(steps) < 0 {
		steps = high.steps(step, -1)
	}
	n := new(big.Rat).Mul(new(big.Rat).SetInt(steps), step)
	if low.value != nil && low.steps(step, 1).Cmp(steps) > 0 { // no multiple lies between the bounds
		n.Quo(n.Add(low.value, high.value), big.NewRat(2, 1))
	}
	decimals, _ := n.FloatPrec()
	return literal(n.FloatString(decimals))
}

var (
	decimalNumber = regexp.MustCompile(`^(?:\+|(-?))0*(\d*)(\.\d*)?([eE][-+]?\d+)?$`)
	basedNumber   = regexp.MustCompile(`^[-+]?0[xob][[:xdigit:]]{1,400}$`)
)

// respelled gives JSON's spelling of a number that YAML writes in another way, such as .5, +1, 007, 1_000 or 0x1F.
func respelled(yamlNumber string) (_ literal, isNumber bool) {
	s := strings.ReplaceAll(yamlNumber, "_", "")
	if basedNumber.MatchString(s) {
		n, ok := new(big.Int).SetString(s, 0)
		return literal(n.String()), ok
	}
	parts := decimalNumber.FindStringSubmatch(s)
	if parts == nil || !strings.ContainsAny(strings.TrimSuffix(s, parts[4]), "0123456789") {
		return "", false
	}
	sign, whole, fraction, exponent := parts[1], parts[2], parts[3], parts[4]
	if whole == "" {
		whole = "0"
	}
	if fraction == "." {
		fraction = ".0"
	}
	return literal(sign + whole + fraction + exponent), true
}
