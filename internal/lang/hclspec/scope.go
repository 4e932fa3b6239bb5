package hclspec

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

// scope gives the names in an expression their meaning, by changing its syntax tree in place. Afterwards the
// expressions of all modules can be evaluated in one context, and compiled as if they were in one folder:
//
//	In module.shop                  Becomes
//	var.url, local.url              the same under a root name of the instance's own
//	module.auth.ttl                 ttl under the root name of that module's outputs
//	action.login                    action["shop.login"]
//	module.auth.action.login        action["shop.auth.login"]
//	metrics.action.login            metrics.action["shop.login"]
//	threshold.key, in a dynamic     key under a root name of that element's own
type scope struct {
	*loader
	instance *instance
	// iterators holds the root name of each enclosing dynamic block's iterator, by the name that it is written with.
	iterators map[string]string
	// inAssertion is set where `client` names the clients of a test.
	inAssertion bool
}

// resolveTopLevel gives a top-level block its full name, and resolves the names in it.
func (l *loader) resolveTopLevel(m *instance, b *Block) {
	if slices.Contains(AddressedTypes, b.Type) || b.Type == "simulation" || b.Type == "test" {
		b.Labels = append(slices.Clone(b.Labels[:len(b.Labels)-1]), m.prefix+b.Name())
		b.Module = m.prefix
	}
	scope{loader: l, instance: m}.resolveBlock(b)
}

func (s scope) resolveBlock(b *Block) {
	if b.template != nil {
		b.template.scope = s
	}
	s.inAssertion = b.Type == "assert"
	providerArgument := s.instance.passProviders(b)
	for _, attr := range inSourceOrder(b.Arguments) {
		if e, ok := attr.Expr.(hclsyntax.Expression); ok && attr.Name != providerArgument {
			s.resolve(e)
		}
	}
	for _, nested := range b.Blocks {
		s.resolveBlock(nested)
	}
}

// resolve resolves the names in one expression.
func (s scope) resolve(e hclsyntax.Expression) {
	// The traversals that Variables returns share their memory with the tree's. Those of loop variables are left out.
	unresolved := map[*hcl.Traverser]bool{}
	for _, t := range e.Variables() {
		unresolved[&t[0]] = true
	}
	var chains []chain
	syntax.Walk(e, func(n hclsyntax.Node) { // it visits a node before its parts, so the longest chain comes first
		if c, ok := chainOf(n); ok && unresolved[&c.start.Traversal[0]] {
			delete(unresolved, &c.start.Traversal[0])
			chains = append(chains, c)
		}
	})
	for _, c := range chains {
		s.resolveChain(c)
	}
	QualifyFigures(e, s.instance.prefix)
}

// chain is a root name with all the attributes and indexes that follow it.
type chain struct {
	start *hclsyntax.ScopeTraversalExpr
	// links are the steps after the root name.
	links []link
}

// link is one step of a chain: an attribute, a literal index or a computed one.
type link struct {
	// name is the attribute's name, and key the index. One of them is set.
	name string
	key  hclsyntax.Expression
	// node is the expression that holds the step, and rest the steps that follow it there.
	node hclsyntax.Expression
	at   hcl.Range
	rest hcl.Traversal
}

func chainOf(n hclsyntax.Node) (c chain, ok bool) {
	switch n := n.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		return chain{n, linksOf(n, n.Traversal[1:])}, true
	case *hclsyntax.RelativeTraversalExpr:
		c, ok = chainOf(n.Source)
		c.links = append(c.links, linksOf(n, n.Traversal)...)
	case *hclsyntax.IndexExpr:
		c, ok = chainOf(n.Collection)
		c.links = append(c.links, link{key: n.Key, node: n, at: n.BracketRange})
	}
	return c, ok
}

func linksOf(node hclsyntax.Expression, t hcl.Traversal) (links []link) {
	for i, step := range t {
		l := link{node: node, at: step.SourceRange(), rest: t[i+1:]}
		switch step := step.(type) {
		case hcl.TraverseAttr:
			l.name = step.Name
		case hcl.TraverseIndex:
			l.key = &hclsyntax.LiteralValueExpr{Val: step.Key, SrcRange: step.SrcRange}
		}
		links = append(links, l)
	}
	return links
}

