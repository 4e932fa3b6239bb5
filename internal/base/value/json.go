package value

import (
	"iter"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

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

// Elements yields each index or key with its element, in the order of the text.
// It yields nothing unless v is an array or an object.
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
