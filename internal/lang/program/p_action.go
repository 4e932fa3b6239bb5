package program

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/expr"
)

// Action is an action block bound to one client's state slots and defaults.
// What is not written is nil.
type Action struct {
	Name string
	// Index is the action's place in Simulation.Actions.
	Index int
	// Provider and Args are nil for simload_set.
	Provider *Provider
	Args     *Arguments
	// Reads are the parts of result that the action's expressions need.
	Reads [][]string
	// Timings name the entries of a reply's Timings.
	Timings []string

	// ForEach gives a collection. When and Percent apply to each element if they
	// use each, and otherwise once, before ForEach is evaluated.
	ForEach *expr.Expr
	// Parallel is at least 1.
	Parallel      int
	When, Percent *expr.Expr
	// Timeout is nil only for a Held action that writes none.
	Timeout *expr.Expr
	// Take fills the first slots of let, each with an item of a pool. Let fills the
	// slots after those, and is evaluated in order.
	Take   []*Pool
	Let    []*expr.Expr
	Expect *expr.Expr
	Effects
	ExpectFields ExpectFields

	Retry      *Retry
	Impatience *Impatience
	Mock       Mock

	// Condition is set for a guardrail's probe, and sees its result. Margin is of that.
	Condition *expr.Expr
	Margin    *Margin
	// ConditionFigures are the parts of the result that Condition names.
	ConditionFigures []NamedExpr
	OnMessage        *OnMessage
	// HeldOpen marks a stream that a background block without every holds open. The
	// same block used elsewhere is another Action.
	HeldOpen bool
	// Role is schema.RoleCheck or schema.RoleFix for the action that stands for a
	// provider's check or its fix; it has Name, Provider, Args and Timeout alone.
	Role schema.Role
}

// Effects are what a success, or a message, changes.
type Effects struct {
	Set      []StateUpdate
	Outcomes []NamedExpr
	Measures []NamedExpr
	// Credentials are the paths to what Set takes from the result, and is sent as a credential.
	Credentials []Path
}

// OnMessage deals with each message of a stream, which its expressions see as result.
type OnMessage struct {
	When, Until *expr.Expr
	Effects
	// Reads leaves out index and elapsed_ms, which the engine adds.
	Reads [][]string

	MessageFields []schema.Field
}

// Retry sends an action again after it has failed.
type Retry struct {
	// Attempts counts the first.
	Attempts int
	// Backoff is never nil. When sees a null result if no answer came.
	Backoff, When *expr.Expr
}

// Impatience sends an action again while it is still out.
type Impatience struct {
	After     *expr.Expr
	Refreshes int
}

// Template is what the provider is told about the action once, for a run.
func (a *Action) Template(run string) schema.Template {
	t := schema.Template{Block: a.Args.Block(), Reads: a.Reads, Run: run}
	if t.Block.Role = a.Role; a.Role == schema.RoleCheck {
		t.Reads = [][]string{{}}
	}
	if a.OnMessage != nil {
		t.Streaming, t.MessageReads = true, a.OnMessage.Reads
	}
	return t
}

// StateUpdate gives a state slot a new value.
type StateUpdate struct {
	Slot  int
	Value *expr.Expr
}

// NamedExpr is an expression with the name of the figure that it feeds.
type NamedExpr struct {
	Name  string
	Value *expr.Expr
}

// readers lists the action's own expressions that see its result.
func (a *Action) ResultReaders() []*expr.Expr {
	readers := append(a.Effects.expressions(), a.Expect)
	if a.Retry != nil {
		readers = append(readers, a.Retry.When)
	}
	return readers
}

func (e Effects) expressions() (all []*expr.Expr) {
	for _, set := range e.Set {
		all = append(all, set.Value)
	}
	for _, figure := range slices.Concat(e.Outcomes, e.Measures) {
		all = append(all, figure.Value)
	}
	return all
}

// expressions lists all of an action's, with nil for some that are not written.
func (a *Action) Expressions() []*expr.Expr {
	all := append([]*expr.Expr{a.ForEach, a.When, a.Percent, a.Timeout, a.Expect}, a.Let...)
	all = append(all, a.Effects.expressions()...)
	all = append(all, a.Mock.Latency, a.Mock.Result, a.Mock.FailPercent, a.Mock.Messages, a.Mock.Every)
	if a.OnMessage != nil {
		all = append(all, a.OnMessage.Expressions()...)
	}
	if a.Retry != nil {
		all = append(all, a.Retry.Backoff, a.Retry.When)
	}
	if a.Impatience != nil {
		all = append(all, a.Impatience.After)
	}
	if a.Args != nil {
		for _, p := range a.Args.Exprs {
			all = append(all, p.Expr)
		}
	}
	return all
}

func (m *OnMessage) Expressions() []*expr.Expr {
	return append(m.Effects.expressions(), m.When, m.Until)
}

// statusField is the field of a result that holds the status, unless a kind of error is named after another.
const statusField = "status"

// expectFields says which fields an action's result has, and which of them its expect reads.
type ExpectFields struct {
	All, Read []string
}

// ExpectDecides reports whether expect may accept an answer that the provider
// rejected with a kind of error. It may if it reads the status behind that kind.
//
// The status is in the fields that are named after the kind's first word, as
// sqlstate is for sqlstate_23505 and close_code for close_1011, and otherwise in
// status. Where the result has no such field, a constant expect decides.
func (a *Action) ExpectDecides(kind string) bool {
	if a.Expect == nil {
		return false
	}
	holdsStatus := func(field string) bool { return firstWord(field) == firstWord(kind) }
	if !slices.ContainsFunc(a.ExpectFields.All, holdsStatus) {
		holdsStatus = func(field string) bool { return field == statusField }
	}
	if !slices.ContainsFunc(a.ExpectFields.All, holdsStatus) {
		return isConstant(a.Expect)
	}
	return slices.ContainsFunc(a.ExpectFields.Read, holdsStatus)
}

func firstWord(name string) string {
	word, _, _ := strings.Cut(name, "_")
	return word
}

func isConstant(x *expr.Expr) bool {
	_, constant := x.Constant()
	return constant
}
