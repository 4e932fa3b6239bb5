package compile

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/secretflow"
	"github.com/simload/simload/internal/state"
)

func (b *binding) compileInvariants() {
	for _, block := range b.block.Nested("invariant") {
		if kind, ok := b.invariantKind(block); ok {
			e, scope := block.Expr(string(kind)), b.scopeAt(b.block.Address()+"."+block.Address())
			scope.Allow = scope.Allow&^expr.Random | expr.Previous
			key := state.InvariantKey{Name: block.Name(), Client: b.client.Name, Kind: kind}
			b.client.Invariants = append(b.client.Invariants, &program.Invariant{
				Invariant: state.Invariant{InvariantKey: key, Condition: b.SourceText(e)},
				Expr:      b.CheckedExpr(string(kind), e, scope, rule.Bool),
				Reads:     secretflow.StatePaths(e, b.client.StateNames),
			})
		}
	}
}

func (b *binding) invariantKind(block *hclspec.Block) (state.InvariantKind, bool) {
	always, sometimes := block.Expr("always"), block.Expr("sometimes")
	switch {
	case always != nil && sometimes != nil:
		b.Errorf(sometimes.Range(), "Invariant has two conditions", "%s has both always and sometimes. Give each an invariant block of its own.", block.Address())
	case always != nil:
		return state.Always, true
	case sometimes != nil:
		return state.Sometimes, true
	case !block.Incomplete:
		b.Errorf(block.Range, "Invariant has no condition", "%s needs always, for what must be true after each set, or sometimes, for what must be true at least once in a run.", block.Address())
	}
	return "", false
}

// declaredInvariants are those of a simulation's load and its shared clients.
func declaredInvariants(sim *program.Simulation) (all []state.Invariant) {
	clients := slices.Clone(sim.Shared)
	for _, p := range sim.Populations {
		clients = append(clients, cmp.Or(p.Client, new(program.Client)))
	}
	for _, client := range clients {
		for _, i := range client.Invariants {
			all = append(all, i.Invariant)
		}
	}
	slices.SortFunc(all, func(a, b state.Invariant) int { return a.Compare(b.InvariantKey) })
	return slices.Compact(all)
}
