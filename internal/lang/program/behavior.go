package program

import (
	"fmt"
	"slices"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/state"
)

// Client is a kind of device, compiled for one simulation.
type Client struct {
	Name string
	// SeedName is the name that a shared client's random values depend on. See hclspec.Block.SeedName.
	SeedName string
	// StateNames is sorted; it and Initial are indexed by slot.
	StateNames []string
	Initial    []*expr.Expr
	// Sensitive marks, by slot, the state that is secret or is derived from a secret.
	Sensitive []bool
	// Credentials holds, by slot, the paths to the credentials in a value that is not secret as a whole.
	Credentials [][]Path
	// ReplyContent says, by slot, how much of a reply the state may hold.
	ReplyContent []ReplyContent
	// OnStart and OnStop are unnamed behaviors of one step, or nil.
	OnStart, OnStop *Behavior
	Backgrounds     []*Background
	Invariants      []*Invariant
}

// Invariant is a condition on a client's state that is evaluated after each `set`.
type Invariant struct {
	state.Invariant
	// Expr reads the state from before the `set` in Env.Previous.
	Expr *expr.Expr
	// Reads holds, by slot, the parts of the state that it reads.
	Reads [][]Path
}

// Background is work that a client does on a schedule, beside its behavior.
type Background struct {
	Name string
	// Every is evaluated for each tick; a constant one is above 0. It is nil when Do holds a stream open.
	Every *expr.Expr
	// Do is an unnamed behavior of one step, which calls no behaviors.
	Do *Behavior
}

// Behavior is a graph of steps for one client, and starts at the first. No behavior calls itself, even indirectly.
type Behavior struct {
	Name string
	// LocalName is Name without that of the behavior's module. It is self.behavior.
	LocalName string
	Steps     []*Step

	// Depth is the length of the longest chain of calls that starts here, including this behavior.
	Depth int
}

// Step is one node of a behavior.
type Step struct {
	Name      string
	Do        []DoEntry
	OnFailure *Step
	Wait      *Wait
	Think     *expr.Expr
	Branches  []Branch
	Next      *Step
	// Fail ends the session as failed, after Do, Wait and Think, with this reason.
	Fail *expr.Expr
	// FailIsSecret says that the reason may be made from a secret, and must not be shown.
	FailIsSecret bool
	// FailParts is Fail split at its interpolations, so that text from a reply can be masked. It is nil without such text.
	FailParts []ReasonPart
	// FirstExit is the index of the step's first outgoing edge in its behavior's Edges.
	FirstExit int
}

// ReasonPart is one literal or interpolation in the text of a step's `fail`.
type ReasonPart struct {
	Text         *expr.Expr
	ReplyContent ReplyContent
}

// DoEntry is one entry of a do list: a behavior to call, or the actions to run concurrently, usually just one.
type DoEntry struct {
	Behavior *Behavior
	Actions  []*Action
}

// Wait blocks a step until a condition on the client's state is true.
type Wait struct {
	Until, Timeout *expr.Expr
	OnTimeout      *Step
}

// Branch is a conditional or random transition to another step.
type Branch struct {
	When, Percent *expr.Expr
	To            *Step
	// WhenSource and PercentSource are the arguments as written, with secrets masked.
	WhenSource, PercentSource string
}

// Successors lists the steps that can follow s.
func (s *Step) Successors() []*Step {
	steps := []*Step{s.Next}
	if len(s.Do) > 0 {
		steps = append(steps, s.OnFailure)
	}
	if s.Wait != nil {
		steps = append(steps, s.Wait.OnTimeout)
	}
	for _, branch := range s.Branches {
		steps = append(steps, branch.To)
	}
	return slices.DeleteFunc(steps, func(s *Step) bool { return s == nil })
}

// PercentSlack absorbs rounding, so that shares such as 33.4, 33.3 and 33.3 sum to 100.
const PercentSlack = 1e-9

