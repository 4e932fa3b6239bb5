package codec

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// JSON is a value of any type, as JSON text. Empty is null.
type JSON string

// File is a file that the user named.
type File struct {
	Name    string
	Content []byte
}

// typeCodec decodes and encodes one Go type.
type typeCodec struct {
	typeName string  // as the schema spells it
	record   *Record // for an object, or a pointer, list or map of objects
	decode   decoder
	encode   encoder
}

type (
	// A decoder sets v, which is addressable and zero.
	decoder func(from gjson.Result, v reflect.Value) error
	encoder func(dst []byte, v reflect.Value, reads *Reads) []byte
)

type validator interface{ Validate() error }

var (
	durationType = reflect.TypeFor[time.Duration]()
	jsonType     = reflect.TypeFor[JSON]()
	fileType     = reflect.TypeFor[File]()
)

func hasValidateMethod(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[validator]())
}

func validate(v reflect.Value) error { return v.Addr().Interface().(validator).Validate() }

// newTypeCodec builds t's codec. If file is set, a string or []byte holds a file's content.
func newTypeCodec(t reflect.Type, file bool, outer []reflect.Type) (*typeCodec, error) {
	if slices.Contains(outer, t) {
		return nil, fmt.Errorf("%s contains itself", t)
	}
	s := scalarCodec(t)
	if s == nil {
		var err error
		if s, err = compoundCodec(t, file, append(slices.Clip(outer), t)); err != nil {
			return nil, err
		}
	} else if file && t != fileType {
		if s.typeName != "string" && s.typeName != "bytes" {
			return nil, fmt.Errorf("a file must be a string, []byte or sdk.File, not %s", t)
		}
		s.typeName, s.decode = "file", decodeFile
	}
	decode, checked := s.decode, t.Kind() != reflect.Struct && hasValidateMethod(t)
	s.decode = func(from gjson.Result, v reflect.Value) error {
		if from.Type == gjson.Null {
			return nil
		}
		if err := decode(from, v); err != nil || !checked {
			return err
		}
		return validate(v)
	}
	return s, nil
}

func scalarCodec(t reflect.Type) *typeCodec {
	switch zero := reflect.Zero(t); {
	case t == jsonType:
		return &typeCodec{typeName: "json", decode: decodeJSON, encode: encodeJSON}
	case t == fileType:
		return &typeCodec{typeName: "file", decode: decodeNamedFile, encode: encodeNamedFile}
	case t == durationType:
		return &typeCodec{typeName: "duration", decode: decodeInt, encode: encodeInt}
	case t.Kind() == reflect.String:
		return &typeCodec{typeName: "string", decode: decodeString, encode: encodeString}
	case t.Kind() == reflect.Bool:
		return &typeCodec{typeName: "bool", decode: decodeBool, encode: encodeBool}
	case zero.CanInt():
		return &typeCodec{typeName: "int", decode: decodeInt, encode: encodeInt}
	case zero.CanUint():
		return &typeCodec{typeName: "int", decode: decodeUint, encode: encodeUint}
	case zero.CanFloat():
		return &typeCodec{typeName: "number", decode: decodeFloat, encode: encodeFloat}
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return &typeCodec{typeName: "bytes", decode: decodeBytes, encode: encodeBytes}
	}
	return nil
}

func compoundCodec(t reflect.Type, file bool, outer []reflect.Type) (*typeCodec, error) {
	kind := t.Kind()
	if kind == reflect.Struct {
		r, err := newRecord(t, outer)
		if err != nil {
			return nil, err
		}
		if len(r.fields) == 0 && t.NumField() > 0 {
			return nil, fmt.Errorf("%s has no tagged fields", t)
		}
		return &typeCodec{"object", r, r.decodeObject, r.Encode}, nil
	}
	if kind != reflect.Pointer && kind != reflect.Slice && (kind != reflect.Map || t.Key().Kind() != reflect.String) {
		return nil, fmt.Errorf("%s has no counterpart in a configuration", t)
	}
	elem, err := newTypeCodec(t.Elem(), file, outer)
	switch {
	case err != nil:
		return nil, err
	case kind == reflect.Pointer:
		return &typeCodec{elem.typeName, elem.record, elem.decodePointer, elem.encodePointer}, nil
	case kind == reflect.Slice:
		return &typeCodec{"list(" + elem.typeName + ")", elem.record, elem.decodeList, elem.encodeList}, nil
	}
	return &typeCodec{"map(" + elem.typeName + ")", elem.record, elem.decodeMap, elem.encodeMap}, nil
}
