package openapi

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/simload/simload/internal/command/importer/ast"
	"github.com/simload/simload/internal/testing/fuzztest"
)

func TestOpenAPIExampleValues(t *testing.T) {
	for schema, want := range map[string]string{
		`{const: 1, example: 2}`:                                   `1`,
		`{examples: [2], default: 3}`:                              `2`,
		`{default: false, enum: [true]}`:                           `false`,
		`{enum: [null, b, c]}`:                                     `"b"`,
		`{example: 2733382000000000049}`:                           `2733382000000000049`,
		`{type: string, example: 1.10}`:                            `"1.10"`,
		`{example: [007, 2026-01-02, no, True]}`:                   `["007", "2026-01-02", "no", true]`,
		`{type: object, example: '{"a": 1}'}`:                      `{ a = 1 }`,
		`{example: "${a} %{b}"}`:                                   `"$${a} %%{b}"`,
		`{type: [null, integer], minimum: 18}`:                     `18`,
		`{type: integer, exclusiveMinimum: 10, multipleOf: 5}`:     `15`,
		`{type: integer, maximum: 0, exclusiveMaximum: true}`:      `-1`,
		`{type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}`: `0.5`,
		`{type: number, maximum: 0.35, multipleOf: 0.1}`:           `0.3`,
		`{type: string, format: date}`:                             `"2026-01-31"`,
		`{type: string, minLength: 9}`:                             `"exampleex"`,
		`{type: string, maxLength: "2"}`:                           `"ex"`,
		`{type: string, pattern: '^ab{3}$'}`:                       `"abbb"`,
		`{items: {type: boolean}, minItems: 2}`:                    `[false, false]`,
		`{prefixItems: [{const: a}, {type: number}]}`:              `["a", 1]`,
		`{oneOf: [{type: "null"}, {const: a}, {const: b}]}`:        `"a"`,

		`{properties: {example: true, id: {readOnly: true}}, required: [id, z]}`: `{ example = "example", z = ` +
			`"example" }`,
		`{properties: {id: {readOnly: true}}, example: {id: 1, a: 2}}`:                   `{ a = 2 }`,
		`{allOf: [{properties: {a: {type: integer}}}, {properties: {a: {minimum: 3}}}]}`: `{ a = 3 }`,
	} {
		specFolder{}.want(t, specPosting(schema), "json = "+want+" }")
	}
}

var specOfVariants = specPosting(`{oneOf: [$ref: '#/components/schemas/Dog'], discriminator: {propertyName: kind, `+
	`mapping: {dog: '#/components/schemas/Dog'}}}`,
	`Dog: {allOf: [$ref: '#/components/schemas/Base'], properties: {owner: {$ref: '#/components/schemas/Base'}}}`,
	`Base: {properties: {kind: {type: string}, id: {$ref: '#/components/schemas/Id', readOnly: true}}}`,
	`Id: {type: integer}`)

func TestOpenAPIVariantsAndSharedBases(t *testing.T) {
	specFolder{}.want(t, specOfVariants, `json = { kind = "dog", owner = { kind = "example" } }`)
}

func TestOpenAPIRecursionEnds(t *testing.T) {
	const node = `{$ref: '#/components/schemas/Node'}`
	specFolder{}.want(t, specPosting(node, `Node: {properties: {n: {const: 1}, next: `+node+`}}`),
		`json = { n = 1, next = { n = 1 } }`, "!lacks")
	specFolder{}.want(t, specPosting(node, `Node: {required: [next], properties: {next: `+node+`}}`),
		`json = { next = {} }`, "lacks some required values")
	specFolder{}.want(t, specPosting(node, `Node: `+node), `json = {}`)
}

// Each of 30 schemas has each other as a property, which would make 30! values.
func TestOpenAPISamplesAreBoundedInSize(t *testing.T) {
	var properties, names []string
	for i := range 30 {
		names, properties = append(names, fmt.Sprint("p", i)),
			append(properties, fmt.Sprintf("p%d: {$ref: '#/components/schemas/S%[1]d'}", i))
	}
	for required, upper := range map[string]int{"": maxOptionalValues, strings.Join(names, ", "): maxExampleValues} {
		var schemas []string
		for i := range 30 {
			schemas = append(schemas,
				fmt.Sprintf("S%d: {required: [%s], properties: {%s}}", i, required, strings.Join(properties, ", ")))
		}
		result, err := specFolder{}.importDocument(specPosting(`{$ref: '#/components/schemas/S0'}`, schemas...))
		if n := len(regexp.MustCompile(`p\d+ +=`).FindAll(result.HCL, -1)); err != nil || n < 30 || n > upper {
			t.Errorf("got %d values and the error %v, want 30 to %d", n, err, upper)
		}
	}
}

func TestOpenAPINumbersKeepEveryDigit(t *testing.T) {
	for schema, want := range map[string]string{
		`type: integer, minimum: 9007199254740993`:                         `json = 9007199254740993`,
		`type: integer, exclusiveMaximum: -12345678901234567890`:           `json = -12345678901234567891`,
		`type: number, minimum: 0.25, maximum: 0.5`:                        `json = 0.375`,
		`type: number, multipleOf: 0.07, exclusiveMinimum: 1.4`:            `json = 1.47`,
		`type: number, example: 0.10`:                                      `body = "0.10"`,
		`example: [.5, -1., 007, +49]`:                                     `body = "[0.5,-1.0,\"007\",\"+49\"]"`,
		`type: array, items: {type: integer}, example: [0x1F, 1_000, +07]`: `json = [31, 1000, 7]`,
		`type: string, example: 1.50`:                                      `json = "1.50"`,
	} {
		specFolder{}.want(t, specPosting("{"+schema+"}"), want)
	}
	specFolder{}.want(t, `{swagger: "2.0", paths: {/a: {get: {parameters: [{name: n, in: query, required: true, type: `+
		`integer, minimum: 9007199254740993}]}}}}`,
		"n = 9007199254740993")
}

func TestSecretsInOpenAPIArrays(t *testing.T) {
	const array = "schema: {type: array, items: {type: string, format: password}}, example: [SECRETa, SECRETb]"
	for _, place := range []string{
		"in: query", "in: query, explode: false", "in: query, style: deepObject", "in: header", "in: cookie",
	} {
		specFolder{}.want(t, specWith("parameters: [{name: words, "+place+", "+array+"}]"), "var.words", "!SECRET")
	}
}

func FuzzRespelled(f *testing.F) {
	fuzztest.Run(f, 2000, []string{".5", "-1.", "+007", "1_000", "0x1F", "-0o17", "+1.50e-3"}, func(t *testing.T,
		written string) {
		number, ok := toJSONNumber(written)
		if !ok {
			return
		}
		if !ast.IsJSONNumber(string(number)) {
			t.Fatalf("%q becomes %q, which is no JSON number", written, number)
		}
		if m := smallExponent.FindStringSubmatch(string(number)); m == nil || len(m[1]) > maxDigits {
			return
		}
		got, _ := new(big.Rat).SetString(string(number))
		want, known := new(big.Rat).SetString(strings.ReplaceAll(written, "_", ""))
		if !known || got.Cmp(want) != 0 {
			t.Fatalf("%q becomes %q", written, number)
		}
	})
}
