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

// Variation adds failures and delays to a rehearsal, and favours rare branches. The seed decides how.
type Variation struct {
	// Vary gives the load's actions more failures, and other delays.
	Vary bool
	// FavoredEdges lists the edges that clients take more often.
	FavoredEdges []BehaviorEdge
}

// BehaviorEdge is an edge of a behavior.
type BehaviorEdge struct {
	Behavior string
	state.Edge
}

// String is such as "browse.look.2" for a second branch, or "browse.look.on_failure".
func (w BehaviorEdge) String() string {
	last := string(w.Kind)
	if w.Kind == state.EdgeBranch {
		last = strconv.Itoa(w.Branch)
	}
	return w.Behavior + "." + w.From + "." + last
}

// choiceEdges lists the edges that can be favoured.
func choiceEdges(sim *program.Simulation) (all []BehaviorEdge) {
	for _, behavior := range slices.Sorted(maps.Keys(sim.Declared.Edges)) {
		edges := sim.Declared.Edges[behavior]
		for _, edge := range edges {
			if metrics.IsChoice(edge, edges) && edge.Kind != state.EdgeOnTimeout {
				all = append(all, BehaviorEdge{behavior, edge})
			}
		}
	}
	return all
}

// ParseEdge is the reverse of BehaviorEdge.String.
func ParseEdge(sim *program.Simulation, name string) (BehaviorEdge, error) {
	var names []string
	for _, w := range choiceEdges(sim) {
		names = append(names, w.String())
		if w.String() == name {
			return w, nil
		}
	}
	return BehaviorEdge{},
		fmt.Errorf("simulation.%s has no branch %q to lean towards.%s", sim.Name, name, suggest.Hint(name, names))
}

func (v Variation) varied() bool { return v.Vary || len(v.FavoredEdges) > 0 }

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
	for _, w := range v.FavoredEdges {
		edges[w.Behavior] = append(edges[w.Behavior], w.Edge)
	}
	return edges
}

func (o *Options) pick(purpose string, site engine.CallSite, n int) uint64 {
	return expr.Mix(expr.Mix(uint64(o.Seed), expr.Hash(purpose)), expr.Hash(site.Action.Name)) % uint64(n)
}

func (o *Options) failPercent(site engine.CallSite) float64 {
	switch {
	case site.Auxiliary:
		return 0
	case slices.ContainsFunc(o.FavoredEdges, func(w BehaviorEdge) bool {
		return w.Kind == state.EdgeOnFailure && w.Behavior == site.Behavior && w.From == site.Step
	}):
		return leanFailPercent
	case o.Vary:
		return failPercents[o.pick("failures", site, len(failPercents))]
	}
	return 0
}

func (o *Options) slowed(d time.Duration, site engine.CallSite) time.Duration {
	if !o.Vary || site.Auxiliary {
		return d
	}
	factor := slowdowns[o.pick("delays", site, len(slowdowns))]
	if factor > 1 && expr.UnitFloat(drawFor(site, expr.Hash("stall"))) < stallShare {
		factor *= stallFactor
	}
	return time.Duration(min(float64(d)*factor, float64(maxDuration)))
}
