package decode

import (
	"slices"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
)

// Fold returns the value of e if it is constant, and reports no diagnostics. HCL's evaluator alone cannot decide that:
// it would fold try(state.x, 1) to 1.
func (d *Decoder) Fold(e hcl.Expression) (cty.Value, bool) {
	s := d.ConstantScope()
	x, diags := expr.Compile(e, &s)
	if diags.HasErrors() {
		return cty.NilVal, false
	}
	if _, ok := x.Constant(); !ok {
		return cty.NilVal, false
	}
	v, diags := limit.Evaluate(e, d.Constants)
	return v, !diags.HasErrors() && v.IsWhollyKnown()
}

// IsNull reports whether e is a constant null.
func (d *Decoder) IsNull(e hcl.Expression) bool {
	v, ok := d.Fold(e)
	return ok && v.IsNull()
}

// FoldString returns the value of e if it is a constant string that is not sensitive.
func (d *Decoder) FoldString(e hcl.Expression) (string, bool) {
	v, ok := d.Fold(e)
	if !ok || v.IsNull() || v.IsMarked() || v.Type() != cty.String {
		return "", false
	}
	return v.AsString(), true
}

// Entry is one `name = value` of an object. Range covers the name.
type Entry struct {
	Name  string
	Range hcl.Range
	Value hcl.Expression
}

// SplitObject returns the entries of a constant object, or of an object literal whose keys are constant.
func (d *Decoder) SplitObject(e hcl.Expression) ([]Entry, bool) {
	return d.splitObject(e, d.ConstantKey)
}

// keyReader returns the name that the key of an object's entry gives, if that is known before the run.
type keyReader func(hclsyntax.Expression) (string, bool)

func (d *Decoder) splitObject(e hcl.Expression, readKey keyReader) ([]Entry, bool) {
	var entries []Entry
	if object, ok := syntax.Unwrap(e).(*hclsyntax.ObjectConsExpr); ok {
		for _, item := range object.Items {
			name, ok := readKey(item.KeyExpr)
			if !ok {
				return nil, false
			}
			entries = append(entries, Entry{name, item.KeyExpr.Range(), item.ValueExpr})
		}
		return d.dropDuplicates(entries), true
	}
	v, ok := d.Fold(e)
	if !ok || v.IsNull() || !v.Type().IsObjectType() && !v.Type().IsMapType() {
		return nil, false
	}
	v, marks := v.Unmark()
	for key, element := range v.Elements() {
		entries = append(entries, Entry{key.AsString(), e.Range(), literal(element.WithMarks(marks), e.Range())})
	}
	return entries, true
}

// SplitList returns the elements of a constant list or a list literal.
func (d *Decoder) SplitList(e hcl.Expression) ([]hcl.Expression, bool) {
	if elements, diags := hcl.ExprList(syntax.Unwrap(e)); !diags.HasErrors() {
		return elements, true
	}
	v, ok := d.Fold(e)
	if !ok || v.IsNull() || !v.Type().IsTupleType() && !v.Type().IsListType() && !v.Type().IsSetType() {
		return nil, false
	}
	v, marks := v.Unmark()
	var elements []hcl.Expression
	for _, element := range v.Elements() {
		elements = append(elements, literal(element.WithMarks(marks), e.Range()))
	}
	return elements, true
}

func literal(v cty.Value, at hcl.Range) hcl.Expression {
	return &hclsyntax.LiteralValueExpr{Val: v, SrcRange: at}
}

// ConstantKey returns the key of an object's entry, if it is constant and not sensitive.
func (d *Decoder) ConstantKey(e hclsyntax.Expression) (string, bool) {
	if name := hcl.ExprAsKeyword(e); name != "" {
		return name, true
	}
	if k, ok := e.(*hclsyntax.ObjectConsKeyExpr); ok {
		e = k.Wrapped
	}
	v, ok := d.Fold(e)
	if !ok || v.IsNull() || v.IsMarked() {
		return "", false
	}
	v, err := convert.Convert(v, cty.String)
	if err != nil {
		return "", false
	}
	return v.AsString(), true
}

