package expr

import (
	"maps"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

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

func (c *compiler) tuple(e *hclsyntax.TupleConsExpr) *node {
	elements := c.buildAll(e.Exprs)
	return written(e.Range(), func(dst []byte, env *Env) (_ []byte, err error) {
		dst = append(dst, '[')
		for i := 0; i < len(elements) && err == nil; i++ {
			dst, err = appendElement(dst, elements[i], env)
		}
		return closeWith(dst, ']'), err
	})
}

func (c *compiler) objectKey(e *hclsyntax.ObjectConsKeyExpr) *node {
	if _, dotted := e.Wrapped.(*hclsyntax.ScopeTraversalExpr); dotted && !e.ForceNonLiteral {
		c.report(e.Range(), "Ambiguous attribute key", "Put this key in parentheses to use its value, or in quotes to use it as it is written.")
	}
	return c.build(e.Wrapped)
}

func (c *compiler) object(e *hclsyntax.ObjectConsExpr) *node {
	keys, values := make([]*node, len(e.Items)), make([]*node, len(e.Items))
	fixed := map[string]*node{}
	for i, item := range e.Items {
		keys[i], values[i] = c.build(item.KeyExpr), c.build(item.ValueExpr)
		if name, err := keys[i].value.AsString(); err == nil {
			fixed[name] = values[i]
		}
	}
	if len(fixed) == len(e.Items) {
		return fixedObject(fixed, e.Range())
	}
	return written(e.Range(), func(dst []byte, env *Env) ([]byte, error) {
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

// fixedObject writes its keys in order, as HCL does.
func fixedObject(members map[string]*node, rng hcl.Range) *node {
	var labels []string
	var values []*node
	for _, name := range slices.Sorted(maps.Keys(members)) {
		labels, values = append(labels, value.String(name).String()+":"), append(values, members[name])
	}
	return written(rng, func(dst []byte, env *Env) (_ []byte, err error) {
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

// appendFields writes an object of each name's one value, or of all its values when grouped.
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
