package importer

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
)

const (
	// Optional properties go this many objects deep, or fewer if the sample would have over roomyValues.
	optionalDepth = 3
	roomyValues   = 200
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
	examples exampleFacts

	// The rest is of the sample in hand.
	room, optional int
	// open holds the properties and items that lead to the value in hand. To meet one again is to recurse.
	open map[*openapi3.SchemaRef]bool
	// cut says that something required was left out.
	cut bool
}

func (s *sampler) exhausted() bool { return s.work > maxSampleWork }

// sample returns the example, or with none a value made from the schema, and whether that has all it requires.
func (s *sampler) sample(schema *openapi3.SchemaRef, example value) (v value, whole bool) {
	for s.optional = optionalDepth; ; s.optional-- {
		s.open, s.cut, s.room = map[*openapi3.SchemaRef]bool{}, false, roomyValues
		if example != nil {
			return s.fit(example, s.merge(schema)), true
		}
		if s.optional == 0 {
			s.room = maxSampleValues
		}
		if v = s.make(schema, 0); v == nil {
			return object{}, false
		} else if s.room >= 0 || s.optional == 0 {
			return v, !s.cut
		}
	}
}

// make returns nil where a schema recurses, or the sample is full.
func (s *sampler) make(ref *openapi3.SchemaRef, depth int, more ...*openapi3.SchemaRef) value {
	if s.room--; s.room < 0 || s.open[ref] || len(s.open) > maxSampleDepth || s.exhausted() {
		return nil
	}
	m := s.merge(append([]*openapi3.SchemaRef{ref}, more...)...)
	s.open[ref] = true
	defer delete(s.open, ref)
	if v := m.given(); v != nil {
		return s.fit(v, m)
	}
	switch m.kind() {
	case "object":
		return s.object(m, depth)
	case "array":
		return s.array(m, depth)
	case "boolean":
		return literal("false")
	case "integer", "number":
		s.examples.madeUp[string(m.number())] = true
		return m.number()
	}
	made := s.text(m)
	s.work += nodeBytes * len(made)
	s.examples.madeUp[made] = true
	return text(made)
}

func (s *sampler) object(m merged, depth int) value {
	required := map[string]bool{}
	for _, schema := range m.all {
		for name := range schema.Properties {
			required[name] = required[name] || m.tags[name].name != ""
		}
		for _, name := range schema.Required {
			required[name] = true
		}
	}
	fields := object{}
	for _, name := range slices.Sorted(maps.Keys(required)) {
		s.work += len(m.all) + len(name)
		if !required[name] && (depth >= s.optional || s.room < 0) {
			continue
		}
		// A required name that no schema describes may be anything.
		refs := append(m.property(name), openapi3.NewSchema().NewRef())
		property := s.merge(refs...)
		if property.readOnly() {
			continue
		}
		v := s.make(refs[0], depth+1, refs[1:]...)
		if tag := m.tags[name]; tag.mapped || tag.name != "" && property.given() == nil {
			v, s.examples.choice[tag.name] = text(tag.name), true
		}
		if v != nil {
			s.markSecret(name, v, property)
			fields = append(fields, field{name, v})
		} else if required[name] {
			s.cut = true
		}
	}
	return fields
}

func (s *sampler) array(m merged, depth int) value {
	least, most, tuple := uint64(0), uint64(maxSampleValues), openapi3.SchemaRefs{}
	for _, schema := range m.all {
		if least = max(least, schema.MinItems); schema.MaxItems != nil {
			most = min(most, *schema.MaxItems)
		}
		if len(tuple) == 0 {
			tuple = prefixItems(schema)
		}
	}
	items := list{}
	for i := range int(min(max(least, uint64(len(tuple)), 1), most)) {
		ref := cmp.Or(m.items(), openapi3.NewSchema().NewRef())
		if i < len(tuple) {
			ref = tuple[i]
		}
		v := s.make(ref, depth)
		if v == nil {
			break
		}
		items = append(items, v)
	}
	s.cut = s.cut || uint64(len(items)) < least
	return items
}

// fit takes what is read-only out of an example, and gives it the schema's types where YAML's quotes went astray.
func (s *sampler) fit(v value, m merged) value {
	s.work += nodeBytes
	switch v := v.(type) {
	case literal:
		if m.kind() == "string" && v != "null" && !m.allows("integer", "number", "boolean") {
			return text(v)
		}
	case text:
		s.work += nodeBytes * len(v)
		if m.isChoice() {
			s.examples.choice[string(v)] = true
		}
		if m.kind() != "" && !m.allows("string") && json.Valid([]byte(v)) {
			return s.fit(fromJSON(string(v)), m)
		}
		if flag, ok := flagOf(string(v)); ok && m.allows("boolean") && !m.allows("string") {
			return flag
		}
		if m.allows("integer", "number") && !m.allows("string") {
			if number, ok := respelled(string(v)); ok {
				return number
			}
		}
	case list:
		items, item := make(list, len(v)), s.merge(m.items())
		for i := range v {
			items[i] = s.fit(v[i], item)
		}
		return items
	case object:
		fields := object{}
		for _, f := range v {
			s.work += len(m.all) + len(f.name)
			if property := s.merge(m.property(f.name)...); !property.readOnly() {
				s.markSecret(f.name, f.value, property)
				fields = append(fields, field{f.name, s.fit(f.value, property)})
			}
		}
		return fields
	}
	return v
}
