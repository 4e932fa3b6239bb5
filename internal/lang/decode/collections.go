package decode

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
)

// entry is one name = value of an object.
type Entry struct {
	Name  string
	Range hcl.Range
	Value hcl.Expression
}

// fold returns the value of e if it is constant, and reports nothing. HCL alone
// cannot tell: it would fold try(state.x, 1) to 1.
func (d *Decoder) Fold(e hcl.Expression) (cty.Value, bool) {
	s := d.Scope("", 0)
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

func (d *Decoder) IsNull(e hcl.Expression) bool {
	v, ok := d.Fold(e)
	return ok && v.IsNull()
}

// splitObject takes e apart, if it is a constant object or is written out with
// constant keys.
func (d *Decoder) SplitObject(e hcl.Expression) ([]Entry, bool) {
	var entries []Entry
	if object, ok := syntax.Unwrap(e).(*hclsyntax.ObjectConsExpr); ok {
		for _, item := range object.Items {
			name, ok := d.ConstantKey(item.KeyExpr)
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

// splitList takes e apart, if it is a constant list or is written out.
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

// objectEntries returns those of an argument whose names must be known before the
// run. It returns false if they are not, after an error or for an unknown variable.
func (d *Decoder) ObjectEntries(name string, e hcl.Expression, s expr.Scope) ([]Entry, bool) {
	if e == nil {
		return nil, true
	}
	entries, ok := d.SplitObject(e)
	if !ok {
		d.ReportWrongShape(name, e, s, "an object whose names are known before the run, such as { name = value }")
	}
	return entries, ok
}

// ReportWrongShape reports why e could not be taken apart, unless that is for an
// unknown variable.
func (d *Decoder) ReportWrongShape(name string, e hcl.Expression, s expr.Scope, want string) {
	x := d.CheckedExpr(name, e, s, nil)
	if x == nil {
		return
	}
	if _, known := x.Constant(); known || x.Uses() != 0 {
		d.Errorf(e.Range(), "Invalid value", "%s must be %s.", name, want)
	}
}

// record returns the entries of a constant object that may hold only some names.
func (d *Decoder) Record(name string, e hcl.Expression, allowed ...string) (map[string]hcl.Expression, bool) {
	entries, ok := d.ObjectEntries(name, e, d.Scope("", 0))
	fields := map[string]hcl.Expression{}
	for _, en := range entries {
		if !slices.Contains(allowed, en.Name) {
			d.Errorf(en.Range, "Unknown name", "There is no %q in %s.%s", en.Name, name, suggest.Hint(en.Name, allowed))
			ok = false
		} else if !d.IsNull(en.Value) {
			fields[en.Name] = en.Value
		}
	}
	return fields, ok
}

// reference reads e as KIND.NAME, for one of the given kinds.
func (d *Decoder) Reference(e hcl.Expression, kinds ...string) (kind, name string, ok bool) {
	t, diags := hcl.AbsTraversalForExpr(syntax.Unwrap(e))
	if !diags.HasErrors() && len(t) == 2 && slices.Contains(kinds, t.RootName()) {
		if name, ok := syntax.StepName(t[1]); ok {
			return t.RootName(), name, true
		}
	}
	d.Errorf(e.Range(), "Invalid reference", "Write %s.NAME here, without quotes.", strings.Join(kinds, ".NAME or "))
	return "", "", false
}

// EntriesOf is splitObject without its diagnostics, which compiling gives. e may be nil.
func (d *Decoder) EntriesOf(e hcl.Expression) (entries []Entry) {
	if e == nil {
		return nil
	}
	object, written := syntax.Unwrap(e).(*hclsyntax.ObjectConsExpr)
	if !written {
		entries, _ = d.SplitObject(e)
		return entries
	}
	for _, item := range object.Items {
		name, _ := d.ConstantKey(item.KeyExpr)
		entries = append(entries, Entry{Name: name, Value: item.ValueExpr})
	}
	return entries
}
