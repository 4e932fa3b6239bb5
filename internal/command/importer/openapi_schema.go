package importer

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/brianvoe/gofakeit/v7"
	"github.com/getkin/kin-openapi/openapi3"
)

// documented returns the first of kin-openapi's untyped fields that holds aValue, or nil.
func documented(fields ...any) value {
	for _, f := range fields {
		if encoded, ok := f.(string); ok && json.Valid([]byte(encoded)) {
			return fromJSON(encoded)
		}
	}
	return nil
}

// merged is the schemas that one value must meet: its own, all of its allOf, and one of each oneOf and anyOf.
type merged struct {
	all []*openapi3.Schema
	// tags holds what each discriminator's property must be.
	tags map[string]variantTag
}

// variantTag names a variant: by the discriminator's mapping, or else by its schema's name.
type variantTag struct {
	name   string
	mapped bool
}

const maxMerged = 200

func (s *sampler) merge(refs ...*openapi3.SchemaRef) merged {
	m, seen := merged{tags: map[string]variantTag{}}, map[*openapi3.Schema]bool{}
	for queue := slices.Clone(refs); len(queue) > 0 && len(m.all) < maxMerged && !s.exhausted(); queue = queue[1:] {
		s.work += nodeBytes
		if queue[0] == nil || queue[0].Value == nil || seen[queue[0].Value] {
			continue
		}
		schema := queue[0].Value
		seen[schema], m.all, queue = true, append(m.all, schema), append(queue, schema.AllOf...)
		if link, ok := schema.Extensions[schemaLink].(string); ok {
			queue = append(queue, s.linked[link])
		}
		s.work += len(schema.Properties) + len(schema.Required)
		for _, choices := range []openapi3.SchemaRefs{schema.OneOf, schema.AnyOf} {
			i := slices.IndexFunc(choices, func(c *openapi3.SchemaRef) bool { return !c.Value.Type.Is("null") })
			if i < 0 {
				continue
			}
			if queue = append(queue, choices[i]); schema.Discriminator != nil && choices[i].Value.Title != "" {
				m.tags[schema.Discriminator.PropertyName] = discriminated(schema.Discriminator, choices[i].Value.Title)
			}
		}
	}
	return m
}

func discriminated(d *openapi3.Discriminator, schemaName string) variantTag {
	for _, tag := range slices.Sorted(maps.Keys(d.Mapping)) {
		if path.Base(d.Mapping[tag].Ref) == schemaName {
			return variantTag{tag, true}
		}
	}
	return variantTag{name: schemaName}
}

// firstOf returns a field of the first schema that sets it.
func firstOf[T comparable](m merged, field func(*openapi3.Schema) T) (found T) {
	for _, schema := range m.all {
		found = cmp.Or(found, field(schema))
	}
	return found
}

// given is the value that the document itself offers, or nil.
func (m merged) given() value {
	var constants, examples, defaults, choices []any
	for _, s := range m.all {
		constants, defaults, choices = append(constants, s.Extensions["const"]), append(defaults, s.Default), append(choices, s.Enum...)
		listed, _ := s.Extensions["examples"].([]any)
		examples = append(append(examples, s.Example, s.Extensions["x-example"]), listed...)
	}
	return documented(slices.Concat(constants, examples, defaults, choices)...)
}

// kind is the type, stated or implied, or "" for any.
func (m merged) kind() string {
	implied := ""
	for _, s := range m.all {
		if i := slices.IndexFunc(s.Type.Slice(), func(t string) bool { return t != "null" }); i >= 0 {
			return s.Type.Slice()[i]
		}
		switch {
		case len(s.Properties) > 0:
			implied = "object"
		case s.Items != nil || len(prefixItems(s)) > 0:
			implied = cmp.Or(implied, "array")
		case s.Min != nil || s.Max != nil:
			implied = cmp.Or(implied, "number")
		}
	}
	return implied
}

func (m merged) readOnly() bool {
	return firstOf(m, func(s *openapi3.Schema) bool { return s.ReadOnly })
}

func (m merged) requires(name string) bool {
	return firstOf(m, func(s *openapi3.Schema) bool { return slices.Contains(s.Required, name) })
}

func (m merged) items() *openapi3.SchemaRef {
	return firstOf(m, func(s *openapi3.Schema) *openapi3.SchemaRef { return s.Items })
}

// property returns each schema's part in a property.
func (m merged) property(name string) (refs []*openapi3.SchemaRef) {
	for _, s := range m.all {
		if ref := s.Properties[name]; ref != nil {
			refs = append(refs, ref)
		}
	}
	return refs
}

func (m merged) allows(types ...string) bool {
	return firstOf(m, func(s *openapi3.Schema) bool { return slices.ContainsFunc(types, s.Type.Includes) })
}

func (m merged) format() string {
	return firstOf(m, func(s *openapi3.Schema) string { return s.Format })
}

func (m merged) extension(name string) string {
	return firstOf(m, func(s *openapi3.Schema) string {
		value, _ := s.Extensions[name].(string)
		return value
	})
}

func (m merged) encoding() string { return m.extension("contentEncoding") }

func (m merged) isFile() bool {
	return m.format() == "binary" || firstOf(m, func(s *openapi3.Schema) bool { return s.Extensions["contentMediaType"] != nil }) && m.encoding() == ""
}

// formatSamples use only the names and addresses that are reserved for examples.
var formatSamples = map[string]string{
	"date": "2026-01-31", "date-time": "2026-01-31T12:00:00Z", "time": "12:00:00Z", "duration": "PT1H", "date-span": "01:00:00",
	"uuid": "00000000-0000-4000-8000-000000000001", "uuid4": "00000000-0000-4000-8000-000000000001",
	"email": "user@example.com", "idn-email": "user@example.com",
	"uri": "https://example.com/", "url": "https://example.com/", "iri": "https://example.com/", "uri-reference": "/example",
	"hostname": "example.com", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1", "byte": "ZXhhbXBsZQ==", "base64": "ZXhhbXBsZQ==",
	"int32": "1", "int64": "1", "uint64": "1", "decimal": "1",
}

const (
	maxSampleText    = 4096
	maxPatternLength = 200
	maxPatterns      = 1000
)

func (s *sampler) text(m merged) string {
	least, most := uint64(0), uint64(maxSampleText)
	for _, schema := range m.all {
		if least = max(least, schema.MinLength); schema.MaxLength != nil {
			most = min(most, *schema.MaxLength)
		}
	}
	made, known := formatSamples[cmp.Or(m.format(), m.encoding())]
	if !known {
		made = "example"
		made = strings.Repeat(made, int(min(least, most))/len(made)+1)[:min(max(least, uint64(len(made))), most)]
	}
	if pattern := firstOf(m, func(s *openapi3.Schema) string { return s.Pattern }); pattern != "" && len(pattern) <= maxPatternLength {
		return s.matching(pattern, made)
	}
	return made
}

// matching returns text that the pattern matches: the given one, if that does or if none is found.
func (s *sampler) matching(pattern, made string) string {
	key := [2]string{pattern, made}
	if _, tried := s.patterns[key]; !tried && len(s.patterns) < maxPatterns {
		s.patterns[key] = made
		if re, err := regexp.Compile(pattern); err == nil && !re.MatchString(made) {
			if drawn := gofakeit.New(1).Regex(pattern); re.MatchString(drawn) {
				s.patterns[key] = drawn
			}
		}
	}
	return cmp.Or(s.patterns[key], made)
}
