package codec

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// Reads is the tree of the paths in a value that the configuration reads. Nil means that nothing is read.
type Reads struct {
	key      string
	whole    bool
	children []*Reads
}

var everything = &Reads{whole: true}

// NewReads merges paths into a tree. An empty path reads the whole value.
func NewReads(paths [][]string) *Reads {
	if len(paths) == 0 {
		return nil
	}
	root := &Reads{}
	for _, path := range paths {
		current := root
		for _, key := range path {
			child := current.Under(key)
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

// Under returns the subtree for a key, or nil if nothing under the key is read.
func (r *Reads) Under(key string) *Reads {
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

// project appends v without the members that are not read. Keys are compared,
// never parsed as gjson paths, and values are copied as they were written.
func (r *Reads) project(dst []byte, v gjson.Result) []byte {
	if r.whole || !v.IsObject() {
		return append(dst, v.Raw...)
	}
	dst = append(dst, '{')
	v.ForEach(func(key, member gjson.Result) bool {
		if inner := r.Under(key.Str); inner != nil {
			dst = append(append(appendComma(dst), key.Raw...), ':')
			dst = inner.project(dst, member)
		}
		return true
	})
	return append(dst, '}')
}

// maxDepth is encoding/json's limit on nesting.
const maxDepth = 10000

// Valid reports whether text is JSON, nested no deeper than maxDepth.
func Valid(text string) bool {
	// gjson is several times faster, but recurses without a limit.
	if len(text) <= maxDepth || strings.Count(text, "[")+strings.Count(text, "{") <= maxDepth {
		return gjson.Valid(text)
	}
	return json.Valid([]byte(text))
}
