package compile

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
)

func isBool(v value.Value) error   { _, err := v.AsBool(); return err }
func isInt(v value.Value) error    { _, err := v.AsInt(); return err }
func isNumber(v value.Value) error { _, err := v.AsFloat(); return err }
func isString(v value.Value) error { _, err := v.AsString(); return err }

// orNull lets null stand for an argument that is not written.
func orNull(check program.Rule) program.Rule {
	return func(v value.Value) error {
		if v.IsNull() {
			return nil
		}
		return check(v)
	}
}

func atMostMaxLength(check program.Rule) program.Rule {
	return func(v value.Value) error {
		if d, err := v.AsDuration(); err == nil && d > program.MaxLength {
			return errors.New("it may be at most 100 years")
		}
		return check(v)
	}
}

func isPositiveDuration(v value.Value) error {
	if d, err := v.AsDuration(); err == nil && d <= 0 {
		return errors.New("it must be longer than 0")
	}
	return program.IsDuration(v)
}

func inSeconds(check program.Rule) program.Rule {
	return func(v value.Value) error {
		if d, err := v.AsDuration(); err == nil && d%time.Second != 0 {
			return errors.New("it must be whole seconds, since figures are kept by the second")
		}
		return check(v)
	}
}

func between(low, high float64) program.Rule {
	return func(v value.Value) error {
		f, err := v.AsFloat()
		if err == nil && (f < low || f > high || math.IsNaN(f)) {
			return fmt.Errorf("it must be from %s to %s, not %s", program.Plain(low), program.Plain(high), v)
		}
		return err
	}
}

func wholeBetween(low, high float64) program.Rule {
	return func(v value.Value) error {
		if f, err := v.AsFloat(); err == nil && f != math.Trunc(f) {
			return fmt.Errorf("it must be a whole number, not %s", v)
		}
		return between(low, high)(v)
	}
}

func aboveZero(high float64) program.Rule {
	return func(v value.Value) error {
		if f, err := v.AsFloat(); err == nil && f <= 0 {
			return fmt.Errorf("it must be above 0, not %s", v)
		}
		return between(0, high)(v)
	}
}

// isAmong takes two or more choices.
func isAmong[T ~string](choices ...T) program.Rule {
	return func(v value.Value) error {
		if s, _ := v.AsString(); slices.Contains(choices, T(s)) {
			return nil
		}
		last := len(choices) - 1
		quoted := make([]string, last)
		for i := range quoted {
			quoted[i] = strconv.Quote(string(choices[i]))
		}
		return fmt.Errorf("it must be %s or %q, not %s", strings.Join(quoted, ", "), choices[last], v)
	}
}
