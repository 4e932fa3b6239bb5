package expr

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
)

var (
	selfNames = []string{"id", "session", "behavior", "population", "run", "item", "origin"}
	eachNames = []string{"key", "value"}
)

// spell writes a traversal as the user did.
func spell(t hcl.Traversal) string {
	var text strings.Builder
	for _, step := range t {
		switch step := step.(type) {
		case hcl.TraverseRoot:
			text.WriteString(step.Name)
		case hcl.TraverseAttr:
			text.WriteString("." + step.Name)
		case hcl.TraverseIndex:
			key, _ := FromCty(step.Key) // a literal
			text.WriteString("[" + key.String() + "]")
		}
	}
	return text.String()
}

func (c *compiler) reference(t hcl.Traversal) *node {
	root, rng := t.RootName(), t.SourceRange()
	for slot, name := range slices.Backward(c.bound) {
		if name == root {
			return c.traverse(boundVariable(slot, name, rng), t[1:])
		}
	}
	switch c.rootUse(root) {
	case State:
		return c.member(t, 1, c.scope.State, slots(func(env *Env) []value.Value { return env.State }))
	case Previous:
		return c.member(t, 1, c.scope.State, slots(func(env *Env) []value.Value { return env.Previous }))
	case Param:
		return c.member(t, 1, c.scope.Params, slots(func(env *Env) []value.Value { return env.Params }))
	case Let:
		return c.member(t, 1, c.scope.Let, slots(func(env *Env) []value.Value { return env.Let }))
	case Shared:
		name, _ := nameAt(t, 1)
		i := slices.Index(c.sharedNames(), name)
		return c.member(t, 3, c.scope.Shared[i].State, slots(func(env *Env) []value.Value {
			if i >= len(env.Shared) {
				return nil
			}
			return env.Shared[i]
		}))
	case Self:
		return c.self(t)
	case Each:
		return c.member(t, 1, eachNames, eachMember)
	case Result, Metrics:
		return c.traverse(&node{rng: rng, name: root, eval: func(env *Env) (value.Value, error) { return env.Result, nil }}, t[1:])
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
	return &node{rng: rng, name: name, eval: func(env *Env) (value.Value, error) { return env.bound[slot], nil }}
}

// member builds a traversal whose step at picks one of names. Without that step it is an object of them all.
func (c *compiler) member(t hcl.Traversal, at int, names []string, get func(int, hcl.Range) *node) *node {
	rng := t.SourceRange()
	name, named := nameAt(t, at)
	if !named {
		members := map[string]*node{}
		for i, name := range names {
			members[name] = get(i, rng)
		}
		whole := fixedObject(members, rng)
		whole.name = spell(t[:at])
		return c.traverse(whole, t[at:])
	}
	i := slices.Index(names, name)
	if i < 0 {
		return c.unknownValue(rng)
	}
	n := get(i, rng)
	n.name = spell(t[:at+1])
	return c.traverse(n, t[at+1:])
}

func slots(of func(*Env) []value.Value) func(int, hcl.Range) *node {
	return func(i int, rng hcl.Range) *node {
		n := &node{rng: rng}
		n.eval = func(env *Env) (value.Value, error) {
			if values := of(env); i < len(values) {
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

func (c *compiler) self(t hcl.Traversal) *node {
	name, _ := nameAt(t, 1)
	if axis, ok := nameAt(t, 2); ok && name == "origin" {
		return c.traverse(coordinate(axis, t.SourceRange()), t[3:])
	}
	return c.member(t, 1, selfNames, func(i int, rng hcl.Range) *node {
		if selfNames[i] == "origin" {
			return written(rng, appendOrigin)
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
			n = c.attribute(n, step.Name, rng)
		case hcl.TraverseIndex:
			key, _ := FromCty(step.Key) // a literal
			n = c.index(n, literal(key, rng), rng)
		}
	}
	return n
}

// attribute makes its usual errors in advance, since try and && meet them on every turn.
func (c *compiler) attribute(of *node, name string, rng hcl.Range) *node {
	tables := c.indexed(of)
	n := &node{rng: rng}
	if of.name != "" {
		n.name = of.name + "." + name
	}
	null := n.errorf("%s is null, so it has no attribute %q", of.subject(), name)
	missing := n.errorf("%s has no attribute %q", of.subject(), name)
	n.eval = func(env *Env) (value.Value, error) {
		v, err := of.eval(env)
		if err != nil {
			return v, err
		}
		switch field, ok := tables.field(v, name); {
		case ok:
			return field, nil
		case v.IsNull():
			return v, null
		case v.IsObject():
			return v, missing
		}
		return v, n.errorf("%s is %s, so it has no attribute %q", of.subject(), v.Describe(), name)
	}
	return n
}

func (c *compiler) index(of, key *node, rng hcl.Range) *node {
	if of.shape == setShape {
		return failing(rng, of.subject()+" is a set, which has no index; use tolist")
	}
	tables, label := c.indexed(of), "[...]"
	switch {
	case key.name != "":
		label = "[" + key.name + "]"
	case key.constant && key.folded == nil: // written in place, so no secret
		label = fmt.Sprintf("[%s]", key.value)
	}
	n := &node{rng: rng}
	if of.name != "" {
		n.name = of.name + label
	}
	null := n.errorf("%s is null, so it has no element %s", of.subject(), label)
	missing := n.errorf("%s has no element %s", of.subject(), label)
	empty := n.errorf("%s has no element %s, as it is empty", of.subject(), label)
	n.eval = func(env *Env) (value.Value, error) {
		v, err := of.eval(env)
		switch {
		case err != nil:
			return v, err
		case v.IsNull():
			return v, null
		case !v.IsArray() && !v.IsObject():
			return v, n.errorf("%s is %s, so it has no elements", of.subject(), v.Describe())
		}
		element, ok, err := tables.element(v, key, env)
		switch {
		case err != nil || ok:
			return element, err
		case tables.length(v) == 0:
			return element, empty
		}
		return element, missing
	}
	return n
}
