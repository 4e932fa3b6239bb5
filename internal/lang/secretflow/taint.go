package secretflow

import (
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// slots are the names under one root, such as state, and which of them are secret.
type slots struct {
	names  []string
	secret []bool
}

// selectsSecret reports whether step i of t may pick a secret. Without a name there, any may be picked.
func (s slots) selectsSecret(t hcl.Traversal, i int) bool {
	name, named := syntax.NameAt(t, i)
	if !named {
		return slices.Contains(s.secret, true)
	}
	slot := slices.Index(s.names, name)
	return slot >= 0 && slot < len(s.secret) && s.secret[slot]
}

// environment says which of the values that an expression can read are secret.
type environment struct {
	*decode.Decoder
	state, params slots
	// let holds the taint of each of its names, and self that of item.
	let, self program.Taint
	each      bool
	shared    []*program.Client
	result    []schema.Field
}

// mark works out which parts of args, which may be nil, are derived from a secret.
func (f environment) mark(args *program.Arguments) {
	if args != nil {
		for _, p := range args.Exprs {
			p.Taint = f.taintOf(f.SyntaxOf[p.Expr])
		}
	}
}

func (f environment) yieldsSecret(x *expr.Expr) bool {
	return x != nil && (x.Sensitive() || f.mayReadSecret(f.SyntaxOf[x]))
}

func (f environment) mayReadSecret(e hcl.Expression) bool {
	return f.ReadsSecret(e) || CallsEnv(e) || slices.ContainsFunc(e.Variables(), f.isSecret)
}

func (f environment) isSecret(t hcl.Traversal) bool {
	name, _ := syntax.NameAt(t, 1)
	switch t.RootName() {
	case "state":
		return f.state.selectsSecret(t, 1)
	case "param":
		return f.params.selectsSecret(t, 1)
	case "let":
		return f.let.At(t).Any()
	case "self":
		return f.self.At(t).Any()
	case "each":
		return f.each
	case "client":
		return slices.ContainsFunc(f.shared, func(c *program.Client) bool {
			return c.Name == name && slots{c.StateNames, c.Sensitive}.selectsSecret(t, 3)
		})
	case "result":
		header, _ := syntax.NameAt(t, 2)
		return selectsSensitiveField(schema.Type{Kind: schema.Object, Fields: f.result}, t[1:]) || name == "cookies" || name == "headers" && redact.IsCredentialHeader(header)
	}
	return false
}

// selectsSensitiveField reports whether a path into a value of type t leads to a sensitive
// field, or to something that holds one.
func selectsSensitiveField(t schema.Type, path hcl.Traversal) bool {
	name, named := syntax.NameAt(path, 0)
	switch f := argjson.FieldNamed(t.Fields, name); {
	case t.Elem != nil && len(path) > 0:
		return selectsSensitiveField(*t.Elem, path[1:])
	case !named:
		return decode.HasSensitiveField(&schema.Field{Type: t})
	default:
		return f != nil && (f.Sensitive || selectsSensitiveField(f.Type, path[1:]))
	}
}

func CallsEnv(e hcl.Expression) bool {
	return syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		call, ok := n.(*hclsyntax.FunctionCallExpr)
		return ok && call.Name == "env"
	})
}

// taintOfItems is that of an item from any one of the pools.
func taintOfItems(pools ...*program.Pool) program.Taint {
	inside := map[string]program.Taint{}
	for _, p := range pools {
		for _, column := range p.Sensitive {
			inside[column] = program.Taint{All: true}
		}
	}
	return program.Taint{Elements: inside}
}

// taintOfMerge keeps secret each name that is so in any of the objects merged.
func (f environment) taintOfMerge(call *hclsyntax.FunctionCallExpr) program.Taint {
	if call.Name != "merge" || call.ExpandFinal {
		return program.Taint{All: true}
	}
	merged := program.Taint{Elements: map[string]program.Taint{}}
	for _, arg := range call.Args {
		t := f.taintOf(arg)
		merged.All = merged.All || t.All
		for name, inner := range t.Elements {
			if inner.Any() {
				merged.Elements[name] = program.Taint{All: true}
			}
		}
	}
	return merged
}

// taintOf follows what is written out, so that one password does not hide a whole body.
func (f environment) taintOf(e hcl.Expression) program.Taint {
	if !f.mayReadSecret(e) {
		return program.Taint{}
	}
	if v, ok := f.Fold(e); ok {
		return taintOfMarks(v)
	}
	inside := map[string]program.Taint{}
	switch e := syntax.Unwrap(e).(type) {
	case *hclsyntax.ScopeTraversalExpr:
		if root, ok := map[string]program.Taint{"let": f.let, "self": f.self}[e.Traversal.RootName()]; ok {
			return root.At(e.Traversal)
		}
		return program.Taint{All: true}
	case *hclsyntax.FunctionCallExpr:
		return f.taintOfMerge(e)
	case *hclsyntax.TupleConsExpr:
		for i, element := range e.Exprs {
			inside[strconv.Itoa(i)] = f.taintOf(element)
		}
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			name, ok := f.ConstantKey(item.KeyExpr)
			if !ok {
				return program.Taint{All: true}
			}
			inside[name] = f.taintOf(item.ValueExpr)
		}
	default:
		return program.Taint{All: true}
	}
	return program.Taint{Elements: inside}
}

func taintOfMarks(v cty.Value) program.Taint {
	if v.IsMarked() || !v.ContainsMarked() {
		return program.Taint{All: v.IsMarked()}
	}
	inside := map[string]program.Taint{}
	for key, element := range v.Elements() {
		name := strconv.Itoa(len(inside))
		if key.Type() == cty.String {
			name = key.AsString()
		}
		inside[name] = taintOfMarks(element)
	}
	return program.Taint{Elements: inside}
}
