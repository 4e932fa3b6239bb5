package importer

import (
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

const (
	// maxBundleBytes bounds what $refs expand to, with nodeBytes counted for each node.
	maxBundleBytes = 64 << 20
	maxRefChain    = 32
	maxOperations  = 4000
	// schemaLink is an extension that names one of the bundle's schemas. It stands for a $ref,
	// which kin-openapi would resolve in a time that grows with the square of a chain's length.
	schemaLink = "x-link"
	// exactDigits starts the name of an extension that holds a bound as text. kin-openapi keeps only a float64 of it.
	exactDigits = "x-digits-"
)

// bundler gathers what requests are made from into one well-typed document.
// kin-openapi refuses a whole document for one misplaced field, even in a
// response, and real ones have many. It is handed no $ref, so it opens nothing.
type bundler struct {
	draft   *draft
	files   specFiles
	swagger bool
	shapes  map[shape]map[string]shape
	// schemas are those that $refs point to. Each is named by its index.
	schemas          []specNode
	numbers          map[specPlace]int
	size, operations int
	err              error
}

type specNode struct {
	file  string
	value value
}

// loadSpec returns the document as OpenAPI 3.
func loadSpec(d *draft, name string, data []byte, read func(string) ([]byte, error)) (doc *openapi3.T, err error) {
	b := bundler{draft: d, numbers: map[specPlace]int{}, files: specFiles{read: read, roots: map[string]value{}, members: map[specPlace]map[string]value{}}}
	name = filepath.Clean(name)
	root, err := b.files.add(name, data)
	if err != nil {
		return nil, err
	}
	switch version := spelling(fieldOf(root, "openapi")) + spelling(fieldOf(root, "swagger")); {
	case version == "":
		return nil, fmt.Errorf("%s is not an OpenAPI document: it has no field openapi or swagger", name)
	case version == "2" || version == "2.0":
		b.swagger = true
	case !strings.HasPrefix(version+".", "3.0.") && !strings.HasPrefix(version+".", "3.1.") && version != "3":
		return nil, fmt.Errorf("%s has the version %.20q; simload imports OpenAPI 2.0, 3.0 and 3.1", name, version)
	}
	b.shapes = specShapes(b.swagger)
	bundle := b.bundle(specNode{name, root})
	if b.err != nil {
		return nil, b.err
	}
	if encoded := []byte(jsonOf(bundle)); b.swagger {
		doc, err = convertSwagger(d, encoded)
	} else {
		err = json.Unmarshal(encoded, &doc)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return doc, nil
}

func (b *bundler) bundle(root specNode) object {
	doc, _ := b.take(root, "document").(object)
	schemas := object{}
	for i := 0; i < len(b.schemas); i++ { // it grows meanwhile
		schemas = append(schemas, field{strconv.Itoa(i), b.take(b.schemas[i], "schema")})
	}
	if b.swagger {
		return append(doc, field{"swagger", text("2.0")}, field{"definitions", schemas})
	}
	components, _ := fieldOf(doc, "components").(object)
	doc = slices.DeleteFunc(doc, func(f field) bool { return f.name == "components" })
	return append(doc, field{"openapi", text("3.1.0")}, field{"components", append(components, field{"schemas", schemas})})
}

// take returns the part of a node that has this shape, or nil.
func (b *bundler) take(n specNode, s shape) value {
	if b.spend(nodeBytes); b.err != nil {
		return nil
	}
	if s == "operation" {
		if b.operations++; b.operations > maxOperations {
			b.err = fmt.Errorf("the document has more than the limit of %d operations; import a part of its paths", maxOperations)
		}
	}
	switch {
	case strings.HasPrefix(string(s), "[]"):
		return b.takeList(n, s[2:])
	case strings.HasPrefix(string(s), "{}"):
		return b.takeFields(b.inline(n), func(string) shape { return s[2:] })
	case s == "schema":
		return b.takeSchema(n)
	case specWords[s] != nil:
		return b.takeWord(n.value, s)
	case b.shapes[s] != nil:
		return b.takeFields(b.inline(n), func(name string) shape { return b.shapes[s][name] })
	}
	v := s.scalar(n.value)
	b.spend(len(spelling(v)))
	return v
}

// takeWord forgives a word's case, and spaces around it.
func (b *bundler) takeWord(v value, s shape) value {
	spelled, isText := v.(text)
	if !isText {
		return nil
	}
	b.spend(len(spelled))
	for _, word := range specWords[s] {
		if strings.EqualFold(word, strings.TrimSpace(string(spelled))) {
			return text(word)
		}
	}
	b.draft.note("OpenAPI has no %s %.40q, only %s.", s, string(spelled), strings.Join(specWords[s], ", "))
	return spelled
}

func (b *bundler) spend(bytes int) {
	if b.size += bytes; b.size > maxBundleBytes && b.err == nil {
		b.err = fmt.Errorf("the document's $refs expand to more than the limit of %d MiB", maxBundleBytes>>20)
	}
}

func (b *bundler) takeList(n specNode, s shape) value {
	// `required: true` on a property is a common slip, and names no property.
	if _, ok := n.value.(literal); ok {
		return nil
	}
	items := list{}
	for _, item := range asList(n.value) {
		if v := b.take(specNode{n.file, item}, s); v != nil {
			items = append(items, v)
		}
	}
	return items
}

// takeFields joins the fields of several objects. Of two with one name, the later stands.
func (b *bundler) takeFields(nodes []specNode, shapeOf func(name string) shape) value {
	var taken object
	index := map[string]int{}
	for _, n := range nodes {
		fields, ok := n.value.(object)
		if ok && taken == nil {
			taken = object{}
		}
		for _, f := range fields {
			b.spend(1 + len(f.name))
			s := shapeOf(f.name)
			if s == "" || f.name == "$ref" && s != "schema" || s == "path" && strings.HasPrefix(f.name, "x-") {
				continue
			}
			v := b.take(specNode{n.file, f.value}, s)
			if i, repeated := index[f.name]; v != nil && repeated {
				if taken[i].value = v; s == "path" || s == "operation" {
					b.draft.note("The document has %q twice in one place; the last is imported.", f.name)
				}
			} else if v != nil {
				index[f.name], taken = len(taken), append(taken, field{f.name, v})
			}
		}
	}
	if taken == nil {
		return nil
	}
	for _, f := range taken {
		if s := shapeOf(f.name); (s == aNumber || s == aBound) && isJSONNumber(spelling(f.value)) {
			taken = append(taken, field{exactDigits + f.name, text(spelling(f.value))})
		}
	}
	return taken
}

// inline returns the nodes along a chain of $refs, the last one first, or none if it leads nowhere.
func (b *bundler) inline(n specNode) (chain []specNode) {
	for range maxRefChain {
		chain = slices.Insert(chain, 0, n)
		ref, ok := fieldOf(n.value, "$ref").(text)
		if !ok {
			return chain
		}
		at, target := b.follow(n.file, string(ref))
		if n = (specNode{at.file, target}); target == nil {
			return nil
		}
	}
	b.draft.note("Left out the $ref %q, which leads in a circle.", spelling(fieldOf(n.value, "$ref")))
	return nil
}

func (b *bundler) follow(file, ref string) (at specPlace, target value) {
	if b.spend(len(ref)); b.err == nil {
		at, target, b.err = b.files.follow(file, ref)
	}
	if target == nil {
		b.draft.note("Left out the $ref %q, which leads nowhere.", ref)
	}
	return at, target
}

// takeSchema never fails: what is not a schema allows anything. A $ref becomes
// a schemaLink, and the name at its end becomes the title.
func (b *bundler) takeSchema(n specNode) value {
	schema, _ := b.takeFields([]specNode{n}, func(name string) shape { return b.shapes["schema"][name] }).(object)
	for i, f := range schema {
		schema[i] = lowered(f)
	}
	ref, ok := fieldOf(n.value, "$ref").(text)
	if !ok {
		return schema
	}
	at, target := b.follow(n.file, string(ref))
	if target == nil {
		return schema
	}
	if _, known := b.numbers[at]; !known {
		b.numbers[at], b.schemas = len(b.schemas), append(b.schemas, specNode{at.file, target})
	}
	return append(schema, field{"title", text(path.Base(string(ref)))}, field{schemaLink, text(strconv.Itoa(b.numbers[at]))})
}

// lowered fits a keyword of 3.1 into kin-openapi's schema of 3.0, which keeps those that it
// does not know among its extensions, undecoded. See go.mod for why it is not a later one.
func lowered(f field) field {
	switch {
	case f.name == "prefixItems":
		return field{"not", object{{"allOf", f.value}}} // a document's own "not" is never taken
	case f.name == "collectionFormat", strings.HasPrefix(f.name, "exclusive") && isJSONNumber(spelling(f.value)):
		f.name = "x-" + f.name
	}
	return f
}

func prefixItems(s *openapi3.Schema) openapi3.SchemaRefs {
	if s.Not == nil {
		return nil
	}
	return s.Not.Value.AllOf
}
