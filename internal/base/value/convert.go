package value

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// precision is the number of bits that HCL gives a number.
const precision = 512

var (
	errNotNumeric = errors.New("a number is required, and this string does not hold one")
	errNotWhole   = errors.New("a whole number is required")
	errTooLarge   = errors.New("the number is too large")
)

func (v Value) typeError(want string) error {
	return fmt.Errorf("%s is required, not %s", want, v.Describe())
}

// AsBool converts a bool, or a string that HCL accepts as a bool.
func (v Value) AsBool() (bool, error) {
	switch {
	case v.kind == KindBool:
		return v.bits != 0, nil
	case v.kind == KindString && (v.text == "true" || v.text == "1"):
		return true, nil
	case v.kind == KindString && (v.text == "false" || v.text == "0"):
		return false, nil
	}
	return false, v.typeError("a bool")
}

// AsNumber returns a number unchanged, and parses a string that holds a number.
func (v Value) AsNumber() (Value, error) {
	if v.IsNumber() {
		return v, nil
	}
	if v.kind != KindString {
		return Value{}, v.typeError("a number")
	}
	if n, ok := parseNumber(v.text); ok {
		return n, nil
	}
	if name := v.NonFinite(); name != "" {
		return Value{}, fmt.Errorf("a number is required, and this string is %q", name)
	}
	return Value{}, errNotNumeric
}

// NonFinite returns v's text if v is NaN or an infinity as services such as Prometheus write them, and otherwise "".
// The result is safe to quote in a message, since it cannot be a secret.
func (v Value) NonFinite() string {
	if v.kind != KindString {
		return ""
	}
	switch v.text {
	case "NaN", "Inf", "+Inf", "-Inf", "Infinity", "+Infinity", "-Infinity":
		return v.text
	}
	return ""
}

// parseNumber reads decimal text that lies within the range of a float64.
func parseNumber(s string) (Value, bool) {
	if s == "" || strings.ContainsAny(s, "_xXnN") { // strconv would also take 1_000, hex, inf and nan
		return Value{}, false
	}
	if !strings.ContainsAny(s, ".eE") {
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return Int(n), true
		}
		n, ok := new(big.Int).SetString(s, 10)
		if !ok {
			return Value{}, false
		}
		return BigInt(n), true
	}
	f, err := strconv.ParseFloat(s, 64)
	if err != nil {
		return Value{}, false
	}
	if math.Abs(f) >= 1<<53 { // 1e23 and 2733382000000000049.0 are whole numbers too
		if exact, _, err := big.ParseFloat(s, 10, precision, big.ToNearestEven); err == nil && exact.IsInt() {
			n, _ := exact.Int(nil)
			return BigInt(n), true
		}
	}
	return parseFraction(s, f), true
}

// AsInt converts a whole number that fits an int64, or a string that holds one.
func (v Value) AsInt() (int64, error) {
	if v.kind == KindInt {
		return int64(v.bits), nil
	}
	n, err := v.AsNumber()
	switch {
	case err != nil:
		return 0, err
	case n.kind == KindInt:
		return int64(n.bits), nil
	case n.IsLongFraction():
		return 0, errNotWhole
	case n.kind == KindJSON || math.Abs(n.float()) >= 1<<63:
		return 0, errTooLarge
	case n.float() != math.Trunc(n.float()):
		return 0, errNotWhole
	}
	return int64(n.float()), nil
}

// AsFloat converts a number, or a string that holds one, to the nearest float64.
func (v Value) AsFloat() (float64, error) {
	n, err := v.AsNumber()
	switch {
	case err != nil:
		return 0, err
	case n.kind == KindInt:
		return float64(int64(n.bits)), nil
	case n.kind == KindFloat:
		return n.float(), nil
	}
	f, err := strconv.ParseFloat(n.text, 64)
	if err != nil {
		return 0, errTooLarge
	}
	return f, nil
}

// AsString converts a string, a number or a bool.
func (v Value) AsString() (string, error) {
	switch {
	case v.kind == KindString:
		return v.str(), nil
	case v.kind == KindBool:
		return strconv.FormatBool(v.bits != 0), nil
	case v.IsNumber():
		return v.String(), nil
	}
	return "", v.typeError("a string")
}

