package decode

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/hclspec"
)

// FindBlock returns a top-level block by its full name. If there is none it returns nil, and reports that unless an
// earlier error may have hidden the block.
func (d *Decoder) FindBlock(blockType, name string, at hcl.Range) *hclspec.Block {
	b := d.Blocks[blockType][name]
	if b != nil || d.Config.Incomplete {
		return b
	}
	// The message has the names as they are written in the module that the reference is in.
	module := d.Config.ModuleAt(at)
	if blockType == "provider" || blockType == "dependency" {
		module = ""
	}
	var visible []string
	for other := range d.Blocks[blockType] {
		if local, isInside := strings.CutPrefix(other, module); isInside {
			visible = append(visible, local)
		}
	}
	name = strings.TrimPrefix(name, module)
	d.Errorf(at, "Unknown "+blockType, "There is no %s named %q.%s", blockType, name, suggest.Hint(name, visible))
	return nil
}

// Reference returns the type and the full name of the block that e refers to. Unless that is of one of the block types,
// it reports an error.
func (d *Decoder) Reference(e hcl.Expression, blockTypes ...string) (blockType, name string, ok bool) {
	resolved, known := d.WrittenOut(e)
	if !known {
		return "", "", false
	}
	t, diags := hcl.AbsTraversalForExpr(resolved)
	isOfType := !diags.HasErrors() && slices.Contains(blockTypes, t.RootName())
	if name, named := syntax.NameAt(t, 1); isOfType && named && len(t) == 2 {
		return t.RootName(), name, true
	}
	// Plans and reports show a module's block as action.shop.login, which users may copy.
	if _, fullName, _ := strings.Cut(d.SourceText(e), "."); isOfType && d.Blocks[t.RootName()][fullName] != nil {
		d.Errorf(e.Range(), "Invalid reference", "Write %s here.", hclspec.WrittenAddress(t.RootName(), fullName))
	} else {
		d.Errorf(e.Range(), "Invalid reference", "Write %s.NAME here, without quotes.", strings.Join(blockTypes, ".NAME or "))
	}
	return "", "", false
}

// ReferencedBlock returns the top-level block that e refers to, or nil after an error.
func (d *Decoder) ReferencedBlock(e hcl.Expression, blockTypes ...string) *hclspec.Block {
	blockType, name, ok := d.Reference(e, blockTypes...)
	if !ok {
		return nil
	}
	return d.FindBlock(blockType, name, e.Range())
}

// WrittenOut returns an expression that gives a reference, or a list of them, as if it were written out: var.login
// becomes action.login. It returns any other expression as it is. known is false after an error, or if the value is
// unknown.
func (d *Decoder) WrittenOut(e hcl.Expression) (resolved hcl.Expression, known bool) {
	e = syntax.Unwrap(e)
	switch e := e.(type) {
	case *hclsyntax.TupleConsExpr:
		return e, true
	case *hclsyntax.ScopeTraversalExpr:
		if !d.isConstantRoot(e.Traversal.RootName()) {
			return e, true
		}
	case *hclsyntax.IndexExpr: // as in step[var.first]
		t, _ := hcl.AbsTraversalForExpr(e.Collection)
		if len(t) != 1 || t.RootName() != "step" && t.RootName() != "dependency" {
			break
		}
		if name, ok := d.FoldString(e.Key); ok {
			return referenceExpr(t.RootName(), name, e.Range()), true
		}
	}
	v, failure := d.evalReference(e)
	switch {
	case !v.IsWhollyKnown():
		d.ErrorCount++ // so that callers treat what they compile as incomplete
		return nil, false
	case failure != "" && (d.mentions(e, hclspec.AddressedTypes...) || len(d.ConstantsRead(e)) > 0):
		d.Errorf(e.Range(), "Invalid reference", "This cannot be evaluated.%s", failure)
		return nil, false
	}
	if written := writeReferences(v, e.Range()); written != nil {
		return written, true
	}
	return e, true
}

// isConstantRoot reports whether a root name, such as `var`, has a value before the run. Evaluating the name would tell
// too, but after a failure HCL compares it with all the others, of which each module's instance has several.
func (d *Decoder) isConstantRoot(root string) bool {
	_, exists := syntax.Lookup(d.Constants, root)
	return exists
}

// writeReferences returns the expression for a reference or for nested lists of them, and nil for any other value.
func writeReferences(v cty.Value, at hcl.Range) hclsyntax.Expression {
	if blockType, name, ok := hclspec.Referenced(v); ok {
		return referenceExpr(blockType, name, at)
	}
	v, _ = v.Unmark()
	if v.IsNull() || !v.Type().IsTupleType() && !v.Type().IsListType() {
		return nil
	}
	list := &hclsyntax.TupleConsExpr{SrcRange: at}
	for _, element := range v.Elements() {
		written := writeReferences(element, at)
		if written == nil {
			return nil
		}
		list.Exprs = append(list.Exprs, written)
	}
	return list
}

func referenceExpr(blockType, name string, at hcl.Range) hclsyntax.Expression {
	return &hclsyntax.ScopeTraversalExpr{SrcRange: at, Traversal: hcl.Traversal{
		hcl.TraverseRoot{Name: blockType, SrcRange: at}, hcl.TraverseAttr{Name: name, SrcRange: at},
	}}
}

// BlockName returns the full name of the block that an entry's key gives: as a name in the module where it is written,
// or as a reference.
func (d *Decoder) BlockName(blockType string, entry Entry) string {
	if name, isReference := strings.CutPrefix(entry.Name, hclspec.ReferenceText(blockType, "")); isReference {
		return name
	}
	return d.Config.ModuleAt(entry.Range) + entry.Name
}

