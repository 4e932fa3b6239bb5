package codec

import (
	"encoding/base64"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const null = "null"

// Encode appends the parts of struct v that are read, as a JSON object.
func (r *Record) Encode(dst []byte, v reflect.Value, reads *Reads) []byte {
	dst = append(dst, '{')
	for i := range r.fields {
		f := &r.fields[i]
		if inner := reads.Under(f.name); inner != nil {
			dst = append(appendComma(dst), f.key...)
			dst = f.encode(dst, v.Field(f.index), inner)
		}
	}
	return append(dst, '}')
}

// appendComma adds a comma, unless an object or a list has only just opened.
func appendComma(dst []byte) []byte {
	if last := dst[len(dst)-1]; last == '{' || last == '[' {
		return dst
	}
	return append(dst, ',')
}

func encodeString(dst []byte, v reflect.Value, _ *Reads) []byte {
	return gjson.AppendJSONString(dst, v.String())
}

func encodeBool(dst []byte, v reflect.Value, _ *Reads) []byte {
	return strconv.AppendBool(dst, v.Bool())
}

func encodeInt(dst []byte, v reflect.Value, _ *Reads) []byte {
	return strconv.AppendInt(dst, v.Int(), 10)
}

func encodeUint(dst []byte, v reflect.Value, _ *Reads) []byte {
	return strconv.AppendUint(dst, v.Uint(), 10)
}

func encodeFloat(dst []byte, v reflect.Value, _ *Reads) []byte {
	n := v.Float()
	if math.IsNaN(n) || math.IsInf(n, 0) {
		return append(dst, null...)
	}
	return strconv.AppendFloat(dst, n, 'f', -1, v.Type().Bits())
}

func encodeBytes(dst []byte, v reflect.Value, _ *Reads) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), v.Bytes()), '"')
}

func encodeNamedFile(dst []byte, v reflect.Value, _ *Reads) []byte {
	f := v.Interface().(File)
	dst = gjson.AppendJSONString(append(dst, `{"name":`...), f.Name)
	return append(encodeBytes(append(dst, `,"content":`...), reflect.ValueOf(f.Content), nil), '}')
}

func encodeJSON(dst []byte, v reflect.Value, reads *Reads) []byte {
	if !Valid(v.String()) {
		return append(dst, null...)
	}
	return reads.project(dst, gjson.Parse(strings.TrimSpace(v.String())))
}

func (s *typeCodec) encodePointer(dst []byte, v reflect.Value, reads *Reads) []byte {
	if v.IsNil() {
		return append(dst, null...)
	}
	return s.encode(dst, v.Elem(), reads)
}

func (s *typeCodec) encodeList(dst []byte, v reflect.Value, _ *Reads) []byte {
	dst = append(dst, '[')
	for i := range v.Len() {
		dst = s.encode(appendComma(dst), v.Index(i), everything)
	}
	return append(dst, ']')
}

func (s *typeCodec) encodeMap(dst []byte, v reflect.Value, reads *Reads) []byte {
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	dst = append(dst, '{')
	for _, key := range keys {
		if inner := reads.Under(key.String()); inner != nil {
			dst = append(gjson.AppendJSONString(appendComma(dst), key.String()), ':')
			dst = s.encode(dst, v.MapIndex(key), inner)
		}
	}
	return append(dst, '}')
}
