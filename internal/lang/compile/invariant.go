package compile

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

func (b *binding) compileInvariants() {
	for _, block := range nested(b.block, "invariant") {
		if kind, ok := b.invariantKind(block); ok {
			e, scope := argument(block, string(kind)), b.place(address(b.block)+"."+address(block))
			scope.Allow = scope.Allow&^expr.Random | expr.Previous
			key := state.InvariantKey{Name: block.Name(), Client: b.client.Name, Kind: kind}
			b.client.Invariants = append(b.client.Invariants, &program.Invariant{
				Invariant: state.Invariant{InvariantKey: key, Condition: b.sourceOf(e)},
				Expr:      b.expression(string(kind), e, scope, isBool),
				Reads:     statePaths(e, b.client.StateNames),
			})
		}
	}
}

func (b *binding) invariantKind(block *hclspec.Block) (state.InvariantKind, bool) {
	always, sometimes := argument(block, "always"), argument(block, "sometimes")
	switch {
	case always != nil && sometimes != nil:
		b.errorf(sometimes.Range(), "Invariant has two conditions", "%s has both always and sometimes. Give each an invariant block of its own.", address(block))
	case always != nil:
		return state.Always, true
	case sometimes != nil:
		return state.Sometimes, true
	case !block.Incomplete:
		b.errorf(block.Range, "Invariant has no condition", "%s needs always, for what must be true after each set, or sometimes, for what must be true at least once in a run.", address(block))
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
