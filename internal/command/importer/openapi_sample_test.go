package importer

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestOpenAPIExampleValues(t *testing.T) {
	for schema, want := range map[string]string{
		`{const: 1, example: 2}`:                                                         `1`,
		`{examples: [2], default: 3}`:                                                    `2`,
		`{default: false, enum: [true]}`:                                                 `false`,
		`{enum: [null, b, c]}`:                                                           `"b"`,
		`{example: 2733382000000000049}`:                                                 `2733382000000000049`,
		`{type: string, example: 1.10}`:                                                  `"1.10"`,
		`{example: [007, 2026-01-02, no, True]}`:                                         `["007", "2026-01-02", "no", true]`,
		`{type: object, example: '{"a": 1}'}`:                                            `{ a = 1 }`,
		`{example: "${a} %{b}"}`:                                                         `"$${a} %%{b}"`,
		`{type: [null, integer], minimum: 18}`:                                           `18`,
		`{type: integer, exclusiveMinimum: 10, multipleOf: 5}`:                           `15`,
		`{type: integer, maximum: 0, exclusiveMaximum: true}`:                            `-1`,
		`{type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}`:                       `0.5`,
		`{type: number, maximum: 0.35, multipleOf: 0.1}`:                                 `0.3`,
		`{type: string, format: date}`:                                                   `"2026-01-31"`,
		`{type: string, minLength: 9}`:                                                   `"exampleex"`,
		`{type: string, maxLength: "2"}`:                                                 `"ex"`,
		`{type: string, pattern: '^ab{3}$'}`:                                             `"abbb"`,
		`{items: {type: boolean}, minItems: 2}`:                                          `[false, false]`,
		`{prefixItems: [{const: a}, {type: number}]}`:                                    `["a", 1]`,
		`{oneOf: [{type: "null"}, {const: a}, {const: b}]}`:                              `"a"`,
		`{properties: {example: true, id: {readOnly: true}}, required: [id, z]}`:         `{ example = "example", z = "example" }`,
		`{properties: {id: {readOnly: true}}, example: {id: 1, a: 2}}`:                   `{ a = 2 }`,
		`{allOf: [{properties: {a: {type: integer}}}, {properties: {a: {minimum: 3}}}]}`: `{ a = 3 }`,
	} {
		specFolder{}.want(t, specPosting(schema), "json = "+want+" }")
	}
}

var specOfVariants = specPosting(`{oneOf: [$ref: '#/components/schemas/Dog'], discriminator: {propertyName: kind, mapping: {dog: '#/components/schemas/Dog'}}}`,
	`Dog: {allOf: [$ref: '#/components/schemas/Base'], properties: {owner: {$ref: '#/components/schemas/Base'}}}`,
	`Base: {properties: {kind: {type: string}, id: {$ref: '#/components/schemas/Id', readOnly: true}}}`, `Id: {type: integer}`)

func TestOpenAPIVariantsAndSharedBases(t *testing.T) {
	specFolder{}.want(t, specOfVariants, `json = { kind = "dog", owner = { kind = "example" } }`)
}

func TestOpenAPIRecursionEnds(t *testing.T) {
	const node = `{$ref: '#/components/schemas/Node'}`
	specFolder{}.want(t, specPosting(node, `Node: {properties: {n: {const: 1}, next: `+node+`}}`), `json = { n = 1, next = { n = 1 } }`, "!lacks")
	specFolder{}.want(t, specPosting(node, `Node: {required: [next], properties: {next: `+node+`}}`), `json = { next = {} }`, "lacks some required values")
	specFolder{}.want(t, specPosting(node, `Node: `+node), `json = {}`)
}

// Each of 30 schemas has each other as a property, which would make 30! values.
func TestOpenAPISamplesAreBoundedInSize(t *testing.T) {
	var properties, names []string
	for i := range 30 {
		names, properties = append(names, fmt.Sprint("p", i)), append(properties, fmt.Sprintf("p%d: {$ref: '#/components/schemas/S%[1]d'}", i))
	}
	for required, most := range map[string]int{"": roomyValues, strings.Join(names, ", "): maxSampleValues} {
		var schemas []string
		for i := range 30 {
			schemas = append(schemas, fmt.Sprintf("S%d: {required: [%s], properties: {%s}}", i, required, strings.Join(properties, ", ")))
		}
		result, err := specFolder{}.importing(specPosting(`{$ref: '#/components/schemas/S0'}`, schemas...))
		if n := len(regexp.MustCompile(`p\d+ +=`).FindAll(result.HCL, -1)); err != nil || n < 30 || n > most {
			t.Errorf("got %d values and the error %v, want 30 to %d", n, err, most)
		}
	}
}
