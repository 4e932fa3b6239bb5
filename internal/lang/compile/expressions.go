package compile

import (
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/rule"
)

// scope is the scope of an expression that belongs to no client.
func (c *compiler) scope(place string, allow expr.Uses) expr.Scope {
	return expr.Scope{Constants: c.constants, Address: place, Allow: allow, Getenv: c.getenv}
}

// under returns the scope of one named part of what s is the scope of.
func under(s expr.Scope, name string) expr.Scope {
	s.Address += "." + name
	return s
}

// expression compiles the argument called name, and holds it to check if it is
// constant. It returns nil if e is nil or has an error.
func (c *compiler) expression(name string, e hcl.Expression, s expr.Scope, check rule.Func) *expr.Expr {
	if e == nil {
		return nil
	}
	x := c.compile(e, under(s, name), false)
	if x == nil {
		return nil
	}
	if v, ok := x.Constant(); ok && check != nil {
		if err := check(v); err != nil {
			c.invalid(name, e.Range(), x.Sensitive(), err)
			return nil
		}
	}
	return x
}

// compile is the way to every expression that a run evaluates. It binds the shared
// clients that e reads, and notes its source for tracing secrets. It returns nil
// after an error.
func (c *compiler) compile(e hcl.Expression, s expr.Scope, segments bool) *expr.Expr {
	if s.Allow&expr.Shared != 0 {
		if !c.bindShared(e, s) {
			c.errors++ // its cause may have been told elsewhere
			return nil
		}
		s.Shared = c.current.shared
	}
	x, diags := compilerFor(segments)(e, &s)
	if c.add(diags...); diags.HasErrors() {
		return nil
	}
	c.origins[x] = e
	return x
}

func (c *compiler) invalid(name string, at hcl.Range, sensitive bool, err error) {
	if sensitive {
		err = rule.ErrSensitive
	}
	c.errorf(at, "Invalid value", "This value does not suit %s: %s.", name, err)
}

// constant evaluates an argument that must be known before the run. It returns
// false if e is nil, has an error, or reads an unknown variable.
func (c *compiler) constant(name string, e hcl.Expression, check rule.Func) (value.Value, bool) {
	if x := c.expression(name, e, c.scope("", 0), check); x != nil {
		return x.Constant()
	}
	return value.Value{}, false
}

// number is constant, for a rule that admits only numbers.
func (c *compiler) number(name string, e hcl.Expression, check rule.Func) (float64, bool) {
	v, ok := c.constant(name, e, check)
	f, err := v.AsFloat()
	return f, ok && err == nil
}

// duration is constant, for a rule that admits only durations.
func (c *compiler) duration(name string, e hcl.Expression, check rule.Func) (time.Duration, bool) {
	v, ok := c.constant(name, e, check)
	d, err := v.AsDuration()
	return d, ok && err == nil
}