// AsDuration converts a string such as "250ms".
func (v Value) AsDuration() (time.Duration, error) {
	switch {
	case v.isDuration:
		return time.Duration(v.bits), nil
	case v.kind == KindString:
		return ParseDuration(v.text)
	case v.IsNumber():
		return 0, errNoUnit
	}
	return 0, v.typeError(`a duration such as "5s"`)
}

// Big returns v with the precision that HCL would parse it with, or 0 if v is not a number.
func (v Value) Big() *big.Float {
	f := new(big.Float).SetPrec(precision)
	if v.kind == KindInt {
		return f.SetInt64(int64(v.bits))
	}
	if _, ok := f.SetString(v.String()); !ok {
		return new(big.Float)
	}
	return f
}

// Compare orders two numbers exactly, giving -1, 0 or 1.
func Compare(a, b Value) int {
	if a.kind == KindInt && b.kind == KindInt {
		return cmp.Compare(int64(a.bits), int64(b.bits))
	}
	x, errA := a.AsFloat()
	y, errB := b.AsFloat()
	floatsAreExact := math.Abs(x) < 1<<53 && a.kind != KindJSON && b.kind != KindJSON
	if errA == nil && errB == nil && (x != y || floatsAreExact) {
		return cmp.Compare(x, y)
	}
	return a.Big().Cmp(b.Big())
}

const (
	// floatDigits is how many decimal digits always survive a round trip through a float64.
	floatDigits = 15
	// maxExpandedBytes bounds the text whose exponent is expanded into digits, which takes quadratic time.
	maxExpandedBytes = 1000
)

// parseFraction returns the decimal number in text, given its nearest float64. If that float64 would print with
// different digits, the number is kept as text, without an exponent.
func parseFraction(text string, nearest float64) Value {
	if len(text) <= floatDigits {
		return Float(nearest)
	}
	noExponent := !strings.ContainsAny(text, "eE")
	if noExponent && strings.Contains(text, ".") {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	var buffer [32]byte
	shortest := strconv.AppendFloat(buffer[:0], nearest, 'f', -1, 64)
	if text == string(shortest) {
		return Float(nearest)
	}
	if noExponent && gjson.Valid(text) {
		return Value{kind: KindJSON, text: text}
	}
	if nearest == 0 || len(text) > maxExpandedBytes {
		return Float(nearest)
	}
	exact, _ := new(big.Rat).SetString(text) // cannot fail: the caller has parsed text as a float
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

const day = 24 * time.Hour

// These errors do not quote the input, which may be a secret.
var (
	errNoUnit      = errors.New(`a duration needs a unit, as in "5s" or "250ms"`)
	errNegative    = errors.New("a duration cannot be negative")
	errNotDuration = errors.New(`a duration such as "250ms", "1h30m" or "7d" is required, of at most 292 years`)
)

// ParseDuration is time.ParseDuration with an optional leading number of days, as in "1d12h".
func ParseDuration(s string) (time.Duration, error) {
	if strings.HasPrefix(s, "-") {
		return 0, errNegative
	}
	if s != "" && strings.Trim(s, "0123456789.") == "" && s != "0" {
		return 0, errNoUnit
	}
	var days time.Duration
	if count, rest, ok := strings.Cut(s, "d"); ok {
		hours, err := time.ParseDuration(count + "h")
		if err != nil || strings.Trim(count, "0123456789.") != "" || hours > math.MaxInt64/24 {
			return 0, errNotDuration
		}
		days, s = 24*hours, rest
		if s == "" {
			return days, nil
		}
	}
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 || d > math.MaxInt64-days {
		return 0, errNotDuration
	}
	return days + d, nil
}

// FormatDuration writes d exactly and without empty units: "1h30m", "35s", "250ms", "7d".
func FormatDuration(d time.Duration) string {
	if d < time.Minute {
		return d.String()
	}
	var text []byte
	for i, unit := range [...]time.Duration{day, time.Hour, time.Minute} {
		if d >= unit {
			text = append(strconv.AppendInt(text, int64(d/unit), 10), "dhm"[i])
			d %= unit
		}
	}
	if d > 0 {
		text = append(text, d.String()...)
	}
	return string(text)
}
