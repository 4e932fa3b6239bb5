package codec

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

const null = "null"

// Encode appends, as a JSON object, the parts of struct v that the configuration reads.
func (r *Struct) Encode(dst []byte, v reflect.Value, reads *Reads) []byte {
	dst = append(dst, '{')
	for i := range r.fields {
		f := &r.fields[i]
		if inner := reads.Child(f.name); inner != nil {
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
	if !ValidJSON(v.String()) {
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
		dst = s.encode(appendComma(dst), v.Index(i), readEverything)
	}
	return append(dst, ']')
}

func (s *typeCodec) encodeMap(dst []byte, v reflect.Value, reads *Reads) []byte {
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	dst = append(dst, '{')
	for _, key := range keys {
		if inner := reads.Child(key.String()); inner != nil {
			dst = append(gjson.AppendJSONString(appendComma(dst), key.String()), ':')
			dst = s.encode(dst, v.MapIndex(key), inner)
		}
	}
	return append(dst, '}')
}

// Reads is the tree of the paths in a value that the configuration reads. Nil means that nothing is read.
type Reads struct {
	key      string
	whole    bool
	children []*Reads
}

var readEverything = &Reads{whole: true}

// NewReads merges paths into a tree. An empty path reads the whole value.
func NewReads(paths [][]string) *Reads {
	if len(paths) == 0 {
		return nil
	}
	root := &Reads{}
	for _, path := range paths {
		current := root
		for _, key := range path {
			child := current.Child(key)
			if child == nil {
				child = &Reads{key: key}
				current.children = append(current.children, child)
			}
			current = child
		}
		current.whole = true
	}
	return root
}

// Child returns the subtree for a key, or nil if nothing under the key is read.
func (r *Reads) Child(key string) *Reads {
	if r == nil || r.whole {
		return r
	}
	for _, child := range r.children {
		if child.key == key {
			return child
		}
	}
	return nil
}

// project appends v without its unread members. Keys are compared, never parsed as gjson paths; values are verbatim.
func (r *Reads) project(dst []byte, v gjson.Result) []byte {
	if r.whole || !v.IsObject() {
		return append(dst, v.Raw...)
	}
	dst = append(dst, '{')
	v.ForEach(func(key, member gjson.Result) bool {
		if inner := r.Child(key.Str); inner != nil {
			dst = append(append(appendComma(dst), key.Raw...), ':')
			dst = inner.project(dst, member)
		}
		return true
	})
	return append(dst, '}')
}

// maxDepth is encoding/json's limit on nesting.
const maxDepth = 10000

// ValidJSON reports whether text is JSON, nested no deeper than maxDepth.
func ValidJSON(text string) bool {
	// gjson is several times faster than encoding/json, but recurses without a limit, so it gets only shallow text.
	if len(text) <= maxDepth || strings.Count(text, "[")+strings.Count(text, "{") <= maxDepth {
		return gjson.Valid(text)
	}
	return json.Valid([]byte(text))
}
