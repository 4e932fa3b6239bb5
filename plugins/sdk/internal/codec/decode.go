package codec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	errUnknown  = errors.New("there is no such argument")
	errRequired = errors.New("a value is required")
	errObject   = errors.New("must be an object")
)

// Error is a fault in the value at Path.
type Error struct {
	Path []string
	Err  error
}

func (e *Error) Error() string { return strings.Join(e.Path, ".") + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

func at(key string, err error) error {
	if inner, ok := errors.AsType[*Error](err); ok {
		return &Error{append([]string{key}, inner.Path...), inner.Err}
	}
	return &Error{[]string{key}, err}
}

// Decode replaces the fields of v that are in scope with those of a JSON
// object, or else with their defaults, and returns each field's fault. Empty
// text is an empty object. Strings in v may share the text's memory.
func (r *Record) Decode(object string, v reflect.Value, scope Set) []error {
	if object == "" {
		object = "{}"
	}
	if !Valid(object) {
		return []error{errors.New("the arguments are not valid JSON")}
	}
	return r.decodeFields(gjson.Parse(object), v, scope)
}

// Validate checks a whole value: its one_of tags, then its own Validate method, if it has one.
// Only fields in scope are compared with each other, which is enough for a call: a constant's conflicts are found when it is prepared.
func (r *Record) Validate(v reflect.Value, scope Set) error {
	if r.mayConflict(scope) {
		if certain, _ := r.Conflicts(v, 0); certain != nil {
			return certain[0]
		}
	}
	if !r.checked {
		return nil
	}
	return validate(v)
}

// Inspect returns the faults that check finds, given a pointer to the value of each field of v that is not zero.
func (r *Record) Inspect(v reflect.Value, check func(field reflect.Value) error) (faults []error) {
	for i := range r.fields {
		if f := v.Field(r.fields[i].index); !f.IsZero() {
			if err := check(reflect.Indirect(f).Addr()); err != nil {
				faults = append(faults, at(r.fields[i].name, err))
			}
		}
	}
	return faults
}

func (r *Record) decodeWhole(from gjson.Result, v reflect.Value) error {
	if faults := r.decodeFields(from, v, All); faults != nil {
		return faults[0]
	}
	return r.Validate(v, All)
}

func (r *Record) decodeFields(from gjson.Result, v reflect.Value, scope Set) (faults []error) {
	if !from.IsObject() {
		return []error{errObject}
	}
	missing := scope
	from.ForEach(func(key, value gjson.Result) bool {
		switch i := r.find(key.Str); {
		case i < 0:
			faults = append(faults, at(key.Str, errUnknown))
		case value.Type != gjson.Null && missing&(1<<i) != 0:
			missing &^= 1 << i
			faults = r.fields[i].set(value, v, faults)
		}
		return true
	})
	for i := range r.fields {
		switch f := &r.fields[i]; {
		case missing&(1<<i) == 0:
		case f.fallback != "":
			faults = f.set(gjson.Parse(f.fallback), v, faults)
		case f.has("required"):
			faults = append(faults, at(f.name, errRequired))
		}
	}
	return faults
}

func (f *field) set(from gjson.Result, record reflect.Value, faults []error) []error {
	if err := f.decode(from, record.Field(f.index)); err != nil {
		return append(faults, at(f.name, err))
	}
	return faults
}

func decodeJSON(from gjson.Result, v reflect.Value) error {
	v.SetString(from.Raw)
	return nil
}

func decodeString(from gjson.Result, v reflect.Value) error {
	if from.Type != gjson.String {
		return errors.New("must be a string")
	}
	v.SetString(from.Str)
	return nil
}

func decodeBool(from gjson.Result, v reflect.Value) error {
	if !from.IsBool() {
		return errors.New("must be true or false")
	}
	v.SetBool(from.Bool())
	return nil
}

func decodeInt(from gjson.Result, v reflect.Value) error {
	n, err := strconv.ParseInt(from.Raw, 10, v.Type().Bits())
	if err != nil {
		return fmt.Errorf("must be a whole number that fits in %d bits", v.Type().Bits())
	}
	v.SetInt(n)
	return nil
}

func decodeUint(from gjson.Result, v reflect.Value) error {
	n, err := strconv.ParseUint(from.Raw, 10, v.Type().Bits())
	if err != nil {
		return fmt.Errorf("must be a whole number, not negative, that fits in %d bits", v.Type().Bits())
	}
	v.SetUint(n)
	return nil
}

func decodeFloat(from gjson.Result, v reflect.Value) error {
	n, err := strconv.ParseFloat(from.Raw, v.Type().Bits())
	if err != nil {
		return fmt.Errorf("must be a number that fits in %d bits", v.Type().Bits())
	}
	v.SetFloat(n)
	return nil
}

func decodeBytes(from gjson.Result, v reflect.Value) error {
	content, err := base64.StdEncoding.DecodeString(from.Str)
	switch {
	case err != nil || from.Type != gjson.String:
		return errors.New("must be base64")
	case v.Kind() == reflect.String:
		v.SetString(string(content))
	default:
		v.SetBytes(content)
	}
	return nil
}

func decodeFile(from gjson.Result, v reflect.Value) error {
	return decodeBytes(from.Get("content"), v)
}

func decodeNamedFile(from gjson.Result, v reflect.Value) error {
	f := v.Addr().Interface().(*File)
	f.Name = from.Get("name").Str
	return decodeFile(from, reflect.ValueOf(&f.Content).Elem())
}

func (s *shape) decodePointer(from gjson.Result, v reflect.Value) error {
	v.Set(reflect.New(v.Type().Elem()))
	return s.decode(from, v.Elem())
}

func (s *shape) decodeList(from gjson.Result, v reflect.Value) error {
	if !from.IsArray() {
		return errors.New("must be a list")
	}
	elements := from.Array()
	v.Set(reflect.MakeSlice(v.Type(), len(elements), len(elements)))
	for i, element := range elements {
		if err := s.decode(element, v.Index(i)); err != nil {
			return at(strconv.Itoa(i), err)
		}
	}
	return nil
}

func (s *shape) decodeMap(from gjson.Result, v reflect.Value) (err error) {
	if !from.IsObject() {
		return errObject
	}
	v.Set(reflect.MakeMap(v.Type()))
	key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	from.ForEach(func(name, value gjson.Result) bool {
		if value.Type == gjson.Null {
			return true
		}
		element.SetZero()
		if err = s.decode(value, element); err != nil {
			err = at(name.Str, err)
			return false
		}
		key.SetString(name.Str)
		v.SetMapIndex(key, element)
		return true
	})
	return err
}
