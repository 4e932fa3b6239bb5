package hclspec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/syntax"
)

// passedProvider is one entry of a module block's `providers`.
type passedProvider struct {
	// value is the provider in the caller, such as http.billing.
	value hclsyntax.Expression
	key   hcl.Range
	used  bool
}

// providerName returns the provider that e names as TYPE or TYPE.ALIAS, or "".
func providerName(e hcl.Expression) string {
	t, diags := hcl.AbsTraversalForExpr(syntax.Unwrap(e))
	if diags.HasErrors() || len(t) > 2 {
		return ""
	}
	if alias, named := syntax.NameAt(t, 1); named {
		return t.RootName() + "." + alias
	}
	return t.RootName()
}

// providerKey is providerName for an object's key, which may also be in quotes.
func providerKey(key hcl.Expression) string { return cmp.Or(providerName(key), literalText(key)) }

func providerType(name string) string {
	kind, _, _ := strings.Cut(name, ".")
	return kind
}

// readPassedProviders reads a module block's `providers`.
func (l *loader) readPassedProviders(c *call) {
	e := c.block.Expr("providers")
	if e == nil {
		return
	}
	object, ok := e.(*hclsyntax.ObjectConsExpr)
	if !ok {
		l.errorf(e.Range().Ptr(), "Invalid value",
			"providers is an object that is written out, such as { http = http.billing }.")
		return
	}
	c.providers = map[string]*passedProvider{}
	for _, item := range object.Items {
		inner, outer := providerKey(item.KeyExpr), providerName(item.ValueExpr)
		switch at := item.KeyExpr.Range(); {
		case inner == "" || outer == "":
			l.errorf(hcl.RangeOver(at, item.ValueExpr.Range()).Ptr(), "Invalid reference",
				"Write TYPE or TYPE.ALIAS on both sides, without quotes, as in http = http.billing.")
		case providerType(inner) != providerType(outer):
			l.errorf(&at, "Wrong type of provider", "Only another %s provider can take the place of %s, and %s is none.",
				providerType(inner), inner, outer)
		case c.providers[inner] != nil:
			l.errorf(&at, "Duplicate name", "%q is given twice. Remove one.", inner)
		default:
			c.providers[inner] = &passedProvider{value: item.ValueExpr, key: at}
		}
	}
}

// providerFor returns the provider of the root that a name in the instance stands for, or nil if it keeps that name.
func (m *instance) providerFor(name string) (outermost hclsyntax.Expression) {
	for ; m.call != nil; m = m.call.parent {
		if passed := m.call.providers[name]; passed != nil {
			passed.used = true
			outermost, name = passed.value, providerName(passed.value)
		}
	}
	return outermost
}

// passProviders makes a block name the providers that were passed to its module. It returns the name of the block's
// argument that holds providers, or "".
func (m *instance) passProviders(b *Block) (argument string) {
	switch {
	case b.Type == "module":
		return "providers"
	case b.Type == "route" && len(b.Labels) > 0:
		m.passRouteProviders(b.Expr("providers"))
		return "providers"
	case b.Type == "action" && len(b.Labels) == 2, b.Uses != "":
		name, _, _ := strings.Cut(cmp.Or(b.Uses, b.Labels[0]), "_")
		attr := hcl.Attribute{Name: "provider", Range: b.Range, NameRange: b.Range}
		if written := b.Arguments["provider"]; written != nil {
			name, attr = providerName(written.Expr), *written
		}
		if passed := m.providerFor(name); passed != nil {
			attr.Expr = passed
			b.Arguments["provider"] = &attr
		}
		return "provider"
	}
	return ""
}

func (m *instance) passRouteProviders(e hcl.Expression) {
	object, ok := e.(*hclsyntax.ObjectConsExpr)
	for i := 0; ok && i < len(object.Items); i++ {
		item := &object.Items[i]
		if passed := m.providerFor(providerKey(item.KeyExpr)); passed != nil {
			item.KeyExpr = &hclsyntax.LiteralValueExpr{Val: cty.StringVal(providerName(passed)), SrcRange: item.KeyExpr.Range()}
		}
		if passed := m.providerFor(providerName(item.ValueExpr)); passed != nil {
			item.ValueExpr = passed
		}
	}
}

// checkPassedProviders warns of an alias that a module block passes and the module never uses. If it is misspelt, the
// module's load goes to the provider that it inherits under the right name.
func (l *loader) checkPassedProviders(m *instance) {
	for _, b := range m.body.Nested("module") {
		c := m.calls[b.Name()]
		for _, name := range slices.Sorted(maps.Keys(c.providers)) {
			if passed := c.providers[name]; !passed.used && name != providerType(name) && len(c.instances) > 0 && !l.Incomplete {
				l.diags = append(l.diags, &hcl.Diagnostic{
					Severity: hcl.DiagWarning, Summary: "Unused provider", Subject: &passed.key,
					Detail: "Nothing in " + b.Address() + " uses a provider named " + name + ". Correct the name, or remove it.",
				})
			}
		}
	}
}
