package openapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/command/importer/ast"
)

// shape is the expected type of a part of an OpenAPI document: a constant below, a key of objectShapes, "[]" and a
// shape for a list, or "{}" and a shape for a map.
type shape string

const (
	textShape   shape = "text"
	boolShape   shape = "flag"
	numberShape shape = "number"
	countShape  shape = "count"
	// boundShape is a boolean up to OpenAPI 3.0, and a number from 3.1.
	boundShape shape = "bound"
	// exampleShape is any value. It passes through kin-openapi as a JSON string, to keep its order and digits.
	exampleShape shape = "value"
	// examplesShape is a list of examples, of which only the first is kept.
	examplesShape shape = "choice"
	// These hold one of their allowedWords.
	locationShape         shape = "parameter location"
	typeShape             shape = "type"
	styleShape            shape = "style"
	collectionFormatShape shape = "collection format"
)

var allowedWords = map[shape][]string{
	locationShape:         {"query", "header", "path", "cookie", "body", "formData"},
	typeShape:             {"string", "number", "integer", "boolean", "array", "object", "null", "file"},
	styleShape:            {"simple", "form", "label", "matrix", "spaceDelimited", "pipeDelimited", "deepObject"},
	collectionFormatShape: {"csv", "ssv", "tsv", "pipes", "multi"},
}

// yamlBools holds YAML 1.1's spellings of true and false, in lower case.
var yamlBools = map[string]ast.Literal{
	"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false",
}

// objectShapes lists the fields that describe requests, for each kind of object in OpenAPI 3 or 2.0.
func objectShapes(swagger bool) map[shape]map[string]shape {
	limits := map[string]shape{
		"type": "[]type", "format": textShape, "pattern": textShape, "items": "schema",
		"enum": examplesShape, "default": exampleShape, "x-example": exampleShape, "multipleOf": numberShape,
		"minimum": numberShape, "maximum": numberShape, "exclusiveMinimum": boolShape, "exclusiveMaximum": boolShape,
		"minLength": countShape, "maxLength": countShape, "minItems": countShape, "maxItems": countShape,
	}
	shapes := map[shape]map[string]shape{
		"document": {"info": "info", "paths": "{}path", "security": "[]{}[]text"},
		"info":     {"title": textShape},
		"path":     {"parameters": "[]parameter"},
		"operation": {
			"operationId": textShape, "summary": textShape, "deprecated": boolShape, "parameters": "[]parameter",
			"security": "[]{}[]text",
		},
		"parameter": {"name": textShape, "in": locationShape, "required": boolShape, "schema": "schema"},
		"schema": {
			"example": exampleShape, "readOnly": boolShape, "writeOnly": boolShape, "properties": "{}schema",
			"required": "[]text", "allOf": "[]schema",
		},
		"scheme": {"type": textShape, "in": locationShape, "name": textShape},
	}
	maps.Copy(shapes["schema"], limits)
	for _, method := range methods {
		shapes["path"][strings.ToLower(method)] = "operation"
		shapes["path"][method] = "operation" // a common mistake, which encoding/json accepts
	}
	additions := openAPI3Shapes()
	if swagger {
		maps.Copy(shapes["parameter"], limits)
		additions = map[shape]map[string]shape{
			"document": {
				"host": textShape, "basePath": textShape, "schemes": "[]text", "consumes": "[]text",
				"securityDefinitions": "{}scheme",
			},
			"operation": {"consumes": "[]text"},
			"parameter": {"collectionFormat": collectionFormatShape, "example": exampleShape},
			"schema":    {"collectionFormat": collectionFormatShape},
		}
	}
	for name, fields := range additions {
		maps.Copy(fields, shapes[name])
		shapes[name] = fields
	}
	shapes["schema"]["exclusiveMinimum"], shapes["schema"]["exclusiveMaximum"] = boundShape, boundShape
	return shapes
}

func openAPI3Shapes() map[shape]map[string]shape {
	return map[shape]map[string]shape{
		"document":   {"servers": "[]server", "components": "components"},
		"components": {"securitySchemes": "{}scheme"},
		"scheme":     {"scheme": textShape},
		"server":     {"url": textShape, "variables": "{}variable"},
		"variable":   {"default": textShape},
		"path":       {"servers": "[]server"},
		"operation":  {"servers": "[]server", "requestBody": "body"},
		"parameter": {
			"style": styleShape, "explode": boolShape, "example": exampleShape, "examples": "{}example", "content": "{}media",
		},
		"body":     {"required": boolShape, "content": "{}media"},
		"media":    {"schema": "schema", "example": exampleShape, "examples": "{}example", "encoding": "{}encoding"},
		"encoding": {"contentType": textShape, "style": styleShape, "explode": boolShape},
		"example":  {"value": exampleShape},
		"schema": {
			"const": exampleShape, "examples": examplesShape, "discriminator": "discriminator",
			"oneOf": "[]schema", "anyOf": "[]schema", "prefixItems": "[]schema",
			"contentMediaType": textShape, "contentEncoding": textShape,
		},
		"discriminator": {"propertyName": textShape, "mapping": "{}text"},
	}
}

