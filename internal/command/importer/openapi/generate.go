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
	"github.com/simload/simload/internal/command/importer/secrets"
)

const (
	// Optional properties are generated this many objects deep, or fewer if that would exceed maxOptionalValues.
	maxOptionalDepth  = 3
	maxOptionalValues = 200
	// These limits apply to required properties too.
	maxExampleDepth  = 12
	maxExampleValues = 2000
	// maxWork limits a whole import. Visiting a schema costs nodeBytes, and text costs its length.
	maxWork = 128 << 20
)

// generator generates example values from schemas.
type generator struct {
	refTargets openapi3.Schemas // the schemas that $refs point to
	workDone   int              // counted against maxWork
	patterns   map[[2]string]string
	examples   convert.Examples

	// The remaining fields describe the value being generated.
	valuesLeft, optionalDepth int
	// visiting holds the schemas that enclose the current value, to detect recursion.
	visiting   map[*openapi3.SchemaRef]bool
	incomplete bool // a required value was left out
}

func (g *generator) isOverLimit() bool { return g.workDone > maxWork }

// exampleValue returns the example or, if that is nil, a generated value, and whether all required parts are present.
func (g *generator) exampleValue(schema *openapi3.SchemaRef, example ast.Value) (v ast.Value, complete bool) {
	for g.optionalDepth = maxOptionalDepth; ; g.optionalDepth-- {
		g.visiting, g.incomplete, g.valuesLeft = map[*openapi3.SchemaRef]bool{}, false, maxOptionalValues
		if example != nil {
			return g.conform(example, g.merge(schema)), true
		}
		if g.optionalDepth == 0 {
			g.valuesLeft = maxExampleValues
		}
		v = g.generate(schema, 0)
		if v == nil {
			return ast.Object{}, false
		} else if g.valuesLeft >= 0 || g.optionalDepth == 0 {
			return v, !g.incomplete
		}
	}
}

// generate returns nil if the schema is recursive, or the value has reached a limit.
func (g *generator) generate(ref *openapi3.SchemaRef, depth int, more ...*openapi3.SchemaRef) ast.Value {
	g.valuesLeft--
	if g.valuesLeft < 0 || g.visiting[ref] || len(g.visiting) > maxExampleDepth || g.isOverLimit() {
		return nil
	}
	m := g.merge(append([]*openapi3.SchemaRef{ref}, more...)...)
	g.visiting[ref] = true
	defer delete(g.visiting, ref)
	if v := m.example(); v != nil {
		return g.conform(v, m)
	}
	switch m.kind() {
	case "object":
		return g.generateObject(m, depth)
	case "array":
		return g.generateArray(m, depth)
	case "boolean":
		return ast.False
	case "integer", "number":
		g.examples.Generated[string(m.number())] = true
		return m.number()
	}
	generated := g.generateText(m)
	g.workDone += nodeBytes * len(generated)
	g.examples.Generated[generated] = true
	return ast.Text(generated)
}

func (g *generator) generateObject(m mergedSchema, depth int) ast.Value {
	required := map[string]bool{}
	for _, schema := range m.schemas {
		for name := range schema.Properties {
			required[name] = required[name] || m.tags[name].name != ""
		}
		for _, name := range schema.Required {
			required[name] = true
		}
	}
	fields := ast.Object{}
	for _, name := range slices.Sorted(maps.Keys(required)) {
		g.workDone += len(m.schemas) + len(name)
		if !required[name] && (depth >= g.optionalDepth || g.valuesLeft < 0) {
			continue
		}
		// A required name that no schema describes may be anything.
		refs := append(m.property(name), openapi3.NewSchema().NewRef())
		property := g.merge(refs...)
		if property.readOnly() {
			continue
		}
		v := g.generate(refs[0], depth+1, refs[1:]...)
		if tag := m.tags[name]; tag.mapped || tag.name != "" && property.example() == nil {
			v = ast.Text(tag.name)
			g.examples.Enum[tag.name] = true
		}
		if v != nil {
			g.markSecret(name, v, property)
			fields.Add(name, v)
		} else if required[name] {
			g.incomplete = true
		}
	}
	return fields
}

func (g *generator) generateArray(m mergedSchema, depth int) ast.Value {
	lower, upper, tuple := uint64(0), uint64(maxExampleValues), openapi3.SchemaRefs{}
	for _, schema := range m.schemas {
		lower = max(lower, schema.MinItems)
		if schema.MaxItems != nil {
			upper = min(upper, *schema.MaxItems)
		}
		if len(tuple) == 0 {
			tuple = prefixItems(schema)
		}
	}
	items := ast.List{}
	for i := range int(min(max(lower, uint64(len(tuple)), 1), upper)) {
		ref := cmp.Or(m.items(), openapi3.NewSchema().NewRef())
		if i < len(tuple) {
			ref = tuple[i]
		}
		v := g.generate(ref, depth)
		if v == nil {
			break
		}
		items = append(items, v)
	}
	g.incomplete = g.incomplete || uint64(len(items)) < lower
	return items
}

