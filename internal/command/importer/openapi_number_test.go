package importer

import (
	"math/big"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/fuzztest"
)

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
	specFolder{}.want(t, `{swagger: "2.0", paths: {/a: {get: {parameters: [{name: n, in: query, required: true, type: integer, minimum: 9007199254740993}]}}}}`,
		"n = 9007199254740993")
}

func TestSecretsInOpenAPIArrays(t *testing.T) {
	const array = "schema: {type: array, items: {type: string, format: password}}, example: [SECRETa, SECRETb]"
	for _, place := range []string{"in: query", "in: query, explode: false", "in: query, style: deepObject", "in: header", "in: cookie"} {
		specFolder{}.want(t, specWith("parameters: [{name: words, "+place+", "+array+"}]"), "var.words", "!SECRET")
	}
}

func FuzzRespelled(f *testing.F) {
	fuzztest.Run(f, 2000, []string{".5", "-1.", "+007", "1_000", "0x1F", "-0o17", "+1.50e-3"}, func(t *testing.T, written string) {
		number, ok := respelled(written)
		if !ok {
			return
		}
		if !isJSONNumber(string(number)) {
			t.Fatalf("%q becomes %q, which is no JSON number", written, number)
		}
		if !modestNumber.MatchString(string(number)) {
			return
		}
		got, _ := new(big.Rat).SetString(string(number))
		want, known := new(big.Rat).SetString(strings.ReplaceAll(written, "_", ""))
		if !known || got.Cmp(want) != 0 {
			t.Fatalf("%q becomes %q", written, number)
		}
	})
}
