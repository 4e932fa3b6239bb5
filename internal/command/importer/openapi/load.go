package openapi

import (
	"encoding/json"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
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
	draft   *importer.Draft
	files   refResolver
	swagger bool
	shapes  map[shape]map[string]shape
	// schemas are those that $refs point to. Each is named by its index.
	schemas          []fileValue
	schemaIndexes    map[refTarget]int
	size, operations int
	err              error
}

type fileValue struct {
	file  string
	value ast.Value
}

// load returns the document as Import 3.
func load(d *importer.Draft, name string, data []byte, read func(string) ([]byte, error)) (doc *openapi3.T, err error) {
	b := bundler{draft: d, schemaIndexes: map[refTarget]int{}, files: refResolver{read: read, roots: map[string]ast.Value{}, members: map[refTarget]map[string]ast.Value{}}}
	name = filepath.Clean(name)
	root, err := b.files.add(name, data)
	if err != nil {
		return nil, err
	}
	switch version := ast.ToString(ast.Lookup(root, "openapi")) + ast.ToString(ast.Lookup(root, "swagger")); {
	case version == "":
		return nil, fmt.Errorf("%s is not an OpenAPI document: it has no field openapi or swagger", name)
	case version == "2" || version == "2.0":
		b.swagger = true
	case !strings.HasPrefix(version+".", "3.0.") && !strings.HasPrefix(version+".", "3.1.") && version != "3":
		return nil, fmt.Errorf("%s has the version %.20q; simload imports OpenAPI 2.0, 3.0 and 3.1", name, version)
	}
	b.shapes = objectShapes(b.swagger)
	bundle := b.bundle(fileValue{name, root})
	if b.err != nil {
		return nil, b.err
	}
	if encoded := []byte(ast.ToJSON(bundle)); b.swagger {
		doc, err = convertSwagger(d, encoded)
	} else {
		err = json.Unmarshal(encoded, &doc)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return doc, nil
}

func (b *bundler) bundle(root fileValue) ast.Object {
	doc, _ := b.extract(root, "document").(ast.Object)
	schemas := ast.Object{}
	for i := 0; i < len(b.schemas); i++ { // it grows meanwhile
		schemas = append(schemas, ast.Field{strconv.Itoa(i), b.extract(b.schemas[i], "schema")})
	}
	if b.swagger {
		return append(doc, ast.Field{"swagger", ast.Text("2.0")}, ast.Field{"definitions", schemas})
	}
	components, _ := ast.Lookup(doc, "components").(ast.Object)
	doc = slices.DeleteFunc(doc, func(f ast.Field) bool { return f.Name == "components" })
	return append(doc, ast.Field{"openapi", ast.Text("3.1.0")}, ast.Field{"components", append(components, ast.Field{"schemas", schemas})})
}

// extract returns the part of a node that has this shape, or nil.
func (b *bundler) extract(n fileValue, s shape) ast.Value {
	if b.addSize(nodeBytes); b.err != nil {
		return nil
	}
	if s == "operation" {
		if b.operations++; b.operations > maxOperations {
			b.err = fmt.Errorf("the document has more than the limit of %d operations; import a part of its paths", maxOperations)
		}
	}
	switch {
	case strings.HasPrefix(string(s), "[]"):
		return b.extractList(n, s[2:])
	case strings.HasPrefix(string(s), "{}"):
		return b.extractFields(b.refChain(n), func(string) shape { return s[2:] })
	case s == "schema":
		return b.extractSchema(n)
	case allowedWords[s] != nil:
		return b.extractWord(n.value, s)
	case b.shapes[s] != nil:
		return b.extractFields(b.refChain(n), func(name string) shape { return b.shapes[s][name] })
	}
	v := s.coerce(n.value)
	b.addSize(len(ast.ToString(v)))
	return v
}

// extractWord forgives a word's case, and spaces around it.
func (b *bundler) extractWord(v ast.Value, s shape) ast.Value {
	spelled, isText := v.(ast.Text)
	if !isText {
		return nil
	}
	b.addSize(len(spelled))
	for _, word := range allowedWords[s] {
		if strings.EqualFold(word, strings.TrimSpace(string(spelled))) {
			return ast.Text(word)
		}
	}
	b.draft.Notef("OpenAPI has no %s %.40q, only %s.", s, string(spelled), strings.Join(allowedWords[s], ", "))
	return spelled
}

func (b *bundler) addSize(bytes int) {
	if b.size += bytes; b.size > maxBundleBytes && b.err == nil {
		b.err = fmt.Errorf("the document's $refs expand to more than the limit of %d MiB", maxBundleBytes>>20)
	}
}

func (b *bundler) extractList(n fileValue, s shape) ast.Value {
	// `required: true` on a property is a common slip, and names no property.
	if _, ok := n.value.(ast.Literal); ok {
		return nil
	}
	items := ast.List{}
	for _, item := range ast.ToList(n.value) {
		if v := b.extract(fileValue{n.file, item}, s); v != nil {
			items = append(items, v)
		}
	}
	return items
}

// extractFields joins the fields of several objects. Of two with one name, the later stands.
func (b *bundler) extractFields(nodes []fileValue, shapeOf func(name string) shape) ast.Value {
	var taken ast.Object
	index := map[string]int{}
	for _, n := range nodes {
		fields, ok := n.value.(ast.Object)
		if ok && taken == nil {
			taken = ast.Object{}
		}
		for _, f := range fields {
			b.addSize(1 + len(f.Name))
			s := shapeOf(f.Name)
			if s == "" || f.Name == "$ref" && s != "schema" || s == "path" && strings.HasPrefix(f.Name, "x-") {
				continue
			}
			v := b.extract(fileValue{n.file, f.Value}, s)
			if i, repeated := index[f.Name]; v != nil && repeated {
				if taken[i].Value = v; s == "path" || s == "operation" {
					b.draft.Notef("The document has %q twice in one place; the last is imported.", f.Name)
				}
			} else if v != nil {
				index[f.Name], taken = len(taken), append(taken, ast.Field{f.Name, v})
			}
		}
	}
	if taken == nil {
		return nil
	}
	for _, f := range taken {
		if s := shapeOf(f.Name); (s == numberShape || s == boundShape) && ast.IsJSONNumber(ast.ToString(f.Value)) {
			taken = append(taken, ast.Field{exactDigits + f.Name, ast.Text(ast.ToString(f.Value))})
		}
	}
	return taken
}

// refChain returns the nodes along a chain of $refs, the last one first, or none if it leads nowhere.
func (b *bundler) refChain(n fileValue) (chain []fileValue) {
	for range maxRefChain {
		chain = slices.Insert(chain, 0, n)
		ref, ok := ast.Lookup(n.value, "$ref").(ast.Text)
		if !ok {
			return chain
		}
		at, target := b.follow(n.file, string(ref))
		if n = (fileValue{at.file, target}); target == nil {
			return nil
		}
	}
	b.draft.Notef("Left out the $ref %q, which leads in a circle.", ast.ToString(ast.Lookup(n.value, "$ref")))
	return nil
}

func (b *bundler) follow(file, ref string) (at refTarget, target ast.Value) {
	if b.addSize(len(ref)); b.err == nil {
		at, target, b.err = b.files.follow(file, ref)
	}
	if target == nil {
		b.draft.Notef("Left out the $ref %q, which leads nowhere.", ref)
	}
	return at, target
}

// extractSchema never fails: what is not a schema allows anything. A $ref becomes
// a schemaLink, and the name at its end becomes the title.
func (b *bundler) extractSchema(n fileValue) ast.Value {
	schema, _ := b.extractFields([]fileValue{n}, func(name string) shape { return b.shapes["schema"][name] }).(ast.Object)
	for i, f := range schema {
		schema[i] = downgradeKeyword(f)
	}
	ref, ok := ast.Lookup(n.value, "$ref").(ast.Text)
	if !ok {
		return schema
	}
	at, target := b.follow(n.file, string(ref))
	if target == nil {
		return schema
	}
	if _, known := b.schemaIndexes[at]; !known {
		b.schemaIndexes[at], b.schemas = len(b.schemas), append(b.schemas, fileValue{at.file, target})
	}
	return append(schema, ast.Field{"title", ast.Text(path.Base(string(ref)))}, ast.Field{schemaLink, ast.Text(strconv.Itoa(b.schemaIndexes[at]))})
}

// downgradeKeyword fits a keyword of 3.1 into kin-openapi's schema of 3.0, which keeps those that it
// does not know among its extensions, undecoded. See go.mod for why it is not a later one.
func downgradeKeyword(f ast.Field) ast.Field {
	switch {
	case f.Name == "prefixItems":
		return ast.Field{"not", ast.Object{{"allOf", f.Value}}} // a document's own "not" is never taken
	case f.Name == "collectionFormat", strings.HasPrefix(f.Name, "exclusive") && ast.IsJSONNumber(ast.ToString(f.Value)):
		f.Name = "x-" + f.Name
	}
	return f
}

func prefixItems(s *openapi3.Schema) openapi3.SchemaRefs {
	if s.Not == nil {
		return nil
	}
	return s.Not.Value.AllOf
}
