package expr

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/value"
)

// closeWith ends an array or an object whose elements were each followed by a comma.
func closeWith(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}

func appendElement(dst []byte, n *node, env *Env) ([]byte, error) {
	dst, err := n.appendJSON(dst, env)
	return append(dst, ','), err
}

func (c *compiler) buildAll(list []hclsyntax.Expression) []*node {
	nodes := make([]*node, len(list))
	for i, e := range list {
		nodes[i] = c.build(e)
	}
	return nodes
}

func (c *compiler) buildTuple(e *hclsyntax.TupleConsExpr) *node {
	elements := c.buildAll(e.Exprs)
	return jsonNode(e.Range(), func(dst []byte, env *Env) (_ []byte, err error) {
		dst = append(dst, '[')
		for i := 0; i < len(elements) && err == nil; i++ {
			dst, err = appendElement(dst, elements[i], env)
		}
		return closeWith(dst, ']'), err
	})
}

func (c *compiler) buildObjectKey(e *hclsyntax.ObjectConsKeyExpr) *node {
	if _, dotted := e.Wrapped.(*hclsyntax.ScopeTraversalExpr); dotted && !e.ForceNonLiteral {
		c.errorf(e.Range(), "Ambiguous attribute key",
			"Put this key in parentheses to use its value, or in quotes to use it as it is written.")
	}
	return c.build(e.Wrapped)
}

func (c *compiler) buildObject(e *hclsyntax.ObjectConsExpr) *node {
	keys, values := make([]*node, len(e.Items)), make([]*node, len(e.Items))
	byConstantKey := map[string]*node{}
	for i, item := range e.Items {
		keys[i], values[i] = c.build(item.KeyExpr), c.build(item.ValueExpr)
		if name, err := keys[i].value.AsString(); err == nil {
			byConstantKey[name] = values[i]
		}
	}
	if len(byConstantKey) == len(e.Items) {
		return fixedObject(byConstantKey, e.Range())
	}
	return jsonNode(e.Range(), func(dst []byte, env *Env) ([]byte, error) {
		fields := map[string][]value.Value{}
		for i := range keys {
			name, v, err := evalField(keys[i], values[i], env)
			if err != nil {
				return dst, err
			}
			fields[name] = []value.Value{v}
		}
		return appendFields(dst, fields, false), nil
	})
}

// fixedObject builds an object whose keys are constant. It writes them sorted, as HCL does.
func fixedObject(members map[string]*node, rng hcl.Range) *node {
	var labels []string
	var values []*node
	for _, name := range slices.Sorted(maps.Keys(members)) {
		labels = append(labels, value.String(name).String()+":")
		values = append(values, members[name])
	}
	return jsonNode(rng, func(dst []byte, env *Env) (_ []byte, err error) {
		dst = append(dst, '{')
		for i := 0; i < len(values) && err == nil; i++ {
			dst, err = appendElement(append(dst, labels[i]...), values[i], env)
		}
		return closeWith(dst, '}'), err
	})
}

func evalField(key, element *node, env *Env) (string, value.Value, error) {
	name, err := evalAs(key, env, value.Value.AsString)
	if err != nil {
		return "", value.Value{}, err
	}
	v, err := element.eval(env)
	return name, v, err
}

// appendFields writes an object. Each name gets its only value or, if grouped, a list of all its values.
func appendFields(dst []byte, fields map[string][]value.Value, grouped bool) []byte {
	dst = append(dst, '{')
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		dst = append(value.AppendString(dst, name), ':')
		if grouped {
			dst = append(dst, '[')
		}
		for _, v := range fields[name] {
			dst = append(v.AppendJSON(dst), ',')
		}
		if grouped {
			dst = append(closeWith(dst, ']'), ',')
		}
	}
	return closeWith(dst, '}')
}

// loop is the `for KEY, VALUE in SOURCE` and `if` of a for expression. KEY and VALUE take two slots of Env.loopValues.
type loop struct {
	source *node
	filter *node // nil without `if`
}

func (c *compiler) enterLoop(e *hclsyntax.ForExpr) loop {
	l := loop{source: c.build(e.CollExpr)}
	c.indexConstants(l.source)
	c.loopVars = append(c.loopVars, e.KeyVar, e.ValVar)
	if e.CondExpr != nil {
		l.filter = c.build(e.CondExpr)
	}
	return l
}

