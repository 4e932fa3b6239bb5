package decode

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/lang/hclspec"
)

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
		ctx.Variables = map[string]cty.Value{"each": hclspec.EachValue(key, v)}
		return ctx
	}
	elements, known, err := hclspec.ForEachElements(d.forEachValue(b, e))
	if err != nil {
		d.Errorf(e.Range(), "Invalid for_each", "%s.", err)
	}
	if len(elements) == 0 {
		unknownEach := withEach(cty.UnknownVal(cty.String), cty.DynamicVal)
		return []Instance{{Block: b, Constants: unknownEach, Placeholder: true}}, known
	}
	var instances []Instance
	for _, key := range SortedKeys(elements) {
		constants := withEach(cty.StringVal(key), elements[key])
		instances = append(instances, Instance{Block: b.Instance(key), key: key, Constants: constants})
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
	ctx, allowed := d.Constants, hclspec.AddressedTypes
	if b.Type == "curve" || b.Type == "pool" { // their own instances are not known yet
		allowed = slices.DeleteFunc(slices.Clone(allowed), func(t string) bool { return t == b.Type || t == "pool" })
	}
	if hclspec.NamesBlocks(e, allowed...) || d.readsReference(e, hclspec.AddressedTypes...) {
		ctx = d.withReferences(e, allowed)
	} else {
		compiled := d.CheckedExpr("for_each", e, d.ConstantScope(), nil)
		if compiled == nil {
			return cty.DynamicVal
		}
	}
	v, diags := limit.Evaluate(e, ctx)
	if diags.HasErrors() {
		reason := diags[0].Detail
		if diags[0].Summary == unknownRoot {
			reason, _, _ = strings.Cut(reason, " Did you mean")
		}
		if d.ReadsSecret(e) {
			reason = "The reason is not shown, as it reads a sensitive value."
		}
		d.Errorf(e.Range(), "Invalid for_each", "This cannot be evaluated. %s", reason)
		return cty.DynamicVal
	}
	return v
}