func (d *Decoder) dropDuplicates(entries []Entry) []Entry {
	first := map[string]hcl.Range{}
	return slices.DeleteFunc(entries, func(e Entry) bool {
		at, repeated := first[e.Name]
		if repeated {
			d.Errorf(e.Range, "Duplicate name", "%q is already given at %s.", e.Name, syntax.Location(at))
		} else {
			first[e.Name] = e.Range
		}
		return repeated
	})
}

func (d *Decoder) objectEntries(name string, e hcl.Expression, s expr.Scope) ([]Entry, bool) {
	if e == nil {
		return nil, true
	}
	entries, ok := d.SplitObject(e)
	if !ok && (name == "behaviors" || name == "put") { // their keys name blocks
		var known bool
		entries, ok, known = d.splitByBlock(e)
		if !known {
			return nil, false
		}
	}
	if !ok {
		d.ReportWrongShape(name, e, s, "an object whose names are known before the run, such as { name = value }")
	}
	return entries, ok
}

// splitByBlock is SplitObject for an object whose keys may be references. known is false if a key is unknown.
func (d *Decoder) splitByBlock(e hcl.Expression) (entries []Entry, ok, known bool) {
	if object, isLiteral := syntax.Unwrap(e).(*hclsyntax.ObjectConsExpr); isLiteral {
		isUnknown := func(item hclsyntax.ObjectConsItem) bool {
			key, _ := d.evalReference(item.KeyExpr)
			return !key.IsKnown()
		}
		entries, ok = d.splitObject(e, d.blockEntryKey)
		return entries, ok, ok || !slices.ContainsFunc(object.Items, isUnknown)
	}
	if !hclspec.NamesBlocks(e, hclspec.AddressedTypes...) {
		return nil, false, true
	}
	v, _ := d.evalReference(e)
	entries, ok = d.SplitObject(literal(v, e.Range()))
	return entries, ok, v.IsWhollyKnown()
}

// ReportWrongShape reports that e is not the list or object that want describes. It ignores an unknown value.
func (d *Decoder) ReportWrongShape(name string, e hcl.Expression, s expr.Scope, want string) {
	x := d.CheckedExpr(name, e, s, nil)
	if x == nil {
		return
	}
	if _, known := x.Constant(); known || x.Uses() != 0 {
		d.Errorf(e.Range(), "Invalid value", "%s must be %s.", name, want)
	}
}

// ObjectFields returns the non-null entries of a constant object, and reports each name that is not allowed.
func (d *Decoder) ObjectFields(name string, e hcl.Expression, allowed ...string) (map[string]hcl.Expression, bool) {
	entries, ok := d.objectEntries(name, e, d.ConstantScope())
	fields := map[string]hcl.Expression{}
	for _, entry := range entries {
		if !slices.Contains(allowed, entry.Name) {
			d.Errorf(entry.Range, "Unknown name", "There is no %q in %s.%s", entry.Name, name, suggest.Hint(entry.Name, allowed))
			ok = false
		} else if !d.IsNull(entry.Value) {
			fields[entry.Name] = entry.Value
		}
	}
	return fields, ok
}

// LenientEntries is SplitObject for a second look at a block whose errors are reported elsewhere. It ignores
// duplicates, and gives the name "" to a key that is not constant. e may be nil.
func (d *Decoder) LenientEntries(e hcl.Expression) (entries []Entry) {
	if e == nil {
		return nil
	}
	object, isLiteral := syntax.Unwrap(e).(*hclsyntax.ObjectConsExpr)
	if !isLiteral {
		entries, _ = d.SplitObject(e)
		return entries
	}
	for _, item := range object.Items {
		name, _ := d.blockEntryKey(item.KeyExpr)
		entries = append(entries, Entry{Name: name, Range: item.KeyExpr.Range(), Value: item.ValueExpr})
	}
	return entries
}
