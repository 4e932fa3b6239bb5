package acceptance

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/metrics"
)

// facts are all that the assertions of a pass can read.
type facts struct {
	test *program.Test
	end  *engine.PassResult
	more map[string]value.Value
}

type fields = map[string]value.Value

// object holds the facts by root name.
func (f facts) object(masked bool) value.Value {
	sim, clients, outcomes := f.test.Simulation, fields{}, fields{}
	all := fields{"param": f.slots(sim.ParamNames, sim.Params, sim.ParamSensitive, masked)}
	for i, r := range f.test.Roles {
		final := f.end.Clients[i]
		own := fields{"state": f.state(r.Client, final.State, masked), "session": f.session(final, masked)}
		if clients[r.Name] = object(own); len(f.test.Roles) == 1 {
			maps.Copy(all, own)
		}
	}
	for _, name := range sim.Declared.Outcomes {
		outcomes[name] = value.Float(*f.end.Metrics.Outcome(name))
	}
	if slices.ContainsFunc(f.test.Assertions, func(a *program.Assertion) bool { return a.ReadsMetrics }) {
		all["metrics"] = f.shown(f.metrics(), masked)
	}
	all["client"], all["outcome"] = object(clients), object(outcomes)
	maps.Copy(all, f.more)
	return object(all)
}

func (f facts) metrics() value.Value {
	summary := encode(f.end.Metrics.Summarize(f.end.Took, f.test.Simulation.Declared))
	return value.Parse(string(metrics.WithErrorKinds([]byte(summary.String()), metricsRead(f.test))))
}

func (f facts) session(final engine.ClientResult, masked bool) value.Value {
	session := fields{"ok": value.Bool(final.Failure == ""), "steps": encode(append([]string{}, final.Steps...)), "error": {}}
	if final.Failure != "" {
		session["error"] = f.shown(value.String(final.Failure), masked)
	}
	return object(session)
}

func (f facts) state(client *program.Client, values []value.Value, masked bool) value.Value {
	values = slices.Clone(values)
	for slot, origin := range client.Origins {
		if masked && origin != program.NoReply {
			values[slot] = sanitize.WithoutDocuments(values[slot])
		}
	}
	return f.slots(client.StateNames, values, client.Sensitive, masked)
}

func (f facts) slots(names []string, values []value.Value, sensitive []bool, masked bool) value.Value {
	named := fields{}
	for slot, name := range names {
		if named[name] = f.shown(values[slot], masked); masked && sensitive[slot] && !values[slot].IsNull() {
			named[name] = value.String(redact.Masked)
		}
	}
	return object(named)
}

// shown masks the secrets inside a value. One that is then no longer JSON becomes a string.
func (f facts) shown(v value.Value, masked bool) value.Value {
	if !masked {
		return v
	}
	text := f.end.Mask(v.String())
	if json.Valid([]byte(text)) {
		return value.Parse(text)
	}
	return value.String(text)
}

func object(members fields) value.Value {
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
