// Package rule has the checks of an argument's value: its type, its range and its format.
package rule

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/simload/simload/internal/base/tz"
	"github.com/simload/simload/internal/base/value"
)

// Func returns what is wrong with a value, or nil. The error completes "This value does not suit NAME: ".
type Func func(value.Value) error

// ErrSensitive replaces an error that might quote a sensitive value.
var ErrSensitive = errors.New("the reason is not shown, as the value is sensitive")

// ErrNotObject is the error of Object.
var ErrNotObject = errors.New("an object is required, such as { name = value }")

// MaxDuration is 100 years, which keeps sums of durations far from overflowing.
const MaxDuration = 36500 * 24 * time.Hour

// Bool accepts a value that converts to a bool.
func Bool(v value.Value) error { _, err := v.AsBool(); return err }

// Int accepts a value that converts to a whole number.
func Int(v value.Value) error { _, err := v.AsInt(); return err }

// Number accepts a value that converts to a number.
func Number(v value.Value) error { _, err := v.AsFloat(); return err }

// String accepts a value that converts to a string.
func String(v value.Value) error { _, err := v.AsString(); return err }

// Duration accepts a duration with a unit, such as "5s".
func Duration(v value.Value) error {
	if v.IsNumber() {
		return fmt.Errorf(`a duration needs a unit, in quotes, such as "%[1]ss" or "%[1]sms"`, v)
	}
	_, err := v.AsDuration()
	return err
}

// Object accepts an object.
func Object(v value.Value) error {
	if !v.IsObject() {
		return ErrNotObject
	}
	return nil
}

// Objects accepts a list of objects, as a mock's messages are.
func Objects(v value.Value) error {
	if !v.IsArray() {
		return fmt.Errorf("a list is required, not %s", v.Describe())
	}
	for _, element := range v.Elements() {
		if !element.IsObject() {
			return fmt.Errorf("each message must be an object, not %s", element.Describe())
		}
	}
	return nil
}

// OrNull accepts null, which counts as a missing argument, and whatever check accepts.
func OrNull(check Func) Func {
	return func(v value.Value) error {
		if v.IsNull() {
			return nil
		}
		return check(v)
	}
}

// NotTooLong limits a duration to MaxDuration.
func NotTooLong(check Func) Func {
	return func(v value.Value) error {
		if d, err := v.AsDuration(); err == nil && d > MaxDuration {
			return errors.New("it may be at most 100 years")
		}
		return check(v)
	}
}

// PositiveDuration accepts a duration above 0.
func PositiveDuration(v value.Value) error {
	if d, err := v.AsDuration(); err == nil && d <= 0 {
		return errors.New("it must be longer than 0")
	}
	return Duration(v)
}

// WholeSeconds limits a duration to whole seconds.
func WholeSeconds(check Func) Func {
	return func(v value.Value) error {
		if d, err := v.AsDuration(); err == nil && d%time.Second != 0 {
			return errors.New("it must be whole seconds, since figures are kept by the second")
		}
		return check(v)
	}
}

// Between accepts a number from low to high, inclusive.
func Between(low, high float64) Func {
	return func(v value.Value) error {
		f, err := v.AsFloat()
		if err == nil && (f < low || f > high || math.IsNaN(f)) {
			return fmt.Errorf("it must be from %s to %s, not %s", FormatNumber(low), FormatNumber(high), v)
		}
		return err
	}
}

// WholeBetween is Between for whole numbers.
func WholeBetween(low, high float64) Func {
	return func(v value.Value) error {
		if f, err := v.AsFloat(); err == nil && f != math.Trunc(f) {
			return fmt.Errorf("it must be a whole number, not %s", v)
		}
		return Between(low, high)(v)
	}
}

// AboveZero accepts a number above 0 and up to high.
func AboveZero(high float64) Func {
	return func(v value.Value) error {
		if f, err := v.AsFloat(); err == nil && f <= 0 {
			return fmt.Errorf("it must be above 0, not %s", v)
		}
		return Between(0, high)(v)
	}
}

// OneOf accepts any of two or more strings.
func OneOf[T ~string](choices ...T) Func {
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

// TimeZone accepts the name of a time zone.
func TimeZone(v value.Value) error {
	name, err := v.AsString()
	if err != nil {
		return err
	}
	if _, err := tz.Load(name); err != nil {
		return fmt.Errorf(`%w; write one such as "America/Chicago" or "UTC"`, err)
	}
	return nil
}

// URL accepts an absolute http or https URL. Its error never quotes the value, which may be a secret.
func URL(v value.Value) error {
	text, _ := v.AsString()
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("it must be a whole address that starts with https:// or http://")
	}
	return nil
}

// FormatNumber formats a number for a message, without an exponent.
func FormatNumber(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }
