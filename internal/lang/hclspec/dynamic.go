package hclspec

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
)

// template is what a dynamic block needs to generate blocks. HCL's own package dynblock cannot serve here: it hides
// the syntax trees of the arguments, which simload compiles and does not just evaluate.
type template struct {
	// content is the content block, and outer the shape of the block around the dynamic block.
	content *hclsyntax.Block
	outer   *shape
	// decoded is content as a block, whose names are not resolved.
	decoded *Block
	// labels is the number of labels that a generated block has.
	labels int
	// labelsAt is the range of the expression for them, or nil. It is parsed again for each element, as content is.
	labelsAt *hcl.Range
	iterator string
	// scope is that of the dynamic block.
	scope scope
}

var dynamicShape = &shape{required: []string{"for_each"}, optional: []string{"iterator", "labels"}}

// withoutDynamic are the blocks that are read before any value is known, so no block in them can be dynamic.
var withoutDynamic = []string{"", "variable", "locals", "module", "output", "simload", "backend", "export"}

// decodeDynamic adds a dynamic block to parent. expandDynamic replaces it later, when its for_each is known.
func (l *loader) decodeDynamic(parent *Block, src *hclsyntax.Block, outer *shape) {
	b := &Block{Type: src.Type, Range: src.DefRange()}
	before := len(l.diags)
	switch content := src.Body.Blocks; {
	case slices.Contains(withoutDynamic, parent.Type):
		l.errorf(&src.TypeRange, "Dynamic block not allowed", "There can be no dynamic block in %s. It goes inside a "+
			"block such as a simulation or an action. To repeat a simulation or a module, use for_each.", describeBlock(parent))
	case len(src.Labels) != 1:
		l.errorf(&b.Range, "Wrong number of labels", `This block is written as dynamic "TYPE" { ... }.`)
	case len(content) != 1 || content[0].Type != "content" || len(content[0].Labels) > 0:
		l.errorf(&b.Range, "Invalid dynamic block",
			"A dynamic block holds exactly one block, content { ... }, which is the body of each block that it generates.")
	default:
		l.decodeBody(b, &hclsyntax.Body{Attributes: src.Body.Attributes}, dynamicShape)
		b.Labels, b.LabelRanges = src.Labels, src.LabelRanges
		b.template = &template{content: content[0], outer: outer, iterator: src.Labels[0]}
		l.checkTemplate(parent, b)
	}
	if len(l.diags) > before {
		parent.Incomplete = true
		return
	}
	parent.Blocks = append(parent.Blocks, b)
}

// checkTemplate reads a dynamic block's iterator and labels, and checks the structure of its content.
func (l *loader) checkTemplate(parent, b *Block) {
	t := b.template
	if e := b.Expr("iterator"); e != nil {
		delete(b.Arguments, "iterator")
		t.iterator = hcl.ExprAsKeyword(e)
		if t.iterator == "" {
			l.errorf(e.Range().Ptr(), "Invalid value", "iterator is a name without quotes, such as iterator = item.")
		}
	}
	if e := b.Expr("labels"); e != nil {
		delete(b.Arguments, "labels")
		t.labelsAt = e.Range().Ptr()
	}
	if s := l.shapeOf(parent, &hclsyntax.Block{Type: b.Name(), TypeRange: b.LabelRanges[0]}, t.outer); s != nil {
		t.labels = len(s.labels)
		t.decoded = &Block{Type: b.Name(), Range: b.Range}
		l.decodeBody(t.decoded, t.content.Body, s)
	}
}

func hasDynamic(b *Block) bool {
	return slices.ContainsFunc(b.Blocks, func(nested *Block) bool { return nested.template != nil || hasDynamic(nested) })
}

// hasInstances reports whether a block's for_each makes instances of it. That of an action is a loop.
func hasInstances(b *Block) bool {
	return b.Expr("for_each") != nil && len(b.Labels) == 1 && b.template == nil
}

