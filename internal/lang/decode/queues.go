package decode

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/hclspec"
)

// PutExpr returns the `put` of an action or an on_message block, or nil if it has none or its provider has that name.
func (d *Decoder) PutExpr(b *hclspec.Block) hcl.Expression {
	if b.Type == "action" && !slices.Contains(d.OwnActionArguments(b), "put") {
		return nil
	}
	return b.Expr("put")
}

// QueueName returns the name of the queue that an entry of the argument "put" or "take" refers to: by its key in `put`,
// and by its value in `take`. It reports false for any other value in `take`. The queue may not be declared.
func (d *Decoder) QueueName(argument string, entry Entry) (name string, isQueue bool) {
	if argument == "put" {
		return d.BlockName("queue", entry), true
	}
	if t, diags := hcl.AbsTraversalForExpr(syntax.Unwrap(entry.Value)); !diags.HasErrors() && t.RootName() == "queue" {
		name, named := syntax.NameAt(t, 1)
		return name, named && len(t) == 2
	}
	if !d.mentions(entry.Value, "queue") {
		return "", false
	}
	v, _ := d.evalReference(entry.Value)
	blockType, name, _ := hclspec.Referenced(v)
	return name, blockType == "queue"
}