// coerce converts v to a scalar shape, or returns nil. It accepts a quoted number, and a bare number as text.
func (s shape) coerce(v ast.Value) ast.Value {
	if v == ast.Null {
		return nil
	}
	switch s {
	case exampleShape:
		return ast.Text(ast.ToJSON(v))
	case examplesShape:
		items, _ := v.(ast.List)
		for _, item := range items {
			if chosen := exampleShape.coerce(item); chosen != nil {
				return ast.List{chosen}
			}
		}
		return nil
	}
	switch v.(type) {
	case ast.Text, ast.Literal:
		return s.parse(ast.ToString(v))
	}
	return nil
}

func (s shape) parse(raw string) ast.Value {
	_, notNumber := strconv.ParseFloat(raw, 64)
	_, notCount := strconv.ParseUint(raw, 10, 63)
	number := notNumber == nil && ast.IsJSONNumber(raw)
	flag, isFlag := yamlBools[strings.ToLower(raw)]
	switch {
	case s == textShape:
		return ast.Text(raw)
	case (s == boolShape || s == boundShape) && isFlag:
		return flag
	case (s == numberShape || s == boundShape) && number, s == countShape && number && notCount == nil:
		return ast.Literal(raw)
	}
	return nil
}

// convertSwagger converts OpenAPI 2.0 (Swagger) to 3, after fixing common mistakes that the conversion would refuse.
func convertSwagger(d *importer.Draft, bundle []byte) (*openapi3.T, error) {
	var v2 openapi2.T
	if err := json.Unmarshal(bundle, &v2); err != nil {
		return nil, err
	}
	// The conversion refuses a URL as the host, and drops a base path that has no host.
	server := strings.TrimRight(v2.Host, "/") + path.Join("/", v2.BasePath)
	if v2.Host != "" && !strings.Contains(v2.Host, "://") {
		server = append(v2.Schemes, "https")[0] + "://" + server
	}
	v2.Host = ""
	for _, scheme := range v2.SecurityDefinitions {
		scheme.Flow = "implicit" // any flow ends in a token
	}
	for _, name := range slices.Sorted(maps.Keys(v2.Paths)) {
		item := v2.Paths[name]
		for _, method := range methods {
			if op := item.Operations()[method]; op != nil {
				op.Parameters = dedupeParameters(d, method+" "+name, slices.Concat(op.Parameters, item.Parameters))
			}
		}
		item.Parameters = nil
	}
	doc, err := openapi2conv.ToV3(&v2)
	if err != nil {
		return nil, err
	}
	doc.Servers = openapi3.Servers{{URL: server}}
	doc.Extensions = map[string]any{fromSwagger: true}
	copyExtensionsToSchemas(doc)
	return doc, nil
}

// copyExtensionsToSchemas gives each parameter's schema the parameter's extensions, since in 2.0 they are one object.
func copyExtensionsToSchemas(doc *openapi3.T) {
	for _, item := range doc.Paths.Map() {
		for _, op := range item.Operations() {
			for _, p := range op.Parameters {
				p.Value.Schema.Value.Extensions = p.Value.Extensions
			}
		}
	}
}

// dedupeParameters keeps the first parameter of each name, and only one body: the first body parameter, or a form.
func dedupeParameters(d *importer.Draft, operation string, declared openapi2.Parameters) (kept openapi2.Parameters) {
	seen, body := map[string]bool{}, ""
	for _, p := range declared {
		key := parameterKey(p.In, p.Name)
		switch inBody := p.In == "body" || p.In == "formData"; {
		case seen[key]:
			continue
		case inBody && (body == "body" || body != "" && p.In != body):
			d.Notef("%s has more than one body; left out %q.", operation, p.Name)
			continue
		case inBody:
			body = p.In
		}
		moveToExtensions(p)
		seen[key] = true
		kept = append(kept, p)
	}
	return kept
}

const (
	// collectionFormat is the extension that holds 2.0's field of that name.
	collectionFormat = "x-collectionFormat"
	// fromSwagger is the extension that marks a converted document.
	fromSwagger = "x-swagger"
)

// moveToExtensions saves what the conversion would drop. OpenAPI 2.0 documents give examples as example or x-example.
func moveToExtensions(p *openapi2.Parameter) {
	extensions := map[string]any{}
	maps.Copy(extensions, p.Extensions)
	extensions[collectionFormat] = cmp.Or(p.CollectionFormat, "csv")
	extensions["x-example"] = cmp.Or(p.Extensions["example"], p.Extensions["x-example"])
	p.Extensions = extensions
}