func (c *compiler) leaveLoop() { c.loopVars = c.loopVars[:len(c.loopVars)-2] }

// each runs body for every element that passes the filter. It visits an object's elements in the order of their keys.
func (l loop) each(env *Env, body func() error) error {
	if len(env.loopValues) == 0 {
		env.iterations = 0
	}
	source, err := l.source.eval(env)
	switch {
	case err != nil:
		return err
	case source.IsObject():
		fields := fieldsOf(source)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if err := l.iterate(env, value.String(name), fields[name], body); err != nil {
				return err
			}
		}
	case source.IsArray():
		for key, element := range source.Elements() {
			if l.source.typ == setType {
				key = element
			}
			if err := l.iterate(env, key, element, body); err != nil {
				return err
			}
		}
	default:
		return l.source.errorf("%s is %s, so a for cannot go through it", l.source.subject(), source.Describe())
	}
	return nil
}

// fieldsOf returns an object's attributes. Of a repeated key it keeps the first, as Value.Field does.
func fieldsOf(object value.Value) map[string]value.Value {
	fields := map[string]value.Value{}
	for key, element := range object.Elements() {
		name, _ := key.AsString()
		if _, seen := fields[name]; !seen {
			fields[name] = element
		}
	}
	return fields
}

func (l loop) iterate(env *Env, key, element value.Value, body func() error) error {
	env.iterations++
	if env.iterations > limit.Iterations {
		return l.source.errorf("%v", limit.ErrIterations)
	}
	depth, keys := len(env.loopValues), env.loopKeyHash
	env.loopValues = append(env.loopValues, key, element)
	env.loopKeyHash = Mix(keys, hashKey(key))
	defer func() { env.loopValues, env.loopKeyHash = env.loopValues[:depth], keys }()
	if l.filter != nil {
		if pass, err := evalAs(l.filter, env, value.Value.AsBool); !pass {
			return err
		}
	}
	return body()
}

func hashKey(key value.Value) uint64 {
	if key.Kind() == value.KindInt {
		i, _ := key.AsInt()
		return uint64(i)
	}
	return Hash(key.String())
}

func (c *compiler) buildFor(e *hclsyntax.ForExpr) *node {
	l := c.enterLoop(e)
	defer c.leaveLoop()
	element := c.build(e.ValExpr)
	if e.KeyExpr != nil {
		return jsonNode(e.Range(), l.object(c.build(e.KeyExpr), element, e.Group))
	}
	return jsonNode(e.Range(), func(dst []byte, env *Env) ([]byte, error) {
		dst = append(dst, '[')
		err := l.each(env, func() (err error) {
			dst, err = appendElement(dst, element, env)
			return err
		})
		return closeWith(dst, ']'), err
	})
}

func (l loop) object(key, element *node, grouped bool) appender {
	return func(dst []byte, env *Env) ([]byte, error) {
		fields := map[string][]value.Value{}
		err := l.each(env, func() error {
			name, v, err := evalField(key, element, env)
			if err == nil && !grouped && fields[name] != nil {
				return key.errorf(`two elements give the same key; put "..." after the value to group them`)
			}
			fields[name] = append(fields[name], v)
			return err
		})
		return appendFields(dst, fields, grouped), err
	}
}

// buildSplat builds x[*]. As in HCL, null counts as an empty list, and any other non-list as a list of one.
func (c *compiler) buildSplat(e *hclsyntax.SplatExpr) *node {
	source, slot := c.build(e.Source), len(c.loopVars)
	c.splatSlots[e.Item] = slot
	c.loopVars = append(c.loopVars, "")
	each := c.build(e.Each)
	c.loopVars = c.loopVars[:slot]
	write := func(dst []byte, item value.Value, env *Env) ([]byte, error) {
		env.loopValues = append(env.loopValues, item)
		defer func() { env.loopValues = env.loopValues[:slot] }()
		return appendElement(dst, each, env)
	}
	return jsonNode(e.Range(), func(dst []byte, env *Env) ([]byte, error) {
		v, err := source.eval(env)
		dst = append(dst, '[')
		switch {
		case err != nil || v.IsNull():
		case v.IsArray():
			for _, item := range v.Elements() {
				if dst, err = write(dst, item, env); err != nil {
					break
				}
			}
		default:
			dst, err = write(dst, v, env)
		}
		return closeWith(dst, ']'), err
	})
}