// Instance returns the instance of a block for one key of its for_each. Its dynamic blocks may have read `each`.
func (b *Block) Instance(key string) *Block {
	named := *cmp.Or(b.instances[key], b)
	named.Labels = []string{b.Name() + InstanceSuffix(key)}
	named.seedOmits = b.seedOmits
	return &named
}

// expandDynamic returns a copy of b in which each dynamic block is replaced by the blocks that it generates, or b if it
// has none. each is the value of `each` around b, or cty.NilVal.
func (l *loader) expandDynamic(b *Block, each cty.Value) *Block {
	if !hasDynamic(b) {
		return b
	}
	if !hasInstances(b) {
		return l.expandBody(b, each)
	}
	elements, _ := l.blockInstances(b, each)
	if len(elements) == 0 {
		return l.expandBody(b, EachValue(cty.UnknownVal(cty.String), cty.DynamicVal))
	}
	// The block itself is never compiled. It gets the nested blocks of all instances, for what searches a configuration.
	all, seen := *b, map[*Block]bool{}
	all.Blocks, all.instances = nil, map[string]*Block{}
	for _, key := range slices.Sorted(maps.Keys(elements)) {
		all.instances[key] = l.expandBody(b, EachValue(cty.StringVal(key), elements[key]))
		for _, nested := range all.instances[key].Blocks {
			if !seen[nested] {
				seen[nested] = true
				all.Blocks = append(all.Blocks, nested)
			}
		}
	}
	return &all
}

func (l *loader) expandBody(b *Block, each cty.Value) *Block {
	expanded := *b
	expanded.Blocks = nil
	for _, nested := range b.Blocks {
		if nested.template == nil {
			l.declared[declaration{&expanded, nested.Type, nested.Name()}] = nested
		}
	}
	for _, nested := range b.Blocks {
		if nested.template == nil {
			expanded.Blocks = append(expanded.Blocks, nested)
		} else {
			l.generate(&expanded, nested, each)
		}
	}
	for i, nested := range expanded.Blocks {
		expanded.Blocks[i] = l.expandDynamic(nested, each)
	}
	return &expanded
}

// generate adds to parent a block for each element of a dynamic block's for_each.
func (l *loader) generate(parent, dynamic *Block, each cty.Value) {
	e := dynamic.Expr("for_each")
	collection, marks := l.evaluate(e, each).Unmark()
	switch {
	case !collection.IsKnown() || collection.Type().IsSetType() && !collection.IsWhollyKnown():
	case collection.IsNull() || !collection.CanIterateElements():
		l.errorf(e.Range().Ptr(), "Invalid for_each",
			"The for_each of a dynamic block takes a map, a list or a set. For no blocks, write [].")
	case collection.LengthInt() == 0:
		l.addSwitchedOff(dynamic)
		return
	case !l.checkGenerated(dynamic, collection.LengthInt()):
	default:
		for key, element := range collection.Elements() {
			if !l.generateOne(parent, dynamic, key.WithMarks(marks), element.WithMarks(marks), each) {
				parent.Incomplete = true
				return
			}
		}
		return
	}
	parent.Incomplete = true
}

// checkGenerated counts further generated blocks, and reports whether all of them are within the limits.
func (l *loader) checkGenerated(dynamic *Block, count int) bool {
	if l.tooLarge {
		return false
	}
	at := dynamic.template.content.Range()
	l.generatedCount += count
	l.generatedBytes += count * (at.End.Byte - at.Start.Byte)
	if l.generatedCount > limit.GeneratedBlocks || l.generatedBytes > limit.ModuleBytes {
		l.tooLarge = true
		l.errorf(&dynamic.Range, "Too many dynamic blocks",
			"Dynamic blocks may generate %d blocks, with %d MiB of text in all.", limit.GeneratedBlocks, limit.ModuleBytes>>20)
	}
	return !l.tooLarge
}