// The offsets of a step's outgoing edges from Step.FirstExit, in its behavior's Edges.
const (
	// ExitNext is taken when no branch is. For a step with `fail`, it ends the session.
	ExitNext = iota
	ExitFailure
	ExitTimeout
	// ExitUncaught is a failure that the step has no on_failure or on_timeout for.
	ExitUncaught
	// ExitBranch is the offset of the first branch. The others follow it.
	ExitBranch
)

// Edges returns the edges of a named behavior's graph: the start edge, and then those of each step from its FirstExit
// on. An edge that a step does not have is zero.
func (b *Behavior) Edges() []state.Edge {
	edges := []state.Edge{{To: b.Steps[0].Name, Kind: state.EdgeStart}}
	for _, s := range b.Steps {
		edges = append(edges, s.edges()...)
	}
	return edges
}

// NumberExits sets the FirstExit of each step.
func (b *Behavior) NumberExits() {
	next := 1 // the start edge comes first
	for _, s := range b.Steps {
		s.FirstExit = next
		next += ExitBranch + len(s.Branches)
	}
}

func (s *Step) edges() []state.Edge {
	edge := func(kind state.EdgeKind, to *Step) state.Edge {
		e := state.Edge{From: s.Name, Kind: kind}
		if to != nil {
			e.To = to.Name
		}
		return e
	}
	edges := make([]state.Edge, ExitBranch)
	edges[ExitNext] = edge(state.EdgeNext, s.Next)
	edges[ExitUncaught] = edge(state.EdgeUncaught, nil)
	if s.Fail != nil {
		edges[ExitNext].Kind = state.EdgeFail
	}
	if s.OnFailure != nil {
		edges[ExitFailure] = edge(state.EdgeOnFailure, s.OnFailure)
	}
	if s.Wait != nil && s.Wait.OnTimeout != nil {
		edges[ExitTimeout] = edge(state.EdgeOnTimeout, s.Wait.OnTimeout)
	}
	for i, b := range s.Branches {
		e := edge(state.EdgeBranch, b.To)
		e.Branch, e.ID = i+1, s.branchID(i, func(b Branch) string { return b.WhenSource + "\x00" + b.PercentSource })
		edges = append(edges, e)
	}
	return edges
}

// branchID returns a digest, above 0, of a text of a branch, and of how many earlier branches to the same step have it.
func (s *Step) branchID(i int, text func(Branch) string) uint32 {
	b, alike := s.Branches[i], uint64(0)
	for _, earlier := range s.Branches[:i] {
		if earlier.To == b.To && text(earlier) == text(b) {
			alike++
		}
	}
	return max(uint32(expr.Mix(expr.Hash(text(b)), alike)), 1)
}

// PathNames returns a name for each of Edges, by which paths are told apart. A branch keeps its name when it moves, and
// when its percent changes.
func (b *Behavior) PathNames() (names []string) {
	for _, e := range b.Edges() {
		e.Branch = 0
		names = append(names, e.String())
	}
	for _, s := range b.Steps {
		for i := range s.Branches {
			names[s.FirstExit+ExitBranch+i] += fmt.Sprint(" ", s.branchID(i, func(b Branch) string { return b.WhenSource }))
		}
	}
	return names
}

// DeclaredEdges returns the sorted edges that the configuration declares, without a `next` that is never taken.
func (b *Behavior) DeclaredEdges() []state.Edge {
	edges := b.Edges()
	for _, s := range b.Steps {
		edges[s.FirstExit+ExitUncaught] = state.Edge{}
		if s.alwaysBranches() {
			edges[s.FirstExit+ExitNext] = state.Edge{}
		}
	}
	edges = slices.DeleteFunc(edges, func(e state.Edge) bool { return e.Kind == "" })
	slices.SortFunc(edges, state.Edge.Compare)
	return edges
}

func (s *Step) alwaysBranches() bool {
	remaining := 100.0
	for _, b := range s.Branches {
		switch {
		case b.When != nil:
		case b.Percent == nil:
			return true
		default:
			v, _ := b.Percent.Constant()
			if percent, err := v.AsFloat(); err == nil {
				remaining -= percent
			}
		}
	}
	return remaining <= PercentSlack
}
