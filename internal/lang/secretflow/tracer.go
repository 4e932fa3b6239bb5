// Package secretflow finds the secret values in a configuration, so that a run can mask them. It has three analyses:
//
// Credentials are traced backwards, from the arguments that send them to the state, results, pool columns, params and
// constants that they come from. Taint is propagated forwards, from every secret to the state and the arguments that
// are derived from it. Reply content says which state may hold text from a reply. All three follow a value through a
// queue, from every `put` to every `take`.
package secretflow

import (
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/syntax"
	"github.com/simload/simload/internal/lang/argjson"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// Tracer analyzes one configuration. Its function fields compute their results on first use.
type Tracer struct {
	*decode.Decoder
	// MarkedSecrets returns the values of the sensitive variables and locals.
	MarkedSecrets func() program.SecretSet
	Credentials   func() Credentials
	replyContents func() replyContents
	// queueUsers are the traced simulations that use a queue, since one that is traced later may put a secret in it.
	queueUsers []tracedSimulation
}

type tracedSimulation struct {
	*program.Simulation
	clients []BoundClient
}

// NewTracer returns a Tracer for the configuration that d reads.
func NewTracer(d *decode.Decoder) *Tracer {
	tr := &Tracer{Decoder: d}
	tr.MarkedSecrets = sync.OnceValue(tr.findMarkedSecrets)
	tr.Credentials = sync.OnceValue(tr.findCredentials)
	tr.replyContents = sync.OnceValue(tr.findReplyContents)
	return tr
}

// BoundClient is a client with everything that was compiled for it in one simulation.
type BoundClient struct {
	*program.Client
	// Pools are the pools that self.item may come from.
	Pools     []*program.Pool
	Behaviors []*program.Behavior
	// Scopes holds the names that each action can read.
	Scopes map[*program.Action]expr.Scope
}

// MarkArguments sets the taint of arguments that belong to no client, or whose client has not been traced yet.
func (tr *Tracer) MarkArguments(args *program.Arguments) { taintScope{Decoder: tr.Decoder}.mark(args) }

func (tr *Tracer) findMarkedSecrets() (found program.SecretSet) {
	for _, v := range tr.Config.Constants() {
		found.AddMarked(v)
	}
	return found.Sorted()
}

// listSecrets sets sim.Secrets to the secrets that are known before the run.
func (tr *Tracer) listSecrets(sim *program.Simulation) {
	found := slices.Concat(sim.Secrets, tr.MarkedSecrets(), tr.MarkedSecrets().AddressParts(true), tr.Credentials().texts)
	// If there is an environment, the values that providers' settings read from it are known too.
	known := &expr.Env{Getenv: tr.Getenv}
	for _, a := range sim.Actions {
		found = append(found, a.Args.Secrets(nil)...)
		if a.Provider != nil {
			found = append(found, a.Provider.Settings.Secrets(known)...)
		}
	}
	for slot, name := range sim.ParamNames {
		if tr.Credentials().Params[name] {
			found = append(found, program.Path{}.Secrets(sim.Params[slot])...)
		}
	}
	for _, r := range sim.Routes {
		for _, p := range r.Providers {
			found = append(found, p.Settings.Secrets(known)...)
		}
	}
	sim.Secrets = found.Sorted()
	markSecretParams(sim)
}

// markSecretParams marks the params that hold a secret, although they are not sent as a credential themselves.
func markSecretParams(sim *program.Simulation) {
	if len(sim.Params) == 0 {
		return
	}
	secrets := redact.DropShort(sim.Secrets)
	for slot, param := range sim.Params {
		text := strings.Join(program.SecretTexts(param), "\n")
		isInText := func(secret string) bool { return strings.Contains(text, secret) }
		sim.ParamSensitive[slot] = sim.ParamSensitive[slot] || slices.ContainsFunc(secrets, isInText)
	}
}

// HoldsSecrets reports whether the files or the variables of p contain any secret, or one of its queues may carry one.
func (tr *Tracer) HoldsSecrets(p *program.Program) bool {
	return tr.Credentials().inConfiguration || tr.Config.SetsSensitive() || len(tr.MarkedSecrets()) > 0 ||
		slices.ContainsFunc(p.Pools, (*program.Pool).HoldsSecrets) || tr.queuesSecrets(p)
}

// Trace marks the state, queues, arguments and failure reasons that are derived from a secret, and sets sim.Secrets.
// Through a queue, it may also mark those of the simulations that were traced before.
func (tr *Tracer) Trace(sim *program.Simulation, clients []BoundClient) {
	traced := []tracedSimulation{{sim, clients}}
	if len(sim.Queues) > 0 {
		tr.queueUsers = append(tr.queueUsers, traced...)
	}
	// Marks are only added, never removed, so this terminates.
	for changed := true; changed; {
		var all marks
		for _, s := range traced {
			for _, client := range s.clients {
				tr.propagate(s.Simulation, client, &all)
			}
		}
		if all.queues {
			traced = tr.queueUsers
		}
		changed = all.state || all.queues
	}
	tr.listSecrets(sim)
}

// marks says where a pass has found secrets that were not known before.
type marks struct{ state, queues bool }

// propagate makes one pass over a client's expressions.
func (tr *Tracer) propagate(sim *program.Simulation, client BoundClient, added *marks) {
	base := taintScope{
		Decoder: tr.Decoder, shared: sim.Shared,
		state: slots{client.StateNames, client.Sensitive}, params: slots{sim.ParamNames, sim.ParamSensitive},
		self: program.Taint{Elements: map[string]program.Taint{"item": taintOfItems(client.Pools...)}},
	}
	assign := func(s taintScope, updates ...program.StateUpdate) {
		for _, update := range updates {
			if update.Slot >= 0 && !client.Sensitive[update.Slot] && s.yieldsSecret(update.Value) {
				client.Sensitive[update.Slot] = true
				added.state = true
			}
		}
	}
	for slot, x := range client.Initial {
		assign(base, program.StateUpdate{Slot: slot, Value: x})
	}
	for _, behavior := range client.Behaviors {
		for _, step := range behavior.Steps {
			step.FailIsSecret = base.yieldsSecret(step.Fail) || tr.readsCredential(step.Fail)
		}
	}
	for a, scope := range client.Scopes {
		s := base.inAction(a, scope)
		assign(s, a.Set...)
		s.markQueues(a.Put, added)
		s.mark(a.Args)
		if a.OnMessage != nil {
			s.result = a.OnMessage.MessageFields
			assign(s, a.OnMessage.Set...)
			s.markQueues(a.OnMessage.Put, added)
		}
	}
}

// markQueues adds the taint of each value that is put to that of its queue. It tells only the value's own elements
// apart, which bounds the taint of a queue whose values are put back inside others.
func (s taintScope) markQueues(puts []program.Put, added *marks) {
	for _, put := range puts {
		held := &put.Queue.Taint
		if held.All || !s.yieldsSecret(put.Value) {
			continue
		}
		t := s.taintOf(s.SyntaxOf[put.Value])
		if t.All || !t.Any() {
			held.All, added.queues = true, true
		}
		for name, inner := range t.Elements {
			if !inner.Any() || held.Elements[name].All {
				continue
			}
			if held.Elements == nil {
				held.Elements = map[string]program.Taint{}
			}
			held.Elements[name], added.queues = program.Taint{All: true}, true
		}
	}
}

// readsCredential reports whether x, which may be nil, reads a value that is sent as a credential somewhere.
func (tr *Tracer) readsCredential(x *expr.Expr) bool {
	if x == nil {
		return false
	}
	for _, path := range statesRead(tr.SyntaxOf[x].Variables()) {
		for name, credentials := range tr.Credentials().State {
			if rest, ok := path.Descend(name); ok && slices.ContainsFunc(credentials, rest.Overlaps) {
				return true
			}
		}
	}
	text := tr.SourceText(tr.SyntaxOf[x])
	for _, constant := range tr.ConstantsRead(tr.SyntaxOf[x]) {
		if v, err := expr.FromCty(constant); err == nil {
			text += "\n" + strings.Join(program.SecretTexts(v), "\n")
		}
	}
	isInText := func(secret string) bool { return strings.Contains(text, secret) }
	return slices.ContainsFunc(redact.DropShort(tr.Credentials().texts), isInText)
}

// slots holds the names under one root, such as `state`, and which of them are secret.
type slots struct {
	names  []string
	secret []bool
}

// selectsSecret reports whether step i of t may select a secret. A computed step may select any slot.
func (s slots) selectsSecret(t hcl.Traversal, i int) bool {
	name, named := syntax.NameAt(t, i)
	if !named {
		return slices.Contains(s.secret, true)
	}
	slot := slices.Index(s.names, name)
	return slot >= 0 && slot < len(s.secret) && s.secret[slot]
}

// taintScope says which of the values that an expression can read are secret.
type taintScope struct {
	*decode.Decoder
	state, params slots
	// let and self hold the taint of the root names `let` and `self`.
	let, self    program.Taint
	eachIsSecret bool
	shared       []*program.Client
	result       []schema.Field
}

// mark sets the taint of each expression in args, which may be nil.
func (s taintScope) mark(args *program.Arguments) {
	if args != nil {
		for _, p := range args.Exprs {
			p.Taint = s.taintOf(s.SyntaxOf[p.Expr])
		}
	}
}

func (s taintScope) yieldsSecret(x *expr.Expr) bool {
	return x != nil && (x.Sensitive() || s.mayReadSecret(s.SyntaxOf[x]))
}

func (s taintScope) mayReadSecret(e hcl.Expression) bool {
	return s.ReadsSecret(e) || CallsEnv(e) || slices.ContainsFunc(e.Variables(), s.isSecret)
}

func (s taintScope) isSecret(t hcl.Traversal) bool {
	name, _ := syntax.NameAt(t, 1)
	switch t.RootName() {
	case "state":
		return s.state.selectsSecret(t, 1)
	case "param":
		return s.params.selectsSecret(t, 1)
	case "let":
		return s.let.At(t).Any()
	case "self":
		return s.self.At(t).Any()
	case "each":
		return s.eachIsSecret
	case "client":
		return slices.ContainsFunc(s.shared, func(c *program.Client) bool {
			return c.Name == name && slots{c.StateNames, c.Sensitive}.selectsSecret(t, 3)
		})
	case "result":
		header, _ := syntax.NameAt(t, 2)
		isCredential := name == "cookies" || name == "headers" && redact.IsCredentialHeader(header)
		return isCredential || selectsSensitiveField(schema.Type{Kind: schema.Object, Fields: s.result}, t[1:])
	}
	return false
}

// selectsSensitiveField reports whether a path into a value of type t selects or contains a sensitive field.
func selectsSensitiveField(t schema.Type, path hcl.Traversal) bool {
	name, named := syntax.NameAt(path, 0)
	switch f := argjson.FieldNamed(t.Fields, name); {
	case t.Elem != nil && len(path) > 0:
		return selectsSensitiveField(*t.Elem, path[1:])
	case !named:
		return decode.HasSensitiveField(&schema.Field{Type: t})
	default:
		return f != nil && (f.Sensitive || selectsSensitiveField(f.Type, path[1:]))
	}
}

// CallsEnv reports whether e contains a call of env().
func CallsEnv(e hcl.Expression) bool { return len(syntax.Calls(e, "env")) > 0 }

// taintOfItems returns the taint of an item that may come from any of the pools.
func taintOfItems(pools ...*program.Pool) program.Taint {
	elements := map[string]program.Taint{}
	for _, p := range pools {
		for _, column := range p.Sensitive {
			elements[column] = program.Taint{All: true}
		}
	}
	return program.Taint{Elements: elements}
}

// taintOfCall taints a call's whole result. For merge(), it taints only the names that are secret in an argument.
func (s taintScope) taintOfCall(call *hclsyntax.FunctionCallExpr) program.Taint {
	if call.Name != "merge" || call.ExpandFinal {
		return program.Taint{All: true}
	}
	merged := program.Taint{Elements: map[string]program.Taint{}}
	for _, arg := range call.Args {
		t := s.taintOf(arg)
		merged.All = merged.All || t.All
		for name, inner := range t.Elements {
			if inner.Any() {
				merged.Elements[name] = program.Taint{All: true}
			}
		}
	}
	return merged
}

// taintOf returns the taint of e. It follows object and list literals element by element, so that one password does not
// make a whole body secret.
func (s taintScope) taintOf(e hcl.Expression) program.Taint {
	if !s.mayReadSecret(e) {
		return program.Taint{}
	}
	if v, ok := s.Fold(e); ok {
		return taintOfMarks(v)
	}
	elements := map[string]program.Taint{}
	switch e := syntax.Unwrap(e).(type) {
	case *hclsyntax.ScopeTraversalExpr:
		if root, ok := map[string]program.Taint{"let": s.let, "self": s.self}[e.Traversal.RootName()]; ok {
			return root.At(e.Traversal)
		}
		return program.Taint{All: true}
	case *hclsyntax.FunctionCallExpr:
		return s.taintOfCall(e)
	case *hclsyntax.TupleConsExpr:
		for i, element := range e.Exprs {
			elements[strconv.Itoa(i)] = s.taintOf(element)
		}
	case *hclsyntax.ObjectConsExpr:
		for _, item := range e.Items {
			name, ok := s.ConstantKey(item.KeyExpr)
			if !ok {
				return program.Taint{All: true}
			}
			elements[name] = s.taintOf(item.ValueExpr)
		}
	default:
		return program.Taint{All: true}
	}
	return program.Taint{Elements: elements}
}

func taintOfMarks(v cty.Value) program.Taint {
	if v.IsMarked() || !v.ContainsMarked() {
		return program.Taint{All: v.IsMarked()}
	}
	elements := map[string]program.Taint{}
	for key, element := range v.Elements() {
		name := strconv.Itoa(len(elements))
		if key.Type() == cty.String {
			name = key.AsString()
		}
		elements[name] = taintOfMarks(element)
	}
	return program.Taint{Elements: elements}
}

// inAction returns the scope of an action's expressions, given that of its client.
func (s taintScope) inAction(a *program.Action, names expr.Scope) taintScope {
	s.eachIsSecret = s.yieldsSecret(a.ForEach)
	s.let, s.result = program.Taint{Elements: map[string]program.Taint{}}, names.Result
	for slot, pool := range a.Take {
		s.let.Elements[names.Let[slot]] = taintOfItems(pool)
	}
	for i, q := range a.TakeValues {
		s.let.Elements[names.Let[len(a.Take)+i]] = q.Taint
	}
	for i, x := range a.Let {
		if s.yieldsSecret(x) {
			t := s.taintOf(s.SyntaxOf[x])
			t.All = t.All || !t.Any()
			s.let.Elements[names.Let[a.FirstLetSlot()+i]] = t
		}
	}
	return s
}
