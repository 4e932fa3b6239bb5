package expr

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/base/value"
)

var (
	selfNames = []string{"id", "session", "behavior", "population", "run", "item", "origin"}
	eachNames = []string{"key", "value"}
)

// formatTraversal returns a traversal as the user wrote it.
func formatTraversal(t hcl.Traversal) string {
	var text strings.Builder
	for _, step := range t {
		switch step := step.(type) {
		case hcl.TraverseRoot:
			text.WriteString(syntax.WrittenName(step.Name))
		case hcl.TraverseAttr:
			text.WriteString("." + step.Name)
		case hcl.TraverseIndex:
			key, _ := FromCty(step.Key) // a literal
			text.WriteString("[" + key.String() + "]")
		}
	}
	return text.String()
}

func (c *compiler) buildReference(t hcl.Traversal) *node {
	root, rng := t.RootName(), t.SourceRange()
	for slot, name := range slices.Backward(c.loopVars) {
		if name == root {
			return c.traverse(boundVariable(slot, name, rng), t[1:])
		}
	}
	switch c.rootUse(root) {
	case State:
		return c.buildMember(t, 1, c.scope.State, slots(func(env *Env) []value.Value { return env.State }))
	case Previous:
		return c.buildMember(t, 1, c.scope.State, slots(func(env *Env) []value.Value { return env.Previous }))
	case Param:
		return c.buildMember(t, 1, c.scope.Params, slots(func(env *Env) []value.Value { return env.Params }))
	case Let:
		return c.buildMember(t, 1, c.scope.Let, slots(func(env *Env) []value.Value { return env.Let }))
	case Shared:
		name, _ := nameAt(t, 1)
		i := slices.Index(c.sharedNames(), name)
		return c.buildMember(t, 3, c.scope.Shared[i].State, slots(func(env *Env) []value.Value {
			if i >= len(env.Shared) {
				return nil
			}
			return env.Shared[i]
		}))
	case Self:
		return c.buildSelf(t)
	case Each:
		return c.buildMember(t, 1, eachNames, eachMember)
	case Result, Metrics:
		eval := func(env *Env) (value.Value, error) { return env.Result, nil }
		return c.traverse(&node{rng: rng, name: root, eval: eval}, t[1:])
	case ResultRoot:
		return c.traverse(&node{rng: rng, name: root, eval: func(env *Env) (value.Value, error) {
			v, _ := env.Result.Field(root)
			return v, nil
		}}, t[1:])
	default: // a constant that could not be folded
		return c.unknownValue(rng)
	}
}

func boundVariable(slot int, name string, rng hcl.Range) *node {
	return &node{rng: rng, name: name, eval: func(env *Env) (value.Value, error) { return env.loopValues[slot], nil }}
}

// buildMember builds a traversal in which t[at] selects one of names. Without t[at], it gives an object of all names.
func (c *compiler) buildMember(t hcl.Traversal, at int, names []string, get func(int, hcl.Range) *node) *node {
	rng := t.SourceRange()
	name, named := nameAt(t, at)
	if !named {
		members := map[string]*node{}
		for i, name := range names {
			members[name] = get(i, rng)
		}
		whole := fixedObject(members, rng)
		whole.name = formatTraversal(t[:at])
		return c.traverse(whole, t[at:])
	}
	i := slices.Index(names, name)
	if i < 0 {
		return c.unknownValue(rng)
	}
	n := get(i, rng)
	n.name = formatTraversal(t[:at+1])
	return c.traverse(n, t[at+1:])
}

func slots(parent func(*Env) []value.Value) func(int, hcl.Range) *node {
	return func(i int, rng hcl.Range) *node {
		n := &node{rng: rng}
		n.eval = func(env *Env) (value.Value, error) {
			if values := parent(env); i < len(values) {
				return values[i], nil
			}
			return value.Value{}, n.errorf("%s has no value at this point", n.subject())
		}
		return n
	}
}

