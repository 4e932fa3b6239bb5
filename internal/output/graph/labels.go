package graph

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/hclspec"
)

// source builds labels from a configuration's source text.
type source struct {
	*decode.Decoder
	behaviors, actions map[string]*hclspec.Block
}

func newSource(cfg *hclspec.Config) source {
	d := decode.New(cfg, nil)
	return source{d, d.Blocks["behavior"], d.Blocks["action"]}
}

// stepLabel returns a step's name, and then a line for each thing that it does, in order.
func (s source) stepLabel(step *hclspec.Block) []string {
	lines := []string{step.Name()}
	for _, item := range s.elements(argument(step, "do")) {
		var concurrent []string
		for _, e := range s.elements(item) {
			concurrent = append(concurrent, s.doEntryLabel(e))
		}
		if len(concurrent) > 0 {
			lines = append(lines, "do "+strings.Join(concurrent, " + "))
		}
	}
	for _, wait := range nestedBlocks(step, "wait") {
		lines = append(lines, joinNonEmpty("wait", s.clause("up to ", wait, "timeout"), s.clause("until ", wait, "until")))
	}
	if think := s.clause("think ", step, "think"); think != "" {
		lines = append(lines, think)
	}
	return lines
}

func (s source) doEntryLabel(e hcl.Expression) string {
	kind, name := s.splitReference(e)
	if kind != "action" {
		return kind + "." + name
	}
	action := s.actions[name]
	terms := joinNonEmpty(s.clause("for each of ", action, "for_each"), s.conditionLabel(action))
	terms = strings.Trim(terms+"; "+s.queueLabel(action), "; ")
	if terms != "" {
		return name + " (" + terms + ")"
	}
	return name
}

// conditionLabel describes the percent and when of a branch or an action. It is "" if there are none.
func (s source) conditionLabel(b *hclspec.Block) string {
	percent := s.clause("", b, "percent")
	if _, isLiteral := numberLiteral(argument(b, "percent")); isLiteral {
		percent += "%"
	} else if percent != "" {
		percent += " %"
	}
	return joinNonEmpty(percent, s.clause("if ", b, "when"))
}

// clause returns prefix followed by an argument's text, or "" if the argument is not set.
func (s source) clause(prefix string, b *hclspec.Block, name string) string {
	if e := argument(b, name); e != nil {
		return prefix + s.text(e)
	}
	return ""
}

func joinNonEmpty(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// text returns e on one line, without its comments.
func (s source) text(e hcl.Expression) string {
	at := e.Range()
	// A heredoc's closing marker needs the end of its line.
	src := append(bytes.Clone(at.SliceBytes(s.Config.FileText(at))), '\n')
	tokens, _ := hclsyntax.LexExpression(src, "", hcl.InitialPos) // it has been parsed already
	var line strings.Builder
	end := 0
	for _, t := range tokens {
		if t.Type == hclsyntax.TokenComment || t.Type == hclsyntax.TokenNewline {
			continue
		}
		if t.Range.Start.Byte > end {
			line.WriteByte(' ')
		}
		line.Write(t.Bytes)
		end = t.Range.End.Byte
	}
	return strings.Join(strings.Fields(line.String()), " ")
}

// argument returns an argument's expression, or nil if it is missing or null.
func argument(b *hclspec.Block, name string) hcl.Expression {
	attr := b.Arguments[name]
	if attr == nil {
		return nil
	}
	if v, diags := limit.Evaluate(attr.Expr, nil); !diags.HasErrors() && v.IsNull() {
		return nil
	}
	return attr.Expr
}

func nestedBlocks(b *hclspec.Block, kind string) []*hclspec.Block {
	return slices.DeleteFunc(slices.Clone(b.Blocks), func(inner *hclspec.Block) bool { return inner.Type != kind })
}

func numberLiteral(e hcl.Expression) (n float64, isLiteral bool) {
	literal, ok := e.(*hclsyntax.LiteralValueExpr)
	if !ok || literal.Val.Type() != cty.Number {
		return 0, false
	}
	n, _ = literal.Val.AsBigFloat().Float64()
	return n, true
}

// elements returns the members of a list of references, or e alone if it is not one. It leaves out what is unknown.
func (s source) elements(e hcl.Expression) (members []hcl.Expression) {
	if e == nil {
		return nil
	}
	e, known := s.WrittenOut(e)
	if !known {
		return nil
	}
	if list, diags := hcl.ExprList(e); !diags.HasErrors() {
		return list
	}
	return []hcl.Expression{e}
}

// splitReference returns the type and the name of the block that e refers to. They are "" if that is unknown.
func (s source) splitReference(e hcl.Expression) (kind, name string) {
	kind, name, _ = s.Reference(e, "action", "behavior", "step")
	return kind, name
}
