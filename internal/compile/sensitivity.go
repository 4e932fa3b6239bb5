package compile

import (
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/schema"
)

// slots are the names under one root, such as state, and which of them are secret.
type slots struct {
	names  []string
	secret []bool
}

// read reports whether step i of t may pick a secret. Without a name there, any may be picked.
func (s slots) read(t hcl.Traversal, i int) bool {
	name, named := nameAt(t, i)
	if !named {
		return slices.Contains(s.secret, true)
	}
	slot := slices.Index(s.names, name)
	return slot >= 0 && slot < len(s.secret) && s.secret[slot]
}

// flow says which of the values that an expression can read are secret.
type flow struct {
	*compiler
	state, params, let slots
	each               bool
	shared             []*Client
	result             []schema.Field
}

// traceSecrets marks all that is derived from a secret in a bound simulation.
func (c *compiler) traceSecrets(in *setting) {
	// Marks are only ever added, so this ends.
	for changed := true; changed; {
		changed = false
		for _, b := range in.clients {
			changed = b.spread() || changed
		}
	}
	c.listSecrets(in.sim)
}

// spread takes secrets one step through a client, and reports whether that marked new state.
func (b *binding) spread() (changed bool) {
	client, sim := b.client, b.in.sim
	f := flow{compiler: b.compiler, state: slots{client.StateNames, client.Sensitive}, params: slots{sim.ParamNames, sim.ParamSensitive}, shared: sim.Shared}
	write := func(f flow, slot int, x *expr.Expr) {
		if slot >= 0 && !client.Sensitive[slot] && f.makesSecret(x) {
			client.Sensitive[slot], changed = true, true
		}
	}
	for slot, x := range client.Initial {
		write(f, slot, x)
	}
	for a, scope := range b.scopes {
		f := f
		f.each, f.let, f.result = f.makesSecret(a.ForEach), slots{names: scope.Let}, scope.Result
		for _, x := range a.Let {
			f.let.secret = append(f.let.secret, f.makesSecret(x))
		}
		for _, set := range a.Set {
			write(f, set.Slot, set.Value)
		}
		f.mark(a.Args)
	}
	return changed
}

// mark works out which parts of args, which may be nil, are derived from a secret.
func (f flow) mark(args *Arguments) {
	if args != nil {
		for _, p := range args.parts {
			p.derived = f.taintOf(f.origins[p.x])
		}
	}
}

func (f flow) makesSecret(x *expr.Expr) bool {
	return x != nil && (x.Sensitive() || f.reads(f.origins[x]))
}

func (f flow) reads(e hcl.Expression) bool {
	return f.readsSecret(e) || callsEnv(e) || slices.ContainsFunc(e.Variables(), f.isSecret)
}

func (f flow) isSecret(t hcl.Traversal) bool {
	name, _ := nameAt(t, 1)
	switch t.RootName() {
	case "state":
		return f.state.read(t, 1)
	case "param":
		return f.params.read(t, 1)
	case "let":
		return f.let.read(t, 1)
	case "each":
		return f.each
	case "client":
		return slices.ContainsFunc(f.shared, func(c *Client) bool { return c.Name == name && slots{c.StateNames, c.Sensitive}.read(t, 3) })
	case "result":
		header, _ := nameAt(t, 2)
		field := fieldNamed(f.result, name)
		return field != nil && field.Sensitive || name == "cookies" || name == "headers" && secretHeader.MatchString(header)
	}
	return false
}

func callsEnv(e hcl.Expression) (found bool) {
	visit(e, func(n hclsyntax.Node) {
		call, ok := n.(*hclsyntax.FunctionCallExpr)
		found = found || ok && call.Name == "env"
	})
	return found
}

// taint says where the secrets are in a value: all of it, or in some elements, by
// name or index. The zero taint has none.
type taint struct {
	all    bool
	inside map[string]taint
}

// taintOf follows what is written out, so that one password does not hide a whole body.
func (f flow) taintOf(e hcl.Expression) taint {
	if !f.reads(e) {
		return taint{}
	}
	if v, ok := f.fold(e); ok {
		return taintOfMarks(v)
	}
	inside := map[string]taint{}
	switch e := unwrap(e).(type) {
	case *hclsyntax.TupleConsExpr:
		for i, element := range e.Exprs {
			inside[strconv.Itoa(i)] = f.taintOf(element)
		}
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			name, ok := f.key(item.KeyExpr)
			if !ok {
				return taint{all: true}
			}
			inside[name] = f.taintOf(item.ValueExpr)
		}
	default:
		return taint{all: true}
	}
	return taint{inside: inside}
}

func taintOfMarks(v cty.Value) taint {
	if v.IsMarked() || !v.ContainsMarked() {
		return taint{all: v.IsMarked()}
	}
	inside := map[string]taint{}
	for key, element := range v.Elements() {
		name := strconv.Itoa(len(inside))
		if key.Type() == cty.String {
			name = key.AsString()
		}
		inside[name] = taintOfMarks(element)
	}
	return taint{inside: inside}
}
