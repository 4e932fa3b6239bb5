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

// MaxInstances bounds one block's for_each and the total number of populations, since each instance is compiled.
const MaxInstances = 10_000

// Instance is a block for one element of its for_each, or the block itself if it has no for_each.
type Instance struct {
	// Block is a copy named NAME["key"].
	*hclspec.Block
	key string
	// Constants holds the instance's `each`.
	Constants *hcl.EvalContext
	// Placeholder marks the stand-in for a for_each that is empty, unknown or invalid. It is compiled only for errors.
	Placeholder bool
}

// expandBlock returns a block's instances, sorted by key, and whether the keys are known.
func (d *Decoder) expandBlock(b *hclspec.Block) ([]Instance, bool) {
	e := b.Expr("for_each")
	if e == nil {
		return []Instance{{Block: b, Constants: d.Constants}}, true
	}
	withEach := func(key, v cty.Value) *hcl.EvalContext {
		ctx := d.Global.NewChild()
		ctx.Variables = map[string]cty.Value{"each": cty.ObjectVal(map[string]cty.Value{"key": key, "value": v})}
		return ctx
	}
	elements, known := d.forEachElements(e, d.forEachValue(b, e))
	if len(elements) == 0 {
		unknownEach := withEach(cty.UnknownVal(cty.String), cty.DynamicVal)
		return []Instance{{Block: b, Constants: unknownEach, Placeholder: true}}, known
	}
	var instances []Instance
	for _, key := range SortedKeys(elements) {
		named := *b
		named.Labels = []string{b.Name() + "[" + strconv.Quote(key) + "]"}
		constants := withEach(cty.StringVal(key), elements[key])
		instances = append(instances, Instance{Block: &named, key: key, Constants: constants})
	}
	return instances, true
}

// Expand returns the instances of all the blocks, and whether they are all known.
func (d *Decoder) Expand(blocks []*hclspec.Block) (all []Instance, known bool) {
	known = true
	for _, b := range blocks {
		instances, ok := d.expandBlock(b)
		all = append(all, instances...)
		known = known && ok
	}
	return all, known
}

// InstanceNames returns the names of the instances that are not placeholders.
func InstanceNames(instances []Instance) (names []string) {
	for _, i := range instances {
		if !i.Placeholder {
			names = append(names, i.Name())
		}
	}
	return names
}