// generateOne adds the block for one element to parent. It returns false after an error, or if a label is unknown.
func (l *loader) generateOne(parent, dynamic *Block, key, element, each cty.Value) bool {
	t := dynamic.template
	l.iteratorCount++
	root := syntax.ScopedName(t.iterator, strconv.Itoa(l.iteratorCount))
	ns, definitions := l.newNamespace(root, "attribute"), []hcl.Expression{dynamic.Expr("for_each")}
	read := l.VariablesRead(definitions...)
	ns.add("key", &constant{value: key, definitions: definitions, variablesRead: read})
	ns.add("value", &constant{value: element, definitions: definitions, variablesRead: read})
	ns.isIterator, l.readableWhole[root] = true, true
	s := t.scope
	s.loader, s.iterators = l, maps.Collect(maps.All(s.iterators))
	s.iterators[t.iterator] = root

	src := l.parseContent(t.content)
	b := &Block{Type: dynamic.Name(), Range: dynamic.Range}
	before := len(l.diags)
	if !l.generateLabels(b, dynamic, s, key, each) {
		return false
	}
	shape := cmp.Or(t.outer.blocks[b.Type], providerDefined)
	if !isCondition(b) && !l.checkLabels(b, shape) {
		return false
	}
	l.addBlock(parent, b, src, shape)
	s.resolveBlock(b)
	return len(l.diags) == before
}

// IsIterator reports whether a root name is that of a dynamic block's iterator.
func (c *Config) IsIterator(root string) bool {
	return c.namespaces[root] != nil && c.namespaces[root].isIterator
}

// isCondition reports whether nothing refers to a block by its name, which may then be any text, such as "shop.login".
func isCondition(b *Block) bool {
	return len(b.Labels) == 1 && (b.Type == "threshold" || b.Type == "guardrail")
}

// parseContent returns a new syntax tree for the body of a content block.
func (l *loader) parseContent(content *hclsyntax.Block) *hclsyntax.Body {
	at := content.Range()
	file, _ := hclsyntax.ParseConfig(at.SliceBytes(l.FileText(at)), at.Filename, at.Start) // it has been parsed already
	outer, _ := file.Body.(*hclsyntax.Body)
	body := outer.Blocks[0].Body
	anchorFileNames(body, l.RealRange(at).Filename)
	l.bodies = append(l.bodies, body)
	return body
}

// generateLabels sets the labels of a generated block: those that `labels` gives, or else the element's key. It returns
// false after an error, or if they are unknown.
func (l *loader) generateLabels(b, dynamic *Block, s scope, key, each cty.Value) bool {
	at, labels := dynamic.LabelRanges[0], cty.EmptyTupleVal
	if written := dynamic.template.labelsAt; written != nil {
		at = *written
		e, _ := hclsyntax.ParseExpression(append(slices.Clone(at.SliceBytes(l.FileText(at))), '\n'), at.Filename, at.Start)
		anchorFileNames(e, l.RealRange(at).Filename)
		s.resolve(e)
		labels = l.evaluate(e, each)
	} else if dynamic.template.labels == 1 {
		labels = cty.TupleVal([]cty.Value{key})
	}
	if !labels.IsWhollyKnown() {
		return false
	}
	if labels.ContainsMarked() {
		l.errorf(&at, "Invalid name", "A block's name is shown, so it cannot be sensitive.")
		return false
	}
	b.Labels, _ = asStrings(labels)
	isUnprintable := func(label string) bool {
		return label == "" || strings.ContainsFunc(label, func(r rune) bool { return !strconv.IsPrint(r) })
	}
	switch t := dynamic.template; {
	case t.labels == 0 && len(b.Labels) > 0:
		l.errorf(&at, "Invalid labels", "A %s block has no name. Remove labels.", b.Type)
	case len(b.Labels) != t.labels || slices.ContainsFunc(b.Labels, isUnprintable):
		l.errorf(&at, "Invalid labels", "A %s block has one name, which is printable text, as in labels = [%s.value.name].",
			b.Type, t.iterator)
	default:
		b.LabelRanges = slices.Repeat([]hcl.Range{at}, len(b.Labels))
		return true
	}
	return false
}
