package acceptance

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
)

// assertionScope builds the variables that the assertions of a pass can read.
type assertionScope struct {
	test   *program.Test
	result *trace.PassResult
	extra  map[string]value.Value
}

type fields = map[string]value.Value

// root returns all variables as one object. With masked, it hides secrets, so that the values can be shown.
func (s assertionScope) root(masked bool) value.Value {
	sim, clients, outcomes := s.test.Simulation, fields{}, fields{}
	variables := fields{"param": s.namedValues(sim.ParamNames, sim.Params, sim.ParamSensitive, masked)}
	for i, r := range s.test.Roles {
		client := s.result.Clients[i]
		members := fields{"state": s.state(r.Client, client.State, masked), "session": s.session(client, masked)}
		clients[r.Name] = newObject(members)
		if len(s.test.Roles) == 1 {
			maps.Copy(variables, members)
		}
	}
	for _, name := range sim.Declared.Outcomes {
		outcomes[name] = value.Float(*s.result.Metrics.Outcome(name))
	}
	if slices.ContainsFunc(s.test.Assertions, func(a *program.Assertion) bool { return a.ReadsMetrics }) {
		variables["metrics"] = s.maskIf(s.metrics(), masked)
	}
	variables["client"], variables["outcome"] = newObject(clients), newObject(outcomes)
	maps.Copy(variables, s.extra)
	return newObject(variables)
}

func (s assertionScope) metrics() value.Value {
	summary := encode(s.result.Metrics.Summarize(s.result.Took, s.test.Simulation.Declared))
	return value.Parse(string(metrics.WithErrorKinds([]byte(summary.String()), metricsRead(s.test))))
}

func (s assertionScope) session(client trace.ClientResult, masked bool) value.Value {
	session := fields{"ok": value.Bool(client.Failure == ""), "error": {}}
	session["steps"] = encode(append([]string{}, client.Steps...))
	if client.Failure != "" {
		session["error"] = s.maskIf(value.String(client.Failure), masked)
	}
	return newObject(session)
}

// state returns a client's state by name. With masked, it also hides the whole documents that came from replies.
func (s assertionScope) state(client *program.Client, values []value.Value, masked bool) value.Value {
	values = slices.Clone(values)
	for slot, origin := range client.ReplyContent {
		if masked && origin != program.NoReply {
			values[slot] = sanitize.WithoutDocuments(values[slot])
		}
	}
	return s.namedValues(client.StateNames, values, client.Sensitive, masked)
}

func (s assertionScope) namedValues(names []string, values []value.Value, sensitive []bool, masked bool) value.Value {
	named := fields{}
	for slot, name := range names {
		named[name] = s.maskIf(values[slot], masked)
		if masked && sensitive[slot] && !values[slot].IsNull() {
			named[name] = value.String(redact.Masked)
		}
	}
	return newObject(named)
}

// maskIf masks the secrets inside a value, if masked is set. A result that is no longer valid JSON becomes a string.
func (s assertionScope) maskIf(v value.Value, masked bool) value.Value {
	if !masked {
		return v
	}
	text := s.result.Mask(v.String())
	if json.Valid([]byte(text)) {
		return value.Parse(text)
	}
	return value.String(text)
}

func newObject(members fields) value.Value {
	text := []byte{'{'}
	for i, name := range slices.Sorted(maps.Keys(members)) {
		if i > 0 {
			text = append(text, ',')
		}
		text = members[name].AppendJSON(append(value.AppendString(text, name), ':'))
	}
	return value.Parse(string(append(text, '}')))
}

func encode[T any](v T) value.Value {
	text, _ := json.Marshal(v) // names and finite figures cannot fail
	return value.Parse(string(text))
}

// assertionFailure describes a failed assertion. It reads only the masked variables.
func assertionFailure(a *program.Assertion, masked value.Value, err error) Failure {
	f := Failure{Kind: kindAssertion, Message: "The condition is false.", Condition: a.Source}
	f.Location = (&expr.Error{Range: a.Condition.Range()}).Location()
	if err != nil {
		f.Message, f.Error = "The condition could not be evaluated.", err.Error()
	}
	if a.Message != nil && a.Message.Sensitive() {
		f.Message = "The error_message is not shown, as it reads a sensitive value."
	} else if a.Message != nil {
		v, _ := a.Message.Eval(&expr.Env{Result: masked}) // null, if it fails
		if text, err := v.AsString(); err == nil && text != "" {
			f.Message = text
		}
	}
	for _, path := range a.Reads {
		if r := readPath(masked, path); !slices.Contains(f.Values, r) {
			f.Values = append(f.Values, r)
		}
	}
	return f
}

const maxValueRunes = 1000

// readPath follows a path as far as it exists, so that a null along the way is the value shown.
func readPath(v value.Value, path []string) NamedValue {
	n := 0
	for ; n < len(path); n++ {
		inner, ok := v.Field(path[n])
		if !ok {
			break
		}
		v = inner
	}
	text := v.String()
	if short := fmt.Sprintf("%.*s", maxValueRunes, text); short != text {
		text = short + "…"
	}
	return NamedValue{strings.Join(path[:n], "."), text}
}
