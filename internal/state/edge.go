package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
)

// EdgeKind is why a client goes from one step to another.
type EdgeKind string

// The kinds of edge.
const (
	EdgeStart  EdgeKind = "start"
	EdgeBranch EdgeKind = "branch"
	// EdgeNext is taken when no branch is. It leads to the step's next, or else to the end.
	EdgeNext      EdgeKind = "next"
	EdgeOnFailure EdgeKind = "on_failure"
	EdgeOnTimeout EdgeKind = "on_timeout"
	// EdgeFail is a step's fail argument.
	EdgeFail EdgeKind = "fail"
	// EdgeUncaught is a failure that no on_failure handled. It is implicit, so it is never in Declared.
	EdgeUncaught EdgeKind = "uncaught"
)

// Edge is a transition between the steps of a behavior. It identifies both a counter and an arrow in the graph.
type Edge struct {
	// From and To are step names. From is empty for the start, and To is empty for an exit from the behavior.
	From string   `json:"from"`
	To   string   `json:"to"`
	Kind EdgeKind `json:"kind"`
	// Branch is a branch's position in its step, from 1.
	Branch int `json:"branch,omitempty"`
	// ID tells a branch from the others between the same steps, whatever its position. It is a digest of the branch's
	// arguments. It is 0 for any other kind of edge, and in what the first release stored.
	ID uint32 `json:"id,omitempty"`
}

// Compare orders edges by the step that they leave, the start first.
func (e Edge) Compare(other Edge) int {
	return cmp.Or(cmp.Compare(e.From, other.From), cmp.Compare(e.Kind, other.Kind),
		cmp.Compare(e.Branch, other.Branch), cmp.Compare(e.To, other.To), cmp.Compare(e.ID, other.ID))
}

// String returns a description such as "look: branch 2 to buy".
func (e Edge) String() string {
	kind := string(e.Kind)
	if e.Branch > 0 {
		kind += " " + strconv.Itoa(e.Branch)
	}
	return e.From + ": " + kind + " to " + cmp.Or(e.To, "the end")
}

// identity returns what stays the same of an edge when other branches are inserted, removed or reordered.
func (e Edge) identity() Edge {
	if e.ID != 0 {
		e.Branch = 0
	}
	return e
}

func (e Edge) sameAs(other Edge) bool { return e.identity() == other.identity() }

// FormerEdge is an edge of an earlier revision of a run.
type FormerEdge struct {
	Edge
	// EditedTo is the ID of the branch that it became when its arguments were edited, or 0 if it was removed.
	EditedTo uint32 `json:"edited_to,omitempty"`
}

// maxFormerEdges bounds those of one behavior, and so the size of a run's record. An edge that is no longer listed
// counts as removed.
const maxFormerEdges = 200

// formerEdgesAfter returns the FormerEdges after an apply.
func (d Declared) formerEdgesAfter(newer Declared) map[string][]FormerEdge {
	former := maps.Collect(maps.All(d.FormerEdges))
	for behavior, edges := range newer.Edges {
		former[behavior] = retireEdges(former[behavior], d.Edges[behavior], edges)
	}
	maps.DeleteFunc(former, func(_ string, edges []FormerEdge) bool { return len(edges) == 0 })
	return former
}

// retireEdges returns a behavior's former edges after its edges have changed from old to next.
func retireEdges(former []FormerEdge, old, next []Edge) []FormerEdge {
	isRestored := func(f FormerEdge) bool { return slices.ContainsFunc(next, f.sameAs) }
	former = slices.DeleteFunc(slices.Clone(former), isRestored)
	gone, added := edgesWithout(old, next), edgesWithout(next, old)
	for _, e := range gone {
		editedTo := findEdit(e, gone, added)
		for i, f := range former {
			if editedTo != 0 && f.successor().sameAs(e) {
				former[i].EditedTo = editedTo
			}
		}
		former = append(former, FormerEdge{e, editedTo})
	}
	return former[max(len(former)-maxFormerEdges, 0):]
}

// successor returns the edge under which f's count is reported.
func (f FormerEdge) successor() Edge {
	f.ID = cmp.Or(f.EditedTo, f.ID)
	return f.Edge
}

func edgesWithout(edges, others []Edge) []Edge {
	return slices.DeleteFunc(slices.Clone(edges), func(e Edge) bool { return slices.ContainsFunc(others, e.sameAs) })
}

// findEdit returns the ID of the added branch that is an edit of e, or 0. Branches between the same two steps are
// paired in order, if as many have gone as were added.
func findEdit(e Edge, gone, added []Edge) uint32 {
	differs := func(other Edge) bool { return other.From != e.From || other.To != e.To || other.Kind != e.Kind }
	gone, added = slices.DeleteFunc(slices.Clone(gone), differs), slices.DeleteFunc(slices.Clone(added), differs)
	if len(gone) != len(added) {
		return 0
	}
	return added[slices.Index(gone, e)].ID
}

// EdgeHistory is the edges that one behavior has had in a run.
type EdgeHistory struct {
	Current []Edge
	Former  []FormerEdge
}

// EdgesOf returns the edges that a behavior has had.
func (d Declared) EdgesOf(behavior string) EdgeHistory {
	return EdgeHistory{d.Edges[behavior], d.FormerEdges[behavior]}
}

// Removed returns the former edges that no current one continues.
func (h EdgeHistory) Removed() (removed []Edge) {
	for _, f := range h.Former {
		if f.EditedTo == 0 {
			removed = append(removed, f.Edge)
		}
	}
	return removed
}

// Resolve returns the edge under which to report one that a client took in any revision, and whether an apply has
// removed it.
func (h EdgeHistory) Resolve(taken Edge) (edge Edge, removed bool) {
	byPosition := taken
	byPosition.ID = 0 // as the first release declared it
	for _, e := range []Edge{taken, byPosition} {
		if i := slices.IndexFunc(h.Former, func(f FormerEdge) bool { return f.sameAs(e) }); i >= 0 {
			e = h.Former[i].successor()
		}
		if i := slices.IndexFunc(h.Current, e.sameAs); i >= 0 {
			return h.Current[i], false
		}
		if i := slices.IndexFunc(h.Former, func(f FormerEdge) bool { return f.sameAs(e) }); i >= 0 {
			return h.Former[i].Edge, true
		}
	}
	return taken, len(h.Former) > 0 && taken.Kind != EdgeUncaught
}
