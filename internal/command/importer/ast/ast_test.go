package ast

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
		source := Object{{before, Template{Text(before), Expr("x"), Text(after)}}}.HCL()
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
