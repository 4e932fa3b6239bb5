package secretflow

import (
	"slices"
	"sync"

	"github.com/simload/simload/internal/lang/decode"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
)

type Tracer struct {
	*decode.Decoder
	MarkedSecrets func() program.SecretSet
	Credentials   func() credentials
	StateOrigins  func() map[string]program.Origin
}

func NewTracer(d *decode.Decoder) *Tracer {
	t := &Tracer{Decoder: d}
	t.MarkedSecrets = sync.OnceValue(t.findMarkedSecrets)
	t.Credentials = sync.OnceValue(t.findCredentials)
	t.StateOrigins = sync.OnceValue(t.findOrigins)
	return t
}

type BoundClient struct {
	*program.Client
	Pools     []*program.Pool
	Behaviors map[*hclspec.Block]*program.Behavior
	Scopes    map[*program.Action]expr.Scope
}

func (tr *Tracer) MarkArguments(args *program.Arguments) { environment{Decoder: tr.Decoder}.mark(args) }

func (tr *Tracer) findMarkedSecrets() (found program.SecretSet) {
	for _, root := range []string{"var", "local"} {
		for _, v := range tr.Global.Variables[root].Elements() {
			found.AddMarked(v)
		}
	}
	return found.Sorted()
}

// listSecrets gives a simulation the secrets that are known before it runs.
func (tr *Tracer) listSecrets(sim *program.Simulation) {
	found := slices.Concat(sim.Secrets, tr.MarkedSecrets(), tr.Credentials().texts)
	// With an environment, what a provider's settings read from it is known too.
	known := &expr.Env{Getenv: tr.Getenv}
	for _, a := range sim.Actions {
		if found = append(found, a.Args.Secrets(nil)...); a.Provider != nil {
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

// holdsSecrets reports whether the files or the variables of a program have anything that it treats as a secret.
func (tr *Tracer) HoldsSecrets(p *program.Program) bool {
	return tr.Credentials().inConfiguration || tr.Config.SetsSensitive() || len(tr.MarkedSecrets()) > 0 || slices.ContainsFunc(p.Pools, (*program.Pool).HoldsSecrets)
}

// Trace marks all that is derived from a secret in a bound simulation.
func (tr *Tracer) Trace(sim *program.Simulation, clients []BoundClient) {
	// Marks are only ever added, so this ends.
	for changed := true; changed; {
		changed = false
		for _, client := range clients {
			changed = tr.propagate(sim, client) || changed
		}
	}
	tr.listSecrets(sim)
}

// propagate takes secrets one step through a client, and reports whether that marked new state.
func (tr *Tracer) propagate(sim *program.Simulation, client BoundClient) (changed bool) {
	f := environment{Decoder: tr.Decoder, state: slots{client.StateNames, client.Sensitive}, params: slots{sim.ParamNames, sim.ParamSensitive}, shared: sim.Shared}
	f.self = program.Taint{Elements: map[string]program.Taint{"item": taintOfItems(client.Pools...)}}
	write := func(f environment, slot int, x *expr.Expr) {
		if slot >= 0 && !client.Sensitive[slot] && f.yieldsSecret(x) {
			client.Sensitive[slot], changed = true, true
		}
	}
	for slot, x := range client.Initial {
		write(f, slot, x)
	}
	for _, behavior := range client.Behaviors {
		for _, step := range behavior.Steps {
			step.FailIsSecret = f.yieldsSecret(step.Fail) || tr.readsCredential(step.Fail)
		}
	}
	for a, scope := range client.Scopes {
		f := f
		f.each, f.let, f.result = f.yieldsSecret(a.ForEach), program.Taint{Elements: map[string]program.Taint{}}, scope.Result
		for slot, pool := range a.Take {
			f.let.Elements[scope.Let[slot]] = taintOfItems(pool)
		}
		for i, x := range a.Let {
			if f.yieldsSecret(x) {
				t := f.taintOf(f.SyntaxOf[x])
				t.All = t.All || !t.Any()
				f.let.Elements[scope.Let[len(a.Take)+i]] = t
			}
		}
		for _, set := range a.Set {
			write(f, set.Slot, set.Value)
		}
		f.mark(a.Args)
		if m := a.OnMessage; m != nil {
			f.result = m.MessageFields
			for _, set := range m.Set {
				write(f, set.Slot, set.Value)
			}
		}
	}
	return changed
}
