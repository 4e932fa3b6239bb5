package program

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/rule"
)

// Action is an action block, compiled for one client's state slots and defaults.
type Action struct {
	Name string
	// Index is the action's position in Simulation.Actions.
	Index int
	// Provider and Args are nil for simload_set.
	Provider *Provider
	Args     *Arguments
	// Reads are the parts of result that the action's expressions need.
	Reads [][]string
	// Timings names the phases of a call that the provider measures, in the order in which a reply gives them.
	Timings []string
	// Counters names what the provider counts for a call, in the same way.
	Counters []string
	// Apart keeps the attempts out of every total.
	Apart bool

	// ForEach gives a collection. When and Percent apply to each element if they read `each`, and otherwise once, first.
	ForEach *expr.Expr
	// Parallel is at least 1.
	Parallel      int
	When, Percent *expr.Expr
	// Timeout is nil only for a HeldOpen action without a timeout argument.
	Timeout *expr.Expr
	// The slots of `let` are filled by an item from each of Take, then a value from each of TakeValues, and then Let.
	Take       []*Pool
	TakeValues []*Queue
	Let        []*expr.Expr
	Expect     *expr.Expr
	Effects
	ExpectFields ExpectFields

	Retry      *Retry
	Impatience *Impatience
	Mock       Mock

	// Condition is set if the action is a guardrail's probe, and reads its result. Margin says how close it is to failing.
	Condition *expr.Expr
	Margin    *Margin
	// ConditionFigures are the parts of the result that Condition names.
	ConditionFigures []NamedExpr
	OnMessage        *OnMessage
	// HeldOpen marks a stream that a background block keeps open. The same block used elsewhere is a separate Action.
	HeldOpen bool
	// Role is schema.RoleCheck or schema.RoleFix if the action calls a provider's pool check or its fix. Such an action
	// has only Name, Provider, Args and Timeout.
	Role schema.Role
}

// Effects are the state changes, figures and puts that follow from a successful action, or from a stream's message.
type Effects struct {
	Set      []StateUpdate
	Outcomes []NamedExpr
	Measures []NamedExpr
	Put      []Put
	// Credentials holds the paths to the parts of the result that Set or Put keeps, and are later sent as credentials.
	Credentials []Path
}

// OnMessage handles each message of a stream. Its expressions read the message as `result`.
type OnMessage struct {
	When, Until *expr.Expr
	Effects
	// Reads holds the parts of a message to ask the provider for, without index and elapsed_ms, which the engine adds.
	Reads [][]string

	// MessageFields is the schema of a message, with index and elapsed_ms.
	MessageFields []schema.Field
}

// Retry sends an action again after it has failed.
type Retry struct {
	// Attempts includes the first attempt.
	Attempts int
	// Backoff is never nil. When sees a null result if no answer came.
	Backoff, When *expr.Expr
}

// Impatience sends an action again while an earlier attempt is still in flight.
type Impatience struct {
	After     *expr.Expr
	Refreshes int
}

