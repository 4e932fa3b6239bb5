package hclspec

import (
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
)

func callFunctions(t *testing.T, source string) (cty.Value, hcl.Diagnostics) {
	t.Helper()
	e, diags := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
	if diags.HasErrors() {
		t.Fatal(diags)
	}
	return e.Value(&hcl.EvalContext{Functions: Functions(), Variables: map[string]cty.Value{
		"unset": cty.DynamicVal, "secret": cty.StringVal("abc").Mark(Sensitive),
	}})
}

func TestFunctionResults(t *testing.T) {
	for _, source := range []string{
		`[length("né"), length([1]), length({a = 1, b = 2}), length(tomap({a = 1})), length(toset([1, 1]))] == [2, 1, ` +
			`2, 1, 1]`,
		`length(range(2000)) == 2000 && length(range(0)) == 0`,
		`range(3, 0) == tolist([3, 2, 1]) && range(1, 2, 0.5) == tolist([1, 1.5])`,
		`sum([2733382000000000049, "1"]) == 2733382000000000050`,
		`alltrue([]) && !alltrue([true, null]) && anytrue([false, "true"]) && !anytrue([])`,
		`startswith("abc", "a") && endswith("abc", "c") && !strcontains("abc", "d")`,
		`one([]) == null && one(["a"]) == "a" && index(["a", "b"], "b") == 1`,
		`coalesce(null, "", "a") == "a" && coalesce(1, "a") == "1"`,
		`lookup({a = 1}, "b", null) == null && lookup(tomap({a = 1}), "a") == 1`,
		`replace("a.b", ".", "/") == "a/b" && replace("a12", "/(\\d)/", "<$1>") == "a<1><2>"`,
		`base64encode("é") == "w6k=" && base64decode("w6k=") == "é" && urlencode("a b&") == "a+b%26"`,
		`startswith(sha256("abc"), "ba7816bf8f01cfea")`,
		`floor(distance_m({lat = 0, lon = 0}, {lat = 1, lon = 0, name = "x"}) / 1000) == 111`,
		`abs(distance_m({lat = 41, lon = -87}, move_toward({lat = 41, lon = -87}, {lat = 42, lon = -88}, 500)) - 500) < 0.01`,
		`move_toward({lat = 0, lon = 0}, {lat = 0.001, lon = 0}, 500) == {lat = 0.001, lon = 0}`,
		`move_toward({lat = 0, lon = 179.999}, {lat = 0, lon = -179}, 500).lon < -179.99`,
		`move_toward({lat = 0, lon = 179}, {lat = 0, lon = 181}, 1e6) == {lat = 0, lon = -179}`,
		`move_toward({lat = 0, lon = -187}, {lat = 0, lon = 0}, 0) == {lat = 0, lon = 173}`,
		`floor(distance_m({lat = 0, lon = -187}, {lat = 0, lon = 174}) / 1000) == 111`,
	} {
		if v, diags := callFunctions(t, source); !v.RawEquals(cty.True) {
			t.Errorf("%s: %#v, %v", source, v, diags)
		}
	}
}

func TestFunctionErrors(t *testing.T) {
	for source, want := range map[string]string{
		`range(1000001)`:             "limit of 1000000 elements",
		`range(0, 5, -1)`:            "the step",
		`jsondecode("[1,\n2,\n,3]")`: "line 3: invalid character ','",
		`jsondecode("[\"a\nb\"]")`:   "line 1: ",
		`jsondecode("")`:             "line 1: ",
		`length(1)`:                  "a string, a list or an object",
		`one([1, 2])`:                "more than one",
		`sum([null])`:                "null",
		`coalesce(null, "")`:         "null or empty",
		`base64decode("/w==")`:       "UTF-8",
		`distance_m({lat = 91, lon = 0}, {lat = 0, lon = 0})`: "from -90 to 90",
	} {
		if _, diags := callFunctions(t, source); !strings.Contains(diags.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, diags, want)
		}
	}
}

func TestFunctionsPassOnUnknownAndSensitive(t *testing.T) {
	for _, source := range []string{
		`sum([unset])`, `range(unset)`, `length(unset)`, `coalesce(unset, 1)`, `distance_m({lat = unset, lon = 0}, unset)`,
	} {
		if v, diags := callFunctions(t, source); v.IsKnown() || diags.HasErrors() {
			t.Errorf("%s: %#v, %v", source, v, diags)
		}
	}
	for _, source := range []string{`sha256(secret)`, `length(secret)`, `one([secret])`, `lookup({a = secret}, "a")`} {
		if v, _ := callFunctions(t, source); !v.HasMark(Sensitive) {
			t.Errorf("%s lost its mark", source)
		}
	}
}
