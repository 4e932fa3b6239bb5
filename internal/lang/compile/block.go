package compile

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/rule"
)

// written returns an argument unless it is missing or null.
func (c *compiler) written(b *hclspec.Block, name string) *hcl.Attribute {
	if attr := b.Arguments[name]; attr != nil && !c.isNull(attr.Expr) {
		return attr
	}
	return nil
}

// count returns a block's whole number from 1 to most, or otherwise if it has none.
func (c *compiler) count(b *hclspec.Block, name string, most float64, otherwise int64) int64 {
	if n, ok := c.NumberArgument(b, name, rule.OrNull(rule.WholeBetween(1, most))); ok {
		return int64(n)
	}
	return otherwise
}

// length returns a block's constant duration, or otherwise if it has none.
func (c *compiler) length(b *hclspec.Block, name string, check rule.Func, otherwise time.Duration) time.Duration {
	if d, ok := c.duration(name, b.Expr(name), rule.OrNull(rule.NotTooLong(check))); ok {
		return d
	}
	return otherwise
}

// text returns a block's constant string, or "" if it has none.
func (c *compiler) text(b *hclspec.Block, name string, check rule.Func) string {
	v, _ := c.ConstantArgument(b, name, rule.OrNull(check))
	s, _ := v.AsString()
	return s
}

func (c *compiler) flag(b *hclspec.Block, name string) bool {
	v, _ := c.ConstantArgument(b, name, rule.OrNull(rule.Bool))
	set, _ := v.AsBool()
	return set
}

// optional evaluates an argument that is null when it is not written, and clears
// whole if it has an error or is unknown.
func (c *compiler) optional(b *hclspec.Block, name string, check rule.Func, whole *bool) value.Value {
	e := b.Expr(name)
	v, ok := c.constant(name, e, rule.OrNull(check))
	*whole = *whole && (ok || e == nil)
	return v
}

// public returns a constant text that others will read, or "". It refuses a
// sensitive one, with a reason that follows the argument's name.
func (c *compiler) public(name string, e hcl.Expression, check rule.Func, summary, reason string) string {
	x := c.expression(name, e, c.scope("", 0), check)
	if x == nil {
		return ""
	}
	if x.Sensitive() {
		c.errorf(e.Range(), summary, "%s %s", name, reason)
		return ""
	}
	v, _ := x.Constant()
	text, _ := v.AsString()
	return text
}

// conflicts reports each of b's arguments that has a reason not to be there.
func (c *compiler) conflicts(b *hclspec.Block, reasons map[string]string) {
	for name, reason := range reasons {
		if attr := c.written(b, name); attr != nil {
			c.errorf(attr.NameRange, "Conflicting arguments", "%s %s", name, reason)
		}
	}
}

// refuse reports each of the named arguments that is written, and whether any is.
func (c *compiler) refuse(block *hclspec.Block, summary, format string, names ...string) (found bool) {
	for _, name := range names {
		if attr := block.Arguments[name]; attr != nil {
			c.errorf(attr.NameRange, summary, format, name)
			found = true
		}
	}
	return found
}

func (c *compiler) Argument(b *hclspec.Block, name string, scope expr.Scope, check rule.Func) *expr.Expr {
	return c.expression(name, b.Expr(name), scope, check)
}

func (c *compiler) ConstantArgument(b *hclspec.Block, name string, check rule.Func) (value.Value, bool) {
	return c.constant(name, b.Expr(name), check)
}

func (c *compiler) NumberArgument(b *hclspec.Block, name string, check rule.Func) (float64, bool) {
	return c.number(name, b.Expr(name), check)
}

func (c *compiler) Entries(b *hclspec.Block, name string, scope expr.Scope) ([]entry, bool) {
	return c.entries(name, b.Expr(name), scope)
}
