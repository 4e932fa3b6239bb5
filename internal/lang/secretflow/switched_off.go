package secretflow

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
)

// switchedOffMayHoldSecrets reports whether the blocks that an empty for_each leaves out may hold a secret, or be given
// one. They cannot be evaluated, so it goes by the names of their arguments and keys.
func (f *credentialFinder) switchedOffMayHoldSecrets() bool {
	names := secretNames{"sensitive": true}
	for _, s := range f.Schemas {
		for _, op := range s.Actions {
			names.addFields(op.Args)
		}
	}
	for name := range f.found.State {
		names[name] = true
	}
	// A search may add the names of state that is sent as a credential. The next one looks at what that is set to.
	for known := 0; len(names) > known; {
		known = len(names)
		for _, b := range f.Config.SwitchedOff {
			isAction := b.Type == "action" && len(b.Labels) == 2 && b.Labels[0] != hclspec.SetAction
			if isAction && f.Schemas[decode.ProviderOf(b)] == nil || names.searchBlock(b) {
				return true
			}
		}
	}
	return false
}

// secretNames is a set of the names of arguments, keys and state that hold secrets, beyond the usual ones.
type secretNames map[string]bool

func (s secretNames) has(name string) bool {
	return s[name] || redact.IsCredentialField(name) || redact.IsCredentialHeader(name)
}

func (s secretNames) addFields(fields []schema.Field) {
	for _, f := range fields {
		if f.Sensitive {
			s[f.Name] = true
		}
		s.addFields(decode.FieldsInside(&f))
	}
}

// searchBlock reports whether a block's own arguments may give a secret.
func (s secretNames) searchBlock(b *hclspec.Block) bool {
	found := b.Type == "notify" || s.has(b.Type)
	for name, attr := range b.Arguments {
		found = found || s.searchEntry(name, attr.Expr) || syntax.AnyNode(attr.Expr, s.searchNode)
	}
	return found
}

// searchNode reports whether a node has a key or a query parameter that may give a secret.
func (s secretNames) searchNode(n hclsyntax.Node) bool {
	switch n := n.(type) {
	case *hclsyntax.ObjectConsExpr:
		return slices.ContainsFunc(n.Items, func(item hclsyntax.ObjectConsItem) bool {
			name := hcl.ExprAsKeyword(item.KeyExpr)
			if key, ok := item.KeyExpr.(*hclsyntax.ObjectConsKeyExpr); ok && name == "" {
				name, _ = literalText(key.Wrapped)
			}
			return s.searchEntry(name, item.ValueExpr)
		})
	case *hclsyntax.LiteralValueExpr:
		text, _ := literalText(n)
		return redact.EndsInCredentialName(text) || len(redact.CredentialValues(text)) > 0
	}
	return false
}

// searchEntry reports whether a value has a secret's name, and may come from the files or the variables. It adds the
// state that such a value reads to s.
func (s secretNames) searchEntry(name string, e hcl.Expression) bool {
	literal, isLiteral := e.(*hclsyntax.LiteralValueExpr)
	if !s.has(name) || isLiteral && literal.Val.IsNull() {
		return false
	}
	reads := e.Variables()
	for _, t := range reads {
		switch stateName, _ := syntax.NameAt(t, 1); t.RootName() {
		case "state":
			s[stateName] = true
		case "result":
		default:
			return true
		}
	}
	return len(reads) == 0
}
