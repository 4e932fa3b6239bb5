// Package value holds the small, immutable values that expressions produce and clients keep in their state. Arrays and
// objects stay JSON text until an element is read.
package value

import (
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Kind says how a Value is held.
type Kind uint8

// The kinds. KindJSON is the text of an array, an object, or a number that fits neither an int64 nor a float64.
const (
	KindNull Kind = iota
	KindBool
	KindInt
	KindFloat
	KindString
	KindJSON
)

// Value is one JSON value. The zero Value is null. == compares representations; use Equal to compare meanings.
type Value struct {
	text string
	bits uint64
	kind Kind
	// isDuration marks a string that is stored in bits as nanoseconds, and formatted only if it is read as text.
	isDuration bool
}

// Bool returns true or false.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, bits: 1}
	}
	return Value{kind: KindBool}
}

// Int returns a whole number.
func Int(n int64) Value { return Value{kind: KindInt, bits: uint64(n)} }

// Float returns a number, or null for NaN and the infinities, which JSON cannot hold.
func Float(f float64) Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return Value{}
	}
	if f == 0 {
		f = 0 // not -0
	}
	return Value{kind: KindFloat, bits: math.Float64bits(f)}
}

// BigInt returns a whole number of any size.
func BigInt(n *big.Int) Value {
	if n.IsInt64() {
		return Int(n.Int64())
	}
	return Value{kind: KindJSON, text: n.String()}
}

// String returns a string, byte for byte.
func String(s string) Value { return Value{kind: KindString, text: s} }

// Duration returns the string FormatDuration(d), but formats it lazily. A negative d counts as zero.
func Duration(d time.Duration) Value {
	return Value{kind: KindString, isDuration: true, bits: uint64(max(d, 0))}
}

// Kind returns how v is held.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.kind == KindNull }

// IsObject reports whether v is an object.
func (v Value) IsObject() bool { return v.kind == KindJSON && v.text[0] == '{' }

// IsArray reports whether v is an array.
func (v Value) IsArray() bool { return v.kind == KindJSON && v.text[0] == '[' }

// IsNumber reports whether v is a number of any size.
func (v Value) IsNumber() bool {
	return v.kind == KindInt || v.kind == KindFloat || v.kind == KindJSON && !v.IsObject() && !v.IsArray()
}

// Describe names the type of v for a message, such as "a string". It never quotes v.
func (v Value) Describe() string {
	switch {
	case v.IsNull():
		return "null"
	case v.kind == KindBool:
		return "a bool"
	case v.kind == KindString:
		return "a string"
	case v.IsObject():
		return "an object"
	case v.IsArray():
		return "a list"
	}
	return "a number"
}

// Clone returns a copy of v that shares no memory with the buffer that v was parsed from.
func (v Value) Clone() Value {
	v.text = strings.Clone(v.text)
	return v
}

// Equal reports whether v and w mean the same: 1 equals 1.0, and spacing and the order of keys do not matter.
func (v Value) Equal(w Value) bool {
	switch {
	case v == w:
		return true
	case v.kind == KindString && w.kind == KindString:
		return v.str() == w.str()
	case v.IsNumber() && w.IsNumber():
		return Compare(v, w) == 0
	case v.IsArray() && w.IsArray():
		return slices.EqualFunc(gjson.Parse(v.text).Array(), gjson.Parse(w.text).Array(), equalResults)
	case v.IsObject() && w.IsObject():
		return maps.EqualFunc(gjson.Parse(v.text).Map(), gjson.Parse(w.text).Map(), equalResults)
	}
	return false
}

func (v Value) str() string {
	if v.isDuration {
		return FormatDuration(time.Duration(v.bits))
	}
	return v.text
}

func (v Value) float() float64 { return math.Float64frombits(v.bits) }
