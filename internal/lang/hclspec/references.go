package hclspec

import (
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
)

// AddressedTypes are the types of block that TYPE.NAME refers to, and module.NAME.TYPE.NAME in a module. Such a
// reference is a value, which locals, variables and outputs can hold.
var AddressedTypes = []string{"action", "behavior", "client", "curve", "pool", "queue"}

// referenceTypes holds the type of a reference to each of the AddressedTypes. The value is opaque, and wraps a name.
// Where a string is needed, as in an object's key, it converts to its ReferenceText.
var referenceTypes = func() map[string]cty.Type {
	types := map[string]cty.Type{}
	for _, blockType := range AddressedTypes {
		types[blockType] = cty.CapsuleWithOps(blockType, reflect.TypeFor[string](), &cty.CapsuleOps{
			RawEquals: func(a, b any) bool { return *a.(*string) == *b.(*string) },
			HashKey:   func(v any) string { return *v.(*string) },
			ConversionFrom: func(to cty.Type) func(any, cty.Path) (cty.Value, error) {
				if to != cty.String {
					return nil
				}
				return func(v any, _ cty.Path) (cty.Value, error) {
					return cty.StringVal(ReferenceText(blockType, *v.(*string))), nil
				}
			},
		})
	}
	return types
}()

// ReferenceText returns a reference as a string, such as "queue.shop.orders". No module is named like a type of block,
// so that is never a full name too.
func ReferenceText(blockType, name string) string { return blockType + "." + name }

// NewReference returns a reference to a block, or to one instance of it, by its full name.
func NewReference(blockType, name string) cty.Value {
	return cty.CapsuleVal(referenceTypes[blockType], &name)
}

// Referenced returns the type and the full name of the block that v refers to, if v is a reference.
func Referenced(v cty.Value) (blockType, name string, ok bool) {
	v, _ = v.Unmark()
	if !v.Type().IsCapsuleType() || !v.IsKnown() || v.IsNull() {
		return "", "", false
	}
	wrapped, _ := v.EncapsulatedValue().(*string)
	return v.Type().FriendlyName(), *wrapped, true
}

// HoldsReference reports whether a value of type t is or contains a reference to a block of one of the types.
func HoldsReference(t cty.Type, blockTypes ...string) bool {
	holds := func(inner cty.Type) bool { return HoldsReference(inner, blockTypes...) }
	switch {
	case t.IsObjectType():
		return slices.ContainsFunc(slices.Collect(maps.Values(t.AttributeTypes())), holds)
	case t.IsTupleType():
		return slices.ContainsFunc(t.TupleElementTypes(), holds)
	case t.IsCollectionType():
		return holds(t.ElementType())
	}
	return t.IsCapsuleType() && slices.Contains(blockTypes, t.FriendlyName())
}

// NamesBlocks reports whether e itself has the address of a block of one of the types.
func NamesBlocks(e hcl.Expression, blockTypes ...string) bool {
	isRoot := func(t hcl.Traversal) bool { return slices.Contains(blockTypes, t.RootName()) }
	return slices.ContainsFunc(e.Variables(), isRoot) || syntax.AnyNode(e, func(n hclsyntax.Node) bool {
		computed, ok := n.(computedReference)
		return ok && slices.Contains(blockTypes, computed.blockType)
	})
}

// blockPath leads from an instance to a block in it, or in a module below it.
type blockPath struct {
	from            *instance
	modules         []moduleStep
	blockType, name string
}

// moduleStep names a module block. key selects an instance, and is nil if the block has no for_each.
type moduleStep struct {
	name string
	key  hclsyntax.Expression
}

// declareReference lets constants read the block at the end of a path whose keys are all literals. It returns the
// block's full name.
func (l *loader) declareReference(p blockPath, at hcl.Range) string {
	name := p.from.prefix
	for _, step := range p.modules {
		name += step.name
		if step.key != nil {
			key, _ := step.key.Value(nil)
			name += InstanceSuffix(keyText(key))
		}
		name += "."
	}
	name += p.name
	if ns := l.namespaces[p.blockType]; ns.members[name] == nil {
		c := &constant{address: p.blockType + "." + name}
		c.compute = func() cty.Value {
			v, diags := l.followPath(p, nil, at)
			if len(p.modules) > 0 {
				c.missing = diags
			} else {
				l.diags = append(l.diags, diags...)
			}
			return v
		}
		ns.members[name] = c
	}
	return name
}

