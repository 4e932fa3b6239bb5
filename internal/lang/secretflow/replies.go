package secretflow

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// blockExpr is an expression with its block. top is the top-level block, whose let, take and for_each it can read.
type blockExpr struct {
	e          hcl.Expression
	block, top *hclspec.Block
}

func (x blockExpr) with(e hcl.Expression) blockExpr { return blockExpr{e, x.block, x.top} }

// stateWriters returns the expressions that are assigned to each state name, in any client.
func (tr *Tracer) stateWriters() map[string][]blockExpr {
	writers := map[string][]blockExpr{}
	for _, top := range tr.Config.Blocks {
		for _, b := range append(top.Nested("on_message"), top) {
			for _, entry := range append(tr.LenientEntries(b.Expr("state")), tr.LenientEntries(b.Expr("set"))...) {
				writers[entry.Name] = append(writers[entry.Name], blockExpr{entry.Value, b, top})
			}
		}
	}
	return writers
}

// queueWriters returns the expressions that are put to each queue.
func (tr *Tracer) queueWriters() map[string][]blockExpr {
	writers := map[string][]blockExpr{}
	for _, top := range tr.BlocksOfType("action") {
		for _, b := range append(top.Nested("on_message"), top) {
			for _, entry := range tr.LenientEntries(tr.PutExpr(b)) {
				queue, _ := tr.QueueName("put", entry)
				writers[queue] = append(writers[queue], blockExpr{entry.Value, b, top})
			}
		}
	}
	return writers
}

// replyContents says how much of a reply each state name and each queue may hold. Those that hold none are left out.
type replyContents struct {
	state, queues map[string]program.ReplyContent
}

// StateReplyContent returns how much of a reply each state name may hold. Names that hold none are left out.
func (tr *Tracer) StateReplyContent() map[string]program.ReplyContent {
	return tr.replyContents().state
}

// QueueReplyContent returns how much of a reply a value in a queue may hold.
func (tr *Tracer) QueueReplyContent(name string) program.ReplyContent {
	return tr.replyContents().queues[name]
}

func (tr *Tracer) findReplyContents() replyContents {
	defer tr.UseConstants(tr.Global)()
	found := replyContents{map[string]program.ReplyContent{}, map[string]program.ReplyContent{}}
	raise := func(held map[string]program.ReplyContent, writers map[string][]blockExpr) (changed bool) {
		for name, exprs := range writers {
			for _, x := range exprs {
				if content := tr.replyContentOf(x, found); content > held[name] {
					held[name] = content
					changed = true
				}
			}
		}
		return changed
	}
	stateWriters, queueWriters := tr.stateWriters(), tr.queueWriters()
	// An amount only increases, so this terminates.
	for changed := true; changed; {
		inState, inQueues := raise(found.state, stateWriters), raise(found.queues, queueWriters)
		changed = inState || inQueues
	}
	return found
}

// replyContentTaken returns how much of a reply x may hold through the values that its action takes from queues.
func (tr *Tracer) replyContentTaken(x blockExpr, reads []hcl.Traversal, known replyContents) program.ReplyContent {
	content := program.NoReply
	for _, entry := range tr.LenientEntries(x.top.Expr("take")) {
		queue, _ := tr.QueueName("take", entry)
		for _, t := range reads {
			rest, selects := program.PathOf(t[1:]).Descend(entry.Name)
			switch {
			case t.RootName() != "let" || !selects:
			case len(rest) == 0 && syntax.Unwrap(x.e).Range() == t.SourceRange():
				content = max(content, known.queues[queue])
			default:
				content = max(content, min(known.queues[queue], program.PartOfReply))
			}
		}
	}
	return content
}

func (tr *Tracer) replyContentOf(x blockExpr, known replyContents) (content program.ReplyContent) {
	reads := x.e.Variables()
	// Whatever the action's let and for_each read may be in the value too.
	for _, name := range []string{"let", "for_each"} {
		if e := x.top.Expr(name); e != nil {
			reads = append(reads, e.Variables()...)
		}
	}
	content = max(min(replyContentRead(reads, known.state), program.PartOfReply), tr.replyContentTaken(x, reads, known))
	for _, t := range reads {
		if t.RootName() != "result" {
			continue
		}
		content = max(content, program.PartOfReply)
		if len(t) <= 2 && syntax.Unwrap(x.e).Range() == t.SourceRange() {
			content = program.WholeReply
		}
	}
	return content
}

// replyContentRead returns the most of a reply that the traversals can read through state.
func replyContentRead(reads []hcl.Traversal, byState map[string]program.ReplyContent) (content program.ReplyContent) {
	for _, path := range statesRead(reads) {
		for name, held := range byState {
			rest, ok := path.Descend(name)
			if len(rest) > 0 {
				held = min(held, program.PartOfReply) // a field of a whole reply is only a part of it
			}
			if ok {
				content = max(content, held)
			}
		}
	}
	return content
}

// statesRead returns the paths that the traversals read in a client's own state and in shared clients' state.
func statesRead(reads []hcl.Traversal) (paths []program.Path) {
	for _, t := range reads {
		switch t.RootName() {
		case "state":
			paths = append(paths, program.PathOf(t[1:]))
		case "client":
			paths = append(paths, program.PathOf(t[min(3, len(t)):]))
		}
	}
	return paths
}

// StatePaths returns, by slot, the parts of a client's state that a condition reads.
func StatePaths(condition hcl.Expression, names []string) [][]program.Path {
	paths := make([][]program.Path, len(names))
	for _, t := range condition.Variables() {
		if root := t.RootName(); root != "state" && root != "previous" {
			continue
		}
		path := program.PathOf(t[1:])
		for slot, name := range names {
			if rest, ok := path.Descend(name); ok {
				paths[slot] = append(paths[slot], rest)
			}
		}
	}
	return paths
}

// ReasonParts splits a step's valid `fail` at its interpolations. It returns nil if no part can hold text of a reply.
func (tr *Tracer) ReasonParts(e hcl.Expression, scope expr.Scope) (parts []program.ReasonPart) {
	whole, isNative := syntax.Unwrap(e).(hclsyntax.Expression)
	if !isNative || replyContentRead(e.Variables(), tr.StateReplyContent()) == program.NoReply {
		return nil
	}
	pieces := []hclsyntax.Expression{whole}
	if template, ok := whole.(*hclsyntax.TemplateExpr); ok {
		pieces = template.Parts
	}
	for _, piece := range pieces {
		// Joining the piece with "" converts a number to a string.
		empty := &hclsyntax.LiteralValueExpr{Val: cty.StringVal(""), SrcRange: piece.Range()}
		text := &hclsyntax.TemplateExpr{Parts: []hclsyntax.Expression{empty, piece}, SrcRange: piece.Range()}
		content := replyContentRead(piece.Variables(), tr.StateReplyContent())
		parts = append(parts, program.ReasonPart{Text: tr.CompileExpr(text, scope, false), ReplyContent: content})
	}
	return parts
}