// conform removes read-only fields from an example, and fixes types that are wrong because of YAML quoting.
func (g *generator) conform(v ast.Value, m mergedSchema) ast.Value {
	g.workDone += nodeBytes
	switch v := v.(type) {
	case ast.Literal:
		if m.kind() == "string" && v != "null" && !m.allows("integer", "number", "boolean") {
			return ast.Text(v)
		}
	case ast.Text:
		g.workDone += nodeBytes * len(v)
		if m.isEnum() {
			g.examples.Enum[string(v)] = true
		}
		if m.kind() != "" && !m.allows("string") && json.Valid([]byte(v)) {
			return g.conform(ast.ParseJSON(string(v)), m)
		}
		if flag, ok := yamlBools[strings.ToLower(string(v))]; ok && m.allows("boolean") && !m.allows("string") {
			return flag
		}
		if m.allows("integer", "number") && !m.allows("string") {
			if number, ok := toJSONNumber(string(v)); ok {
				return number
			}
		}
	case ast.List:
		items, item := make(ast.List, len(v)), g.merge(m.items())
		for i := range v {
			items[i] = g.conform(v[i], item)
		}
		return items
	case ast.Object:
		fields := ast.Object{}
		for _, f := range v {
			g.workDone += len(m.schemas) + len(f.Name)
			if property := g.merge(m.property(f.Name)...); !property.readOnly() {
				g.markSecret(f.Name, f.Value, property)
				fields.Add(f.Name, g.conform(f.Value, property))
			}
		}
		return fields
	}
	return v
}

// markSecret marks v, or its items, as secret if the schema says so.
func (g *generator) markSecret(name string, v ast.Value, m mergedSchema) {
	if !m.isSecret() && (m.items() == nil || !g.merge(m.items()).isSecret()) {
		return
	}
	for _, item := range ast.ToList(v) {
		if raw := ast.ToString(item); m.format() == "password" || !secrets.IsHarmlessValue(raw) {
			g.examples.MarkSecret(name, raw)
		}
	}
}

// formatExamples use only the names and addresses that are reserved for examples.
var formatExamples = map[string]string{
	"date": "2026-01-31", "date-time": "2026-01-31T12:00:00Z", "time": "12:00:00Z", "duration": "PT1H",
	"uuid": "00000000-0000-4000-8000-000000000001", "uuid4": "00000000-0000-4000-8000-000000000001",
	"email": "user@example.com", "idn-email": "user@example.com", "uri-reference": "/example",
	"uri": "https://example.com/", "url": "https://example.com/", "iri": "https://example.com/",
	"hostname": "example.com", "ipv4": "192.0.2.1", "ipv6": "2001:db8::1", "date-span": "01:00:00",
	"byte": "ZXhhbXBsZQ==", "base64": "ZXhhbXBsZQ==", "int32": "1", "int64": "1", "uint64": "1", "decimal": "1",
}

const (
	maxExampleText   = 4096
	maxPatternLength = 200
	maxPatterns      = 1000
)

func (g *generator) generateText(m mergedSchema) string {
	lower, upper := uint64(0), uint64(maxExampleText)
	for _, schema := range m.schemas {
		lower = max(lower, schema.MinLength)
		if schema.MaxLength != nil {
			upper = min(upper, *schema.MaxLength)
		}
	}
	generated, known := formatExamples[cmp.Or(m.format(), m.encoding())]
	if !known {
		generated = "example"
		length := min(max(lower, uint64(len(generated))), upper)
		generated = strings.Repeat(generated, int(length)/len(generated)+1)[:length]
	}
	pattern := firstOf(m, func(s *openapi3.Schema) string { return s.Pattern })
	if pattern != "" && len(pattern) <= maxPatternLength {
		return g.matchPattern(pattern, generated)
	}
	return generated
}

// matchPattern returns text that matches the pattern. It returns generated if that matches, or if nothing does.
func (g *generator) matchPattern(pattern, generated string) string {
	key := [2]string{pattern, generated}
	if _, tried := g.patterns[key]; !tried && len(g.patterns) < maxPatterns {
		g.patterns[key] = generated
		if re, err := regexp.Compile(pattern); err == nil && !re.MatchString(generated) {
			if random := gofakeit.New(1).Regex(pattern); re.MatchString(random) {
				g.patterns[key] = random
			}
		}
	}
	return cmp.Or(g.patterns[key], generated)
}