// keyText returns a key of for_each as a string, or "" if it is none.
func keyText(key cty.Value) string {
	key, _ = convert.Convert(key, cty.String)
	return knownString(key)
}

// followPath returns a reference to the block at the end of a path. ctx is for the path's keys.
func (l *loader) followPath(p blockPath, ctx *hcl.EvalContext, at hcl.Range) (cty.Value, hcl.Diagnostics) {
	m := p.from
	for _, step := range p.modules {
		c, key := m.calls[step.name], cty.StringVal("")
		if step.key != nil {
			var diags hcl.Diagnostics
			key, diags = step.key.Value(ctx)
			if diags.HasErrors() {
				return cty.DynamicVal, diags
			}
		}
		if !l.valueOf(c.expanded, &at).IsKnown() || !key.IsKnown() {
			return cty.DynamicVal, nil
		}
		if key.IsMarked() {
			return cty.DynamicVal, errorAt(at, "Invalid key", "The key of %s cannot be sensitive.", c.block.Address())
		}
		m = c.instances[keyText(key)]
		if m == nil {
			return cty.DynamicVal, errorAt(at, "Unknown module instance", "%s has no instance with the key %q.%s",
				c.block.Address(), keyText(key), suggest.HintFromKeys(keyText(key), c.instances))
		}
	}
	b := m.declared[declaration{kind: p.blockType, name: p.name}]
	switch {
	case b != nil:
		return l.valueOf(l.referenceTo(b), &at), nil
	case m.source.incomplete:
		return cty.DynamicVal, nil
	}
	return cty.DynamicVal, errorAt(at, "Unknown "+p.blockType, "There is no %s named %q.%s", p.blockType, p.name,
		suggest.HintFromKeys(p.name, m.source.declared[p.blockType]))
}

// referenceTo returns a reference to a block or, for a pool or a curve with for_each, an object of references by key.
func (l *loader) referenceTo(b *Block) *constant {
	if b.Expr("for_each") == nil || b.Type == "action" {
		return fixed(NewReference(b.Type, b.Name()))
	}
	if l.instanceReferences[b] == nil {
		l.instanceReferences[b] = &constant{address: b.Address(), compute: func() cty.Value {
			elements, known := l.blockInstances(b, cty.NilVal)
			if !known {
				return cty.DynamicVal
			}
			for key := range elements {
				elements[key] = NewReference(b.Type, b.Name()+InstanceSuffix(key))
			}
			return cty.ObjectVal(elements)
		}}
	}
	return l.instanceReferences[b]
}

// blockInstances returns the elements of a block's for_each, and whether they are known. Compiling the block reports
// what is wrong with the expression's value.
func (l *loader) blockInstances(b *Block, each cty.Value) (map[string]cty.Value, bool) {
	elements, known, _ := ForEachElements(l.evaluate(b.Expr("for_each"), each))
	return elements, known
}

// computedReference is the address of a block in a module whose key is not a literal, as in
// module.shop[each.key].pool.users. The expression in its parentheses is a tuple of the keys.
type computedReference struct {
	*hclsyntax.ParenthesesExpr
	*blockPath
	loader *loader
}

// Value returns a reference to the block.
func (r computedReference) Value(ctx *hcl.EvalContext) (cty.Value, hcl.Diagnostics) {
	return r.loader.followPath(*r.blockPath, ctx, r.SrcRange)
}

// ReferencesAsText returns an unmarked value with each reference in it replaced by its ReferenceText.
func ReferencesAsText(v cty.Value) cty.Value {
	if !HoldsReference(v.Type(), AddressedTypes...) || !v.IsKnown() || v.IsNull() {
		return v
	}
	if blockType, name, ok := Referenced(v); ok {
		return cty.StringVal(ReferenceText(blockType, name))
	}
	if v.Type().IsObjectType() || v.Type().IsMapType() {
		entries := map[string]cty.Value{}
		for key, element := range v.Elements() {
			entries[key.AsString()] = ReferencesAsText(element)
		}
		return cty.ObjectVal(entries)
	}
	var elements []cty.Value
	for _, element := range v.Elements() {
		elements = append(elements, ReferencesAsText(element))
	}
	return cty.TupleVal(elements)
}
