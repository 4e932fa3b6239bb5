package openapi

import (
	"bytes"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/simload/simload/internal/command/importer"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// specFolder holds the files beside api.yaml.
type specFolder map[string]string

func (f specFolder) importDocument(doc string) (importer.Result, error) {
	return Import("api.yaml", []byte(doc), func(name string) ([]byte, error) {
		if content, ok := f[filepath.ToSlash(name)]; ok {
			return []byte(content), nil
		}
		return nil, fs.ErrNotExist
	})
}

// want searches the HCL and notes, with whitespace collapsed. A text that starts with "!" must be absent.
func (f specFolder) want(t *testing.T, doc string, texts ...string) {
	t.Helper()
	result, err := f.importDocument(doc)
	if err != nil {
		t.Fatalf("%v\n%s", err, doc)
	}
	wantCleanHCL(t, result.HCL)
	all := string(result.HCL) + strings.Join(result.Notes, "\n")
	collapsed := strings.Join(strings.Fields(all), " ")
	for _, text := range texts {
		if text, absent := strings.CutPrefix(text, "!"); strings.Contains(collapsed, text) == absent {
			t.Errorf("want %s (absent: %v) in\n%s", text, absent, all)
		}
	}
}

func wantCleanHCL(t *testing.T, source []byte) {
	t.Helper()
	_, diags := hclsyntax.ParseConfig(source, "", hcl.InitialPos)
	if diags.HasErrors() || !bytes.Equal(source, hclwrite.Format(source)) {
		t.Fatalf("not formatted HCL: %v\n%s", diags, source)
	}
}

func specWith(operation string, more ...string) string {
	return "openapi: 3.1.0\npaths: {'/a/{id}': {post: {" + operation + "}}}\n" + strings.Join(more, "\n")
}

func specPosting(schema string, components ...string) string {
	return specWith("requestBody: {content: {application/json: {schema: "+schema+"}}}",
		"components: {schemas: {"+strings.Join(components, ", ")+"}}")
}

func TestOpenAPIParameters(t *testing.T) {
	for parameter, want := range map[string]string{
		`name: id, in: path, example: "a/b ${c}"`:                             `path = "/a/a%2Fb%20$%7Bc%7D"`,
		`name: id, in: path, example: ".."`:                                   `path = "/a/%2E%2E"`,
		`name: id, in: path, example: 2733382000000000049`:                    `path = "/a/2733382000000000049"`,
		`name: id, in: path, style: matrix, explode: true, example: [1, 2]`:   `path = "/a/;id=1;id=2"`,
		`name: q, in: query, required: true, schema: {type: integer}`:         `path = "/a/1" query = { q = 1 }`,
		`name: q, in: query, schema: {type: string}`:                          `# Optional, and left out: q`,
		`name: q, in: query, examples: {only: {value: "${x}"}}`:               `query = { q = "$${x}" }`,
		`name: q, in: query, example: [a, b]`:                                 `query = { q = ["a", "b"] }`,
		`name: q, in: query, style: pipeDelimited, example: [a, b]`:           `query = { q = "a|b" }`,
		`name: q, in: query, style: deepObject, example: {a: 1}`:              `query = { "q[a]" = 1 }`,
		`name: q, in: query, content: {application/json: {example: {a: 1}}}`:  `query = { q = "{\"a\":1}" }`,
		`name: X-Tags, in: header, schema: {type: array, items: {enum: [x]}}`: `headers = { X-Tags = "x" }`,
		`name: theme, in: cookie, schema: {default: dark}`:                    `headers = { Cookie = "theme=dark" }`,

		`name: Authorization, in: header, required: true, example: "Bearer documented-fake"`: `headers = { Authorization = ` +
			`var.authorization }`,
	} {
		specFolder{}.want(t, specWith("parameters: [{"+parameter+"}]"), want)
	}
	specFolder{}.want(t, `
openapi: 3.0.3
paths:
  /a:
    parameters: [{name: q, in: query, example: shared}, {name: r, in: query, example: shared}]
    get: {parameters: [{name: q, in: query, example: own}]}`, `query = { q = "own", r = "shared" }`)
}

func TestOpenAPIPathsAsFrameworksWriteThem(t *testing.T) {
	for _, path := range []string{"/a/{id}{?page,size}", "/a/{id:[0-9]{3}}", "/a/{*id}", "/a/{id+}", "/a/{id?}"} {
		specFolder{}.want(t, "openapi: 3.0.1\npaths: {'"+path+"': {get: {parameters: [{name: id, in: path, example: 123}]}}}",
			`path = "/a/123"`)
	}
}

func TestAnObjectInTheQueryHasOnlyTheFieldsThatAreKnown(t *testing.T) {
	specFolder{}.want(t,
		specWith(`parameters: [{name: pageable, in: query, required: true, schema: {required: [page], properties: {
  page: {type: integer}, sort: {type: array, items: {type: string}}, tags: {type: array, example: [a, b]}}}}]`),
		`query = { page = 1, tags = ["a", "b"] }`)
}

func TestOpenAPIBodies(t *testing.T) {
	const fields = `{schema: {properties: {a: {example: x}, f: {type: string, format: binary}}}}`
	for content, want := range map[string]string{
		`application/xml: {}, application/json: {}`: `json = {}`,

		`application/merge-patch+json: {example: {b: 1, a: 2}}`: `headers = { Content-Type = ` +
			`"application/merge-patch+json" } json = { b = 1, a = 2 }`,

		`application/x-www-form-urlencoded: ` + fields: `form = { a = "x", f = "example" }`,
		`multipart/form-data: ` + fields:               `a = "x" f = { content = "example" filename = "example"`,
		`text/csv: {example: "a,b"}`:                   `headers = { Content-Type = "text/csv" } body = "a,b"`,
		`application/xml: ` + fields:                   `action.post_a_id has an empty body`,
	} {
		specFolder{}.want(t, specWith("requestBody: {content: {"+content+"}}"), want)
	}
}

func TestOpenAPISecurity(t *testing.T) {
	const schemes = `components: {securitySchemes: {oauth: {type: oauth2}, login: {type: http, scheme: Basic},
  mtls: {type: mutualTLS}, key: {type: apiKey, in: query, name: k}, jar: {type: apiKey, in: cookie, name: c}}}
security: [{oauth: [read]}]`
	for operation, want := range map[string][]string{
		``: {
			`bearer = var.oauth`, `variable "oauth" { description = "A bearer token." type = string sensitive = true }`,
		},
		`security: []`:               {`!sensitive`},
		`security: [{}, {mtls: []}]`: {`!sensitive`, `"mtls" have no credentials`},
		`security: [{mtls: []}, {login: []}]`: {
			`basic_auth = { username = var.login_username, password = var.login_password }`, `!no credentials`,
		},
		`security: [{key: [], jar: []}], parameters: [{name: k, in: query, required: true}, {name: c, in: cookie, ` +
			`required: true}]`: {
			`query = { k = var.key } headers = { Cookie = "c=${var.jar}" }`,
		},
	} {
		specFolder{}.want(t, specWith(operation, schemes), want...)
	}
}

func TestOpenAPIServersGiveOnlyTheirPath(t *testing.T) {
	for server, path := range map[string]string{
		`url: "https://ada:hunter2@api.example.com/v1/"`:               "/v1",
		`url: "https://{region}.example.com"`:                          "",
		`url: "https://example.com/{v}", variables: {v: {default: 2}}`: "/2",
		`url: "/my api"`:          "/my%20api",
		`url: "./v1"`:             "/v1",
		`url: "localhost:3000/v"`: "/v",
		`url: "{baseUrl}/v"`:      "/v",
	} {
		specFolder{}.want(t, specWith("", "servers: [{"+server+"}]"), `default = "http://127.0.0.1:8080`+path+`"`, "!hunter2")
	}
	specFolder{}.want(t, specWith("servers: [{url: 'https://up.example.com/v2'}]"),
		`url = "${var.up_example_com_v2_url}/a/1"`, `default = "http://127.0.0.1:8080/v2"`)
}

const specOfMethods = `
openapi: 3.0
info: {title: "Two\nlines", version: 1.0}
paths:
  x-note: {get: {}}
  /b: {delete: {operationId: getThing}, get: {operationId: get-thing}, post: {operationId: 作る}, put: ~}
  /a#one: {head: {operationId: 42, responses: {200: {$ref: '#/nowhere'}}}}`

func TestOpenAPIBehaviorOnlyReads(t *testing.T) {
	specFolder{}.want(t, specOfMethods,
		`step "action_42" { do = [action.action_42] on_failure = step.get_thing next = step.get_thing } step "get_thing" { `+
			`do = [action.get_thing] } }`,
		`"post_b" { method = "POST"`, `"get_thing_2" { method = "DELETE"`, `path = "/a"`, "!x-note", "2 of 4 operations")
	specFolder{}.want(t, specWith(""), `!behavior "`, `!simulation "`, "only actions")
}

const specOfSwagger = `
swagger: 2.0
host: https://api.example.com/shop
basePath: /v2
consumes: [application/json]
securityDefinitions: {token: {type: oauth2, flow: clientCredentials}}
parameters: {note: {name: note, in: formData, type: array, collectionFormat: pipes, x-example: [a, b]}}
definitions: {Item: {properties: {count: {type: integer, minimum: 4, exclusiveMinimum: true, required: true}}}}
paths:
  /items:
    parameters: [{name: ids, in: query, type: array, example: [1, 2]}]
    put: {security: [{token: []}],
      parameters: [{name: a, in: body, schema: {$ref: '#/definitions/Item'}}, {name: b, in: body}]}
  /notes: {post: {parameters: [{$ref: '#/parameters/note'}]}}
  /files: {post: {parameters: [{name: f, in: formData, type: file}]}}`

func TestSwaggerWithItsCommonMistakes(t *testing.T) {
	specFolder{}.want(t, specOfSwagger, `default = "http://127.0.0.1:8080/shop/v2"`,
		`path = "/items?ids=1,2" bearer = var.token json = { count = 5 }`,
		`form = { note = "a|b" }`, `multipart = { f = {`, `more than one body; left out "b"`)
	specFolder{}.want(t, `{swagger: "2.0", basePath: /v1, paths: {/a: {get: {parameters: [{name: q, in: query, `+
		`collectionFormat: multi, default: [1, 2]}]}}}}`,
		`default = "http://127.0.0.1:8080/v1"`, `query = { q = [1, 2] }`)
}

func FuzzOpenAPI(f *testing.F) {
	corpus := []string{specOfMethods, specOfSwagger, specOfAliases, specOfNeighbours, specOfVariants, specAsJSON}
	fuzztest.Run(f, 800, corpus, func(t *testing.T, doc string) {
		result, err := specNeighbours.importDocument(doc)
		if err != nil {
			return
		}
		wantCleanHCL(t, result.HCL)
		if again, _ := specNeighbours.importDocument(doc); !bytes.Equal(again.HCL, result.HCL) {
			t.Fatalf("two imports differ:\n%s\n%s", result.HCL, again.HCL)
		}
	})
}
