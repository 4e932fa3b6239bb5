package expr

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/value"
)

// loop is the head of a `for`. Its key and its element take the next two slots of Env.bound.
type loop struct {
	source *node
	filter *node // nil without `if`
}

func (c *compiler) enterLoop(e *hclsyntax.ForExpr) loop {
	l := loop{source: c.build(e.CollExpr)}
	c.indexed(l.source)
	c.bound = append(c.bound, e.KeyVar, e.ValVar)
	if e.CondExpr != nil {
		l.filter = c.build(e.CondExpr)
	}
	return l
}

func (c *compiler) leaveLoop() { c.bound = c.bound[:len(c.bound)-2] }

// each runs body for every element that passes the filter, an object's in the order of their keys.
func (l loop) each(env *Env, body func() error) error {
	if len(env.bound) == 0 {
		env.turns = 0
	}
	source, err := l.source.eval(env)
	switch {
	case err != nil:
		return err
	case source.IsObject():
		fields := fieldsOf(source)
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			if err := l.turn(env, value.String(name), fields[name], body); err != nil {
				return err
			}
		}
	case source.IsArray():
		for key, element := range source.Elements() {
			if l.source.shape == setShape {
				key = element
			}
			if err := l.turn(env, key, element, body); err != nil {
				return err
			}
		}
	default:
		return l.source.errorf("%s is %s, so a for cannot go through it", l.source.subject(), source.Describe())
	}
	return nil
}

// fieldsOf keeps the first of a repeated key, as Value.Field does.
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

func (l loop) turn(env *Env, key, element value.Value, body func() error) error {
	if env.turns++; env.turns > limit.Iterations {
		return l.source.errorf("%v", limit.ErrIterations)
	}
	depth, keys := len(env.bound), env.keys
	env.bound, env.keys = append(env.bound, key, element), Mix(keys, hashKey(key))
	defer func() { env.bound, env.keys = env.bound[:depth], keys }()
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

func (c *compiler) comprehension(e *hclsyntax.ForExpr) *node {
	l := c.enterLoop(e)
	defer c.leaveLoop()
	element := c.build(e.ValExpr)
	if e.KeyExpr != nil {
		return written(e.Range(), l.object(c.build(e.KeyExpr), element, e.Group))
	}
	return written(e.Range(), func(dst []byte, env *Env) ([]byte, error) {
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

// splat takes null for an empty list, and anything else that is no list for a list of one.
func (c *compiler) splat(e *hclsyntax.SplatExpr) *node {
	source, slot := c.build(e.Source), len(c.bound)
	c.items[e.Item], c.bound = slot, append(c.bound, "")
	each := c.build(e.Each)
	c.bound = c.bound[:slot]
	write := func(dst []byte, item value.Value, env *Env) ([]byte, error) {
		env.bound = append(env.bound, item)
		defer func() { env.bound = env.bound[:slot] }()
		return appendElement(dst, each, env)
	}
	return written(e.Range(), func(dst []byte, env *Env) ([]byte, error) {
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
