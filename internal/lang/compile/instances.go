package compile

import (
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/hclspec"
)

// maxInstances bounds one block's for_each, and the populations in all, since each instance is compiled.
const maxInstances = 10_000

// instance is a block as one element of its for_each makes it, or the block
// itself if it has none.
type instance struct {
	// Block is a copy named NAME["key"].
	*hclspec.Block
	key string
	// constants holds the instance's each.
	constants *hcl.EvalContext
	// standIn marks the one instance of a for_each that is empty, not known or at
	// fault. It is compiled for its diagnostics alone.
	standIn bool
}

// using makes ctx the constants until the function that it returns is called.
func (c *compiler) using(ctx *hcl.EvalContext) (restore func()) {
	before := c.constants
	c.constants = ctx
	return func() { c.constants = before }
}

// instances expands a block, in the order of its keys. It returns false if they
// are not known.
func (c *compiler) instances(b *hclspec.Block) ([]instance, bool) {
	e := b.Expr("for_each")
	if e == nil {
		return []instance{{Block: b, constants: c.constants}}, true
	}
	with := func(key, v cty.Value) *hcl.EvalContext {
		ctx := c.global.NewChild()
		ctx.Variables = map[string]cty.Value{"each": cty.ObjectVal(map[string]cty.Value{"key": key, "value": v})}
		return ctx
	}
	elements, known := c.elements(e, c.forEachValue(b, e))
	if len(elements) == 0 {
		return []instance{{Block: b, constants: with(cty.UnknownVal(cty.String), cty.DynamicVal), standIn: true}}, known
	}
	var all []instance
	for _, key := range keys(elements) {
		named := *b
		named.Labels = []string{b.Name() + "[" + strconv.Quote(key) + "]"}
		all = append(all, instance{Block: &named, key: key, constants: with(cty.StringVal(key), elements[key])})
	}
	return all, true
}

// expand returns the instances of all the blocks, and whether they are all known.
func (c *compiler) expand(blocks []*hclspec.Block) (all []instance, known bool) {
	known = true
	for _, b := range blocks {
		instances, ok := c.instances(b)
		all, known = append(all, instances...), known && ok
	}
	return all, known
}

func namesOf(instances []instance) (names []string) {
	for _, i := range instances {
		if !i.standIn {
			names = append(names, i.Name())
		}
	}
	return names
}

// forEachValue is unknown after an error.
func (c *compiler) forEachValue(b *hclspec.Block, e hcl.Expression) cty.Value {
	ctx := c.constants
	switch {
	case b.Type != "curve" && b.Type != "pool" && slices.ContainsFunc(e.Variables(), isPoolReference):
		ctx = ctx.NewChild()
		ctx.Variables = map[string]cty.Value{"curve": cty.ObjectVal(c.curveValues()), "pool": cty.ObjectVal(c.instanceValues("pool", poolType))}
	case b.Type != "curve" && c.mentionsCurve(e):
		ctx = ctx.NewChild()
		ctx.Variables = map[string]cty.Value{"curve": cty.ObjectVal(c.curveValues())}
	case c.expression("for_each", e, c.scope("", 0), nil) == nil:
		return cty.DynamicVal
	}
	v, diags := limit.Evaluate(e, ctx)
	if diags.HasErrors() {
		reason := diags[0].Detail
		if c.readsSecret(e) {
			reason = "The reason is not shown, as it reads a sensitive value."
		}
		c.errorf(e.Range(), "Invalid for_each", "This cannot be evaluated. %s", reason)
		return cty.DynamicVal
	}
	return v
}

