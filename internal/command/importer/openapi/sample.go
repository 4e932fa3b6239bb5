package openapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/brianvoe/gofakeit/v7"
	"github.com/getkin/kin-openapi/openapi3"

	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/command/importer/convert"
	"github.com/simload/simload/internal/command/importer/httpmsg"
	"github.com/simload/simload/internal/command/importer/secrets"
)

const (
	// Optional properties go this many objects deep, or fewer if the sample would have over maxOptionalValues.
	maxOptionalDepth  = 3
	maxOptionalValues = 200
	// What is required stops here.
	maxSampleDepth  = 12
	maxSampleValues = 2000
	// maxSampleWork bounds a whole import: a schema that is looked at counts nodeBytes, and text its length.
	maxSampleWork = 128 << 20
)

// sampler makes example values from schemas.
type sampler struct {
	linked   openapi3.Schemas
	work     int
	patterns map[[2]string]string
	examples convert.Examples

	// The rest is of the sample in hand.
	valuesLeft, optionalDepth int
	// visiting holds the properties and items that lead to the value in hand. To meet one again is to recurse.
	visiting map[*openapi3.SchemaRef]bool
	// incomplete says that something required was left out.
	incomplete bool
}

func (s *sampler) isExhausted() bool { return s.work > maxSampleWork }

// sample returns the example, or with none a value made from the schema, and whether that has all it requires.
func (s *sampler) sample(schema *openapi3.SchemaRef, example ast.Value) (v ast.Value, whole bool) {
	for s.optionalDepth = maxOptionalDepth; ; s.optionalDepth-- {
		s.visiting, s.incomplete, s.valuesLeft = map[*openapi3.SchemaRef]bool{}, false, maxOptionalValues
		if example != nil {
			return s.conform(example, s.merge(schema)), true
		}
		if s.optionalDepth == 0 {
			s.valuesLeft = maxSampleValues
		}
		if v = s.generate(schema, 0); v == nil {
			return ast.Object{}, false
		} else if s.valuesLeft >= 0 || s.optionalDepth == 0 {
			return v, !s.incomplete
		}
	}
}

// generate returns nil where a schema recurses, or the sample is full.
func (s *sampler) generate(ref *openapi3.SchemaRef, depth int, more ...*openapi3.SchemaRef) ast.Value {
	if s.valuesLeft--; s.valuesLeft < 0 || s.visiting[ref] || len(s.visiting) > maxSampleDepth || s.isExhausted() {
		return nil
	}
	m := s.merge(append([]*openapi3.SchemaRef{ref}, more...)...)
	s.visiting[ref] = true
	defer delete(s.visiting, ref)
	if v := m.example(); v != nil {
		return s.conform(v, m)
	}
	switch m.kind() {
	case "object":
		return s.generateObject(m, depth)
	case "array":
		return s.generateArray(m, depth)
	case "boolean":
		return ast.Literal("false")
	case "integer", "number":
		s.examples.Generated[string(m.number())] = true
		return m.number()
	}
	made := s.generateText(m)
	s.work += nodeBytes * len(made)
	s.examples.Generated[made] = true
	return ast.Text(made)
}

func (s *sampler) generateObject(m mergedSchema, depth int) ast.Value {
	required := map[string]bool{}
	for _, schema := range m.all {
		for name := range schema.Properties {
			required[name] = required[name] || m.tags[name].name != ""
		}
		for _, name := range schema.Required {
			required[name] = true
		}
	}
	fields := ast.Object{}
	for _, name := range slices.Sorted(maps.Keys(required)) {
		s.work += len(m.all) + len(name)
		if !required[name] && (depth >= s.optionalDepth || s.valuesLeft < 0) {
			continue
		}
		// A required name that no schema describes may be anything.
		refs := append(m.property(name), openapi3.NewSchema().NewRef())
		property := s.merge(refs...)
		if property.readOnly() {
			continue
		}
		v := s.generate(refs[0], depth+1, refs[1:]...)
		if tag := m.tags[name]; tag.mapped || tag.name != "" && property.example() == nil {
			v, s.examples.Enum[tag.name] = ast.Text(tag.name), true
		}
		if v != nil {
			s.markSecret(name, v, property)
			fields = append(fields, ast.Field{name, v})
		} else if required[name] {
			s.incomplete = true
		}
	}
	return fields
}

func (s *sampler) generateArray(m mergedSchema, depth int) ast.Value {
	least, most, tuple := uint64(0), uint64(maxSampleValues), openapi3.SchemaRefs{}
	for _, schema := range m.all {
		if least = max(least, schema.MinItems); schema.MaxItems != nil {
			most = min(most, *schema.MaxItems)
		}
		if len(tuple) == 0 {
			tuple = prefixItems(schema)
		}
	}
	items := ast.List{}
	for i := range int(min(max(least, uint64(len(tuple)), 1), most)) {
		ref := cmp.Or(m.items(), openapi3.NewSchema().NewRef())
		if i < len(tuple) {
			ref = tuple[i]
		}
		v := s.generate(ref, depth)
		if v == nil {
			break
		}
		items = append(items, v)
	}
	s.incomplete = s.incomplete || uint64(len(items)) < least
	return items
}

// conform takes what is read-only out of an example, and gives it the schema's types where YAML's quotes went astray.
func (s *sampler) conform(v ast.Value, m mergedSchema) ast.Value {
	s.work += nodeBytes
	switch v := v.(type) {
	case ast.Literal:
		if m.kind() == "string" && v != "null" && !m.allows("integer", "number", "boolean") {
			return ast.Text(v)
		}
	case ast.Text:
		s.work += nodeBytes * len(v)
		if m.isChoice() {
			s.examples.Enum[string(v)] = true
		}
		if m.kind() != "" && !m.allows("string") && json.Valid([]byte(v)) {
			return s.conform(ast.ParseJSON(string(v)), m)
		}
		if flag, ok := parseBool(string(v)); ok && m.allows("boolean") && !m.allows("string") {
			return flag
		}
		if m.allows("integer", "number") && !m.allows("string") {
			if number, ok := toJSONNumber(string(v)); ok {
				return number
			}
		}
	case ast.List:
		items, item := make(ast.List, len(v)), s.merge(m.items())
		for i := range v {
			items[i] = s.conform(v[i], item)
		}
		return items
	case ast.Object:
		fields := ast.Object{}
		for _, f := range v {
			s.work += len(m.all) + len(f.Name)
			if property := s.merge(m.property(f.Name)...); !property.readOnly() {
				s.markSecret(f.Name, f.Value, property)
				fields = append(fields, ast.Field{f.Name, s.conform(f.Value, property)})
			}
		}
		return fields
	}
	return v
}

// markSecret records v, or its items, if its schema calls it secret.
func (s *sampler) markSecret(name string, v ast.Value, m mergedSchema) {
	if !m.isSecret() && (m.items() == nil || !s.merge(m.items()).isSecret()) {
		return
	}
	for _, item := range ast.ToList(v) {
		if spelled := ast.ToString(item); m.format() == "password" || !secrets.IsHarmlessValue(spelled) {
			s.examples.Secret[httpmsg.Pair{name, spelled}] = true
		}
	}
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

func (s *sampler) generateText(m mergedSchema) string {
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
		return s.matchPattern(pattern, made)
	}
	return made
}

// matchPattern returns text that the pattern matches: the given one, if that does or if none is found.
func (s *sampler) matchPattern(pattern, made string) string {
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
