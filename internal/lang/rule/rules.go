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

func Bool(v value.Value) error   { _, err := v.AsBool(); return err }
func Int(v value.Value) error    { _, err := v.AsInt(); return err }
func Number(v value.Value) error { _, err := v.AsFloat(); return err }
func String(v value.Value) error { _, err := v.AsString(); return err }

// orNull lets null stand for an argument that is not written.
func OrNull(check Func) Func {
	return func(v value.Value) error {
		if v.IsNull() {
			return nil
		}
		return check(v)
	}
}

func NotTooLong(check Func) Func {
	return func(v value.Value) error {
		if d, err := v.AsDuration(); err == nil && d > MaxDuration {
			return errors.New("it may be at most 100 years")
		}
		return check(v)
	}
}

func PositiveDuration(v value.Value) error {
	if d, err := v.AsDuration(); err == nil && d <= 0 {
		return errors.New("it must be longer than 0")
	}
	return Duration(v)
}

func WholeSeconds(check Func) Func {
	return func(v value.Value) error {
		if d, err := v.AsDuration(); err == nil && d%time.Second != 0 {
			return errors.New("it must be whole seconds, since figures are kept by the second")
		}
		return check(v)
	}
}

func Between(low, high float64) Func {
	return func(v value.Value) error {
		f, err := v.AsFloat()
		if err == nil && (f < low || f > high || math.IsNaN(f)) {
			return fmt.Errorf("it must be from %s to %s, not %s", FormatNumber(low), FormatNumber(high), v)
		}
		return err
	}
}

func WholeBetween(low, high float64) Func {
	return func(v value.Value) error {
		if f, err := v.AsFloat(); err == nil && f != math.Trunc(f) {
			return fmt.Errorf("it must be a whole number, not %s", v)
		}
		return Between(low, high)(v)
	}
}

func AboveZero(high float64) Func {
	return func(v value.Value) error {
		if f, err := v.AsFloat(); err == nil && f <= 0 {
			return fmt.Errorf("it must be above 0, not %s", v)
		}
		return Between(0, high)(v)
	}
}

// isAmong takes two or more choices.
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

// isWebAddress never quotes the value, which may be a secret.
func URL(v value.Value) error {
	text, _ := v.AsString()
	if u, err := url.Parse(text); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("it must be a whole address that starts with https:// or http://")
	}
	return nil
}
