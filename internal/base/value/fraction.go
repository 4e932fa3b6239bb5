package value

import (
	"math/big"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// floatDigits is how many decimal digits always come back from a float64.
	floatDigits = 15
	// maxRewritten bounds the text that is rewritten without its exponent, which takes quadratic time.
	maxRewritten = 1000
)

// fraction returns the number that text spells, given the nearest float64.
// It is held as text, without an exponent, if the float64 would be written with other digits.
func fraction(text string, nearest float64) Value {
	if len(text) <= floatDigits {
		return Float(nearest)
	}
	plain := !strings.ContainsAny(text, "eE")
	if plain && strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	var small [32]byte
	shortest := strconv.AppendFloat(small[:0], nearest, 'f', -1, 64)
	if text == string(shortest) {
		return Float(nearest)
	}
	if plain && gjson.Valid(text) {
		return Value{kind: KindJSON, text: text}
	}
	if nearest == 0 || len(text) > maxRewritten {
		return Float(nearest)
	}
	exact, _ := new(big.Rat).SetString(text) // strconv has read it
	places, _ := exact.FloatPrec()
	text = exact.FloatString(places)
	if text == string(shortest) {
		return Float(nearest)
	}
	return Value{kind: KindJSON, text: text}
}

// IsLongFraction reports whether v is a number that is not whole, with more digits than a float64 holds.
func (v Value) IsLongFraction() bool {
	return v.kind == KindJSON && v.IsNumber() && strings.Contains(v.text, ".") && !strings.ContainsAny(v.text, "eE")
}
