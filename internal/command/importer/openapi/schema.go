package openapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"math/big"
	"path"
	"regexp"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/simload/simload/internal/command/importer/ast"
)

// firstEncoded decodes the first field that holds JSON in a string, as the loader stores examples, or returns nil.
func firstEncoded(fields ...any) ast.Value {
	for _, f := range fields {
		if encoded, ok := f.(string); ok && json.Valid([]byte(encoded)) {
			return ast.ParseJSON(encoded)
		}
	}
	return nil
}

// mergedSchema is the schemas that one value must satisfy: its own, all of allOf, and one of each oneOf or anyOf.
type mergedSchema struct {
	schemas []*openapi3.Schema
	tags    map[string]variantTag // the required value of each discriminator property
}

// variantTag is a discriminator value: from the discriminator's mapping, or else the name of the variant's schema.
type variantTag struct {
	name   string
	mapped bool
}

const maxMerged = 200

func (g *generator) merge(refs ...*openapi3.SchemaRef) mergedSchema {
	m, seen := mergedSchema{tags: map[string]variantTag{}}, map[*openapi3.Schema]bool{}
	for queue := slices.Clone(refs); len(queue) > 0 && len(m.schemas) < maxMerged && !g.isOverLimit(); queue = queue[1:] {
		g.workDone += nodeBytes
		if queue[0] == nil || queue[0].Value == nil || seen[queue[0].Value] {
			continue
		}
		schema := queue[0].Value
		seen[schema] = true
		m.schemas = append(m.schemas, schema)
		queue = append(queue, schema.AllOf...)
		if link, ok := schema.Extensions[schemaLink].(string); ok {
			queue = append(queue, g.refTargets[link])
		}
		g.workDone += len(schema.Properties) + len(schema.Required)
		for _, choices := range []openapi3.SchemaRefs{schema.OneOf, schema.AnyOf} {
			i := slices.IndexFunc(choices, func(c *openapi3.SchemaRef) bool { return !c.Value.Type.Is("null") })
			if i < 0 {
				continue
			}
			queue = append(queue, choices[i])
			if schema.Discriminator != nil && choices[i].Value.Title != "" {
				m.tags[schema.Discriminator.PropertyName] = tagFor(schema.Discriminator, choices[i].Value.Title)
			}
		}
	}
	return m
}

func tagFor(d *openapi3.Discriminator, schemaName string) variantTag {
	for _, tag := range slices.Sorted(maps.Keys(d.Mapping)) {
		if path.Base(d.Mapping[tag].Ref) == schemaName {
			return variantTag{tag, true}
		}
	}
	return variantTag{name: schemaName}
}

// firstOf returns a field of the first schema that sets it.
func firstOf[T comparable](m mergedSchema, field func(*openapi3.Schema) T) (found T) {
	for _, schema := range m.schemas {
		found = cmp.Or(found, field(schema))
	}
	return found
}

// example returns the document's own const, example, default or first enum value, or nil.
func (m mergedSchema) example() ast.Value {
	var constants, examples, defaults, choices []any
	for _, s := range m.schemas {
		constants = append(constants, s.Extensions["const"])
		defaults = append(defaults, s.Default)
		choices = append(choices, s.Enum...)
		listed, _ := s.Extensions["examples"].([]any)
		examples = append(append(examples, s.Example, s.Extensions["x-example"]), listed...)
	}
	return firstEncoded(slices.Concat(constants, examples, defaults, choices)...)
}

