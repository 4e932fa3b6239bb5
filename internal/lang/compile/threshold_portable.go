package compile

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/state"
)

// PortableThreshold is a threshold that can be stored, and judged without its configuration. It holds no secret.
type PortableThreshold struct {
	Name   string `json:"name"`
	Source string `json:"source"`
	// Condition has the values of variables, locals and files written in. It is empty if one of them is sensitive.
	Condition string `json:"condition,omitempty"`
	// File and Line say where the condition is written.
	File          string           `json:"file"`
	Line          int              `json:"line"`
	Window        state.Window     `json:"window,omitzero"`
	TotalSessions map[string]int64 `json:"total_sessions,omitempty"`
	Unverified    [][]string       `json:"unverified,omitempty"`
	BuiltIn       bool             `json:"built_in,omitempty"`
}

// written is a condition as it stands in its file, with the constants that it reads.
type written struct {
	e         hcl.Expression
	file      []byte
	constants *hcl.EvalContext
}

// Portable returns the threshold in that form.
func (t *Threshold) Portable() PortableThreshold {
	at := t.Condition.Range()
	p := PortableThreshold{
		Name: t.Name, Source: t.Source, File: at.Filename, Line: at.Start.Line,
		Window: t.Window, TotalSessions: t.TotalSessions, Unverified: t.Unverified, BuiltIn: t.builtIn,
	}
	switch {
	case t.builtIn:
		p.Condition = t.Source
	case !t.Condition.Sensitive():
		p.Condition = t.written.withValues()
	}
	return p
}

// withValues returns the condition's text with the value of each constant in its place, or "" if one is sensitive.
func (w written) withValues() string {
	var references []hclsyntax.Expression
	syntax.Visit(w.e, func(n hclsyntax.Node) {
		switch n := n.(type) {
		case *hclsyntax.ScopeTraversalExpr:
			references = append(references, n)
		case *hclsyntax.FunctionCallExpr:
			if slices.Contains(syntax.FileFunctions, n.Name) {
				references = append(references, n)
			}
		}
	})
	slices.SortStableFunc(references, func(a, b hclsyntax.Expression) int {
		return cmp.Compare(a.Range().Start.Byte, b.Range().Start.Byte)
	})
	var text strings.Builder
	done := w.e.Range().Start.Byte
	for _, reference := range references {
		at := reference.Range()
		v, diags := limit.Evaluate(reference, w.constants)
		if diags.HasErrors() || at.Start.Byte < done {
			continue // it is a figure or a loop's variable, or is inside a call that has been replaced
		}
		if v.ContainsMarked() {
			return ""
		}
		text.Write(w.file[done:at.Start.Byte])
		text.WriteString("(" + string(hclwrite.TokensForValue(v).Bytes()) + ")")
		done = at.End.Byte
	}
	text.Write(w.file[done:w.e.Range().End.Byte])
	return text.String()
}

// StoredThreshold compiles a stored threshold. Its Condition is nil if that was left out, or does not compile.
func StoredThreshold(p PortableThreshold) *Threshold {
	t := &Threshold{
		Name: p.Name, Source: p.Source, Window: p.Window, TotalSessions: p.TotalSessions, Unverified: p.Unverified, builtIn: p.BuiltIn,
	}
	e, diags := hclsyntax.ParseExpression([]byte("("+p.Condition+"\n)"), p.File, hcl.Pos{Line: p.Line, Column: 1})
	if diags.HasErrors() {
		return t
	}
	c := newCompiler(new(hclspec.Config), nil)
	t.Condition = c.expression("condition", c.resolveKeys(e.(*hclsyntax.ParenthesesExpr).Expression), c.scope("", expr.Metrics), isBool)
	return t
}
