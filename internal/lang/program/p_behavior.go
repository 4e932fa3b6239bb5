package program

import (
	"slices"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/state"
)

// Client is a kind of device, bound to one simulation.
type Client struct {
	Name string
	// StateNames is sorted; it and Initial are indexed by slot.
	StateNames []string
	Initial    []*expr.Expr
	// Sensitive is by slot too, and takes in what is derived from a secret.
	Sensitive []bool
	// Credentials holds, by slot, the paths to the credentials in a value that is not secret as a whole.
	Credentials [][]Path
	// Origins is by slot too.
	Origins []Origin
	// OnStart and OnStop are nameless behaviors of one step, or nil.
	OnStart, OnStop *Behavior
	Backgrounds     []*Background
	Invariants      []*Invariant
}

// Invariant is a claim about a client's state, judged after each set.
type Invariant struct {
	state.Invariant
	// Expr reads the state before the set from Env.Previous.
	Expr *expr.Expr
	// Reads holds, by slot, the parts of the state that it reads.
	Reads [][]Path
}

// Background is work that a client does on a schedule, beside its behavior.
type Background struct {
	Name string
	// Every is evaluated for each tick; a constant one is above 0. It is nil when
	// Do holds a stream open.
	Every *expr.Expr
	// Do is a nameless behavior of one step, made of actions alone.
	Do *Behavior
}

// Behavior is a graph of steps, bound to one client. The first step is the
// start. No behavior calls itself, however indirectly.
type Behavior struct {
	Name  string
	Steps []*Step

	// depth counts the behaviors in its longest chain of calls, with itself.
	Depth int
}

// Step is one node of a behavior. What is not written is nil.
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
	// FailParts is Fail in pieces. It is nil unless one of them may hold some of a reply.
	FailParts []ReasonPart
	// FirstExit is where its ways out begin among its behavior's Edges.
	FirstExit int
}

// ReasonPart is a piece of the text of a step's fail.
type ReasonPart struct {
	Text   *expr.Expr
	Origin Origin
}

// DoEntry is one entry of a do list: a behavior to call, or the actions to run
// side by side, of which there is usually one.
type DoEntry struct {
	Behavior *Behavior
	Actions  []*Action
}

// Wait holds a step until a condition on the client's state is true.
type Wait struct {
	Until, Timeout *expr.Expr
	OnTimeout      *Step
}

// Branch is one way out of a step.
type Branch struct {
	When, Percent *expr.Expr
	To            *Step
}

// Successors lists the steps that can follow s.
func (s *Step) Successors() []*Step {
	exits := []*Step{s.Next}
	if len(s.Do) > 0 {
		exits = append(exits, s.OnFailure)
	}
	if s.Wait != nil {
		exits = append(exits, s.Wait.OnTimeout)
	}
	for _, branch := range s.Branches {
		exits = append(exits, branch.To)
	}
	return slices.DeleteFunc(exits, func(s *Step) bool { return s == nil })
}

// percentSlack lets shares such as 33.4, 33.3 and 33.3 sum to 100.
const PercentSlack = 1e-9
