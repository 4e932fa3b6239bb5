package expr

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/simload/simload/internal/base/value"
)

// tableBytes is the size from which a collection inside a constant is indexed rather than scanned.
const tableBytes = 256

// tables indexes an expression's constants, and the large collections in them. They are
// found by where their text lies, so one that has come through a ?:, a try or a
// loop variable is still recognised at once. Other values are scanned.
type tables map[extent]*table

type extent struct {
	start *byte
	size  int
}

type table struct {
	elements []value.Value
	fields   map[string]value.Value
	scalars  func() map[value.Value]bool
}

func extentOf(v value.Value) (extent, bool) {
	if !v.IsArray() && !v.IsObject() {
		return extent{}, false
	}
	text := v.String()
	return extent{unsafe.StringData(text), len(text)}, true
}

// indexed prepares the constants among nodes for looking into.
func (c *compiler) indexed(nodes ...*node) tables {
	for _, n := range nodes {
		c.tables.add(n.value)
	}
	return c.tables
}

func (ts tables) add(v value.Value) {
	at, ok := extentOf(v)
	if !ok || ts[at] != nil {
		return
	}
	t := &table{fields: map[string]value.Value{}}
	for key, element := range v.Elements() {
		t.elements = append(t.elements, element)
		if v.IsObject() {
			name, _ := key.AsString()
			t.fields[name] = element
		}
		if at, _ := extentOf(element); at.size >= tableBytes {
			ts.add(element)
		}
	}
	t.scalars = sync.OnceValue(func() map[value.Value]bool {
		set := map[value.Value]bool{}
		for _, element := range t.elements {
			if key, ok := scalarKey(element); ok {
				set[key] = true
			}
		}
		return set
	})
	ts[at] = t
}

// scalarKey gives equal scalars one form. It declines the values that have no cheap one.
func scalarKey(v value.Value) (value.Value, bool) {
	if v.Kind() == value.KindString {
		s, _ := v.AsString()
		return value.String(s), true
	}
	if v.Kind() == value.KindFloat {
		if n, err := v.AsInt(); err == nil {
			return value.Int(n), true
		}
	}
	return v, v.Kind() != value.KindJSON
}

func (ts tables) of(v value.Value) *table {
	if at, ok := extentOf(v); ok {
		return ts[at]
	}
	return nil
}

func (ts tables) field(v value.Value, name string) (value.Value, bool) {
	if t := ts.of(v); t != nil {
		field, ok := t.fields[name]
		return field, ok
	}
	return v.Field(name)
}

// at looks into an array.
func (ts tables) at(v value.Value, i int64) (value.Value, bool) {
	if t := ts.of(v); t != nil && i >= 0 {
		if i >= int64(len(t.elements)) {
			return value.Value{}, false
		}
		return t.elements[i], true
	}
	return v.Index(i)
}

// element looks into an array or an object, converting the key to suit.
func (ts tables) element(v value.Value, key *node, env *Env) (value.Value, bool, error) {
	if v.IsArray() {
		i, err := evalAs(key, env, value.Value.AsInt)
		element, ok := ts.at(v, i)
		return element, ok, err
	}
	name, err := evalAs(key, env, value.Value.AsString)
	element, ok := ts.field(v, name)
	return element, ok, err
}

func (ts tables) length(v value.Value) int64 {
	if t := ts.of(v); t != nil {
		return int64(len(t.elements))
	}
	return int64(v.Len())
}

func (ts tables) contains(list, wanted value.Value) bool {
	if t := ts.of(list); t != nil {
		if key, ok := scalarKey(wanted); ok {
			return t.scalars()[key]
		}
		return slices.ContainsFunc(t.elements, wanted.Equal)
	}
	for _, element := range list.Elements() {
		if element.Equal(wanted) {
			return true
		}
	}
	return false
}
