package secretflow

import (
	"slices"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/program"
)

// queuesSecrets reports whether a queue may carry a secret or a credential, which agents must then encrypt.
func (tr *Tracer) queuesSecrets(p *program.Program) bool {
	if slices.ContainsFunc(p.Queues, func(q *program.Queue) bool { return q.Taint.Any() || len(q.Credentials) > 0 }) {
		return true
	}
	return slices.ContainsFunc(p.Simulations, func(sim *program.Simulation) bool {
		return slices.ContainsFunc(sim.Actions, func(a *program.Action) bool {
			return tr.putsCredential(&a.Effects) || a.OnMessage != nil && tr.putsCredential(&a.OnMessage.Effects)
		})
	})
}

// putsCredential reports whether a `put` reads a part of a result that is a credential, even if no taker sends it.
func (tr *Tracer) putsCredential(effects *program.Effects) bool {
	isCredential := func(t hcl.Traversal) bool {
		return t.RootName() == "result" && slices.ContainsFunc(effects.Credentials, program.PathOf(t[1:]).Overlaps)
	}
	return slices.ContainsFunc(effects.Put, func(put program.Put) bool {
		e := tr.SyntaxOf[put.Value]
		return e != nil && slices.ContainsFunc(e.Variables(), isCredential)
	})
}
