package codec

import (
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

var (
	errUnknown  = errors.New("there is no such argument")
	errRequired = errors.New("a value is required")
	errObject   = errors.New("must be an object")
)

// Error is an error in the value at Path.
type Error struct {
	Path []string
	Err  error
}

func (e *Error) Error() string { return strings.Join(e.Path, ".") + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// errorAt puts key in front of err's path.
func errorAt(key string, err error) error {
	if inner, ok := errors.AsType[*Error](err); ok {
		return &Error{append([]string{key}, inner.Path...), inner.Err}
	}
	return &Error{[]string{key}, err}
}

// Decode sets the fields of v that are in scope from a JSON object, or to their defaults if the object lacks them. It
// returns an error for each bad field. Empty text is an empty object. Strings in v may share the text's memory.
func (r *Struct) Decode(object string, v reflect.Value, scope FieldSet) []error {
	if object == "" {
		object = "{}"
	}
	if !ValidJSON(object) {
		return []error{errors.New("the arguments are not valid JSON")}
	}
	return r.decodeFields(gjson.Parse(object), v, scope)
}

// Validate checks a complete value: first that no two fields with the same one_of tag are set, then its own Validate
// method, if any. The first check is skipped unless two such fields are in scope. A call passes the fields that vary,
// because conflicts with constant arguments were found before the run.
func (r *Struct) Validate(v reflect.Value, scope FieldSet) error {
	if r.mayConflict(scope) {
		if certain, _ := r.Conflicts(v, 0); certain != nil {
			return certain[0]
		}
	}
	if !r.hasValidate {
		return nil
	}
	return validate(v)
}

// CheckFields calls check with a pointer to each field of v that is not zero, and returns the errors.
func (r *Struct) CheckFields(v reflect.Value, check func(field reflect.Value) error) (errs []error) {
	for i := range r.fields {
		if f := v.Field(r.fields[i].index); !f.IsZero() {
			if err := check(reflect.Indirect(f).Addr()); err != nil {
				errs = append(errs, errorAt(r.fields[i].name, err))
			}
		}
	}
	return errs
}

func (r *Struct) decodeObject(from gjson.Result, v reflect.Value) error {
	if errs := r.decodeFields(from, v, AllFields); errs != nil {
		return errs[0]
	}
	return r.Validate(v, AllFields)
}

func (r *Struct) decodeFields(from gjson.Result, v reflect.Value, scope FieldSet) (errs []error) {
	if !from.IsObject() {
		return []error{errObject}
	}
	missing := scope
	from.ForEach(func(key, value gjson.Result) bool {
		switch i := r.find(key.Str); {
		case i < 0:
			errs = append(errs, errorAt(key.Str, errUnknown))
		case value.Type != gjson.Null && missing&(1<<i) != 0:
			missing &^= 1 << i
			errs = r.fields[i].set(value, v, errs)
		}
		return true
	})
	for i := range r.fields {
		switch f := &r.fields[i]; {
		case missing&(1<<i) == 0:
		case f.defaultJSON != "":
			errs = f.set(gjson.Parse(f.defaultJSON), v, errs)
		case f.has("required"):
			errs = append(errs, errorAt(f.name, errRequired))
		}
	}
	return errs
}

func (f *field) set(from gjson.Result, parent reflect.Value, errs []error) []error {
	if err := f.decode(from, parent.Field(f.index)); err != nil {
		return append(errs, errorAt(f.name, err))
	}
	return errs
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

func (s *typeCodec) decodePointer(from gjson.Result, v reflect.Value) error {
	v.Set(reflect.New(v.Type().Elem()))
	return s.decode(from, v.Elem())
}

func (s *typeCodec) decodeList(from gjson.Result, v reflect.Value) error {
	if !from.IsArray() {
		return errors.New("must be a list")
	}
	elements := from.Array()
	v.Set(reflect.MakeSlice(v.Type(), len(elements), len(elements)))
	for i, element := range elements {
		if err := s.decode(element, v.Index(i)); err != nil {
			return errorAt(strconv.Itoa(i), err)
		}
	}
	return nil
}

func (s *typeCodec) decodeMap(from gjson.Result, v reflect.Value) (err error) {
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
			err = errorAt(name.Str, err)
			return false
		}
		key.SetString(name.Str)
		v.SetMapIndex(key, element)
		return true
	})
	return err
}

// mayConflict reports whether two fields in scope exclude each other.
func (r *Struct) mayConflict(scope FieldSet) bool {
	inScope := func(pair [2]int) bool { return scope&(1<<pair[0]) != 0 && scope&(1<<pair[1]) != 0 }
	return slices.ContainsFunc(r.exclusions, inScope)
}

// Conflicts returns an error for each pair of mutually exclusive fields that are both given, either in v or because
// they vary. If both vary, the conflict is only possible, since one of them may be null in each call. If one is a
// constant, it is certain.
func (r *Struct) Conflicts(v reflect.Value, varying FieldSet) (certain, possible []error) {
	varies := func(i int) bool { return varying&(1<<i) != 0 }
	given := func(i int) bool { return varies(i) || !v.Field(r.fields[i].index).IsZero() }
	for _, pair := range r.exclusions {
		if !given(pair[0]) || !given(pair[1]) {
			continue
		}
		first, second := r.fields[pair[0]].name, r.fields[pair[1]].name
		if varies(pair[0]) && varies(pair[1]) {
			possible = append(possible, errorAt(second,
				fmt.Errorf("%s and %s are both set, so a call fails unless one of them is null in it", first, second)))
		} else {
			certain = append(certain, errorAt(second,
				fmt.Errorf("%s and %s are both set; keep one, or clear a default by setting it to null", first, second)))
		}
	}
	return certain, possible
}
