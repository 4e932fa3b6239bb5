package importer

import (
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"
)

func TestTextStaysTextAroundAnInterpolation(t *testing.T) {
	tricky := rapid.StringOf(rapid.RuneFrom([]rune("$$%%{{}~\\\"\n\r\x00u a\u202e😀")))
	scope := &hcl.EvalContext{Variables: map[string]cty.Value{"x": cty.StringVal("X")}}
	rapid.Check(t, func(t *rapid.T) {
		before, after := tricky.Draw(t, "before"), tricky.Draw(t, "after")
		source := object{{before, template{text(before), expr("x"), text(after)}}}.source()
		e, diags := hclsyntax.ParseExpression([]byte(source), "", hcl.InitialPos)
		if diags.HasErrors() {
			t.Fatalf("%s: %v", source, diags)
		}
		want := cty.ObjectVal(map[string]cty.Value{before: cty.StringVal(before + "X" + after)})
		if got, diags := e.Value(scope); diags.HasErrors() || !got.RawEquals(want) {
			t.Fatalf("%s gives %#v, %v", source, got, diags)
		}
	})
}

func TestNamesAreIdentifiersAndDiffer(t *testing.T) {
	var d draft
	for _, c := range []struct{ hint, want string }{
		{"getUser", "get_user"}, {"get user 2", "get_user_2"}, {"GET /user", "get_user_3"}, {"get_user_3", "get_user_3_2"},
		{"日本", "variable"}, {"2fa", "variable_2fa"}, {"for", "variable_for"}, {"base_url", "base_url_2"},
	} {
		if got := d.name("variable", c.hint); got != c.want {
			t.Errorf("%q is named %q, want %q", c.hint, got, c.want)
		}
	}
}
