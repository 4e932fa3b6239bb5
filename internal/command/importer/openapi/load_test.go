package openapi

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	specOfAliases = `
openapi: 3.0.0
x-common: &common {in: query, name: q, example: first}
paths:
  /a: {get: {parameters: [{<<: *common, example: "😀/"}]}}
`
	specAsJSON = `{"openapi": "3.0.0",
	"paths": {"/a": {"get": {"parameters": [{"in": "query", "name": "q", "example": "\ud83d\ude00\/"}]}}}}`
)

func TestOpenAPIEncodingDoesNotChangeTheResult(t *testing.T) {
	specFolder{}.want(t, specOfAliases, `query = { q = "😀/" }`)
	clean, _ := specFolder{}.importDocument(specOfAliases)
	for _, doc := range []string{specOfAliases, specAsJSON} {
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(doc)
		if err != nil {
			t.Fatal(err)
		}
		for _, saved := range []string{doc, "\ufeff" + doc, strings.ReplaceAll(doc, "\n", "\r\n"), wide} {
			if got, err := (specFolder{}).importDocument(saved); err != nil || !bytes.Equal(got.HCL, clean.HCL) {
				t.Errorf("%q gives %v\n%s", saved, err, got.HCL)
			}
		}
	}
}

func TestOpenAPIKeywordsIgnoreCaseAndSpaces(t *testing.T) {
	specFolder{}.want(t, "openapi: 3.0.0\npaths: {/a: {GET: {parameters: [{name: q, in: ' Query', required: yes, "+
		"schema: {type: Boolean, default: on}}]}}}", "query = { q = true }")
	specFolder{}.want(t, specWith("parameters: [{name: q, in: querry, example: 1}]"),
		`Left out the parameter "q" of action.post_a_id`, `no parameter location "querry"`)
}

const specOfNeighbours = `
openapi: 3.1.0
paths: {/a: {$ref: paths/a.yaml}}
components: {parameters: {a/b c: {name: q, in: query, example: 1}}}
`

var specNeighbours = specFolder{
	"paths/a.yaml": `
put:
  parameters: [$ref: '../api.yaml#/components/parameters/a~1b%20c', $ref: '#/missing', $ref: '#/loop']
  requestBody: {content: {application/json: {schema: {$ref: '../models.json#/Item'}}}}
loop: {$ref: '#/loop'}`,
	"models.json": `{"Item": {"properties": {"size": {"$ref": "#/Size"}}}, "Size": {"enum": ["S"]}}`,
}

func TestOpenAPIFollowsRefsToItsNeighbours(t *testing.T) {
	specNeighbours.want(t, specOfNeighbours, `query = { q = 1 } json = { size = "S" }`, `"#/missing", which leads nowhere`,
		`"#/loop", which leads in a circle`)
}

func TestOpenAPIRefusals(t *testing.T) {
	aliases := "a0: &a0 [x, x]\n"
	for i := range 40 {
		aliases += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
	}
	reused := specWith("parameters: ["+strings.Repeat("$ref: '#/p', ", 100)+"]",
		"p: {name: "+strings.Repeat("q", 1<<20)+"}")
	for doc, want := range map[string]string{
		"":             "api.yaml: it is empty",
		"{\n\"a\": [}": "api.yaml: line 2 is not valid JSON",
		"openapi: 3.0.0\npaths: {" + strings.Repeat("/a: {get: {}},", maxOperations+1) + "}": "limit of 4000 operations",

		"{\n\"a\": \"caf\xe9\"}": "line 2 is not UTF-8",
		"a:\n\tb: 1":             "line 2 is indented with a tab",
		"a:\u00a01\nb: 2":        "line 1 has a no-break space",
		"// a\n{\n\"a\": 1}":     "line 1 has a comment",
		"a: [":                   "neither JSON nor YAML",
		`{"log": {}}`:            "not an OpenAPI document",
		"openapi: 4.0.0":         `the version "4.0.0"`,
		"swagger: '2.0'":         "no operations",
		aliases:                  "aliases expand to more than the limit of 16 MiB",
		"a: &a [*a]":             "contains itself",
		reused:                   "$refs expand to more than the limit of 64 MiB",
		specOfNeighbours:         `cannot follow the $ref "paths/a.yaml"`,
		"$ref: /models.yaml":     "importing fetches nothing",
		"$ref: file:///m.yml":    "importing fetches nothing",
		specWith("responses: {200: {$ref: 'https://example.com/a.yaml'}}"): `"https://example.com/a.yaml" is a URL`,
	} {
		if _, err := (specFolder{}).importDocument(doc); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", doc, err, want)
		}
	}
}
