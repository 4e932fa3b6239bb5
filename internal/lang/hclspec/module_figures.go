package hclspec

import (
	"slices"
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
	q := qualifier{prefix: prefix}
	for _, t := range e.Variables() {
		q.roots = append(q.roots, t.RootName())
	}
	if !slices.Contains(q.roots, "metrics") {
		return
	}
	syntax.Walk(e, func(n hclsyntax.Node) {
		switch n := n.(type) {
		case *hclsyntax.ScopeTraversalExpr:
			q.qualifySteps(n, n.Traversal[1:])
		case *hclsyntax.RelativeTraversalExpr:
			q.qualifySteps(n, n.Traversal)
		case *hclsyntax.IndexExpr:
			n.Key = q.qualifiedKey(n.Collection, n.Key)
		case *hclsyntax.FunctionCallExpr:
			if n.Name == "lookup" && len(n.Args) > 1 {
				n.Args[1] = q.qualifiedKey(n.Args[0], n.Args[1])
			}
		}
	})
}

type qualifier struct {
	prefix string
	// roots are the root names that the condition reads, which leaves out its loop variables.
	roots []string
}

// pathOf returns the root name that an expression starts with, or "", and the names of the attributes and keys that
// follow it. A computed key is "".
func pathOf(e hcl.Expression) (root string, names []string) {
	var steps hcl.Traversal
	switch e := syntax.Unwrap(e).(type) {
	case *hclsyntax.ScopeTraversalExpr:
		root, steps = e.Traversal.RootName(), e.Traversal[1:]
	case *hclsyntax.RelativeTraversalExpr:
		root, names = pathOf(e.Source)
		steps = e.Traversal
	case *hclsyntax.IndexExpr:
		root, names = pathOf(e.Collection)
		names = append(names, "")
	}
	for _, step := range steps {
		name, _ := syntax.StepName(step)
		names = append(names, name)
	}
	return root, names
}

// memberAt returns the last name of a path if it is a member of some figures. It returns "" for a key, such as that of
// a population which is named "action".
func (q qualifier) memberAt(root string, names []string) string {
	last := len(names) - 1
	switch {
	case last < 0:
		return ""
	case root == "metrics" && last%2 == 1 && names[last-1] != "sessions":
		return ""
	case root != "metrics" && slices.Contains(q.roots, root):
		return "" // a constant, or a client's state; a loop variable or a function's result may hold figures
	}
	return names[last]
}

// qualifySteps qualifies the names of blocks among the steps that end the expression e.
func (q qualifier) qualifySteps(e hclsyntax.Expression, steps hcl.Traversal) {
	root, names := pathOf(e)
	for i, step := range steps {
		name, named := syntax.StepName(step)
		member := q.memberAt(root, names[:len(names)-len(steps)+i])
		kind, block, _ := strings.Cut(name, ".")
		switch {
		case !named, q.prefix == "":
			continue
		case figuresByBlock[member] != "":
			name = q.prefix + name
		case (member == "apart" || member == "failures") && (kind == "action" || kind == "client"):
			name = kind + "." + q.prefix + block
		default:
			continue
		}
		steps[i] = hcl.TraverseIndex{Key: cty.StringVal(name), SrcRange: step.SourceRange()}
	}
}

// qualifiedKey returns a computed key of a collection, as a full name if it names a block. A key that is a full name
// already, as those of keys(metrics.action) are, stays as it is.
func (q qualifier) qualifiedKey(collection, key hclsyntax.Expression) hclsyntax.Expression {
	root, names := pathOf(collection)
	blockType := figuresByBlock[q.memberAt(root, names)]
	if blockType == "" || root != "metrics" && q.prefix == "" {
		return key
	}
	return trimmed(q.prefix+ReferenceText(blockType, ""), prefixed(q.prefix, trimmed(q.prefix, key)))
}

// trimmed returns the expression trimprefix(key, "PREFIX").
func trimmed(prefix string, key hclsyntax.Expression) hclsyntax.Expression {
	at := key.Range()
	return &hclsyntax.FunctionCallExpr{
		Name: "trimprefix", NameRange: at, OpenParenRange: at, CloseParenRange: at,
		Args: []hclsyntax.Expression{key, &hclsyntax.LiteralValueExpr{Val: cty.StringVal(prefix), SrcRange: at}},
	}
}
