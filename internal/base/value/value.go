// Package value holds the small, immutable values that expressions produce and
// clients remember. Arrays and objects stay JSON text until a part is asked for.
package value

import (
	"math"
	"math/big"
	"strings"
	"time"
)

// Kind says how a Value is held.
type Kind uint8

// The kinds. KindJSON is the text of an array, of an object, or of a number
// that neither an int64 nor a float64 can stand for.
const (
	KindNull Kind = iota
	KindBool
	KindInt
	KindFloat
	KindString
	KindJSON
)

// Value is one JSON value. The zero Value is null. The == operator compares
// how two values are held; Equal compares what they mean.
type Value struct {
	text string
	bits uint64
	kind Kind
	// nanos marks a string that is held as a duration in bits, and formatted only if it is read.
	nanos bool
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

// Duration returns the string that FormatDuration gives, without the cost of
// formatting it for AsDuration. A negative d counts as zero.
func Duration(d time.Duration) Value {
	return Value{kind: KindString, nanos: true, bits: uint64(max(d, 0))}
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

// Clone returns v detached from the buffer that it was cut from.
func (v Value) Clone() Value {
	v.text = strings.Clone(v.text)
	return v
}

// Equal reports whether v and w mean the same: 1 equals 1.0, and neither the
// spacing nor the order of an object's keys matters.
func (v Value) Equal(w Value) bool {
	switch {
	case v == w:
		return true
	case v.kind == KindString && w.kind == KindString:
		return v.str() == w.str()
	case v.IsNumber() && w.IsNumber():
		return Compare(v, w) == 0
	case v.IsArray() && w.IsArray():
		return equalArrays(v, w)
	case v.IsObject() && w.IsObject():
		return equalObjects(v, w)
	}
	return false
}

func (v Value) str() string {
	if v.nanos {
		return FormatDuration(time.Duration(v.bits))
	}
	return v.text
}

func (v Value) float() float64 { return math.Float64frombits(v.bits) }
