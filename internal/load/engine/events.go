package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/sanitize"
	"github.com/simload/simload/internal/plugin/call"
	"github.com/simload/simload/internal/state"
)

// EventKind is what a client did.
type EventKind uint8

// The kinds of event. Each comment says what Event.Name holds.
const (
	Entered       EventKind = iota // a step, as "behavior.step"; or on_start or on_stop
	Acted                          // an action, for each attempt
	Received                       // an action, for each message of its stream
	Skipped                        // an action
	Waiting                        // nothing; Took is the timeout, or traffic.Never
	TimedOut                       // nothing
	Thinking                       // nothing; Took is the think time
	FailedToStart                  // nothing; Error is why
	Finished                       // the behavior of a session; Error is why it failed
)

// ClientRef identifies a client within a run.
type ClientRef struct {
	// Population is the population's name, or a name such as "client.admin", "pool.riders" or "guardrail.health".
	Population string
	// ID is self.id.
	ID int64
}

func (c *client) ref() ClientRef {
	s := c.main.script
	return ClientRef{cmp.Or(s.auxiliary, s.Name), c.id}
}

func (e *Engine) observes(c *client) bool {
	return e.options.Observe != nil && (e.options.ObserveOnly == nil || *e.options.ObserveOnly == c.ref())
}

// Event is one thing that a client did, as passed to Options.Observe. Secrets are masked.
type Event struct {
	Kind   EventKind
	At     time.Duration
	Client ClientRef
	Name   string
	// Source names the background block or shared client that it happened in, if any.
	Source string
	Took   time.Duration
	// Exchange is the provider's trace of the request and the reply.
	Exchange string
	Error    string
	Changes  []Change

	// InOnStop is set for an event of the client's on_stop.
	InOnStop bool
	// Invocation and ErrorKind are set for an attempt that had a reply.
	Invocation InvocationID
	ErrorKind  string
	// UnhandledTimeout names the step of a wait that timed out with no on_timeout.
	UnhandledTimeout string
}

// InvocationID is the same for all the attempts of one use of an action.
type InvocationID struct{ client, draw uint64 }

// Change is a new value of a state name, as JSON text.
type Change struct{ Name, Before, After string }

func (e *Engine) observe(t *task, event Event) {
	if !e.observes(t.client) {
		return
	}
	event.Client = t.client.ref()
	event.At, event.Source = e.now, t.script.auxiliary
	if t.ticker != nil && event.Source == "" {
		event.Source = "background." + t.ticker.spec.Name
	}
	event.InOnStop = t.ticker == nil && t.client.phase == stopping
	if event.Kind == TimedOut && t.step.Wait.OnTimeout == nil {
		event.UnhandledTimeout = t.behavior.Name + "." + t.step.Name
	}
	if r := t.client.population.role; r != nil {
		e.recordRoleEvent(r, event)
	}
	e.options.Observe(event)
}

// copyState copies a client's state if the client is observed, and otherwise returns nil.
func (e *Engine) copyState(v *invocation) []value.Value {
	if !e.observes(v.task.client) {
		return nil
	}
	return slices.Clone(v.task.client.state)
}

func (e *Engine) stateChanges(v *invocation, before []value.Value) (changes []Change) {
	spec := v.action.script.Client
	for slot, old := range before {
		now := v.task.client.state[slot]
		if !old.Equal(now) {
			secrets := e.secrets(v)
			show := func(x value.Value) string { return sanitize.ShowState(spec, slot, x, secrets) }
			changes = append(changes, Change{spec.StateNames[slot], show(old), show(now)})
		}
	}
	return changes
}

