// Package codec turns a tagged struct into a schema, a JSON decoder and a JSON encoder. Types are inspected once, so
// that a call pays only for its values.
package codec

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/proto"
)

// maxFields is the number of bits in a FieldSet.
const maxFields = 64

// FieldSet is a bit set of the fields of one Struct.
type FieldSet uint64

// AllFields holds every field.
const AllFields = ^FieldSet(0)

// Struct is the codec of one struct type.
type Struct struct {
	doc         string
	fields      []field
	timings     []field
	counters    []field
	exclusions  [][2]int // pairs of fields that share a one_of tag
	hasValidate bool     // the struct has a Validate method
}

type field struct {
	*typeCodec
	name, doc   string
	key         string // `"name":`
	index       int
	options     []string
	oneOf       string
	defaultJSON string // the default, as JSON
}

func (f *field) has(option string) bool { return slices.Contains(f.options, option) }

var (
	validName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)
	// protocolOptions are sent to simload in the schema. sdkOptions are implemented by the SDK alone.
	protocolOptions = []string{"required", "sensitive", "block", "segments", "target", "item"}
	sdkOptions      = []string{"file", "timing", "counter", "constant"}
)

// ValidName reports whether name is valid for a field or an operation.
func ValidName(name string) bool { return validName.MatchString(name) }

// NewStruct reads the `sim`, `doc`, `default` and `one_of` tags of struct type t.
func NewStruct(t reflect.Type) (*Struct, error) { return newStruct(t, nil) }

// newStruct is NewStruct for a nested type. outer lists the enclosing types, to detect a cycle.
func newStruct(t reflect.Type, outer []reflect.Type) (*Struct, error) {
	if t.Kind() != reflect.Struct {
		return nil, fmt.Errorf("%s is not a struct", t)
	}
	r := &Struct{hasValidate: hasValidateMethod(t)}
	for i := range t.NumField() {
		declared := t.Field(i)
		tag := declared.Tag.Get("sim")
		if declared.Name == "_" {
			r.doc = declared.Tag.Get("doc")
		}
		if tag == "-" || (tag == "" && !declared.IsExported()) {
			continue
		}
		f, err := newField(declared, outer)
		if err == nil {
			err = r.add(f)
		}
		if err != nil {
			return nil, fmt.Errorf("%s.%s: %w", t, declared.Name, err)
		}
	}
	return r, nil
}

func (r *Struct) add(f field) error {
	switch {
	case r.find(f.name) >= 0 || slices.Contains(r.Timings(), f.name) || slices.Contains(r.Counters(), f.name):
		return fmt.Errorf("the name %q is used twice", f.name)
	case f.has("timing"):
		r.timings = append(r.timings, f)
	case f.has("counter"):
		r.counters = append(r.counters, f)
	case len(r.fields) == maxFields:
		return fmt.Errorf("a struct may have %d fields at most", maxFields)
	default:
		for i, earlier := range r.fields {
			if f.oneOf != "" && earlier.oneOf == f.oneOf {
				r.exclusions = append(r.exclusions, [2]int{i, len(r.fields)})
			}
		}
		r.fields = append(r.fields, f)
	}
	return nil
}

func newField(declared reflect.StructField, outer []reflect.Type) (f field, err error) {
	parts := strings.Split(declared.Tag.Get("sim"), ",")
	f = field{
		name: parts[0], key: `"` + parts[0] + `":`, options: parts[1:],
		doc: declared.Tag.Get("doc"), oneOf: declared.Tag.Get("one_of"), index: declared.Index[0],
	}
	if !declared.IsExported() || !ValidName(f.name) {
		return f, errors.New(`a field must be exported, with a tag such as sim:"lower_case_name"`)
	}
	for _, option := range f.options {
		if !slices.Contains(protocolOptions, option) && !slices.Contains(sdkOptions, option) {
			return f, fmt.Errorf("unknown option %q", option)
		}
	}
	if f.has("timing") && declared.Type != durationType {
		return f, errors.New("a timing must be a time.Duration")
	}
	if f.has("counter") && (!reflect.Zero(declared.Type).CanInt() || declared.Type == durationType) {
		return f, errors.New("a counter must be an int or an int64")
	}
	if f.typeCodec, err = newTypeCodec(declared.Type, f.has("file"), outer); err != nil {
		return f, err
	}
	if text, ok := declared.Tag.Lookup("default"); ok {
		err = f.setDefault(text, declared.Type)
	}
	return f, err
}

