package program

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/diagnostics"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/rule"
)

// Mock stands in for an action's provider in a rehearsal. Its expressions see
// what the action's arguments see. What is not written is nil.
type Mock struct {
	Latency, Result, FailPercent *expr.Expr
	// Messages gives a list of a stream's messages, which come Every apart.
	Messages, Every *expr.Expr
	// MayReject is unset if Result is known to hold no HTTP status of 400 or more, so that none need be looked for.
	MayReject bool

	ActionType string
}

// ErrorKind returns the kind of error that a built-in provider would give an answer with this result, if any.
func (m *Mock) ErrorKind(result value.Value) string {
	switch m.ActionType {
	case "http_request":
		if !m.MayReject {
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
		if state := textIn(result, "sqlstate"); state != "" && state != "00000" {
			return "sqlstate_" + state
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

// numberIn returns a field of a result, or 0 if it is no whole number.
func numberIn(result value.Value, name string) int64 {
	field, _ := result.Field(name)
	number, _ := field.AsInt()
	return number
}

// textIn returns a field of a result, or nothing if it is no text.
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
		return value.Value{}, &expr.Error{Range: x.Range(), Message: fmt.Sprintf("this value does not suit %s: %s", name, err)}
	}
	return v.Clone(), nil
}

// MissingMocks reports each action that a rehearsal of the simulation, or of its
// pools' checks, would have no answer for.
func (s *Simulation) MissingMocks() (diags hcl.Diagnostics) {
	actions := slices.Clone(s.Actions)
	for _, p := range s.UsedPools() {
		actions = append(actions, p.Restoration.Actions...)
	}
	missing := func(a *Action, reader *expr.Expr, what, example string) {
		diags = append(diags, &hcl.Diagnostic{
			Severity: hcl.DiagError, Summary: "Missing mock", Subject: new(reader.Range()),
			Detail: fmt.Sprintf("This needs the %s of action.%s, and a rehearsal sends nothing. Give the action a block such as mock { %[1]s = %[3]s }.", what, a.Name, example),
		})
	}
	for _, a := range actions {
		if x := firstReader(append(a.ResultReaders(), a.Condition)); x != nil && a.Mock.Result == nil {
			missing(a, x, "result", exampleObject(a.Reads))
		}
		if on := a.OnMessage; on != nil && a.Mock.Messages == nil && (on.Until != nil || len(on.Reads) > 0) {
			missing(a, cmp.Or(firstReader(on.Expressions()), on.Until), "messages", "["+exampleObject(on.Reads)+"]")
		}
	}
	return diagnostics.Sorted(diags)
}

func firstReader(all []*expr.Expr) *expr.Expr {
	if i := slices.IndexFunc(all, func(x *expr.Expr) bool { return x != nil && len(x.Reads()) > 0 }); i >= 0 {
		return all[i]
	}
	return nil
}

// exampleObject writes an object that has the first of some paths.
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
