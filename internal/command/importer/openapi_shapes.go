package importer

import (
	"maps"
	"strconv"
	"strings"
)

// shape is what a part of an OpenAPI document holds: one of those below, an
// object of specShapes, or after "[]" a list and after "{}" a map of a shape.
type shape string

const (
	aText   shape = "text"
	aFlag   shape = "flag"
	aNumber shape = "number"
	aCount  shape = "count"
	// aBound is a flag up to OpenAPI 3.0, and then a number.
	aBound shape = "bound"
	// aValue is an example. It passes through kin-openapi as a string of JSON, or it would lose its order and its digits.
	aValue shape = "value"
	// aChoice is a list of examples, of which only the first is kept.
	aChoice shape = "choice"
	// These hold one of their specWords.
	aPlace  shape = "parameter location"
	aType   shape = "type"
	aStyle  shape = "style"
	aFormat shape = "collection format"
)

var specWords = map[shape][]string{
	aPlace:  {"query", "header", "path", "cookie", "body", "formData"},
	aType:   {"string", "number", "integer", "boolean", "array", "object", "null", "file"},
	aStyle:  {"simple", "form", "label", "matrix", "spaceDelimited", "pipeDelimited", "deepObject"},
	aFormat: {"csv", "ssv", "tsv", "pipes", "multi"},
}

// yamlFlags are the ways in which YAML 1.1 spells true and false, in lower case.
var yamlFlags = map[string]literal{"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}

func flagOf(spelled string) (literal, bool) {
	flag, ok := yamlFlags[strings.ToLower(spelled)]
	return flag, ok
}

// specShapes lists the fields that requests are made from, in OpenAPI 3 or in 2.0.
func specShapes(swagger bool) map[shape]map[string]shape {
	limits := map[string]shape{
		"type": "[]type", "format": aText, "pattern": aText, "enum": aChoice, "default": aValue, "x-example": aValue, "items": "schema",
		"minimum": aNumber, "maximum": aNumber, "exclusiveMinimum": aFlag, "exclusiveMaximum": aFlag, "multipleOf": aNumber,
		"minLength": aCount, "maxLength": aCount, "minItems": aCount, "maxItems": aCount,
	}
	shapes := map[shape]map[string]shape{
		"document":  {"info": "info", "paths": "{}path", "security": "[]{}[]text"},
		"info":      {"title": aText},
		"path":      {"parameters": "[]parameter"},
		"operation": {"operationId": aText, "summary": aText, "deprecated": aFlag, "parameters": "[]parameter", "security": "[]{}[]text"},
		"parameter": {"name": aText, "in": aPlace, "required": aFlag, "schema": "schema"},
		"schema":    {"example": aValue, "readOnly": aFlag, "writeOnly": aFlag, "properties": "{}schema", "required": "[]text", "allOf": "[]schema"},
		"scheme":    {"type": aText, "in": aPlace, "name": aText},
	}
	maps.Copy(shapes["schema"], limits)
	for _, method := range specMethods {
		shapes["path"][strings.ToLower(method)] = "operation"
		shapes["path"][method] = "operation" // a slip, which encoding/json forgives
	}
	additions := openAPI3Shapes()
	if swagger {
		maps.Copy(shapes["parameter"], limits)
		additions = map[shape]map[string]shape{
			"document":  {"host": aText, "basePath": aText, "schemes": "[]text", "consumes": "[]text", "securityDefinitions": "{}scheme"},
			"operation": {"consumes": "[]text"},
			"parameter": {"collectionFormat": aFormat, "example": aValue},
			"schema":    {"collectionFormat": aFormat},
		}
	}
	for name, fields := range additions {
		maps.Copy(fields, shapes[name])
		shapes[name] = fields
	}
	shapes["schema"]["exclusiveMinimum"], shapes["schema"]["exclusiveMaximum"] = aBound, aBound
	return shapes
}

func openAPI3Shapes() map[shape]map[string]shape {
	return map[shape]map[string]shape{
		"document":   {"servers": "[]server", "components": "components"},
		"components": {"securitySchemes": "{}scheme"},
		"scheme":     {"scheme": aText},
		"server":     {"url": aText, "variables": "{}variable"},
		"variable":   {"default": aText},
		"path":       {"servers": "[]server"},
		"operation":  {"servers": "[]server", "requestBody": "body"},
		"parameter":  {"style": aStyle, "explode": aFlag, "example": aValue, "examples": "{}example", "content": "{}media"},
		"body":       {"required": aFlag, "content": "{}media"},
		"media":      {"schema": "schema", "example": aValue, "examples": "{}example", "encoding": "{}encoding"},
		"encoding":   {"contentType": aText, "style": aStyle, "explode": aFlag},
		"example":    {"value": aValue},
		"schema": {
			"const": aValue, "examples": aChoice, "oneOf": "[]schema", "anyOf": "[]schema", "prefixItems": "[]schema",
			"contentMediaType": aText, "contentEncoding": aText, "discriminator": "discriminator",
		},
		"discriminator": {"propertyName": aText, "mapping": "{}text"},
	}
}

// scalar returns v in this shape, which forgives a quoted number or a bare one for text, or else nil.
func (s shape) scalar(v value) value {
	if v == value(literal("null")) {
		return nil
	}
	switch s {
	case aValue:
		return text(jsonOf(v))
	case aChoice:
		items, _ := v.(list)
		for _, item := range items {
			if chosen := aValue.scalar(item); chosen != nil {
				return list{chosen}
			}
		}
		return nil
	}
	switch v.(type) {
	case text, literal:
		return s.parse(spelling(v))
	}
	return nil
}

func (s shape) parse(spelled string) value {
	_, notNumber := strconv.ParseFloat(spelled, 64)
	_, notCount := strconv.ParseUint(spelled, 10, 63)
	number := notNumber == nil && isJSONNumber(spelled)
	flag, isFlag := flagOf(spelled)
	switch {
	case s == aText:
		return text(spelled)
	case (s == aFlag || s == aBound) && isFlag:
		return flag
	case (s == aNumber || s == aBound) && number, s == aCount && number && notCount == nil:
		return literal(spelled)
	}
	return nil
}