// nameAt returns the name that link i gives as .NAME or as ["NAME"], or "".
func (c chain) nameAt(i int) string {
	switch {
	case i >= len(c.links):
		return ""
	case isLiteral(c.links[i].key):
		return literalText(c.links[i].key)
	}
	return c.links[i].name
}

func isLiteral(e hclsyntax.Expression) bool {
	_, is := e.(*hclsyntax.LiteralValueExpr)
	return is
}

// rangeTo returns the range from the root name to link i, or to the last link if there are fewer.
func (c chain) rangeTo(i int) hcl.Range {
	at := c.start.Traversal[0].SourceRange()
	if len(c.links) == 0 {
		return at
	}
	return hcl.RangeOver(at, c.links[min(i, len(c.links)-1)].at)
}

func (c chain) setRoot(name string) {
	c.start.Traversal[0] = hcl.TraverseRoot{Name: name, SrcRange: c.start.Traversal[0].SourceRange()}
}

func (s scope) resolveChain(c chain) {
	m, root, name := s.instance, c.start.Traversal.RootName(), c.nameAt(0)
	switch {
	case s.iterators[root] != "" && !c.namesBlock():
		c.setRoot(s.iterators[root])
	case root == "var" || root == "local":
		c.setRoot(m.rootName(root))
		if ns := s.namespaces[m.rootName(root)]; ns.open && name != "" && ns.members[name] == nil {
			ns.add(name, fixed(cty.DynamicVal))
		}
	case root == "module":
		s.resolveModule(c)
	case !slices.Contains(AddressedTypes, root), root == "client" && s.inAssertion:
	case name != "":
		full := s.declareReference(blockPath{from: m, blockType: root, name: name}, c.rangeTo(0))
		c.start.Traversal[1] = hcl.TraverseAttr{Name: full, SrcRange: c.links[0].at}
	case m.call == nil:
	case len(c.links) > 0:
		if index, ok := c.links[0].node.(*hclsyntax.IndexExpr); ok {
			index.Key = prefixed(m.prefix, index.Key)
		}
	default:
		s.errorf(c.rangeTo(0).Ptr(), "Incomplete reference", "Name one block, as in %s.NAME.", root)
	}
}

// namesBlock reports whether a chain is a block's address, even if an iterator has its root name. So step.done still
// names a step inside a dynamic "step".
func (c chain) namesBlock() bool {
	root, name := c.start.Traversal.RootName(), c.nameAt(0)
	isBlockType := root == "step" || root == "dependency" || slices.Contains(AddressedTypes, root)
	return isBlockType && len(c.links) > 0 && name != "key" && name != "value"
}

// prefixed returns the expression "PREFIX${key}".
func prefixed(prefix string, key hclsyntax.Expression) hclsyntax.Expression {
	at := key.Range()
	parts := []hclsyntax.Expression{&hclsyntax.LiteralValueExpr{Val: cty.StringVal(prefix), SrcRange: at}, key}
	return &hclsyntax.TemplateExpr{Parts: parts, SrcRange: at}
}

// resolveModule resolves a chain that starts with `module`. It leads to a module's outputs, or to one of its blocks.
func (s scope) resolveModule(c chain) {
	p, src, i := blockPath{from: s.instance}, s.instance.source, 0
	for {
		step, ok := s.moduleStep(c, i, src)
		if !ok {
			s.makeUnknown(c)
			return
		}
		p.modules, src = append(p.modules, step), src.modules[step.name]
		i++
		if step.key != nil {
			i++
		}
		if c.nameAt(i) != "module" {
			break
		}
		i++
	}
	p.blockType, p.name = c.nameAt(i), c.nameAt(i+1)
	var ok bool
	if slices.Contains(AddressedTypes, p.blockType) {
		ok = s.resolveBlockAddress(c, i+1, p, src)
	} else {
		ok = s.resolveOutput(c, i, p, src)
	}
	if !ok {
		s.makeUnknown(c)
	}
}

