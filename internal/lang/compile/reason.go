package compile

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// reasonParts splits a reason that has compiled at its interpolations. It returns nil if the reason reads no reply.
func (c *compiler) reasonParts(e hcl.Expression, scope expr.Scope) (parts []program.ReasonPart) {
	whole, isNative := syntax.Unwrap(e).(hclsyntax.Expression)
	if !isNative || originRead(e.Variables(), c.stateOrigins()) == program.NoReply {
		return nil
	}
	pieces := []hclsyntax.Expression{whole}
	if template, is := whole.(*hclsyntax.TemplateExpr); is {
		pieces = template.Parts
	}
	for _, piece := range pieces {
		// The empty text makes a string of a number.
		empty := &hclsyntax.LiteralValueExpr{Val: cty.StringVal(""), SrcRange: piece.Range()}
		text := &hclsyntax.TemplateExpr{Parts: []hclsyntax.Expression{empty, piece}, SrcRange: piece.Range()}
		parts = append(parts, program.ReasonPart{c.compile(text, scope, false), originRead(piece.Variables(), c.stateOrigins())})
	}
	return parts
}

// readsCredential reports whether x, which may be nil, reads a credential that is marked only by where it is sent.
func (c *compiler) readsCredential(x *expr.Expr) bool {
	if x == nil {
		return false
	}
	for _, path := range statesRead(c.origins[x].Variables()) {
		for name, credentials := range c.credentials().state {
			if rest, leads := path.Descend(name); leads && slices.ContainsFunc(credentials, rest.Overlaps) {
				return true
			}
		}
	}
	written := c.sourceOf(c.origins[x])
	for _, constant := range c.constantsRead(c.origins[x]) {
		if v, err := expr.FromCty(constant); err == nil {
			written += "\n" + strings.Join(program.SecretTexts(v), "\n")
		}
	}
	return slices.ContainsFunc(redact.DropShort(c.credentials().texts), func(secret string) bool { return strings.Contains(written, secret) })
}
