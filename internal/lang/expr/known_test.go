package expr_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
)

func TestWhatIsKnownBeforeARun(t *testing.T) {
	scope := expr.Scope{Allow: expr.State | expr.Param | expr.Environment, State: []string{"id"}, Params: []string{"p"}}
	getenv := func(name string) (string, bool) { return "from-" + name, true }
	params := []value.Value{value.String("param")}
	for source, want := range map[string]string{
		`"a${1}"`:                                 `a1 []`,
		`"${env("X")}/${param.p}"`:                `from-X/param ["from-X/param"]`,
		`"${param.p}/${state.id}/${env("X")}"`:    `param/ ["param/"]`,
		`"${state.id}/${param.p}"`:                ` []`,
		`state.id == 1 ? "a/${state.id}" : "b"`:   ` [1 "a/" "b"]`,
		`"${state.id ? param.p : "b"}/c"`:         ` ["param" "b"]`,
		`[for x in state.id : "${param.p}/${x}"]`: ` ["param/"]`,
	} {
		parsed, diags := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
		x, more := expr.Compile(parsed, &scope)
		got := fmt.Sprintf("%s %v", x.KnownStart(getenv, params), x.KnownParts(getenv, params))
		if got != want || diags.HasErrors() || more.HasErrors() {
			t.Errorf("%s: got %s (%v, %v), want %s", source, got, diags, more, want)
		}
	}
}
