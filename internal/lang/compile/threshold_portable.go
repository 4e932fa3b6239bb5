package compile

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
)

// Threshold compiles a stored threshold. Its Condition is nil if that was left out, or does not compile.
func Threshold(p program.StoredThreshold) *program.Threshold {
	t := &program.Threshold{
		Name: p.Name, Source: p.Source, Window: p.Window, TotalSessions: p.TotalSessions, Unverified: p.Unverified, BuiltIn: p.BuiltIn,
	}
	e, diags := hclsyntax.ParseExpression([]byte("("+p.Condition+"\n)"), p.File, hcl.Pos{Line: p.Line, Column: 1})
	if diags.HasErrors() {
		return t
	}
	c := newCompiler(new(hclspec.Config), nil)
	t.Condition = c.expression("condition", c.resolveKeys(e.(*hclsyntax.ParenthesesExpr).Expression), c.scope("", expr.Metrics), rule.Bool)
	return t
}
