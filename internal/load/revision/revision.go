// Package revision has a simulation as of one apply, bound to an agent's providers, and the scripts that its
// populations follow.
package revision

import (
	"slices"

	"github.com/simload/simload/internal/lang/program"
)

// Revision is a simulation as of one apply.
type Revision struct {
	Number     int
	Simulation *program.Simulation
	// Bindings are indexed by program.Action.Index.
	Bindings []Binding
	// Routes hold the bindings of each of the simulation's routes.
	Routes [][]Binding
	// Generations count each population's replacements. A population is replaced when its number changes.
	Generations map[string]int
}

// Binding says where the calls of an action go.
type Binding struct {
	Provider int
	Template uint32
}

// Providers returns each provider that the revision's actions go to, once.
func (rev Revision) Providers() (providers []int) {
	for i, b := range slices.Concat(rev.Bindings, slices.Concat(rev.Routes...)) {
		if rev.Simulation.Actions[i%len(rev.Bindings)].Provider != nil && !slices.Contains(providers, b.Provider) {
			providers = append(providers, b.Provider)
		}
	}
	return providers
}

// FirstFrom returns the first of the revisions whose number is at least the given one.
func FirstFrom(revisions []Revision, number int) (Revision, bool) {
	i := slices.IndexFunc(revisions, func(rev Revision) bool { return rev.Number >= number })
	if i < 0 {
		return Revision{}, false
	}
	return revisions[i], true
}
