package decode

import (
	"bytes"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/hclspec"
)

// SourceText returns the source of e on one line, normalized so that layout and comments make no difference.
func (d *Decoder) SourceText(e hcl.Expression) string { return d.sourceText(e, nil) }

// ConditionText is SourceText, with the values of a dynamic block's iterator written in unless they are sensitive.
// Otherwise all the conditions that the block generates would read the same.
func (d *Decoder) ConditionText(e hcl.Expression) string {
	values := map[int]replacement{}
	for _, t := range e.Variables() {
		if !d.Config.IsIterator(t.RootName()) {
			continue
		}
		v, diags := t.TraverseAbs(d.Constants)
		if diags.HasErrors() || v.ContainsMarked() {
			continue
		}
		if v := hclspec.ReferencesAsText(v); v.IsKnown() && v.Type().IsPrimitiveType() {
			start, end := t.SourceRange().Start.Byte-e.Range().Start.Byte, t.SourceRange().End.Byte-e.Range().Start.Byte
			values[start] = replacement{end, hclwrite.TokensForValue(v)}
		}
	}
	return d.sourceText(e, values)
}

// replacement takes the place of an expression's text up to the offset end.
type replacement struct {
	end    int
	tokens hclwrite.Tokens
}

// sourceText is SourceText with replacements, which are keyed by their offset in e.
func (d *Decoder) sourceText(e hcl.Expression, replacements map[int]replacement) string {
	at := e.Range()
	// A heredoc's closing marker needs the end of its line.
	src := append(bytes.Clone(at.SliceBytes(d.Config.FileText(at))), '\n')
	tokens, _ := hclsyntax.LexExpression(src, "", hcl.InitialPos) // it has been parsed already
	needsComma := map[int]bool{}
	syntax.Visit(e, func(n hclsyntax.Node) {
		if object, ok := n.(*hclsyntax.ObjectConsExpr); ok {
			for _, item := range object.Items[min(1, len(object.Items)):] {
				needsComma[item.KeyExpr.Range().Start.Byte-at.Start.Byte] = true
			}
		}
	})
	var line hclwrite.Tokens
	replacedTo := 0
	for _, t := range tokens {
		if t.Range.Start.Byte < replacedTo {
			continue
		}
		afterComma := len(line) > 0 && line[len(line)-1].Type == hclsyntax.TokenComma
		switch t.Type {
		case hclsyntax.TokenComment, hclsyntax.TokenNewline, hclsyntax.TokenEOF:
			continue
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen:
			if afterComma {
				line = line[:len(line)-1]
			}
		default:
			if needsComma[t.Range.Start.Byte] && !afterComma {
				line = append(line, &hclwrite.Token{Type: hclsyntax.TokenComma, Bytes: []byte(",")})
			}
		}
		if r, isReplaced := replacements[t.Range.Start.Byte]; isReplaced {
			line, replacedTo = append(line, r.tokens...), r.end
		} else {
			line = append(line, &hclwrite.Token{Type: t.Type, Bytes: t.Bytes})
		}
	}
	file := hclwrite.NewEmptyFile()
	file.Body().AppendUnstructuredTokens(line)
	return strings.ReplaceAll(strings.TrimSpace(string(file.Bytes())), "\n", `\n`)
}