// moduleStep reads the name of a module block of src at link i, and the key after it. It returns false after an error.
func (s scope) moduleStep(c chain, i int, src *source) (moduleStep, bool) {
	step, at := moduleStep{name: c.nameAt(i)}, c.rangeTo(i)
	b := src.declared["module"][step.name]
	switch next := c.nameAt(i + 1); {
	case step.name == "":
		s.errorf(&at, "Incomplete reference", "Name one module, as in module.NAME.")
	case b == nil && !src.incomplete:
		s.errorf(&at, "Unknown module", "There is no module named %q.%s", step.name,
			suggest.HintFromKeys(step.name, src.declared["module"]))
	case src.modules[step.name] == nil: // the cause has been reported
	case b.Expr("for_each") == nil, i+1 >= len(c.links):
		return step, true
	case c.links[i+1].key != nil:
		step.key = c.links[i+1].key
		return step, true
	case next == "module", slices.Contains(AddressedTypes, next), src.modules[step.name].declared["output"][next] != nil:
		s.errorf(&at, "Missing key", `%s has for_each, so name one instance, as in %[1]s["KEY"].%s.`, b.Address(), next)
	default:
		step.key = &hclsyntax.LiteralValueExpr{Val: cty.StringVal(next), SrcRange: c.links[i+1].at}
		return step, true
	}
	return step, false
}

// resolveOutput resolves a chain whose link i, if there is one, names an output of src.
func (s scope) resolveOutput(c chain, i int, p blockPath, src *source) bool {
	module, output, at := p.modules[0].name, c.nameAt(i), c.rangeTo(i)
	switch {
	case len(p.modules) > 1:
		s.errorf(&at, "Output not available", "Only module.%s can read the outputs of the modules that it calls. "+
			"Give it an output that passes the value on.", module)
		return false
	case output != "" && src.declared["output"][output] == nil:
		if !src.incomplete {
			s.errorf(&at, "Unknown output", "module.%s has no output named %q.%s", module, output, outputHint(output, src))
		}
		return false
	case output == "" || p.modules[0].key != nil || s.instance.calls[module].block.Expr("for_each") != nil:
		c.setRoot(s.instance.rootName("module"))
	default: // it depends on this one output, so that two modules can read each other's
		root := hcl.TraverseRoot{Name: s.instance.outputsName(module), SrcRange: c.rangeTo(0)}
		c.start.Traversal = append(hcl.Traversal{root}, c.start.Traversal[2:]...)
	}
	return true
}

func outputHint(name string, src *source) string {
	for _, blockType := range AddressedTypes {
		if src.declared[blockType][name] != nil {
			return " For its " + blockType + " of that name, write ." + blockType + "." + name + " after the module."
		}
	}
	if src.declared["variable"][name] != nil {
		return " It has a variable of that name, which only an output block can pass on."
	}
	return suggest.HintFromKeys(name, src.declared["output"])
}

// resolveBlockAddress resolves a chain whose link i names a block of src.
func (s scope) resolveBlockAddress(c chain, i int, p blockPath, src *source) bool {
	at, module := c.rangeTo(i), p.modules[len(p.modules)-1].name
	if p.name == "" {
		s.errorf(&at, "Incomplete reference", "Name one block, as in module.%s.%s.NAME.", module, p.blockType)
		return false
	}
	if src.declared[p.blockType][p.name] == nil {
		if !src.incomplete {
			s.errorf(&at, "Unknown "+p.blockType, "module.%s has no %s named %q.%s", module, p.blockType, p.name,
				suggest.HintFromKeys(p.name, src.declared[p.blockType]))
		}
		return false
	}
	switch last := c.links[i]; node := last.node.(type) {
	case *hclsyntax.ScopeTraversalExpr:
		node.Traversal = append(hcl.Traversal{
			hcl.TraverseRoot{Name: p.blockType, SrcRange: c.rangeTo(i - 1)},
			hcl.TraverseAttr{Name: s.declareReference(p, at), SrcRange: last.at},
		}, last.rest...)
	case *hclsyntax.RelativeTraversalExpr:
		keys := &hclsyntax.TupleConsExpr{SrcRange: at}
		for _, step := range p.modules {
			if step.key != nil {
				keys.Exprs = append(keys.Exprs, step.key)
			}
		}
		node.Source = computedReference{&hclsyntax.ParenthesesExpr{Expression: keys, SrcRange: at}, &p, s.loader}
		node.Traversal = last.rest
	}
	return true
}

// unknownRoot is a root name whose one member is unknown. It stands in for a chain after an error.
var unknownRoot = syntax.ScopedName("module", "unknown")

func (s scope) makeUnknown(c chain) {
	at := c.start.SrcRange
	c.start.Traversal = hcl.Traversal{
		hcl.TraverseRoot{Name: unknownRoot, SrcRange: at}, hcl.TraverseAttr{Name: "value", SrcRange: at},
	}
}