// forEachValue evaluates a block's for_each. The value is unknown after an error.
func (d *Decoder) forEachValue(b *hclspec.Block, e hcl.Expression) cty.Value {
	ctx := d.Constants.NewChild()
	switch {
	case b.Type != "curve" && b.Type != "pool" && readsRoot(e, "pool"):
		ctx.Variables = map[string]cty.Value{"curve": d.instanceValues("curve"), "pool": d.instanceValues("pool")}
	case b.Type != "curve" && d.MentionsCurve(e):
		ctx.Variables = map[string]cty.Value{"curve": d.instanceValues("curve")}
	default:
		compiled := d.CheckedExpr("for_each", e, d.ConstantScope(), nil)
		if compiled == nil {
			return cty.DynamicVal
		}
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

// referenceTypes holds the types of curve.NAME and pool.NAME. Such a value is opaque, and wraps an instance's name.
var referenceTypes = map[string]cty.Type{
	"curve": cty.Capsule("curve", reflect.TypeFor[string]()),
	"pool":  cty.Capsule("pool", reflect.TypeFor[string]()),
}

func readsRoot(e hcl.Expression, root string) bool {
	return slices.ContainsFunc(e.Variables(), func(t hcl.Traversal) bool { return t.RootName() == root })
}

// forEachElements returns the entries of a map. Each string of a set is both key and value.
func (d *Decoder) forEachElements(e hcl.Expression, v cty.Value) (map[string]cty.Value, bool) {
	invalid := func(format string, args ...any) bool {
		d.Errorf(e.Range(), "Invalid for_each", format, args...)
		return false
	}
	switch t := v.Type(); {
	case v.IsMarked():
		return nil, invalid("The keys of for_each become names, which are shown, so they cannot be sensitive. " +
			"Put the secret in a map's values instead.")
	case !v.IsKnown(), t.IsSetType() && !v.IsWhollyKnown():
		return nil, false
	case v.IsNull():
		return nil, invalid("for_each takes a map or a set of strings, not null. For no instances, write {}.")
	case t.IsListType(), t.IsTupleType():
		return nil, invalid("for_each takes a map or a set of strings, not a list. Wrap it in toset(...).")
	case !v.CanIterateElements():
		return nil, invalid("for_each takes a map or a set of strings, not a %s.", t.FriendlyName())
	case v.LengthInt() > MaxInstances:
		return nil, invalid("for_each may have at most %d elements.", MaxInstances)
	}
	elements := map[string]cty.Value{}
	for key, element := range v.Elements() {
		if key.IsNull() || key.Type() != cty.String {
			return nil, invalid("A set in for_each may hold only strings, since they become names. " +
				"Convert its elements with tostring, or use a map.")
		}
		elements[key.AsString()] = element
	}
	return elements, true
}

// instanceValues returns the value of the root name `curve` or `pool`: an object with a reference for each block, or
// for a block with for_each, an object of references by key.
func (d *Decoder) instanceValues(blockType string) cty.Value {
	if cached, ok := d.instanceCache[blockType]; ok {
		return cached
	}
	defer d.UseConstants(d.Global)()
	values := map[string]cty.Value{}
	for name, b := range d.Blocks[blockType] {
		instances, known := d.expandBlock(b)
		byKey := map[string]cty.Value{}
		for _, i := range instances {
			if !i.Placeholder {
				byKey[i.key] = cty.CapsuleVal(referenceTypes[blockType], new(i.Name()))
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
	d.instanceCache[blockType] = cty.ObjectVal(values)
	return d.instanceCache[blockType]
}

// evalReference evaluates an expression that refers to curves or to pools. The value is unknown if a name is not
// declared. On an error it is cty.False, and failure is a space and the reason, or "" if e reads a secret.
func (d *Decoder) evalReference(e hcl.Expression, blockType string) (v cty.Value, failure string) {
	for _, t := range e.Variables() {
		name, ok := syntax.NameAt(t, 1)
		if ok && t.RootName() == blockType && d.Blocks[blockType][name] == nil {
			d.FindBlock(blockType, name, t.SourceRange()) // reports the unknown name
			return cty.DynamicVal, ""
		}
	}
	ctx := d.Constants.NewChild()
	ctx.Variables = map[string]cty.Value{blockType: d.instanceValues(blockType)}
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

func referencedName(capsule cty.Value) string {
	name, _ := capsule.EncapsulatedValue().(*string)
	return *name
}

// MentionsCurve reports whether e names a curve, or reads one from `each`.
func (d *Decoder) MentionsCurve(e hcl.Expression) bool {
	return readsRoot(e, "curve") ||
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
	return t.Equals(referenceTypes["curve"])
}

// CurveName evaluates an expression that mentions curves, such as curve.peak or a choice between two.
// It returns "" after an error, or if the result is unknown.
func (d *Decoder) CurveName(e hcl.Expression) string {
	v, failure := d.evalReference(e, "curve")
	switch {
	case !v.IsKnown():
		return ""
	case v.Type() == referenceTypes["curve"] && !v.IsNull():
		return referencedName(v)
	}
	d.Errorf(e.Range(), "Invalid use of a curve",
		"A curve can only be named, as in curve.NAME, or chosen from others.%s", failure)
	return ""
}

// PoolName evaluates a reference to a pool. The name is "" for null. known is false if e is invalid or unknown.
func (d *Decoder) PoolName(e hcl.Expression) (name string, known bool) {
	v, failure := d.evalReference(e, "pool")
	switch {
	case !v.IsKnown(), v.IsNull():
		return "", v.IsKnown()
	case v.Type() == referenceTypes["pool"]:
		return referencedName(v), true
	}
	d.Errorf(e.Range(), "Invalid use of a pool",
		`Write pool.NAME here, without quotes, or pool.NAME["key"] for one that has for_each.%s`, failure)
	return "", false
}