// blockEntryKey is ConstantKey, but also accepts a reference.
func (d *Decoder) blockEntryKey(e hclsyntax.Expression) (string, bool) {
	key, isWrapped := e.(*hclsyntax.ObjectConsKeyExpr)
	if !isWrapped || !d.mentions(e, "behavior", "queue") {
		return d.ConstantKey(e)
	}
	v, _ := d.evalReference(key.Wrapped)
	if blockType, name, ok := hclspec.Referenced(v); ok {
		return hclspec.ReferenceText(blockType, name), true
	}
	return d.ConstantKey(e)
}

// referenceValues returns the value of a root name such as `pool`: an object with a reference for each block, or for a
// block with instances, an object of references by key.
func (d *Decoder) referenceValues(blockType string) cty.Value {
	if cached, ok := d.referenceCache[blockType]; ok {
		return cached
	}
	defer d.UseConstants(d.Global)()
	values := map[string]cty.Value{}
	for name, b := range d.Blocks[blockType] {
		values[name] = hclspec.NewReference(blockType, name)
		if b.Expr("for_each") == nil || blockType == "action" {
			continue
		}
		instances, known := d.expandBlock(b)
		byKey := map[string]cty.Value{}
		for _, i := range instances {
			if !i.Placeholder {
				byKey[i.key] = hclspec.NewReference(blockType, i.Name())
			}
		}
		values[name] = cty.DynamicVal
		if known {
			values[name] = cty.ObjectVal(byKey)
		}
	}
	d.referenceCache[blockType] = cty.ObjectVal(values)
	return d.referenceCache[blockType]
}

// withReferences returns the constants, with the root names of those block types that e reads.
func (d *Decoder) withReferences(e hcl.Expression, blockTypes []string) *hcl.EvalContext {
	ctx := d.Constants.NewChild()
	ctx.Variables = map[string]cty.Value{}
	for _, t := range e.Variables() {
		if root := t.RootName(); slices.Contains(blockTypes, root) {
			ctx.Variables[root] = d.referenceValues(root)
		}
	}
	return ctx
}

// unknownRoot is the summary of HCL's error for a root name. Its detail may suggest one that only the loader uses.
const unknownRoot = "Unknown variable"

// evalReference evaluates an expression that may refer to blocks. The value is unknown if a name is not declared.
// On an error it is cty.False, and failure is a space and the reason, or "" if that cannot be shown.
func (d *Decoder) evalReference(e hcl.Expression) (v cty.Value, failure string) {
	v, diags := limit.Evaluate(e, d.withReferences(e, hclspec.AddressedTypes))
	for _, t := range e.Variables() {
		name, named := syntax.NameAt(t, 1)
		root, at := t.RootName(), t.SourceRange()
		// A module's instance may be missing on the side of a ?: that is not taken. Its blocks' names have been checked.
		isInInstance := strings.Contains(strings.TrimPrefix(name, d.Config.ModuleAt(at)), "[")
		isMissing := named && slices.Contains(hclspec.AddressedTypes, root) && d.Blocks[root][name] == nil
		if isMissing && (diags.HasErrors() || !isInInstance) {
			d.FindBlock(root, name, at) // reports the unknown name
			return cty.DynamicVal, ""
		}
	}
	switch {
	case !diags.HasErrors():
		v, _ = v.Unmark()
		return v, ""
	case d.ReadsSecret(e), diags[0].Summary == unknownRoot:
		return cty.False, ""
	}
	return cty.False, " " + diags[0].Detail
}

// mentions reports whether e names a block of one of the types, or reads a reference to one from a constant.
func (d *Decoder) mentions(e hcl.Expression, blockTypes ...string) bool {
	return hclspec.NamesBlocks(e, blockTypes...) || d.readsReference(e, blockTypes...)
}

func (d *Decoder) readsReference(e hcl.Expression, blockTypes ...string) bool {
	holds := func(v cty.Value) bool { return hclspec.HoldsReference(v.Type(), blockTypes...) }
	return slices.ContainsFunc(d.ConstantsRead(e), holds)
}

// MentionsCurve reports whether e gives a curve, or tries to compute something from one.
func (d *Decoder) MentionsCurve(e hcl.Expression) bool {
	if hclspec.NamesBlocks(e, "curve") {
		return true
	}
	if !d.readsReference(e, "curve") {
		return false
	}
	v, _ := d.evalReference(e) // it may select a number from an object that also holds a curve
	return v.Type() != cty.Number
}

// CurveName evaluates an expression that mentions curves, such as curve.peak or a choice between two.
// It returns "" after an error, or if the result is unknown.
func (d *Decoder) CurveName(e hcl.Expression) string {
	v, failure := d.evalReference(e)
	if blockType, name, _ := hclspec.Referenced(v); blockType == "curve" || !v.IsKnown() {
		return name
	}
	d.Errorf(e.Range(), "Invalid use of a curve",
		"A curve can only be named, as in curve.NAME, or chosen from others.%s", failure)
	return ""
}

// PoolName evaluates a reference to a pool. The name is "" for null. known is false if e is invalid or unknown.
func (d *Decoder) PoolName(e hcl.Expression) (name string, known bool) {
	v, failure := d.evalReference(e)
	if blockType, name, _ := hclspec.Referenced(v); blockType == "pool" || !v.IsKnown() || v.IsNull() {
		return name, v.IsKnown()
	}
	d.Errorf(e.Range(), "Invalid use of a pool",
		`Write pool.NAME here, without quotes, or pool.NAME["key"] for one that has for_each.%s`, failure)
	return "", false
}
