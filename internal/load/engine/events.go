package engine

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/attempt"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/plugin/call"
)

func (c *client) ref() trace.ClientRef {
	s := c.main.script
	return trace.ClientRef{Simulation: s.Simulation.Name, Population: cmp.Or(s.Auxiliary, s.Name), ID: c.id}
}

func (w *Worker) observes(c *client) bool {
	return w.options.Observe != nil && (w.options.ObserveOnly == nil || *w.options.ObserveOnly == c.ref())
}

func (w *Worker) observe(t *task, event trace.Event) {
	if !w.observes(t.client) {
		return
	}
	event.Client = t.client.ref()
	event.At, event.Source = w.now, t.script.Auxiliary
	if t.ticker != nil && event.Source == "" {
		event.Source = "background." + t.ticker.spec.Name
	}
	event.InOnStop = t.ticker == nil && t.client.phase == stopping
	if event.Kind == trace.TimedOut && t.step.Wait.OnTimeout == nil {
		event.UnhandledTimeout = t.behavior.Name + "." + t.step.Name
	}
	if r := t.client.population.role; r != nil {
		w.engine.recordRoleEvent(r, event)
	}
	w.options.Observe(event)
}

// copyState copies a client's state if the client is observed, and otherwise returns nil.
func (w *Worker) copyState(v *invocation) []value.Value {
	if !w.observes(v.client) {
		return nil
	}
	return slices.Clone(v.client.state)
}

func (w *Worker) stateChanges(v *invocation, before []value.Value) (changes []trace.Change) {
	spec := v.action.script.Client
	for slot, old := range before {
		now := v.client.state[slot]
		if !old.Equal(now) {
			secrets := w.secrets(v)
			show := func(x value.Value) string { return sanitize.ShowState(spec, slot, x, secrets) }
			changes = append(changes, trace.Change{Name: spec.StateNames[slot], Before: show(old), After: show(now)})
		}
	}
	return changes
}

// observeReply must be called after the reply's effects are applied, so that a secret which the reply brought is
// masked in the reply too.
func (w *Worker) observeReply(
	v *invocation, kind trace.EventKind, reply *call.Reply, f attempt.Failure, before []value.Value,
) {
	if !w.observes(v.client) {
		return
	}
	e := w.engine
	if w.options.Rehearsal != nil { // a mock never echoes an old secret, and a whole population's would slow masking
		e.formerSecrets = nil
	}
	if v.client.population.role != nil {
		e.formerSecrets = w.secrets(v) // the reply may have put a secret in the state, which assertions show
	}
	e.formerSecrets = sanitize.AppendSensitive(e.formerSecrets, v.action.script.Client, before)
	effects := &v.action.Effects
	if kind == trace.Received {
		effects = &v.action.OnMessage.Effects
	}
	e.formerSecrets = sanitize.AppendCredentials(e.formerSecrets, effects.Credentials, value.Parse(reply.Result))
	for _, put := range w.observedPuts {
		e.formerSecrets = put.queue.AppendSecrets(e.formerSecrets, put.value)
	}
	exchange, cookies := redact.Cookies(reply.Trace)
	e.formerSecrets = slices.Compact(slices.Sorted(slices.Values(append(e.formerSecrets, cookies...))))
	if kind == trace.Received && exchange == "" {
		exchange = "< " + cmp.Or(reply.Result, "{}")
	}
	w.observe(v.task, trace.Event{
		Kind: kind, Name: v.action.Name, Took: reply.ServiceTime,
		Exchange: w.mask(v, exchange), Error: w.describeFailure(v, f), Changes: w.stateChanges(v, before),
		Invocation: trace.InvocationID{Client: v.client.handle, Draw: v.draw}, ErrorKind: f.Kind,
	})
	w.observePuts(v)
}

// queuedValue is a value that an observed client has put or taken.
type queuedValue struct {
	queue   *program.Queue
	value   value.Value
	kind    trace.EventKind
	problem string
}

func (w *Worker) observeValue(v *invocation, x queuedValue) {
	shown := sanitize.ShowQueued(x.queue, x.value, w.secrets(v))
	w.observe(v.task, trace.Event{Kind: x.kind, Name: x.queue.Name, Value: shown, Error: x.problem})
}

// observePuts shows the puts of the action or the message that has just been shown.
func (w *Worker) observePuts(v *invocation) {
	for _, put := range w.observedPuts {
		w.observeValue(v, put)
	}
	w.observedPuts = nil
}