// observeReply must be called after the reply's effects are applied, so that a secret which the reply brought is
// masked in the reply too.
func (e *Engine) observeReply(
	v *invocation, kind EventKind, reply *call.Reply, f attemptFailure, before []value.Value,
) {
	if !e.observes(v.task.client) {
		return
	}
	if e.options.Rehearsal != nil { // a mock never echoes an old secret, and a whole population's would slow masking
		e.formerSecrets = nil
	}
	if v.task.client.population.role != nil {
		e.formerSecrets = e.secrets(v) // the reply may have put a secret in the state, which assertions show
	}
	e.formerSecrets = sanitize.AppendSensitive(e.formerSecrets, v.action.script.Client, before)
	effects := &v.action.Effects
	if kind == Received {
		effects = &v.action.OnMessage.Effects
	}
	e.formerSecrets = sanitize.AppendCredentials(e.formerSecrets, effects.Credentials, value.Parse(reply.Result))
	exchange, cookies := redact.Cookies(reply.Trace)
	e.formerSecrets = slices.Compact(slices.Sorted(slices.Values(append(e.formerSecrets, cookies...))))
	if kind == Received && exchange == "" {
		exchange = "< " + cmp.Or(reply.Result, "{}")
	}
	e.observe(v.task, Event{
		Kind: kind, Name: v.action.Name, Took: reply.ServiceTime,
		Exchange: e.mask(v, exchange), Error: e.describeFailure(v, f), Changes: e.stateChanges(v, before),
		Invocation: InvocationID{v.task.client.handle, v.draw}, ErrorKind: f.kind,
	})
}

// Rehearsal configures an engine whose providers are replaced by mocks.
type Rehearsal struct {
	// OnCall is called for each call as it is made. The only method of the engine that it may use is CallSite.
	OnCall func(call.Call)
	// FavoredEdges holds, by behavior, the edges to make more likely: branches, and the next step after them.
	FavoredEdges map[string][]state.Edge
}

// CallSite is where a call came from.
type CallSite struct {
	Action *program.Action
	// Env is what the action's arguments see. It is valid until the engine is next used.
	Env *expr.Env
	// Behavior and Step are empty in on_start, on_stop and background blocks.
	Behavior, Step string
	// Auxiliary is set for a shared client, a probe or a pool check.
	Auxiliary bool
}

// CallSite describes a call that is in flight.
func (e *Engine) CallSite(id uint64) (CallSite, bool) {
	c := e.calls.find(id)
	if c == nil {
		return CallSite{}, false
	}
	v := c.invocation
	s := CallSite{Action: v.action.Action, Env: e.invocationEnv(v), Auxiliary: v.action.script.auxiliary != ""}
	if t := v.task; t.step != nil {
		s.Behavior, s.Step = t.behavior.Name, t.step.Name
	}
	return s, true
}

// EvalFailure is an expression that failed.
type EvalFailure struct {
	Client ClientRef
	At     time.Duration
	// Message begins with the file and line.
	Message string
}

// FirstEvalFailure returns the first expression that failed in a rehearsal, or nil.
func (e *Engine) FirstEvalFailure() *EvalFailure { return e.evalFailure }

func (e *Engine) noteEvalFailure(c *client, f attemptFailure) {
	if e.options.Rehearsal != nil && e.evalFailure == nil && f.local {
		e.evalFailure = &EvalFailure{c.ref(), e.now, f.kind + ": " + f.message}
	}
}

// biasBranch replaces the random number that picks a branch, half of the time, by one that leads to a favored edge. An
// edge that no number could lead to stays unreachable.
func (e *Engine) biasBranch(t *task, env *expr.Env, drawn float64) float64 {
	var favored []int
	for _, edge := range e.options.Rehearsal.FavoredEdges[t.behavior.Name] {
		if edge.From == t.step.Name && (edge.Kind == state.EdgeBranch || edge.Kind == state.EdgeNext) {
			favored = append(favored, edge.Branch)
		}
	}
	pick := int(random(env.Seed, env.Draw, expr.Hash("lean")) * 2 * float64(len(favored))) // "lean" is only a salt
	if pick >= len(favored) {
		return drawn
	}
	from, to := 0.0, 100.0
	for i, b := range t.step.Branches {
		share := 0.0
		if applies, _ := evalCondition(b.When, env); applies { // an error is met again when the branch is chosen
			share, _ = evalPercent(b.Percent, env)
		}
		if i+1 == favored[pick] {
			to = min(from+share, to)
			break
		}
		from += share
	}
	if from >= to {
		return drawn
	}
	return (from + to) / 2
}

// trackEnvValues records what env() returns, so that it is masked. A mock can put it anywhere in a result, whereas a
// real target knows only the secrets that it was sent.
func (e *Engine) trackEnvValues() {
	getenv := e.env.Getenv
	e.env.Getenv = func(name string) (string, bool) {
		text, ok := getenv(name)
		if ok && !slices.Contains(e.envValues, text) {
			e.envValues = append(e.envValues, text)
		}
		return text, ok
	}
}
