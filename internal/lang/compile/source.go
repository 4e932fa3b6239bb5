package compile

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/syntax"
)

// constantsRead returns the values of the variables and locals that e mentions.
func (c *compiler) constantsRead(e hcl.Expression) []cty.Value {
	if literal, ok := e.(*hclsyntax.LiteralValueExpr); ok {
		return []cty.Value{literal.Val}
	}
	var values []cty.Value
	for _, t := range e.Variables() {
		if v, diags := t.TraverseAbs(c.constants); !diags.HasErrors() {
			values = append(values, v)
		}
	}
	return values
}

func (c *compiler) readsSecret(e hcl.Expression) bool {
	return slices.ContainsFunc(c.constantsRead(e), cty.Value.ContainsMarked)
}

// sourceOf returns e on one line, the same whatever its layout and comments.
func (c *compiler) sourceOf(e hcl.Expression) string {
	at := e.Range()
	// A heredoc's closing marker needs the end of its line.
	src := append(bytes.Clone(at.SliceBytes(c.sources[at.Filename].Bytes)), '\n')
	tokens, _ := hclsyntax.LexExpression(src, "", hcl.InitialPos) // it has been parsed already
	itemEnds := map[int]bool{}
	syntax.Visit(e, func(n hclsyntax.Node) {
		if object, ok := n.(*hclsyntax.ObjectConsExpr); ok {
			for _, item := range object.Items[min(1, len(object.Items)):] {
				itemEnds[item.KeyExpr.Range().Start.Byte-at.Start.Byte] = true
			}
		}
	})
	var line hclwrite.Tokens
	for _, t := range tokens {
		afterComma := len(line) > 0 && line[len(line)-1].Type == hclsyntax.TokenComma
		switch t.Type {
		case hclsyntax.TokenComment, hclsyntax.TokenNewline, hclsyntax.TokenEOF:
			continue
		case hclsyntax.TokenCBrace, hclsyntax.TokenCBrack, hclsyntax.TokenCParen:
			if afterComma {
				line = line[:len(line)-1]
			}
		default:
			if itemEnds[t.Range.Start.Byte] && !afterComma {
				line = append(line, &hclwrite.Token{Type: hclsyntax.TokenComma, Bytes: []byte(",")})
			}
		}
		line = append(line, &hclwrite.Token{Type: t.Type, Bytes: t.Bytes})
	}
	file := hclwrite.NewEmptyFile()
	file.Body().AppendUnstructuredTokens(line)
	return strings.ReplaceAll(strings.TrimSpace(string(file.Bytes())), "\n", `\n`)
}
