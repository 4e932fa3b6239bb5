package rule

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/value"
)

// A rule says what is wrong with a constant value, if anything.
type Func func(value.Value) error

func Duration(v value.Value) error {
	if v.IsNumber() {
		return fmt.Errorf(`a duration needs a unit, in quotes, such as "%[1]ss" or "%[1]sms"`, v)
	}
	_, err := v.AsDuration()
	return err
}

func Object(v value.Value) error {
	if !v.IsObject() {
		return ErrNotObject
	}
	return nil
}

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

var ErrSensitive = errors.New("the reason is not shown, as the value is sensitive")

var ErrNotObject = errors.New("an object is required, such as { name = value }")

func FormatNumber(f float64) string { return strconv.FormatFloat(f, 'f', -1, 64) }

// maxLength keeps sums of times far from overflowing.
const MaxDuration = 36500 * 24 * time.Hour
