package rehearsal

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// A varied seed picks one of each of these for every action. Most picks are
// mild, since clients that fail at every step never get far.
var (
	failPercents = [...]float64{0, 0, 0, 0, 1, 5, 5, 25}
	slowdowns    = [...]float64{1, 1, 1, 1, 0.2, 3, 10, 50}
)

const (
	// stallShare of the attempts of a slowed action take stallFactor times longer again, which reaches most timeouts.
	stallShare  = 0.02
	stallFactor = 100

	// leanFailPercent is for the actions of a step whose on_failure is favoured.
	leanFailPercent = 30
)

// Variation makes a rehearsal rougher than it is written, in ways that follow from the seed.
type Variation struct {
	// Vary gives the load's actions more failures, and other delays.
	Vary bool
	// Lean lists the ways to favour.
	Lean []Way
}

// Way is an edge of a behavior.
type Way struct {
	Behavior string
	state.Edge
}

// String is such as "browse.look.2" for a second branch, or "browse.look.on_failure".
func (w Way) String() string {
	last := string(w.Kind)
	if w.Kind == state.EdgeBranch {
		last = strconv.Itoa(w.Branch)
	}
	return w.Behavior + "." + w.From + "." + last
}

// ways lists those that can be favoured.
func ways(sim *program.Simulation) (all []Way) {
	for _, behavior := range slices.Sorted(maps.Keys(sim.Declared.Edges)) {
		edges := sim.Declared.Edges[behavior]
		for _, edge := range edges {
			if metrics.IsChoice(edge, edges) && edge.Kind != state.EdgeOnTimeout {
				all = append(all, Way{behavior, edge})
			}
		}
	}
	return all
}

// ParseWay is the reverse of Way.String.
func ParseWay(sim *program.Simulation, name string) (Way, error) {
	var names []string
	for _, w := range ways(sim) {
		if names = append(names, w.String()); w.String() == name {
			return w, nil
		}
	}
	return Way{},
		fmt.Errorf("simulation.%s has no branch %q to lean towards.%s", sim.Name, name, suggest.Hint(name, names))
}

func (v Variation) varied() bool { return v.Vary || len(v.Lean) > 0 }

// simulation leaves the guardrails out of a varied simulation: they would stop it for failures that were put there on
// purpose.
func (v Variation) simulation(sim *program.Simulation) *program.Simulation {
	if !v.varied() {
		return sim
	}
	unguarded := *sim
	unguarded.Guardrails = nil
	return &unguarded
}

func (v Variation) edgesByBehavior() map[string][]state.Edge {
	edges := map[string][]state.Edge{}
	for _, w := range v.Lean {
		edges[w.Behavior] = append(edges[w.Behavior], w.Edge)
	}
	return edges
}

func (o *Options) pick(about string, from engine.CallSite, n int) uint64 {
	return expr.Mix(expr.Mix(uint64(o.Seed), expr.Hash(about)), expr.Hash(from.Action.Name)) % uint64(n)
}

func (o *Options) failPercent(from engine.CallSite) float64 {
	switch {
	case from.Apart:
		return 0
	case slices.ContainsFunc(o.Lean, func(w Way) bool {
		return w.Kind == state.EdgeOnFailure && w.Behavior == from.Behavior && w.From == from.Step
	}):
		return leanFailPercent
	case o.Vary:
		return failPercents[o.pick("failures", from, len(failPercents))]
	}
	return 0
}

func (o *Options) slowed(d time.Duration, from engine.CallSite) time.Duration {
	if !o.Vary || from.Apart {
		return d
	}
	factor := slowdowns[o.pick("delays", from, len(slowdowns))]
	if factor > 1 && expr.UnitFloat(drawFor(from, expr.Hash("stall"))) < stallShare {
		factor *= stallFactor
	}
	return time.Duration(min(float64(d)*factor, float64(longest)))
}
