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
	// maxBundleBytes limits the size after expanding $refs. Each node counts as nodeBytes.
	maxBundleBytes = 64 << 20
	maxRefChain    = 32
	maxOperations  = 4000
	// schemaLink is an extension that refers to one of the bundle's schemas. It replaces $ref, which kin-openapi resolves
	// in time quadratic in the length of a chain.
	schemaLink = "x-link"
	// exactDigitsPrefix prefixes the extensions that hold numeric limits as text, since kin-openapi only keeps a float64.
	exactDigitsPrefix = "x-digits-"
)

// bundler copies the parts of a document that describe requests into one well-typed document, the bundle. Real
// documents have many misplaced fields, and the kin-openapi library refuses a whole document for a single such field,
// even in a response. The bundle has no $ref, so the library opens no file.
type bundler struct {
	draft    *importer.Draft
	resolver refResolver
	swagger  bool
	shapes   map[shape]map[string]shape
	// schemas are the targets of $refs. The bundle names each by its index.
	schemas          []fileValue
	schemaIndexes    map[refTarget]int
	size, operations int
	err              error
}

// fileValue is a value and the file that it is from, against which its $refs resolve.
type fileValue struct {
	file  string
	value ast.Value
}

// load returns the document as OpenAPI 3.
func load(d *importer.Draft, name string, data []byte, read func(string) ([]byte, error)) (doc *openapi3.T, err error) {
	b := bundler{draft: d, schemaIndexes: map[refTarget]int{}}
	b.resolver = refResolver{read: read, roots: map[string]ast.Value{}, members: map[refTarget]map[string]ast.Value{}}
	name = filepath.Clean(name)
	root, err := b.resolver.add(name, data)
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
	for i := 0; i < len(b.schemas); i++ { // extract appends to b.schemas
		schemas.Add(strconv.Itoa(i), b.extract(b.schemas[i], "schema"))
	}
	if b.swagger {
		doc.Add("swagger", ast.Text("2.0"))
		doc.Add("definitions", schemas)
		return doc
	}
	components, _ := ast.Lookup(doc, "components").(ast.Object)
	doc = slices.DeleteFunc(doc, func(f ast.Field) bool { return f.Name == "components" })
	components.Add("schemas", schemas)
	doc.Add("openapi", ast.Text("3.1.0"))
	doc.Add("components", components)
	return doc
}

// extract returns the part of a node that fits the shape (the type that OpenAPI expects there), or nil.
func (b *bundler) extract(n fileValue, s shape) ast.Value {
	b.addSize(nodeBytes)
	if b.err != nil {
		return nil
	}
	if s == "operation" {
		b.operations++
		if b.operations > maxOperations {
			b.err = fmt.Errorf("the document has more than the limit of %d operations; import a part of its paths",
				maxOperations)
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

// extractWord matches one of the shape's allowedWords, ignoring case and surrounding spaces.
func (b *bundler) extractWord(v ast.Value, s shape) ast.Value {
	raw, isText := v.(ast.Text)
	if !isText {
		return nil
	}
	b.addSize(len(raw))
	for _, word := range allowedWords[s] {
		if strings.EqualFold(word, strings.TrimSpace(string(raw))) {
			return ast.Text(word)
		}
	}
	b.draft.Notef("OpenAPI has no %s %.40q, only %s.", s, string(raw), strings.Join(allowedWords[s], ", "))
	return raw
}

func (b *bundler) addSize(bytes int) {
	b.size += bytes
	if b.size > maxBundleBytes && b.err == nil {
		b.err = fmt.Errorf("the document's $refs expand to more than the limit of %d MiB", maxBundleBytes>>20)
	}
}

func (b *bundler) extractList(n fileValue, s shape) ast.Value {
	// `required: true` on a property is a common mistake, and names no property.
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

// extractFields merges the fields of several objects. If a name repeats, the last one wins.
func (b *bundler) extractFields(nodes []fileValue, shapeOf func(name string) shape) ast.Value {
	var extracted ast.Object
	index := map[string]int{}
	for _, n := range nodes {
		fields, ok := n.value.(ast.Object)
		if ok && extracted == nil {
			extracted = ast.Object{}
		}
		for _, f := range fields {
			b.addSize(1 + len(f.Name))
			s := shapeOf(f.Name)
			if s == "" || f.Name == "$ref" && s != "schema" || s == "path" && strings.HasPrefix(f.Name, "x-") {
				continue
			}
			v := b.extract(fileValue{n.file, f.Value}, s)
			if i, repeated := index[f.Name]; v != nil && repeated {
				extracted[i].Value = v
				if s == "path" || s == "operation" {
					b.draft.Notef("The document has %q twice in one place; the last is imported.", f.Name)
				}
			} else if v != nil {
				index[f.Name] = len(extracted)
				extracted.Add(f.Name, v)
			}
		}
	}
	if extracted == nil {
		return nil
	}
	for _, f := range extracted {
		if s := shapeOf(f.Name); (s == numberShape || s == boundShape) && ast.IsJSONNumber(ast.ToString(f.Value)) {
			extracted.Add(exactDigitsPrefix+f.Name, ast.Text(ast.ToString(f.Value)))
		}
	}
	return extracted
}

// refChain returns the nodes along a chain of $refs, the last one first, or nil if the chain is broken.
func (b *bundler) refChain(n fileValue) (chain []fileValue) {
	for range maxRefChain {
		chain = slices.Insert(chain, 0, n)
		ref, ok := ast.Lookup(n.value, "$ref").(ast.Text)
		if !ok {
			return chain
		}
		at, target := b.follow(n.file, string(ref))
		if target == nil {
			return nil
		}
		n = fileValue{at.file, target}
	}
	b.draft.Notef("Left out the $ref %q, which leads in a circle.", ast.ToString(ast.Lookup(n.value, "$ref")))
	return nil
}

func (b *bundler) follow(file, ref string) (at refTarget, target ast.Value) {
	b.addSize(len(ref))
	if b.err == nil {
		at, target, b.err = b.resolver.follow(file, ref)
	}
	if target == nil {
		b.draft.Notef("Left out the $ref %q, which leads nowhere.", ref)
	}
	return at, target
}

// extractSchema never fails: an invalid schema becomes one that allows anything. A $ref becomes a schemaLink, and its
// last segment becomes the title.
func (b *bundler) extractSchema(n fileValue) ast.Value {
	shapeOf := func(name string) shape { return b.shapes["schema"][name] }
	schema, _ := b.extractFields([]fileValue{n}, shapeOf).(ast.Object)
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
		b.schemaIndexes[at] = len(b.schemas)
		b.schemas = append(b.schemas, fileValue{at.file, target})
	}
	schema.Add("title", ast.Text(path.Base(string(ref))))
	schema.Add(schemaLink, ast.Text(strconv.Itoa(b.schemaIndexes[at])))
	return schema
}

// downgradeKeyword fits a 3.1 keyword into kin-openapi's 3.0 schema, which keeps unknown keywords undecoded among its
// extensions. go.mod says why a later kin-openapi is not used.
func downgradeKeyword(f ast.Field) ast.Field {
	switch {
	case f.Name == "prefixItems":
		// the document's own "not" is never extracted
		return ast.Field{Name: "not", Value: ast.Object{{Name: "allOf", Value: f.Value}}}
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