func eachMember(i int, rng hcl.Range) *node {
	if eachNames[i] == "key" {
		return &node{rng: rng, eval: func(env *Env) (value.Value, error) { return env.EachKey, nil }}
	}
	return &node{rng: rng, eval: func(env *Env) (value.Value, error) { return env.EachValue, nil }}
}

var selfMembers = map[string]evaluator{
	"id":         func(env *Env) (value.Value, error) { return value.Int(env.Self.ID), nil },
	"session":    func(env *Env) (value.Value, error) { return value.Int(env.Self.Session), nil },
	"behavior":   func(env *Env) (value.Value, error) { return value.String(env.Self.Behavior), nil },
	"population": func(env *Env) (value.Value, error) { return value.String(env.Self.Population), nil },
	"run":        func(env *Env) (value.Value, error) { return value.String(env.Self.Run), nil },
	"item":       func(env *Env) (value.Value, error) { return env.Self.Item, nil },
}

func (c *compiler) buildSelf(t hcl.Traversal) *node {
	name, _ := nameAt(t, 1)
	if axis, ok := nameAt(t, 2); ok && name == "origin" {
		return c.traverse(coordinate(axis, t.SourceRange()), t[3:])
	}
	return c.buildMember(t, 1, selfNames, func(i int, rng hcl.Range) *node {
		if selfNames[i] == "origin" {
			return jsonNode(rng, appendOrigin)
		}
		return &node{rng: rng, eval: selfMembers[selfNames[i]]}
	})
}

func appendOrigin(dst []byte, env *Env) ([]byte, error) {
	if !env.Self.HasOrigin {
		return append(dst, "null"...), nil
	}
	dst = value.Float(env.Self.Lat).AppendJSON(append(dst, `{"lat":`...))
	dst = value.Float(env.Self.Lon).AppendJSON(append(dst, `,"lon":`...))
	return append(dst, '}'), nil
}

func coordinate(axis string, rng hcl.Range) *node {
	absent := &Error{Range: rng, Message: "self.origin is null, because the population has no area"}
	return &node{rng: rng, name: "self.origin." + axis, eval: func(env *Env) (value.Value, error) {
		switch {
		case !env.Self.HasOrigin:
			return value.Value{}, absent
		case axis == "lat":
			return value.Float(env.Self.Lat), nil
		}
		return value.Float(env.Self.Lon), nil
	}}
}

func (c *compiler) traverse(n *node, steps hcl.Traversal) *node {
	for _, step := range steps {
		rng := hcl.RangeOver(n.rng, step.SourceRange())
		switch step := step.(type) {
		case hcl.TraverseAttr:
			n = c.buildAttribute(n, step.Name, rng)
		case hcl.TraverseIndex:
			key, _ := FromCty(step.Key) // a literal
			n = c.buildIndex(n, literal(key, rng), rng)
		}
	}
	return n
}

// buildAttribute builds parent.name. It allocates its common errors up front, as try and && may hit them on every call.
func (c *compiler) buildAttribute(parent *node, name string, rng hcl.Range) *node {
	indexes := c.indexConstants(parent)
	n := &node{rng: rng}
	if parent.name != "" {
		n.name = parent.name + "." + name
	}
	null := n.errorf("%s is null, so it has no attribute %q", parent.subject(), name)
	missing := n.errorf("%s has no attribute %q", parent.subject(), name)
	n.eval = func(env *Env) (value.Value, error) {
		v, err := parent.eval(env)
		if err != nil {
			return v, err
		}
		switch field, ok := indexes.field(v, name); {
		case ok:
			return field, nil
		case v.IsNull():
			return v, null
		case v.IsObject():
			return v, missing
		}
		return v, n.errorf("%s is %s, so it has no attribute %q", parent.subject(), v.Describe(), name)
	}
	return n
}

