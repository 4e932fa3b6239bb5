package graph

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/limit"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/hclspec"
)

// source reads a configuration as it was written.
type source struct {
	files              map[string]*hcl.File
	behaviors, actions map[string]*hclspec.Block
}

func newSource(cfg *hclspec.Config) source {
	s := source{cfg.Files(), map[string]*hclspec.Block{}, map[string]*hclspec.Block{}}
	for _, b := range cfg.Blocks {
		switch b.Type {
		case "behavior":
			s.behaviors[b.Name()] = b
		case "action":
			s.actions[b.Name()] = b
		}
	}
	return s
}

// describe returns a step's name, and then what it does, in order.
func (s source) describe(step *hclspec.Block) []string {
	lines := []string{step.Name()}
	for _, item := range elements(argument(step, "do")) {
		var together []string
		for _, e := range elements(item) {
			together = append(together, s.item(e))
		}
		if len(together) > 0 {
			lines = append(lines, "do "+strings.Join(together, " + "))
		}
	}
	for _, wait := range nested(step, "wait") {
		lines = append(lines, phrase("wait", s.clause("up to ", wait, "timeout"), s.clause("until ", wait, "until")))
	}
	if think := s.clause("think ", step, "think"); think != "" {
		lines = append(lines, think)
	}
	return lines
}

func (s source) item(e hcl.Expression) string {
	kind, name := reference(e)
	if kind != "action" {
		return kind + "." + name
	}
	if terms := phrase(s.clause("for each of ", s.actions[name], "for_each"), s.chance(s.actions[name])); terms != "" {
		return name + " (" + terms + ")"
	}
	return name
}

// chance says when a branch or an action is taken. It is "" for always.
func (s source) chance(b *hclspec.Block) string {
	percent := s.clause("", b, "percent")
	if _, written := number(argument(b, "percent")); written {
		percent += "%"
	} else if percent != "" {
		percent += " %"
	}
	return phrase(percent, s.clause("if ", b, "when"))
}

// clause is "" if the argument is not written.
func (s source) clause(lead string, b *hclspec.Block, name string) string {
	if e := argument(b, name); e != nil {
		return lead + s.text(e)
	}
	return ""
}

func phrase(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

// text returns e on one line, without its comments.
func (s source) text(e hcl.Expression) string {
	at := e.Range()
	// A heredoc's closing marker needs the end of its line.
	src := append(bytes.Clone(at.SliceBytes(s.files[at.Filename].Bytes)), '\n')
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

// argument is nil for what is not written, or is written as null.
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

func nested(b *hclspec.Block, kind string) []*hclspec.Block {
	return slices.DeleteFunc(slices.Clone(b.Blocks), func(inner *hclspec.Block) bool { return inner.Type != kind })
}

// number returns the value of a number that is written out.
func number(e hcl.Expression) (n float64, written bool) {
	literal, ok := e.(*hclsyntax.LiteralValueExpr)
	if !ok || literal.Val.Type() != cty.Number {
		return 0, false
	}
	n, _ = literal.Val.AsBigFloat().Float64()
	return n, true
}

// elements returns the members of a list, or e alone if it is not one.
func elements(e hcl.Expression) []hcl.Expression {
	if e = syntax.Unwrap(e); e == nil {
		return nil
	}
	if list, diags := hcl.ExprList(e); !diags.HasErrors() {
		return list
	}
	return []hcl.Expression{e}
}

// reference splits action.login, or action["login"], in two.
func reference(e hcl.Expression) (kind, name string) {
	t := e.Variables()[0]
	name, _ = syntax.NameAt(t, 1)
	return t.RootName(), name
}