// kind returns the stated or implied type, or "" if any is allowed.
func (m mergedSchema) kind() string {
	implied := ""
	for _, s := range m.schemas {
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

func (m mergedSchema) readOnly() bool {
	return firstOf(m, func(s *openapi3.Schema) bool { return s.ReadOnly })
}

func (m mergedSchema) requires(name string) bool {
	return firstOf(m, func(s *openapi3.Schema) bool { return slices.Contains(s.Required, name) })
}

func (m mergedSchema) items() *openapi3.SchemaRef {
	return firstOf(m, func(s *openapi3.Schema) *openapi3.SchemaRef { return s.Items })
}

// property returns all schemas that describe a property.
func (m mergedSchema) property(name string) (refs []*openapi3.SchemaRef) {
	for _, s := range m.schemas {
		if ref := s.Properties[name]; ref != nil {
			refs = append(refs, ref)
		}
	}
	return refs
}

func (m mergedSchema) allows(types ...string) bool {
	return firstOf(m, func(s *openapi3.Schema) bool { return slices.ContainsFunc(types, s.Type.Includes) })
}

func (m mergedSchema) format() string {
	return firstOf(m, func(s *openapi3.Schema) string { return s.Format })
}

func (m mergedSchema) extension(name string) string {
	return firstOf(m, func(s *openapi3.Schema) string {
		value, _ := s.Extensions[name].(string)
		return value
	})
}

func (m mergedSchema) encoding() string { return m.extension("contentEncoding") }

func (m mergedSchema) isFile() bool {
	hasMediaType := firstOf(m, func(s *openapi3.Schema) bool { return s.Extensions["contentMediaType"] != nil })
	return m.format() == "binary" || hasMediaType && m.encoding() == ""
}

func (m mergedSchema) isEnum() bool {
	return firstOf(m, func(s *openapi3.Schema) bool { return len(s.Enum) > 0 || s.Extensions["const"] != nil })
}

func (m mergedSchema) isSecret() bool {
	writeOnly := firstOf(m, func(s *openapi3.Schema) bool { return s.WriteOnly })
	return m.format() == "password" || writeOnly && !m.isEnum()
}

const maxDigits = 400 // keeps exact arithmetic on a number cheap

// smallExponent matches a number whose exponent has at most three digits, and captures the digits before it.
var smallExponent = regexp.MustCompile(`^-?([\d.]+)([eE][-+]?\d{1,3})?$`)

// exactField returns a numeric keyword, such as minimum, with every digit, or nil.
func exactField(s *openapi3.Schema, name string) *big.Rat {
	digits, _ := s.Extensions[exactDigitsPrefix+name].(string)
	if m := smallExponent.FindStringSubmatch(digits); m == nil || len(m[1]) > maxDigits {
		return nil
	}
	n, _ := new(big.Rat).SetString(digits)
	return n
}

// bound is a minimum or a maximum. A nil value means no limit.
type bound struct {
	value     *big.Rat
	exclusive bool
}

// tighter returns the stricter of two bounds. direction is 1 for lower bounds, and -1 for upper ones.
func (b bound) tighter(other bound, direction int) bound {
	if other.value == nil {
		return b
	}
	if b.value == nil {
		return other
	}
	if sign := other.value.Cmp(b.value); sign == direction || sign == 0 && other.exclusive {
		return other
	}
	return b
}

// nearestMultiple returns n such that n*step is the multiple nearest to the bound that the bound allows.
func (b bound) nearestMultiple(step *big.Rat, direction int) *big.Int {
	quotient := new(big.Rat).Quo(b.value, step)
	multiple := new(big.Int).Div(quotient.Num(), quotient.Denom()) // rounded down
	if quotient.IsInt() && b.exclusive || !quotient.IsInt() && direction > 0 {
		multiple.Add(multiple, big.NewInt(int64(direction)))
	}
	return multiple
}

// bounds accepts both forms of an exclusive bound: a number (OpenAPI 3.1) and a flag (3.0).
func (m mergedSchema) bounds() (low, high bound) {
	for _, s := range m.schemas {
		low = low.tighter(bound{exactField(s, "minimum"), s.ExclusiveMin}, 1)
		low = low.tighter(bound{exactField(s, "exclusiveMinimum"), true}, 1)
		high = high.tighter(bound{exactField(s, "maximum"), s.ExclusiveMax}, -1)
		high = high.tighter(bound{exactField(s, "exclusiveMaximum"), true}, -1)
	}
	return low, high
}

// number returns the allowed number nearest to 1, preferring an integer.
func (m mergedSchema) number() ast.Literal {
	one := big.NewRat(1, 1)
	step := firstOf(m, func(s *openapi3.Schema) *big.Rat { return exactField(s, "multipleOf") })
	if step == nil || step.Sign() <= 0 {
		step = one
	}
	low, high := m.bounds()
	multiple := low.tighter(bound{value: one}, 1).nearestMultiple(step, 1)
	if high.value != nil && high.nearestMultiple(step, -1).Cmp(multiple) < 0 {
		multiple = high.nearestMultiple(step, -1)
	}
	n := new(big.Rat).Mul(new(big.Rat).SetInt(multiple), step)
	if low.value != nil && low.nearestMultiple(step, 1).Cmp(multiple) > 0 { // no multiple lies between the bounds
		n.Quo(n.Add(low.value, high.value), big.NewRat(2, 1))
	}
	decimals, _ := n.FloatPrec()
	return ast.Literal(n.FloatString(decimals))
}