func (c *compiler) buildIndex(parent, key *node, rng hcl.Range) *node {
	if parent.typ == setType {
		return errorNode(rng, parent.subject()+" is a set, which has no index; use tolist")
	}
	indexes := c.indexConstants(parent)
	label := "[...]"
	switch {
	case key.name != "":
		label = "[" + key.name + "]"
	case key.constant && key.folded == nil: // a literal index, which cannot be a secret
		label = fmt.Sprintf("[%s]", key.value)
	}
	n := &node{rng: rng}
	if parent.name != "" {
		n.name = parent.name + label
	}
	null := n.errorf("%s is null, so it has no element %s", parent.subject(), label)
	missing := n.errorf("%s has no element %s", parent.subject(), label)
	empty := n.errorf("%s has no element %s, as it is empty", parent.subject(), label)
	n.eval = func(env *Env) (value.Value, error) {
		v, err := parent.eval(env)
		switch {
		case err != nil:
			return v, err
		case v.IsNull():
			return v, null
		case !isCollection(v):
			return v, n.errorf("%s is %s, so it has no elements", parent.subject(), v.Describe())
		}
		element, ok, err := indexes.element(v, key, env)
		switch {
		case err != nil || ok:
			return element, err
		case indexes.length(v) == 0:
			return element, empty
		}
		return element, missing
	}
	return n
}

// minIndexedBytes is the size from which a collection inside a constant is indexed rather than scanned.
const minIndexedBytes = 256

// indexCache holds an index for each constant collection of an expression, and for the large collections inside them.
// The key is the address of a value's text, so a constant is still found after it has passed through a ?:, a try or a
// loop variable. Values without an index are scanned.
type indexCache map[textAddress]*collectionIndex

type textAddress struct {
	start *byte
	size  int
}

// collectionIndex gives constant-time access to the elements of an array or an object.
type collectionIndex struct {
	elements []value.Value
	fields   map[string]value.Value
	scalars  func() map[value.Value]bool
}

func addressOf(v value.Value) (textAddress, bool) {
	if !isCollection(v) {
		return textAddress{}, false
	}
	text := v.String()
	return textAddress{unsafe.StringData(text), len(text)}, true
}

// indexConstants indexes the nodes that are constant collections, and returns the expression's cache.
func (c *compiler) indexConstants(nodes ...*node) indexCache {
	for _, n := range nodes {
		c.indexes.add(n.value)
	}
	return c.indexes
}

func (cache indexCache) add(v value.Value) {
	at, ok := addressOf(v)
	if !ok || cache[at] != nil {
		return
	}
	t := &collectionIndex{fields: map[string]value.Value{}}
	for key, element := range v.Elements() {
		t.elements = append(t.elements, element)
		if v.IsObject() {
			name, _ := key.AsString()
			t.fields[name] = element
		}
		if at, _ := addressOf(element); at.size >= minIndexedBytes {
			cache.add(element)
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
	cache[at] = t
}

// scalarKey returns a map key that is the same for equal scalars, or false for a value that has no cheap key.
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

func (cache indexCache) find(v value.Value) *collectionIndex {
	if at, ok := addressOf(v); ok {
		return cache[at]
	}
	return nil
}

func (cache indexCache) field(v value.Value, name string) (value.Value, bool) {
	if t := cache.find(v); t != nil {
		field, ok := t.fields[name]
		return field, ok
	}
	return v.Field(name)
}

// at returns an array's element.
func (cache indexCache) at(v value.Value, i int64) (value.Value, bool) {
	if t := cache.find(v); t != nil && i >= 0 {
		if i >= int64(len(t.elements)) {
			return value.Value{}, false
		}
		return t.elements[i], true
	}
	return v.Index(i)
}

// element evaluates key, and returns that element of an array or an object.
func (cache indexCache) element(v value.Value, key *node, env *Env) (value.Value, bool, error) {
	if v.IsArray() {
		i, err := evalAs(key, env, value.Value.AsInt)
		element, ok := cache.at(v, i)
		return element, ok, err
	}
	name, err := evalAs(key, env, value.Value.AsString)
	element, ok := cache.field(v, name)
	return element, ok, err
}

func (cache indexCache) length(v value.Value) int64 {
	if t := cache.find(v); t != nil {
		return int64(len(t.elements))
	}
	return int64(v.Len())
}

func (cache indexCache) contains(list, wanted value.Value) bool {
	if t := cache.find(list); t != nil {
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
