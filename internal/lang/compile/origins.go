package compile

import (
	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// writer is an expression in a block. action has the block's let, take and for_each.
type writer struct {
	e             hcl.Expression
	block, action *hclspec.Block
}

func (w writer) with(e hcl.Expression) writer { return writer{e, w.block, w.action} }

// entriesOf is splitObject without its diagnostics, which compiling gives. e may be nil.
func (c *compiler) entriesOf(e hcl.Expression) (entries []entry) {
	if e == nil {
		return nil
	}
	object, written := syntax.Unwrap(e).(*hclsyntax.ObjectConsExpr)
	if !written {
		entries, _ = c.splitObject(e)
		return entries
	}
	for _, item := range object.Items {
		name, _ := c.key(item.KeyExpr)
		entries = append(entries, entry{name: name, value: item.ValueExpr})
	}
	return entries
}

// stateWriters lists what gives each state name a value, in any client.
func (c *compiler) stateWriters() map[string][]writer {
	writers := map[string][]writer{}
	for _, top := range c.cfg.Blocks {
		for _, b := range append(top.Nested("on_message"), top) {
			for _, en := range append(c.entriesOf(b.Expr("state")), c.entriesOf(b.Expr("set"))...) {
				writers[en.name] = append(writers[en.name], writer{en.value, b, top})
			}
		}
	}
	return writers
}

// findOrigins returns the origin of each state name that may hold some of a reply.
func (c *compiler) findOrigins() map[string]program.Origin {
	defer c.using(c.global)()
	writers, found := c.stateWriters(), map[string]program.Origin{}
	// An origin only ever rises, so this ends.
	for changed := true; changed; {
		changed = false
		for name, all := range writers {
			for _, w := range all {
				if origin := c.originOf(w, found); origin > found[name] {
					found[name], changed = origin, true
				}
			}
		}
	}
	return found
}

func (c *compiler) originOf(w writer, known map[string]program.Origin) (origin program.Origin) {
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
func statePaths(condition hcl.Expression, names []string) [][]program.Path {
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