// elements returns a map's entries, or a set's strings by themselves.
func (c *compiler) elements(e hcl.Expression, v cty.Value) (map[string]cty.Value, bool) {
	refuse := func(format string, args ...any) bool {
		c.errorf(e.Range(), "Invalid for_each", format, args...)
		return false
	}
	switch t := v.Type(); {
	case v.IsMarked():
		return nil, refuse("The keys of for_each become names, which are shown, so they cannot be sensitive. Put the secret in a map's values instead.")
	case !v.IsKnown(), t.IsSetType() && !v.IsWhollyKnown():
		return nil, false
	case v.IsNull():
		return nil, refuse("for_each takes a map or a set of strings, not null. For no instances, write {}.")
	case t.IsListType(), t.IsTupleType():
		return nil, refuse("for_each takes a map or a set of strings, not a list. Wrap it in toset(...).")
	case !v.CanIterateElements():
		return nil, refuse("for_each takes a map or a set of strings, not a %s.", t.FriendlyName())
	case v.LengthInt() > maxInstances:
		return nil, refuse("for_each may have at most %d elements.", maxInstances)
	}
	elements := map[string]cty.Value{}
	for key, element := range v.Elements() {
		if key.IsNull() || key.Type() != cty.String {
			return nil, refuse("A set in for_each may hold only strings, since they become names. Convert its elements with tostring, or use a map.")
		}
		elements[key.AsString()] = element
	}
	return elements, true
}

// compileCurves compiles every instance of every curve.
func (c *compiler) compileCurves() {
	curves, _ := c.expand(c.all("curve"))
	for _, i := range curves {
		restore := c.using(i.constants)
		c.curves[i.Name()] = c.curve(i.Block)
		restore()
	}
}

func (c *compiler) curveValues() map[string]cty.Value { return c.instanceValues("curve", curveType) }

// instanceValues returns what `curve` or `pool` holds: by name, a block or its instances by key.
func (c *compiler) instanceValues(blockType string, capsule cty.Type) map[string]cty.Value {
	if values := c.named[blockType]; values != nil {
		return values
	}
	defer c.using(c.global)()
	values := map[string]cty.Value{}
	c.named[blockType] = values
	for name, b := range c.blocks[blockType] {
		instances, known := c.instances(b)
		byKey := map[string]cty.Value{}
		for _, i := range instances {
			if !i.standIn {
				byKey[i.key] = cty.CapsuleVal(capsule, new(i.Name()))
			}
		}
		switch {
		case !known:
			values[name] = cty.DynamicVal
		case b.Expr("for_each") == nil:
			values[name] = byKey[""]
		default:
			values[name] = cty.ObjectVal(byKey)
		}
	}
	return values
}

// choose evaluates an expression that names blocks of one type. The value is unknown
// if one is not declared, which is reported. If it cannot be evaluated, the value is
// false, and failure is a sentence with a leading space or is empty for a secret.
func (c *compiler) choose(e hcl.Expression, blockType string, capsule cty.Type) (v cty.Value, failure string) {
	for _, t := range e.Variables() {
		if name, ok := syntax.NameAt(t, 1); ok && t.RootName() == blockType && c.find(blockType, name, t.SourceRange()) == nil {
			return cty.DynamicVal, ""
		}
	}
	ctx := c.constants.NewChild()
	ctx.Variables = map[string]cty.Value{blockType: cty.ObjectVal(c.instanceValues(blockType, capsule))}
	v, diags := limit.Evaluate(e, ctx)
	switch {
	case !diags.HasErrors():
		v, _ = v.Unmark()
		return v, ""
	case c.readsSecret(e):
		return cty.False, ""
	}
	return cty.False, " " + diags[0].Detail
}

func instanceName(capsule cty.Value) string {
	name, _ := capsule.EncapsulatedValue().(*string)
	return *name
}

// mentionsCurve reports whether e names a curve, or reads one from each.
func (c *compiler) mentionsCurve(e hcl.Expression) bool {
	return slices.ContainsFunc(e.Variables(), isCurveReference) ||
		slices.ContainsFunc(c.constantsRead(e), func(v cty.Value) bool { return holdsCurve(v.Type()) })
}

func holdsCurve(t cty.Type) bool {
	switch {
	case t.IsObjectType():
		return slices.ContainsFunc(slices.Collect(maps.Values(t.AttributeTypes())), holdsCurve)
	case t.IsTupleType():
		return slices.ContainsFunc(t.TupleElementTypes(), holdsCurve)
	case t.IsCollectionType():
		return holdsCurve(t.ElementType())
	}
	return t.Equals(curveType)
}
