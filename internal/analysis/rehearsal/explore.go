package rehearsal

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// Seeds are tried in rounds that double in size up to maxRound. A seed's options depend only on the rounds before
	// its own, so the result does not depend on the number of cores.
	firstRound, maxRound = 2, 64

	// maxFavoredEdges bounds the edges that a seed favors, to keep the command that replays it short.
	maxFavoredEdges = 6
)

// Exploration is the result of rehearsing many seeds in search of a failure, as -seeds does. Every second seed is
// varied: it gets extra failures and delays, and favors rare branches.
type Exploration struct {
	FirstSeed int64
	// Tried counts the seeds up to the first that failed, and Metrics adds up their runs of the rehearsed simulation.
	Tried   int
	Metrics metrics.Set
	// Failure is nil if all passed. Options and Result belong to the seed that failed, or else to the first seed.
	Failure *Failure
	Options Options
	Result  Result
	// NeverChecked is set if the failure is of an invariant that no seed checked or made true.
	NeverChecked bool

	// unvaried is the sum of all runs of the seeds that were not varied. partners is like Metrics, by partner.
	unvaried metrics.Set
	partners map[string]*metrics.Set
}

// Explore rehearses seeds from o.Seed on, until one fails or is truncated. forEach must call do for every number below
// n, in any order or concurrently, and return when all are done.
func Explore(sim *program.Simulation, o Options, seeds int, forEach func(n int, do func(i int))) *Exploration {
	x := &Exploration{FirstSeed: o.Seed, partners: map[string]*metrics.Set{}}
	for _, partner := range o.Partners {
		x.partners[partner.Name] = new(metrics.Set)
	}
	for size := firstRound; x.Tried < seeds; size = min(2*size, maxRound) {
		round := make([]Options, min(size, seeds-x.Tried))
		for i := range round {
			round[i] = x.options(sim, o, x.Tried+i)
		}
		results := make([]Result, len(round))
		forEach(len(round), func(i int) { results[i] = Run(sim, round[i]) })
		for i, r := range results {
			x.add(round[i], r)
			if x.Failure != nil || r.Truncated {
				return x
			}
		}
	}
	reason := neverChecked(sim, &x.Metrics)
	for _, partner := range o.Partners {
		if inPartner := neverChecked(partner, x.partners[partner.Name]); reason == "" && inPartner != "" {
			reason = InPartner(partner, inPartner)
		}
	}
	if reason != "" {
		x.Failure, x.NeverChecked = &Failure{Reason: reason}, true
	}
	return x
}

// neverChecked names an invariant that no seed has checked or made true, or returns "".
func neverChecked(sim *program.Simulation, allSeeds *metrics.Set) string {
	for _, invariant := range allSeeds.InvariantResults(sim.Declared.Invariants) {
		switch {
		case invariant.Verdict == state.Passed:
		case invariant.Kind == state.Always:
			return "invariant " + invariant.Name + " had nothing to check, with any seed"
		default:
			return "invariant " + invariant.Name + " never came true, with any seed"
		}
	}
	return ""
}

func (x *Exploration) add(o Options, r Result) {
	x.Metrics.Merge(r.Metrics)
	for _, partner := range r.Partners {
		x.partners[partner.Simulation.Name].Merge(partner.Metrics)
	}
	if !o.varied() {
		for _, run := range r.Runs() {
			x.unvaried.Merge(run.Metrics)
		}
	}
	x.Failure = r.failure()
	if x.Failure != nil || r.Truncated || x.Tried == 0 {
		x.Options, x.Result = o, r
	}
	x.Tried++
}

// options returns the nth seed's options. A varied seed favors the edges that no unvaried seed has taken. That includes
// edges that other varied seeds have taken, since one rare branch may lie behind another.
func (x *Exploration) options(sim *program.Simulation, o Options, n int) Options {
	o.Seed, o.Variation = o.Seed+int64(n), Variation{Vary: n%2 == 1}
	if !o.Vary || x.Tried == 0 {
		return o
	}
	rare := slices.DeleteFunc(choiceEdges(sim, o.Partners), func(edge BehaviorEdge) bool {
		return len(x.unvaried.UntakenEdges(edge.Behavior, []state.Edge{edge.Edge})) == 0
	})
	rank := func(edge BehaviorEdge) uint64 { return expr.Mix(uint64(o.Seed), expr.Hash(edge.String())) }
	slices.SortFunc(rare, func(a, b BehaviorEdge) int { return cmp.Compare(rank(a), rank(b)) })
	o.FavoredEdges = rare[:min(len(rare), maxFavoredEdges)]
	return o
}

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
func choiceEdges(sim *program.Simulation, partners []*program.Simulation) (choices []BehaviorEdge) {
	declared := map[string][]state.Edge{}
	for _, s := range withPartners(sim, partners) {
		maps.Copy(declared, s.Declared.Edges)
	}
	for _, behavior := range slices.Sorted(maps.Keys(declared)) {
		edges := declared[behavior]
		for _, edge := range edges {
			if metrics.IsChoice(edge, edges) && edge.Kind != state.EdgeOnTimeout {
				choices = append(choices, BehaviorEdge{behavior, edge})
			}
		}
	}
	return choices
}

// ParseEdge is the reverse of BehaviorEdge.String.
func ParseEdge(sim *program.Simulation, name string, partners ...*program.Simulation) (BehaviorEdge, error) {
	var names []string
	for _, e := range choiceEdges(sim, partners) {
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

func (o *Options) pick(purpose string, site trace.CallSite, n int) uint64 {
	return expr.Mix(expr.Mix(uint64(o.Seed), expr.Hash(purpose)), expr.Hash(site.Action.Name)) % uint64(n)
}

func (o *Options) failPercent(site trace.CallSite) float64 {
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

func (o *Options) slowed(d time.Duration, site trace.CallSite) time.Duration {
	if !o.Vary || site.Auxiliary {
		return d
	}
	factor := slowdowns[o.pick("delays", site, len(slowdowns))]
	if factor > 1 && expr.UnitFloat(drawFor(site, expr.Hash("stall"))) < stallShare {
		factor *= stallFactor
	}
	return time.Duration(min(float64(d)*factor, float64(maxDuration)))
}
