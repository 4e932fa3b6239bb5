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

// With Variation.Vary, the seed picks an entry of each list for every action. Most entries are mild, since clients that
// fail at every step never get far.
var (
	failPercents = [...]float64{0, 0, 0, 0, 1, 5, 5, 25}
	slowdowns    = [...]float64{1, 1, 1, 1, 0.2, 3, 10, 50}
)

const (
	// This share of a slowed action's attempts stall: they take stallFactor times longer still, and so hit most timeouts.
	stallShare  = 0.02
	stallFactor = 100

	// favoredFailPercent is how often an action fails in a step whose on_failure edge is favored.
	favoredFailPercent = 30
)

// Variation adds failures and delays to a rehearsal, and favors rare branches. The seed decides how.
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

// String returns a name such as "browse.look.2" for a second branch, or "browse.look.on_failure".
func (e BehaviorEdge) String() string {
	last := string(e.Kind)
	if e.Kind == state.EdgeBranch {
		last = strconv.Itoa(e.Branch)
	}
	return e.Behavior + "." + e.From + "." + last
}

// choiceEdges lists the edges that can be favored.
func choiceEdges(sim *program.Simulation) (choices []BehaviorEdge) {
	for _, behavior := range slices.Sorted(maps.Keys(sim.Declared.Edges)) {
		edges := sim.Declared.Edges[behavior]
		for _, edge := range edges {
			if metrics.IsChoice(edge, edges) && edge.Kind != state.EdgeOnTimeout {
				choices = append(choices, BehaviorEdge{behavior, edge})
			}
		}
	}
	return choices
}

// ParseEdge is the reverse of BehaviorEdge.String.
func ParseEdge(sim *program.Simulation, name string) (BehaviorEdge, error) {
	var names []string
	for _, e := range choiceEdges(sim) {
		names = append(names, e.String())
		if e.String() == name {
			return e, nil
		}
	}
	return BehaviorEdge{},
		fmt.Errorf("simulation.%s has no branch %q to lean towards.%s", sim.Name, name, suggest.Hint(name, names))
}

func (v Variation) varied() bool { return v.Vary || len(v.FavoredEdges) > 0 }

// simulation returns sim, without its guardrails if it is varied: they would stop it for the injected failures.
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
	for _, e := range v.FavoredEdges {
		edges[e.Behavior] = append(edges[e.Behavior], e.Edge)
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
	case slices.ContainsFunc(o.FavoredEdges, func(e BehaviorEdge) bool {
		return e.Kind == state.EdgeOnFailure && e.Behavior == site.Behavior && e.From == site.Step
	}):
		return favoredFailPercent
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