// Template returns the description of the action that its provider gets once for each run.
func (a *Action) Template(run string) schema.Template {
	t := schema.Template{Block: a.Args.Block, Reads: a.Reads, Run: run}
	t.Block.Role = a.Role
	if a.Role == schema.RoleCheck {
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

// NamedExpr is an expression with the name of the figure that it gives.
type NamedExpr struct {
	Name  string
	Value *expr.Expr
}

// ResultReaders returns the expressions that can read the action's result. Some may be nil.
func (a *Action) ResultReaders() []*expr.Expr {
	readers := append(a.expressions(), a.Expect)
	if a.Retry != nil {
		readers = append(readers, a.Retry.When)
	}
	return readers
}

func (e Effects) expressions() (exprs []*expr.Expr) {
	for _, set := range e.Set {
		exprs = append(exprs, set.Value)
	}
	for _, figure := range slices.Concat(e.Outcomes, e.Measures) {
		exprs = append(exprs, figure.Value)
	}
	for _, put := range e.Put {
		exprs = append(exprs, put.Value)
	}
	return exprs
}

// Expressions returns all the action's expressions but Condition. Some may be nil.
func (a *Action) Expressions() []*expr.Expr {
	exprs := append([]*expr.Expr{a.ForEach, a.When, a.Percent, a.Timeout, a.Expect}, a.Let...)
	exprs = append(exprs, a.expressions()...)
	exprs = append(exprs, a.Mock.Latency, a.Mock.Result, a.Mock.FailPercent, a.Mock.Messages, a.Mock.Every)
	if a.OnMessage != nil {
		exprs = append(exprs, a.OnMessage.Expressions()...)
	}
	if a.Retry != nil {
		exprs = append(exprs, a.Retry.Backoff, a.Retry.When)
	}
	if a.Impatience != nil {
		exprs = append(exprs, a.Impatience.After)
	}
	if a.Args != nil {
		for _, p := range a.Args.Exprs {
			exprs = append(exprs, p.Expr)
		}
	}
	return exprs
}

// Expressions returns all the expressions that can read a message. Some may be nil.
func (m *OnMessage) Expressions() []*expr.Expr {
	return append(m.expressions(), m.When, m.Until)
}

const statusField = "status"

// ExpectFields holds the names of all fields of an action's result, and of those that its `expect` reads.
type ExpectFields struct {
	All, Read []string
}

// ExpectDecides reports whether `expect` may accept an answer for which the provider reported this kind of error. It
// may if it reads the status field that caused the error.
//
// That field shares the kind's first word, as sqlstate does with sqlstate_23505 and close_code with close_1011, or else
// is `status`. If the result has neither, only a constant `expect` decides.
func (a *Action) ExpectDecides(kind string) bool {
	if a.Expect == nil {
		return false
	}
	holdsStatus := func(field string) bool { return firstWord(field) == firstWord(kind) }
	if !slices.ContainsFunc(a.ExpectFields.All, holdsStatus) {
		holdsStatus = func(field string) bool { return field == statusField }
	}
	if !slices.ContainsFunc(a.ExpectFields.All, holdsStatus) {
		_, constant := a.Expect.Constant()
		return constant
	}
	return slices.ContainsFunc(a.ExpectFields.Read, holdsStatus)
}

func firstWord(name string) string {
	word, _, _ := strings.Cut(name, "_")
	return word
}

// Mock replaces an action's provider in a rehearsal. Its expressions have the same scope as the action's arguments.
type Mock struct {
	Latency, Result, FailPercent *expr.Expr
	// Messages gives a list of a stream's messages, which come Every apart.
	Messages, Every *expr.Expr
	// MayHaveErrorStatus is false if Result is known to have no HTTP status of 400 or more, which saves looking for one.
	MayHaveErrorStatus bool
	// ActionType is the action's type, such as "http_request". It is "" without a Result, or a schema for results.
	ActionType string
}

// ErrorKind returns the kind of error that a built-in provider would report for this result, or "".
func (m *Mock) ErrorKind(result value.Value) string {
	switch m.ActionType {
	case "http_request":
		if !m.MayHaveErrorStatus {
			return ""
		}
		if status := numberIn(result, "status"); status >= 400 {
			return fmt.Sprint("status_", status)
		}
	case "grpc_call":
		if status := textIn(result, "status"); status != "" && status != "OK" {
			return "status_" + strings.ToLower(status)
		}
	case "sql_query":
		if code := textIn(result, "sqlstate"); code != "" && code != "00000" {
			return "sqlstate_" + code
		}
	case "websocket_connect", "websocket_send":
		if status := numberIn(result, "status"); status != 0 && status != 101 {
			return fmt.Sprint("status_", status)
		}
		if code := numberIn(result, "close_code"); !slices.Contains([]int64{0, 1000, 1001, 1005}, code) {
			return fmt.Sprint("close_", code)
		}
	}
	return ""
}

// numberIn returns a field of a result, or 0 if it is not a whole number.
func numberIn(result value.Value, name string) int64 {
	field, _ := result.Field(name)
	number, _ := field.AsInt()
	return number
}

// textIn returns a field of a result, or "" if it is not a string.
func textIn(result value.Value, name string) string {
	field, _ := result.Field(name)
	text, _ := field.AsString()
	return text
}

// Eval returns a mock's result, and its messages as JSON text. Errors are *expr.Error.
func (m *Mock) Eval(env *expr.Env) (result value.Value, messages []string, err error) {
	if m.Result != nil {
		if result, err = evalChecked("result", m.Result, env, rule.Object); err != nil {
			return result, nil, err
		}
	}
	if m.Messages == nil {
		return result, nil, nil
	}
	list, err := evalChecked("messages", m.Messages, env, rule.Objects)
	for _, message := range list.Elements() {
		messages = append(messages, message.String())
	}
	return result, messages, err
}

func evalChecked(name string, x *expr.Expr, env *expr.Env, check rule.Func) (value.Value, error) {
	v, err := x.Eval(env)
	if err != nil {
		return value.Value{}, err
	}
	if err := check(v); err != nil {
		return value.Value{}, &expr.Error{
			Range: x.Range(), Message: fmt.Sprintf("this value does not suit %s: %s", name, err),
		}
	}
	return v.Clone(), nil
}

// MissingMocks reports each action, of the simulation or its pools' checks, whose reply is read but not mocked.
func (s *Simulation) MissingMocks() (diags hcl.Diagnostics) {
	actions := slices.Clone(s.Actions)
	for _, p := range s.UsedPools() {
		actions = append(actions, p.CheckSimulation.Actions...)
	}
	missing := func(a *Action, reader *expr.Expr, what, example string) {
		diags = append(diags, &hcl.Diagnostic{
			Severity: hcl.DiagError, Summary: "Missing mock", Subject: new(reader.Range()),
			Detail: fmt.Sprintf("This needs the %s of action.%s, and a rehearsal sends nothing. "+
				"Give the action a block such as mock { %[1]s = %[3]s }.", what, a.Name, example),
		})
	}
	for _, a := range actions {
		if x := firstReader(append(a.ResultReaders(), a.Condition)); x != nil && a.Mock.Result == nil {
			missing(a, x, "result", exampleObject(a.Reads))
		}
		if m := a.OnMessage; m != nil && a.Mock.Messages == nil && (m.Until != nil || len(m.Reads) > 0) {
			missing(a, cmp.Or(firstReader(m.Expressions()), m.Until), "messages", "["+exampleObject(m.Reads)+"]")
		}
	}
	return diagnostics.Sorted(diags)
}

func firstReader(exprs []*expr.Expr) *expr.Expr {
	return find(exprs, func(x *expr.Expr) bool { return x != nil && len(x.Reads()) > 0 })
}

// exampleObject returns HCL for an object that has the first of the paths.
func exampleObject(paths [][]string) string {
	if len(paths) == 0 || len(paths[0]) == 0 {
		return "{ ... }"
	}
	text := "..."
	for _, name := range slices.Backward(paths[0]) {
		text = "{ " + name + " = " + text + " }"
	}
	return text
}
