package decode

import (
	"maps"
	"reflect"
	"slices"
	"strconv"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/hclspec"
)

// maxInstances bounds one block's for_each, and the populations in all, since each instance is compiled.
const MaxInstances = 10_000

// instance is a block as one element of its for_each makes it, or the block
// itself if it has none.
type Instance struct {
	// Block is a copy named NAME["key"].
	*hclspec.Block
	key string
	// constants holds the instance's each.
	Constants *hcl.EvalContext
	// Placeholder marks the one instance of a for_each that is empty, not known or at
	// fault. It is compiled for its diagnostics alone.
	Placeholder bool
}

// UseConstants makes ctx the constants until the function that it returns is called.
func (d *Decoder) UseConstants(ctx *hcl.EvalContext) (restore func()) {
	before := d.Constants
	d.Constants = ctx
	return func() { d.Constants = before }
}

// expandBlock expands a block, in the order of its keys. It returns false if they
// are not known.
func (d *Decoder) expandBlock(b *hclspec.Block) ([]Instance, bool) {
	e := b.Expr("for_each")
	if e == nil {
		return []Instance{{Block: b, Constants: d.Constants}}, true
	}
	with := func(key, v cty.Value) *hcl.EvalContext {
		ctx := d.Global.NewChild()
		ctx.Variables = map[string]cty.Value{"each": cty.ObjectVal(map[string]cty.Value{"key": key, "value": v})}
		return ctx
	}
	elements, known := d.forEachElements(e, d.forEachValue(b, e))
	if len(elements) == 0 {
		return []Instance{{Block: b, Constants: with(cty.UnknownVal(cty.String), cty.DynamicVal), Placeholder: true}}, known
	}
	var all []Instance
	for _, key := range SortedKeys(elements) {
		named := *b
		named.Labels = []string{b.Name() + "[" + strconv.Quote(key) + "]"}
		all = append(all, Instance{Block: &named, key: key, Constants: with(cty.StringVal(key), elements[key])})
	}
	return all, true
}

// expand returns the instances of all the blocks, and whether they are all known.
func (d *Decoder) Expand(blocks []*hclspec.Block) (all []Instance, known bool) {
	known = true
	for _, b := range blocks {
		instances, ok := d.expandBlock(b)
		all, known = append(all, instances...), known && ok
	}
	return all, known
}

func InstanceNames(instances []Instance) (names []string) {
	for _, i := range instances {
		if !i.Placeholder {
			names = append(names, i.Name())
		}
	}
	return names
}

// forEachValue is unknown after an error.
func (d *Decoder) forEachValue(b *hclspec.Block, e hcl.Expression) cty.Value {
	ctx := d.Constants
	switch {
	case b.Type != "curve" && b.Type != "pool" && slices.ContainsFunc(e.Variables(), isPoolReference):
		ctx = ctx.NewChild()
		ctx.Variables = map[string]cty.Value{"curve": cty.ObjectVal(d.curveValues()), "pool": cty.ObjectVal(d.instanceValues("pool", PoolType))}
	case b.Type != "curve" && d.MentionsCurve(e):
		ctx = ctx.NewChild()
		ctx.Variables = map[string]cty.Value{"curve": cty.ObjectVal(d.curveValues())}
	case d.CheckedExpr("for_each", e, d.Scope("", 0), nil) == nil:
		return cty.DynamicVal
	}
	v, diags := limit.Evaluate(e, ctx)
	if diags.HasErrors() {
		reason := diags[0].Detail
		if d.ReadsSecret(e) {
			reason = "The reason is not shown, as it reads a sensitive value."
		}
		d.Errorf(e.Range(), "Invalid for_each", "This cannot be evaluated. %s", reason)
		return cty.DynamicVal
	}
	return v
}

// forEachElements returns a map's entries, or a set's strings by themselves.
func (d *Decoder) forEachElements(e hcl.Expression, v cty.Value) (map[string]cty.Value, bool) {
	refuse := func(format string, args ...any) bool {
		d.Errorf(e.Range(), "Invalid for_each", format, args...)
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
	case v.LengthInt() > MaxInstances:
		return nil, refuse("for_each may have at most %d elements.", MaxInstances)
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

func (d *Decoder) curveValues() map[string]cty.Value { return d.instanceValues("curve", curveType) }

// instanceValues returns what `curve` or `pool` holds: by name, a block or its instances by key.
func (d *Decoder) instanceValues(blockType string, capsule cty.Type) map[string]cty.Value {
	if values := d.instanceCache[blockType]; values != nil {
		return values
	}
	defer d.UseConstants(d.Global)()
	values := map[string]cty.Value{}
	d.instanceCache[blockType] = values
	for name, b := range d.Blocks[blockType] {
		instances, known := d.expandBlock(b)
		byKey := map[string]cty.Value{}
		for _, i := range instances {
			if !i.Placeholder {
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

// EvalReference evaluates an expression that names blocks of one type. The value is unknown
// if one is not declared, which is reported. If it cannot be evaluated, the value is
// false, and failure is a sentence with a leading space or is empty for a secret.
func (d *Decoder) EvalReference(e hcl.Expression, blockType string, capsule cty.Type) (v cty.Value, failure string) {
	for _, t := range e.Variables() {
		if name, ok := syntax.NameAt(t, 1); ok && t.RootName() == blockType && d.FindBlock(blockType, name, t.SourceRange()) == nil {
			return cty.DynamicVal, ""
		}
	}
	ctx := d.Constants.NewChild()
	ctx.Variables = map[string]cty.Value{blockType: cty.ObjectVal(d.instanceValues(blockType, capsule))}
	v, diags := limit.Evaluate(e, ctx)
	switch {
	case !diags.HasErrors():
		v, _ = v.Unmark()
		return v, ""
	case d.ReadsSecret(e):
		return cty.False, ""
	}
	return cty.False, " " + diags[0].Detail
}

func ReferencedName(capsule cty.Value) string {
	name, _ := capsule.EncapsulatedValue().(*string)
	return *name
}

// mentionsCurve reports whether e names a curve, or reads one from each.
func (d *Decoder) MentionsCurve(e hcl.Expression) bool {
	return slices.ContainsFunc(e.Variables(), isCurveReference) ||
		slices.ContainsFunc(d.ConstantsRead(e), func(v cty.Value) bool { return holdsCurve(v.Type()) })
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

// curveType is the type of curve.NAME, which holds the name.
var curveType = cty.Capsule("curve", reflect.TypeFor[string]())

func isCurveReference(t hcl.Traversal) bool { return t.RootName() == "curve" }

// poolType is that of pool.NAME, which holds the name of the instance.
var PoolType = cty.Capsule("pool", reflect.TypeFor[string]())

func isPoolReference(t hcl.Traversal) bool { return t.RootName() == "pool" }

// CurveName evaluates an expression that mentions curves, such as curve.peak
// or a choice between two. It returns "" if the answer is not known.
func (d *Decoder) CurveName(e hcl.Expression) string {
	v, failure := d.EvalReference(e, "curve", curveType)
	switch {
	case !v.IsKnown():
		return ""
	case v.Type() == curveType && !v.IsNull():
		return ReferencedName(v)
	}
	d.Errorf(e.Range(), "Invalid use of a curve", "A curve can only be named, as in curve.NAME, or chosen from others.%s", failure)
	return ""
}
