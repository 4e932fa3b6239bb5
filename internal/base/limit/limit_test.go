package limit

import (
	"errors"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/simload/simload/internal/testing/fuzztest"
)

func TestEveryKindOfNestingIsCounted(t *testing.T) {
	for _, kind := range [][2]string{
		{"[", "]"}, {"(", ")"}, {"f(", ")"}, {"{a=", "}"}, {"b {\n", "}\n"}, {`"${`, `}"`}, {"[for a in ", ": a]"},
	} {
		for depth, refused := range map[int]bool{Nesting: false, Nesting + 1: true} {
			source := strings.Repeat(kind[0], depth) + "1" + strings.Repeat(kind[1], depth)
			if got := CheckSyntax(hclsyntax.LexConfig, []byte(source), ""); (got != nil) != refused {
				t.Errorf("%d of %q: got %v", depth, kind[0], got)
			}
		}
	}
}

func TestTemplatesAndChains(t *testing.T) {
	for _, c := range []struct {
		before, repeated string
		times            int
		want             string
	}{
		{"", "%{if a}", Nesting - 1, ""},
		{"", "%{ /* */\nif a}", Nesting + 1, "200 levels"},
		{"", "%{for a, b in c}", Nesting + 1, "200 levels"},
		{"", "%{if a.b}x%{else}y%{endif}\n", maxOperators + 1, ""},
		{"${", "1+", maxOperators, ""},
		{"${", "1+", maxOperators + 1, "5000 operators"},
		{"${", "!", maxOperators + 1, "5000 operators"},
		{"${", "a?b:", maxOperators + 1, "5000 operators"},
		{"${a", "[*]", maxOperators + 1, "5000 operators"},
		{"", "line\n", maxStringLines, ""},
		{"", "line\n", maxStringLines + 1, "20000 lines"},
	} {
		got := CheckSyntax(hclsyntax.LexTemplate, []byte(c.before+strings.Repeat(c.repeated, c.times)), "")
		if (got == nil) != (c.want == "") || got != nil && !strings.Contains(got.Detail, c.want) {
			t.Errorf("%d of %q: got %v, want %q", c.times, c.repeated, got, c.want)
		}
	}
}

func TestLexingStopsSoonAfterTheLimit(t *testing.T) {
	const most = 100
	if got := len(lexUpTo(most, hclsyntax.LexConfig, []byte(strings.Repeat("1,", 5000)), "")); got <= most+1 ||
		got > most*3/2 {
		t.Errorf("a dense file gave %d tokens", got)
	}
	if got := len(lexUpTo(most, hclsyntax.LexConfig, []byte(strings.Repeat("a_long_name ", most)), "")); got != most+1 {
		t.Errorf("a sparse file gave %d tokens, with its end", got)
	}
}

func TestJSONDepthLeavesStringsOut(t *testing.T) {
	deep := strings.Repeat(`{"a":[`, Nesting/2)
	for text, want := range map[string]error{
		deep: nil, deep + "[": ErrNesting, deep + `"\"[{"`: nil, `"\\"` + deep + "{": ErrNesting, deep + "]}[[": nil,
	} {
		if got := CheckJSONDepth(text); !errors.Is(got, want) {
			t.Errorf("…%s: got %v, want %v", text[len(text)-8:], got, want)
		}
	}
}

func context() *hcl.EvalContext {
	list := func(n int, of cty.Value) cty.Value {
		elements := make([]cty.Value, n)
		for i := range elements {
			elements[i] = of
		}
		return cty.TupleVal(elements)
	}
	deep := cty.Zero
	for range Nesting {
		deep = list(1, deep)
	}
	return &hcl.EvalContext{
		Functions: map[string]function.Function{"join": stdlib.JoinFunc, "upper": stdlib.UpperFunc},
		Variables: map[string]cty.Value{
			"few": list(minPreconvertElements, cty.StringVal("a")), "many": list(3000, cty.Zero), "deep": deep,
			"unset":    cty.DynamicVal,
			"mebibyte": cty.StringVal(strings.Repeat("x", 1<<20)), "secret": cty.StringVal("s").Mark("sensitive"),
		},
	}
}

func TestExpansionIsRefused(t *testing.T) {
	ctx := context()
	for source, want := range map[string]error{
		`[for a in many : [for b in many : 1]]`:                  ErrIterations,
		`"%{for a in many}%{for b in many}x%{endfor}%{endfor}"`:  ErrIterations,
		`[for a in many : [for b in many : 1] if a != 0]`:        nil,
		`[for a in many : [for b in [a] : b]]`:                   nil,
		`[for a in many : [many, many]]`:                         errValues,
		`{ a = [for a in many : mebibyte] }`:                     ErrText,
		`[for a in many : [for b in many : 1 if false] if true]`: ErrIterations,
		`[deep]`:         ErrNesting,
		`[deep[0]]`:      nil,
		`"${1e9999}."`:   errNumber,
		`"1e-99999" + 0`: errNumber,
		`(true ? [[for a in many : [for b in many : 1]]] : [])[*][0].a`: ErrIterations,
	} {
		e, _ := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
		// nearly used up, to be quick
		_, diags := (&meter{values: maxValues - 20_000, iterations: Iterations - 20_000}).evaluate(e, ctx)
		if want == nil && diags.HasErrors() ||
			want != nil && (len(diags) != 1 || !strings.Contains(diags[0].Detail, want.Error())) {
			t.Errorf("%s: got %v, want %v", source, diags, want)
		}
	}
}

// FuzzEvaluate checks that, within the limits, metering changes no value and no error.
func FuzzEvaluate(f *testing.F) {
	ctx := context()
	fuzztest.Run(f, 1000, []string{
		`{ for i, v in ["a", secret] : upper(v) => -i... if i < 5 }`,
		`"a${1 + 2}%{for v in few}${v}%{endfor}%{if !true}x%{endif}"`,
		`[{ a = 1, (secret) = unset, "b" : [2] }][*].b[0]`,
		`[true ? few : [], false ? [] : few, join("-", few, ["b"]), join([",", few]...)]`,
	}, func(t *testing.T, source string) {
		e, diags := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
		if diags.HasErrors() {
			return
		}
		got, diags := Evaluate(e, ctx)
		if len(diags) == 1 && IsExceeded(diags[0]) {
			return
		}
		if want, plain := e.Value(ctx); len(diags) != len(plain) || !plain.HasErrors() && !got.RawEquals(want) {
			t.Fatalf("got %#v (%v), and HCL gives %#v (%v)", got, diags, want, plain)
		}
	})
}
