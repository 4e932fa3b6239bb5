package hclspec

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/syntax"
)

// figuresByBlock has the members of `metrics` whose keys are the names of blocks, each with the type of those.
var figuresByBlock = map[string]string{"action": "action", "behavior": "behavior", "flow": "behavior", "queue": "queue"}

// QualifyFigures changes a condition that is written in a module, so that metrics.action.login and the like read the
// figures of the module's own blocks. prefix starts the full names of those blocks, and is "" outside a module.
// A key may also be a reference, as in metrics.queue[var.orders].
func QualifyFigures(e hclsyntax.Expression, prefix string) {
	syntax.Walk(e, func(n hclsyntax.Node) {
		switch n := n.(type) {
		case *hclsyntax.ScopeTraversalExpr:
			qualifySteps(n, n.Traversal[1:], prefix)
		case *hclsyntax.RelativeTraversalExpr:
			qualifySteps(n, n.Traversal, prefix)
		case *hclsyntax.IndexExpr:
			n.Key = qualifiedKey(n.Collection, n.Key, prefix)
		case *hclsyntax.FunctionCallExpr:
			if n.Name == "lookup" && len(n.Args) > 1 {
				n.Args[1] = qualifiedKey(n.Args[0], n.Args[1], prefix)
			}
		}
	})
}

// qualifySteps qualifies the names of blocks among the steps that end the expression e.
func qualifySteps(e hclsyntax.Expression, steps hcl.Traversal, prefix string) {
	c, _ := chainOf(e)
	for i, step := range steps {
		name, named := syntax.StepName(step)
		member := c.figuresAt(len(c.links) - len(steps) + i - 1)
		kind, block, _ := strings.Cut(name, ".")
		switch {
		case !named, prefix == "":
			continue
		case figuresByBlock[member] != "":
			name = prefix + name
		case (member == "apart" || member == "failures") && (kind == "action" || kind == "client"):
			name = kind + "." + prefix + block
		default:
			continue
		}
		steps[i] = hcl.TraverseIndex{Key: cty.StringVal(name), SrcRange: step.SourceRange()}
	}
}

// figuresAt returns the name of the member at link i of a chain under `metrics`. It returns "" if the link is a key,
// such as that of a population which is named "action".
func (c chain) figuresAt(i int) string {
	isKey := i%2 == 1 && c.nameAt(i-1) != "sessions"
	if c.start == nil || c.start.Traversal.RootName() != "metrics" || i < 0 || isKey {
		return ""
	}
	return c.nameAt(i)
}

// qualifiedKey returns a computed key of a collection, as a full name if it names a block. A key that is a full name
// already, as those of keys(metrics.action) are, stays as it is.
func qualifiedKey(collection, key hclsyntax.Expression, prefix string) hclsyntax.Expression {
	c, _ := chainOf(collection)
	blockType := figuresByBlock[c.figuresAt(len(c.links)-1)]
	if blockType == "" {
		return key
	}
	return trimmed(prefix+ReferenceText(blockType, ""), prefixed(prefix, trimmed(prefix, key)))
}

// trimmed returns the expression trimprefix(key, "PREFIX").
func trimmed(prefix string, key hclsyntax.Expression) hclsyntax.Expression {
	at := key.Range()
	return &hclsyntax.FunctionCallExpr{
		Name: "trimprefix", NameRange: at, OpenParenRange: at, CloseParenRange: at,
		Args: []hclsyntax.Expression{key, &hclsyntax.LiteralValueExpr{Val: cty.StringVal(prefix), SrcRange: at}},
	}
}
