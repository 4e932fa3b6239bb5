package decode

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/rule"
)

// NonNull returns an argument unless it is missing or null.
func (d *Decoder) NonNull(b *hclspec.Block, name string) *hcl.Attribute {
	if attr := b.Arguments[name]; attr != nil && !d.IsNull(attr.Expr) {
		return attr
	}
	return nil
}

// CountOr returns a block's whole number from 1 to most, or otherwise if it has none.
func (d *Decoder) CountOr(b *hclspec.Block, name string, most float64, otherwise int64) int64 {
	if n, ok := d.NumberArgument(b, name, rule.OrNull(rule.WholeBetween(1, most))); ok {
		return int64(n)
	}
	return otherwise
}

// DurationOr returns a block's constant duration, or otherwise if it has none.
func (d *Decoder) DurationOr(b *hclspec.Block, name string, check rule.Func, otherwise time.Duration) time.Duration {
	if duration, ok := d.Duration(name, b.Expr(name), rule.OrNull(rule.NotTooLong(check))); ok {
		return duration
	}
	return otherwise
}

// text returns a block's constant string, or "" if it has none.
func (d *Decoder) Text(b *hclspec.Block, name string, check rule.Func) string {
	v, _ := d.ConstantArgument(b, name, rule.OrNull(check))
	s, _ := v.AsString()
	return s
}

func (d *Decoder) Bool(b *hclspec.Block, name string) bool {
	v, _ := d.ConstantArgument(b, name, rule.OrNull(rule.Bool))
	set, _ := v.AsBool()
	return set
}

// optional evaluates an argument that is null when it is not written, and clears
// whole if it has an error or is unknown.
func (d *Decoder) Optional(b *hclspec.Block, name string, check rule.Func, whole *bool) value.Value {
	e := b.Expr(name)
	v, ok := d.Constant(name, e, rule.OrNull(check))
	*whole = *whole && (ok || e == nil)
	return v
}

// PublicText returns a constant text that others will read, or "". It refuses a
// sensitive one, with a reason that follows the argument's name.
func (d *Decoder) PublicText(name string, e hcl.Expression, check rule.Func, summary, reason string) string {
	x := d.CheckedExpr(name, e, d.Scope("", 0), check)
	if x == nil {
		return ""
	}
	if x.Sensitive() {
		d.Errorf(e.Range(), summary, "%s %s", name, reason)
		return ""
	}
	v, _ := x.Constant()
	text, _ := v.AsString()
	return text
}

// ReportConflicts reports each of b's arguments that has a reason not to be there.
func (d *Decoder) ReportConflicts(b *hclspec.Block, reasons map[string]string) {
	for name, reason := range reasons {
		if attr := d.NonNull(b, name); attr != nil {
			d.Errorf(attr.NameRange, "Conflicting arguments", "%s %s", name, reason)
		}
	}
}

// RejectArguments reports each of the named arguments that is written, and whether any is.
func (d *Decoder) RejectArguments(block *hclspec.Block, summary, format string, names ...string) (found bool) {
	for _, name := range names {
		if attr := block.Arguments[name]; attr != nil {
			d.Errorf(attr.NameRange, summary, format, name)
			found = true
		}
	}
	return found
}

func (d *Decoder) Argument(b *hclspec.Block, name string, scope expr.Scope, check rule.Func) *expr.Expr {
	return d.CheckedExpr(name, b.Expr(name), scope, check)
}

func (d *Decoder) ConstantArgument(b *hclspec.Block, name string, check rule.Func) (value.Value, bool) {
	return d.Constant(name, b.Expr(name), check)
}

func (d *Decoder) NumberArgument(b *hclspec.Block, name string, check rule.Func) (float64, bool) {
	return d.Number(name, b.Expr(name), check)
}

func (d *Decoder) Entries(b *hclspec.Block, name string, scope expr.Scope) ([]Entry, bool) {
	return d.ObjectEntries(name, b.Expr(name), scope)
}