func (f *field) setDefault(text string, t reflect.Type) error {
	f.defaultJSON = text
	switch f.typeName {
	case "string":
		f.defaultJSON = string(gjson.AppendJSONString(nil, text))
	case "duration":
		d, err := time.ParseDuration(text)
		if err != nil {
			return fmt.Errorf("bad default: %w", err)
		}
		f.defaultJSON = fmt.Sprint(int64(d))
	}
	if !ValidJSON(f.defaultJSON) {
		return fmt.Errorf("bad default %q", text)
	}
	if err := f.decode(gjson.Parse(f.defaultJSON), reflect.New(t).Elem()); err != nil {
		return fmt.Errorf("bad default: %w", err)
	}
	return nil
}

func (r *Struct) find(name string) int {
	for i := range r.fields {
		if r.fields[i].name == name {
			return i
		}
	}
	return -1
}

// Select returns the set of the named fields.
func (r *Struct) Select(names []string) (FieldSet, error) {
	var s FieldSet
	for _, name := range names {
		i := r.find(name)
		if i < 0 {
			return 0, errorAt(name, errUnknown)
		}
		s |= 1 << i
	}
	return s, nil
}

// Describe returns the schema of the fields, except for timings and counters.
func (r *Struct) Describe() (described []*proto.Field) {
	for _, f := range r.fields {
		d := &proto.Field{
			Name: f.name, Type: f.typeName, Doc: f.doc, DefaultValue: []byte(f.defaultJSON),
			Options: slices.DeleteFunc(slices.Clone(f.options), func(o string) bool { return slices.Contains(sdkOptions, o) }),
		}
		if f.object != nil {
			d.Fields = f.object.Describe()
		}
		described = append(described, d)
	}
	return described
}

// Doc is the doc tag of the struct's field named _, which describes the struct itself.
func (r *Struct) Doc() string { return r.doc }

// Timings names the fields with the option "timing": durations that are reported as metrics, and not as JSON.
func (r *Struct) Timings() []string { return namesOf(r.timings) }

// Counters names the fields with the option "counter": numbers that are added to metrics, and not sent as JSON.
func (r *Struct) Counters() []string { return namesOf(r.counters) }

func namesOf(fields []field) (names []string) {
	for _, f := range fields {
		names = append(names, f.name)
	}
	return names
}

// AppendTimings appends the values of v's timing fields.
func (r *Struct) AppendTimings(dst []time.Duration, v reflect.Value) []time.Duration {
	for i := range r.timings {
		dst = append(dst, time.Duration(v.Field(r.timings[i].index).Int()))
	}
	return dst
}

// SubtractCounters lowers v's counter fields, but not below zero.
func (r *Struct) SubtractCounters(v reflect.Value, amounts []int64) {
	for i, amount := range amounts {
		counter := v.Field(r.counters[i].index)
		counter.SetInt(max(counter.Int()-amount, 0))
	}
}

// AppendCounters appends the values of v's counter fields.
func (r *Struct) AppendCounters(dst []int64, v reflect.Value) []int64 {
	for i := range r.counters {
		dst = append(dst, v.Field(r.counters[i].index).Int())
	}
	return dst
}

// ValidateConstants returns an error for each field that varies although it has the option "constant".
func (r *Struct) ValidateConstants(varying FieldSet) (errs []error) {
	for i, f := range r.fields {
		if varying&(1<<i) != 0 && f.has("constant") {
			errs = append(errs,
				errorAt(f.name, fmt.Errorf("must be known before the run, so it cannot use state or random values. %s", f.doc)))
		}
	}
	return errs
}

// Targets returns where v sends traffic: the result of its Targets method, or else its fields with the option "target".
func (r *Struct) Targets(v reflect.Value) []string {
	if targeter, ok := v.Addr().Interface().(interface{ Targets() []string }); ok {
		return targeter.Targets()
	}
	var targets []string
	for _, f := range r.fields {
		if f.has("target") {
			targets = appendStrings(targets, v.Field(f.index))
		}
	}
	return targets
}

func appendStrings(dst []string, v reflect.Value) []string {
	v = reflect.Indirect(v)
	switch {
	case v.Kind() == reflect.String && v.Len() > 0:
		dst = append(dst, v.String())
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			dst = appendStrings(dst, v.Index(i))
		}
	}
	return dst
}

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
	object   *Struct // for an object, or a pointer, list or map of objects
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
	decode, hasValidate := s.decode, t.Kind() != reflect.Struct && hasValidateMethod(t)
	s.decode = func(from gjson.Result, v reflect.Value) error {
		if from.Type == gjson.Null {
			return nil
		}
		if err := decode(from, v); err != nil || !hasValidate {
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
		r, err := newStruct(t, outer)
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
		return &typeCodec{elem.typeName, elem.object, elem.decodePointer, elem.encodePointer}, nil
	case kind == reflect.Slice:
		return &typeCodec{"list(" + elem.typeName + ")", elem.object, elem.decodeList, elem.encodeList}, nil
	}
	return &typeCodec{"map(" + elem.typeName + ")", elem.object, elem.decodeMap, elem.encodeMap}, nil
}
