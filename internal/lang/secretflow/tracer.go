// Package secretflow finds which values in a configuration are secret, so that a run can mask them. It has three
// analyses:
//
// Credentials are traced backwards, from the arguments that send them to the state, results, pool columns, params and
// constants that they come from. Taint is propagated forwards, from every secret to the state and the arguments that
// are derived from it. Origins record which state may hold text from a reply.
package secretflow

import (
	"slices"
	"strings"
	"sync"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

// Tracer analyzes one configuration. Its function fields compute their results on first use.
type Tracer struct {
	*decode.Decoder
	// MarkedSecrets returns the values of the sensitive variables and locals.
	MarkedSecrets func() program.SecretSet
	Credentials   func() Credentials
	// StateOrigins returns the origin of each state name that may hold part of a reply.
	StateOrigins func() map[string]program.Origin
}

// NewTracer returns a Tracer for the configuration that d reads.
func NewTracer(d *decode.Decoder) *Tracer {
	tr := &Tracer{Decoder: d}
	tr.MarkedSecrets = sync.OnceValue(tr.findMarkedSecrets)
	tr.Credentials = sync.OnceValue(tr.findCredentials)
	tr.StateOrigins = sync.OnceValue(tr.findOrigins)
	return tr
}

// BoundClient is a client with everything that was compiled for it in one simulation.
type BoundClient struct {
	*program.Client
	// Pools are those that the client's item may come from.
	Pools     []*program.Pool
	Behaviors map[*hclspec.Block]*program.Behavior
	// Scopes holds the names that each action can read.
	Scopes map[*program.Action]expr.Scope
}

// MarkArguments sets the taint of arguments that belong to no client, or whose client has not been traced yet.
func (tr *Tracer) MarkArguments(args *program.Arguments) { taintScope{Decoder: tr.Decoder}.mark(args) }

func (tr *Tracer) findMarkedSecrets() (found program.SecretSet) {
	for _, root := range []string{"var", "local"} {
		for _, v := range tr.Global.Variables[root].Elements() {
			found.AddMarked(v)
		}
	}
	return found.Sorted()
}

// listSecrets sets sim.Secrets to the secrets that are known before the run.
func (tr *Tracer) listSecrets(sim *program.Simulation) {
	found := slices.Concat(sim.Secrets, tr.MarkedSecrets(), tr.Credentials().texts)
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
}

// HoldsSecrets reports whether the files or the variables of p contain any secret.
func (tr *Tracer) HoldsSecrets(p *program.Program) bool {
	return tr.Credentials().inConfiguration || tr.Config.SetsSensitive() || len(tr.MarkedSecrets()) > 0 ||
		slices.ContainsFunc(p.Pools, (*program.Pool).HoldsSecrets)
}

// Trace marks the state, arguments and failure reasons of a simulation's clients that are derived from a secret, and
// sets sim.Secrets.
func (tr *Tracer) Trace(sim *program.Simulation, clients []BoundClient) {
	// Marks are only added, never removed, so this terminates.
	for changed := true; changed; {
		changed = false
		for _, client := range clients {
			markedMore := tr.propagate(sim, client)
			changed = changed || markedMore
		}
	}
	tr.listSecrets(sim)
}

// propagate makes one pass over a client's expressions, and reports whether it marked more state as sensitive.
func (tr *Tracer) propagate(sim *program.Simulation, client BoundClient) (changed bool) {
	base := taintScope{
		Decoder: tr.Decoder, shared: sim.Shared,
		state: slots{client.StateNames, client.Sensitive}, params: slots{sim.ParamNames, sim.ParamSensitive},
		self: program.Taint{Elements: map[string]program.Taint{"item": taintOfItems(client.Pools...)}},
	}
	assign := func(s taintScope, updates ...program.StateUpdate) {
		for _, update := range updates {
			if update.Slot >= 0 && !client.Sensitive[update.Slot] && s.yieldsSecret(update.Value) {
				client.Sensitive[update.Slot] = true
				changed = true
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
		s.mark(a.Args)
		if a.OnMessage != nil {
			s.result = a.OnMessage.MessageFields
			assign(s, a.OnMessage.Set...)
		}
	}
	return changed
}

// readsCredential reports whether x, which may be nil, reads a value that is secret only because it is sent as a
// credential.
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
