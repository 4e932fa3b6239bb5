package argjson

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/rule"
)

// ErrLateFile is the error for a file whose name is computed at run time.
var ErrLateFile = errors.New(
	"a file's name must be known before the run, since its content travels with the configuration")

// AppendAs converts v to the type t and appends it as JSON. It appends nothing for null.
func AppendAs(dst []byte, v value.Value, t *schema.Type) ([]byte, error) {
	if v.IsNull() {
		return dst, nil
	}
	switch t.Kind {
	case schema.String:
		if v.IsNumber() {
			return quote(v.AppendJSON(dst), len(dst)), nil
		}
		s, err := v.AsString()
		return value.AppendString(dst, s), err
	case schema.Int:
		return appendInteger(dst, v)
	case schema.Number:
		n, err := v.AsNumber()
		return n.AppendJSON(dst), err
	case schema.Bool:
		b, err := v.AsBool()
		return strconv.AppendBool(dst, b), err
	case schema.Duration:
		d, _ := v.AsDuration()
		return strconv.AppendInt(dst, int64(d), 10), rule.Duration(v)
	case schema.Bytes:
		s, err := v.AsString()
		return appendBase64(dst, []byte(s)), err
	case schema.File:
		return nil, ErrLateFile
	case schema.Object:
		return appendObject(dst, v, t.Fields)
	case schema.List:
		return appendList(dst, v, t.Elem)
	case schema.Map:
		if !v.IsObject() {
			return nil, rule.ErrNotObject
		}
		dst, err := appendMembers(append(dst, '{'), v, t.Elem)
		return append(dst, '}'), err
	default:
		return v.AppendJSON(dst), nil
	}
}

// appendInteger keeps every digit of a number beyond int64, since the provider's field may be unsigned.
func appendInteger(dst []byte, v value.Value) ([]byte, error) {
	if n, err := v.AsNumber(); err == nil && n.Kind() == value.KindJSON && !n.IsLongFraction() {
		return n.AppendJSON(dst), nil
	}
	n, err := v.AsInt()
	return strconv.AppendInt(dst, n, 10), err
}

func appendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

func appendMember(dst []byte, name string, v value.Value, t *schema.Type) ([]byte, error) {
	if v.IsNull() {
		return dst, nil
	}
	dst, err := AppendAs(append(value.AppendString(AppendComma(dst), name), ':'), v, t)
	if err != nil {
		return nil, fmt.Errorf("for %q, %w", name, err)
	}
	return dst, nil
}

func appendMembers(dst []byte, object value.Value, t *schema.Type) ([]byte, error) {
	var err error
	for key, v := range object.Elements() {
		name, _ := key.AsString()
		if dst, err = appendMember(dst, name, v, t); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

func appendList(dst []byte, list value.Value, t *schema.Type) ([]byte, error) {
	if !list.IsArray() {
		return nil, errors.New("a list is required")
	}
	dst = append(dst, '[')
	var err error
	for _, v := range list.Elements() {
		dst = AppendComma(dst)
		if v.IsNull() {
			dst = append(dst, "null"...)
		} else if dst, err = AppendAs(dst, v, t); err != nil {
			return nil, err
		}
	}
	return append(dst, ']'), nil
}

func appendObject(dst []byte, object value.Value, fields []schema.Field) ([]byte, error) {
	if !object.IsObject() {
		return nil, rule.ErrNotObject
	}
	for key := range object.Elements() {
		if name, _ := key.AsString(); FieldNamed(fields, name) == nil {
			return nil, fmt.Errorf("it has no part named %q.%s", name, suggest.Hint(name, FieldNames(fields)))
		}
	}
	dst = append(dst, '{')
	for i := range fields {
		f := &fields[i]
		var err error
		switch v, _ := object.Field(f.Name); {
		case !v.IsNull():
			dst, err = appendMember(dst, f.Name, v, &f.Type)
			if err != nil && f.Sensitive {
				err = fmt.Errorf("for %q, %w", f.Name, rule.ErrSensitive)
			}
		case f.Default != "":
			dst = append(append(value.AppendString(AppendComma(dst), f.Name), ':'), f.Default...)
		case f.Required:
			err = fmt.Errorf("it needs %q", f.Name)
		}
		if err != nil {
			return nil, err
		}
	}
	return append(dst, '}'), nil
}

// FieldNamed returns the field with that name, or nil.
func FieldNamed(fields []schema.Field, name string) *schema.Field {
	if i := slices.IndexFunc(fields, func(f schema.Field) bool { return f.Name == name }); i >= 0 {
		return &fields[i]
	}
	return nil
}

// FieldNames returns the names of the fields.
func FieldNames(fields []schema.Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.Name
	}
	return names
}

// AppendFile appends a file's name and content as the JSON of a schema.File.
func AppendFile(dst []byte, name string, content []byte) []byte {
	dst = append(value.AppendString(append(dst, `{"name":`...), name), `,"content":`...)
	return append(appendBase64(dst, content), '}')
}
