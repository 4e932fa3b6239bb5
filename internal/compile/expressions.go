package compile

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/expr"
	"github.com/simload/simload/internal/value"
)

// A rule says what is wrong with a constant value, if anything.
type rule func(value.Value) error

func isBool(v value.Value) error   { _, err := v.AsBool(); return err }
func isInt(v value.Value) error    { _, err := v.AsInt(); return err }
func isNumber(v value.Value) error { _, err := v.AsFloat(); return err }
func isString(v value.Value) error { _, err := v.AsString(); return err }

// orNull lets null stand for an argument that is not written.
func orNull(check rule) rule {
	return func(v value.Value) error {
		if v.IsNull() {
			return nil
		}
		return check(v)
	}
}

func atMostMaxLength(check rule) rule {
	return func(v value.Value) error {
		if d, err := v.AsDuration(); err == nil && d > maxLength {
			return errors.New("it may be at most 100 years")
		}
		return check(v)
	}
}

func isDuration(v value.Value) error {
	if v.IsNumber() {
		return fmt.Errorf(`a duration needs a unit, in quotes, such as "%[1]ss" or "%[1]sms"`, v)
	}
	_, err := v.AsDuration()
	return err
}

func isPositiveDuration(v value.Value) error {
	if d, err := v.AsDuration(); err == nil && d <= 0 {
		return errors.New("it must be longer than 0")
	}
	return isDuration(v)
}

func between(low, high float64) rule {
	return func(v value.Value) error {
		f, err := v.AsFloat()
		if err == nil && (f < low || f > high || math.IsNaN(f)) {
			return fmt.Errorf("it must be from %s to %s, not %s", plain(low), plain(high), v)
		}
		return err
	}
}

func aboveZero(high float64) rule {
	return func(v value.Value) error {
		if f, err := v.AsFloat(); err == nil && f <= 0 {
			return fmt.Errorf("it must be above 0, not %s", v)
		}
		return between(0, high)(v)
	}
}

func plain(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

// scope is the scope of an expression that belongs to no client.
func (c *compiler) scope(place string, allow expr.Uses) expr.Scope {
	return expr.Scope{Constants: c.constants, Place: place, Allow: allow}
}

// under returns the scope of one named part of what s is the scope of.
func under(s expr.Scope, name string) expr.Scope {
	s.Place += "." + name
	return s
}

// expression compiles the argument called name, and holds it to check if it is
// constant. It returns nil if e is nil or has an error.
func (c *compiler) expression(name string, e hcl.Expression, s expr.Scope, check rule) *expr.Expr {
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

var errSecret = errors.New("the reason is not shown, as the value is sensitive")

func (c *compiler) invalid(name string, at hcl.Range, sensitive bool, err error) {
	if sensitive {
		err = errSecret
	}
	c.errorf(at, "Invalid value", "This value does not suit %s: %s.", name, err)
}

// constant evaluates an argument that must be known before the run. It returns
// false if e is nil, has an error, or reads an unknown variable.
func (c *compiler) constant(name string, e hcl.Expression, check rule) (value.Value, bool) {
	if x := c.expression(name, e, c.scope("", 0), check); x != nil {
		return x.Constant()
	}
	return value.Value{}, false
}

// number is constant, for a rule that admits only numbers.
func (c *compiler) number(name string, e hcl.Expression, check rule) (float64, bool) {
	v, ok := c.constant(name, e, check)
	f, err := v.AsFloat()
	return f, ok && err == nil
}

// duration is constant, for a rule that admits only durations.
func (c *compiler) duration(name string, e hcl.Expression, check rule) (time.Duration, bool) {
	v, ok := c.constant(name, e, check)
	d, err := v.AsDuration()
	return d, ok && err == nil
}
