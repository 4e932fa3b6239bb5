// Package value holds the small, immutable values that expressions produce and clients keep in their state. Arrays and
// objects stay JSON text until an element is read.
package value

import (
	"iter"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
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

// TextBytes returns the length of the text that v holds, which is 0 for a bool, a duration and most numbers.
func (v Value) TextBytes() int { return len(v.text) }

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

// Parse turns valid JSON text into a Value, which may share its memory. The empty text is null.
func Parse(json string) Value {
	json = strings.TrimSpace(json)
	if json == "" {
		return Value{}
	}
	if json[0] == '{' || json[0] == '[' {
		return Value{kind: KindJSON, text: json}
	}
	return fromResult(gjson.Parse(json))
}

func fromResult(r gjson.Result) Value {
	switch r.Type {
	case gjson.True, gjson.False:
		return Bool(r.Type == gjson.True)
	case gjson.String:
		return String(r.Str)
	case gjson.Number:
		if math.Abs(r.Num) < 1<<53 { // gjson's float64 has lost no digit of a whole number
			n := int64(r.Num)
			if float64(n) == r.Num && !strings.Contains(r.Raw, ".") && len(r.Raw) <= len("-9007199254740991") {
				return Int(n)
			}
			return parseFraction(r.Raw, r.Num)
		}
		if n, ok := parseNumber(r.Raw); ok {
			return n
		}
		if gjson.Valid(r.Raw) { // beyond a float64, such as 1e999
			return Value{kind: KindJSON, text: r.Raw}
		}
	case gjson.JSON:
		return Value{kind: KindJSON, text: r.Raw}
	case gjson.Null:
	}
	return Value{}
}

// Field returns an object's attribute. The name is taken literally, never as a path.
func (v Value) Field(name string) (Value, bool) {
	if !v.IsObject() {
		return Value{}, false
	}
	r := gjson.Get(v.text, gjson.Escape(name))
	return fromResult(r), r.Exists()
}

// Index returns an array's element, counting from 0.
func (v Value) Index(i int64) (Value, bool) {
	if !v.IsArray() || i < 0 {
		return Value{}, false
	}
	var digits [20]byte
	r := gjson.Get(v.text, string(strconv.AppendInt(digits[:0], i, 10)))
	return fromResult(r), r.Exists()
}

// Len counts the elements of an array or an object. It is 0 for anything else.
func (v Value) Len() int {
	n := 0
	for range v.Elements() {
		n++
	}
	return n
}

// Elements yields each index or key of an array or an object with its element, in order. Other values yield nothing.
func (v Value) Elements() iter.Seq2[Value, Value] {
	return func(yield func(Value, Value) bool) { v.each(yield) }
}

func (v Value) each(yield func(Value, Value) bool) {
	array := v.IsArray()
	if !array && !v.IsObject() {
		return
	}
	index := int64(-1)
	gjson.Result{Type: gjson.JSON, Raw: v.text}.ForEach(func(key, element gjson.Result) bool {
		if array {
			index++
			return yield(Int(index), fromResult(element))
		}
		return yield(String(key.Str), fromResult(element))
	})
}

// AppendJSON appends v as JSON text.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.kind {
	case KindBool:
		return strconv.AppendBool(dst, v.bits != 0)
	case KindInt:
		return strconv.AppendInt(dst, int64(v.bits), 10)
	case KindFloat:
		return strconv.AppendFloat(dst, v.float(), 'f', -1, 64)
	case KindString:
		return AppendString(dst, v.str())
	case KindJSON:
		return append(dst, v.text...)
	default:
		return append(dst, "null"...)
	}
}

// String returns v as JSON text.
func (v Value) String() string {
	if v.kind == KindJSON {
		return v.text
	}
	var small [32]byte
	return string(v.AppendJSON(small[:0]))
}

// AppendString appends s as a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString(dst []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			return gjson.AppendJSONString(dst, s)
		}
	}
	// The text needs no escapes. gjson would escape the & in a URL's query, which slows every reader.
	return append(append(append(dst, '"'), s...), '"')
}

func equalResults(a, b gjson.Result) bool { return fromResult(a).Equal(fromResult(b)) }
