package expr

import (
	"flag"
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"

	"github.com/simload/simload/internal/base/value"
)

// grammar gives the forms of each sort of expression, leaves first. In a form, N, B, S, L
// and O stand for a number, a bool, a string, a list and an object, and A for any of them.
// No form gives negative zero, which HCL writes as -0 and a Value as 0.
var grammar = map[string][2][]string{
	"N": {
		{"state.n", "param.percent", "state.ride.id", "0.5", "2", "result.json.big", "result.json.items[1].id",
			"state.ride.nope"},
		{"(N + N)", "(N - N)", "(N * state.n)", "(N / 4)", "(N % 7)", "(-N + 1)", "(B ? N : N)", "length(L)", "length(S)",
			"tonumber(tostring(N))", "max(N, N)", "try(N, N)", "O.a", "(state.token + N)"},
	},
	"B": {
		{"true", "false", "(state.none == null)", "(state.n > 5)", "state.none.ok"},
		{"(B && B)", "(B || B)", "(!B)", "(N < N)", "(N >= N)", "(A == A)", "(N != N)", "can(A)", "contains(L, N)",
			"(B ? B : B)"},
	},
	"S": {
		{`"a\"\n"`, `"12"`, "state.token", "self.behavior", "var.city"},
		{`"<${S}${N}${B}>"`, "upper(S)", "tostring(B)", "(B ? S : S)", "(B ? param.percent : self.behavior)",
			`"%{if B}x${N}%{else}y%{endif}."`, `"%{for v in L}${v},%{endfor}."`},
	},
	"L": {
		{"[state.n, 2]", "result.json.items[*].id", "state.none[*]", "state.n[*]"},
		{"[N]", "[N, N, N]", "[for i, v in L : v + i if v > 1]", "[for k, v in O : length(k)]", "concat(L, L)"},
	},
	"O": {
		{"{ a = state.n }", "{ z = self.id, a = 1 }"},
		{"{ a = N, b = A }", "{ (S) = A, a = N }", `{ for i, v in L : "k${i}" => v }`, "merge(O, O)"},
	},
	"A": {
		{"state.none", "state.ride", "self.origin"},
		{"N", "B", "S", "L", "O", "L[N]", "O[S]", "try(A, A)"},
	},
}

var placeholder = regexp.MustCompile(`\b[NBSLOA]\b`)

func generate(t *rapid.T, form string, depth int) string {
	return placeholder.ReplaceAllStringFunc(form, func(sort string) string {
		forms := grammar[sort][0]
		if depth > 0 && rapid.IntRange(0, 3).Draw(t, "leaf") < 3 {
			forms = grammar[sort][1]
		}
		return generate(t, rapid.SampledFrom(forms).Draw(t, sort), depth-1)
	})
}

// near is Equal, but for the last bits of a fraction: HCL keeps 512 and a Value 53.
func near(a, b value.Value) bool {
	if a.Kind() == value.KindFloat || b.Kind() == value.KindFloat {
		x, errX := a.AsFloat()
		y, errY := b.AsFloat()
		return errX == nil && errY == nil && a.IsNumber() == b.IsNumber() && math.Abs(x-y) <= 1e-15*math.Abs(x)
	}
	return a.Equal(b)
}

// besideAFailure returns the chosen side of a ?: whose other side fails. HCL still
// converts it to suit what is left of that side, where the closures may ignore the side whole.
func besideAFailure(e hcl.Expression, ctx *hcl.EvalContext) (value.Value, bool) {
	choice, ok := e.(*hclsyntax.ConditionalExpr)
	if !ok {
		return value.Value{}, false
	}
	chosen, other := choice.TrueResult, choice.FalseResult
	if condition, _ := choice.Condition.Value(ctx); condition.False() {
		chosen, other = other, chosen
	}
	_, diags := other.Value(ctx)
	result, _ := chosen.Value(ctx)
	alone, err := FromCty(result)
	return alone, err == nil && diags.HasErrors()
}

func TestClosuresAgreeWithHCL(t *testing.T) {
	for name, setting := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := f.Value.Set(setting); err != nil {
				t.Fatal(err)
			}
		}
	}
	s, env := testScope(), testEnv()
	oracle := s.Constants.NewChild()
	oracle.Variables = map[string]cty.Value{}
	for _, root := range []string{"state", "param", "self", "result"} {
		v, err := compiled(t, root, s).Eval(env)
		if err != nil {
			t.Fatal(err)
		}
		oracle.Variables[root] = toCty(v)
	}
	rapid.Check(t, func(rt *rapid.T) {
		form := rapid.SampledFrom([]string{"A", "N", "B", "S", "true ? A : A", "state.n < 0 ? A : A"}).Draw(rt, "form")
		source := generate(rt, form, 3)
		// a fraction beside 30 digits does not fit a float64
		if strings.Contains(source, "/") || strings.Contains(source, "0.5") {
			source = strings.NewReplacer("result.json.big", "self.id", "state.ride.id", "self.id").Replace(source)
		}
		syntax := parse(t, source)
		result, diags := syntax.Value(oracle)
		if strings.Contains(diags.Error(), "Inconsistent conditional") || !diags.HasErrors() && !result.IsWhollyKnown() {
			return
		}
		e, _ := Compile(syntax, s)
		got, err := e.Eval(env)
		if (err != nil) != diags.HasErrors() {
			rt.Fatalf("%s must fail exactly when HCL does: got %v (%v), HCL says %v", source, got, err, diags)
		}
		if err != nil {
			return
		}
		want, _ := FromCty(result)
		text, _ := e.AppendJSON(nil, env)
		if alone, ok := besideAFailure(syntax, oracle); ok && near(got, alone) {
			want = alone
		}
		if !near(got, want) || !got.Equal(value.Parse(string(text))) {
			rt.Fatalf("%s must have HCL's value: got %v and %s, want %v", source, got, text, want)
		}
	})
}
