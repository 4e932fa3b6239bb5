package rehearsal

import (
	"cmp"
	"slices"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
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
	// Tried counts the seeds up to the first that failed, and Metrics adds them up.
	Tried   int
	Metrics metrics.Set
	// Failure is nil if all passed. Options and Result belong to the seed that failed, or else to the first seed.
	Failure *Failure
	Options Options
	Result  Result
	// NeverChecked is set if the failure is of an invariant that no seed checked or made true.
	NeverChecked bool

	unvaried metrics.Set // the sum over the seeds that were not varied
}

// Explore rehearses seeds from o.Seed on, until one fails or is truncated. forEach must call do for every number below
// n, in any order or concurrently, and return when all are done.
func Explore(sim *program.Simulation, o Options, seeds int, forEach func(n int, do func(i int))) *Exploration {
	x := &Exploration{FirstSeed: o.Seed}
	for size := firstRound; x.Tried < seeds; size = min(2*size, maxRound) {
		round := make([]Options, min(size, seeds-x.Tried))
		for i := range round {
			round[i] = x.options(sim, o, x.Tried+i)
		}
		results := make([]Result, len(round))
		forEach(len(round), func(i int) { results[i] = Run(sim, round[i]) })
		for i, r := range results {
			x.add(sim, round[i], r)
			if x.Failure != nil || r.Truncated {
				return x
			}
		}
	}
	for _, invariant := range x.Metrics.InvariantResults(sim.Declared.Invariants) {
		if invariant.Verdict != state.Passed {
			what := " never came true"
			if invariant.Kind == state.Always {
				what = " had nothing to check"
			}
			x.Failure, x.NeverChecked = &Failure{Reason: "invariant " + invariant.Name + what + ", with any seed"}, true
			break
		}
	}
	return x
}

func (x *Exploration) add(sim *program.Simulation, o Options, r Result) {
	x.Metrics.Merge(r.Metrics)
	if !o.varied() {
		x.unvaried.Merge(r.Metrics)
	}
	x.Failure = r.failure(sim)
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
	rare := slices.DeleteFunc(choiceEdges(sim), func(edge BehaviorEdge) bool {
		return len(x.unvaried.UntakenEdges(edge.Behavior, []state.Edge{edge.Edge})) == 0
	})
	rank := func(edge BehaviorEdge) uint64 { return expr.Mix(uint64(o.Seed), expr.Hash(edge.String())) }
	slices.SortFunc(rare, func(a, b BehaviorEdge) int { return cmp.Compare(rank(a), rank(b)) })
	o.FavoredEdges = rare[:min(len(rare), maxFavoredEdges)]
	return o
}
