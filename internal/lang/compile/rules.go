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

func inSeconds(check rule) rule {
	return func(v value.Value) error {
		if d, err := v.AsDuration(); err == nil && d%time.Second != 0 {
			return errors.New("it must be whole seconds, since figures are kept by the second")
		}
		return check(v)
	}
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

func wholeBetween(low, high float64) rule {
	return func(v value.Value) error {
		if f, err := v.AsFloat(); err == nil && f != math.Trunc(f) {
			return fmt.Errorf("it must be a whole number, not %s", v)
		}
		return between(low, high)(v)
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

// isAmong takes two or more choices.
func isAmong[T ~string](choices ...T) rule {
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
