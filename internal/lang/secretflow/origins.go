package secretflow

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// blockExpr is an expression in a block. action has the block's let, take and for_each.
type blockExpr struct {
	e             hcl.Expression
	block, action *hclspec.Block
}

func (w blockExpr) with(e hcl.Expression) blockExpr { return blockExpr{e, w.block, w.action} }

// stateWriters lists what gives each state name a value, in any client.
func (tr *Tracer) stateWriters() map[string][]blockExpr {
	writers := map[string][]blockExpr{}
	for _, top := range tr.Config.Blocks {
		for _, b := range append(top.Nested("on_message"), top) {
			for _, en := range append(tr.EntriesOf(b.Expr("state")), tr.EntriesOf(b.Expr("set"))...) {
				writers[en.Name] = append(writers[en.Name], blockExpr{en.Value, b, top})
			}
		}
	}
	return writers
}

// findOrigins returns the origin of each state name that may hold some of a reply.
func (tr *Tracer) findOrigins() map[string]program.Origin {
	defer tr.UseConstants(tr.Global)()
	writers, found := tr.stateWriters(), map[string]program.Origin{}
	// An origin only ever rises, so this ends.
	for changed := true; changed; {
		changed = false
		for name, all := range writers {
			for _, w := range all {
				if origin := tr.originOf(w, found); origin > found[name] {
					found[name], changed = origin, true
				}
			}
		}
	}
	return found
}

func (tr *Tracer) originOf(w blockExpr, known map[string]program.Origin) (origin program.Origin) {
	reads := w.e.Variables()
	// Whatever the action's let and for_each read may be in the value too.
	for _, name := range []string{"let", "for_each"} {
		if e := w.action.Expr(name); e != nil {
			reads = append(reads, e.Variables()...)
		}
	}
	origin = min(originRead(reads, known), program.PartOfReply)
	for _, t := range reads {
		if t.RootName() != "result" {
			continue
		}
		origin = max(origin, program.PartOfReply)
		if len(t) <= 2 && syntax.Unwrap(w.e).Range() == t.SourceRange() {
			origin = program.WholeReply
		}
	}
	return origin
}

// originRead returns the most of a reply that the state among some reads may hold.
func originRead(reads []hcl.Traversal, origins map[string]program.Origin) (origin program.Origin) {
	for _, path := range statesRead(reads) {
		for name, held := range origins {
			rest, leads := path.Descend(name)
			if len(rest) > 0 {
				held = min(held, program.PartOfReply) // a field of a whole reply is only a part of it
			}
			if leads {
				origin = max(origin, held)
			}
		}
	}
	return origin
}

// statesRead returns the paths that some reads take into a client's own state and into shared clients'.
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

// statePaths returns, by slot, the parts of a client's state that a condition reads.
func StatePaths(condition hcl.Expression, names []string) [][]program.Path {
	paths := make([][]program.Path, len(names))
	for _, t := range condition.Variables() {
		if root := t.RootName(); root != "state" && root != "previous" {
			continue
		}
		path := program.PathOf(t[1:])
		for slot, name := range names {
			if rest, leads := path.Descend(name); leads {
				paths[slot] = append(paths[slot], rest)
			}
		}
	}
	return paths
}

// reasonParts splits a reason that has compiled at its interpolations. It returns nil if the reason reads no reply.
func (tr *Tracer) ReasonParts(e hcl.Expression, scope expr.Scope) (parts []program.ReasonPart) {
	whole, isNative := syntax.Unwrap(e).(hclsyntax.Expression)
	if !isNative || originRead(e.Variables(), tr.StateOrigins()) == program.NoReply {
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
		parts = append(parts, program.ReasonPart{tr.CompileExpr(text, scope, false), originRead(piece.Variables(), tr.StateOrigins())})
	}
	return parts
}

// readsCredential reports whether x, which may be nil, reads a credential that is marked only by where it is sent.
func (tr *Tracer) readsCredential(x *expr.Expr) bool {
	if x == nil {
		return false
	}
	for _, path := range statesRead(tr.SyntaxOf[x].Variables()) {
		for name, credentials := range tr.Credentials().State {
			if rest, leads := path.Descend(name); leads && slices.ContainsFunc(credentials, rest.Overlaps) {
				return true
			}
		}
	}
	written := tr.SourceText(tr.SyntaxOf[x])
	for _, constant := range tr.ConstantsRead(tr.SyntaxOf[x]) {
		if v, err := expr.FromCty(constant); err == nil {
			written += "\n" + strings.Join(program.SecretTexts(v), "\n")
		}
	}
	return slices.ContainsFunc(redact.DropShort(tr.Credentials().texts), func(secret string) bool { return strings.Contains(written, secret) })
}
