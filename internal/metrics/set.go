package metrics

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/simload/simload/internal/base/cacheline"
	"github.com/simload/simload/internal/state"
)

// Set is all the metrics recorded over some time, by one agent or many. The zero Set is empty and ready to use. Its
// getters create missing entries and return pointers that stay valid across Take, so that the hot path needs no map
// lookups. It is not safe for concurrent use.
type Set struct {
	series    map[Key]*Series
	sessions  map[string]*Sessions
	outcomes  map[string]*float64
	behaviors map[string]*Behavior
	measures  map[string]*Measure
	queues    map[string]*Queue

	invariants map[state.InvariantKey]*Invariant
	paths      paths
	// padded is set in a worker's set, whose entries share no cache line with those of another worker.
	padded bool
}

// NewWorkerSet returns an empty set for one of several goroutines that record at the same time.
func NewWorkerSet() *Set { return &Set{padded: true} }

// entry returns the map's value for key, creating the map and the value if necessary.
func entry[K comparable, V any](m *map[K]*V, key K) *V { return paddedEntry(m, key, false) }

func paddedEntry[K comparable, V any](m *map[K]*V, key K, padded bool) *V {
	if v := (*m)[key]; v != nil {
		return v
	}
	if *m == nil {
		*m = map[K]*V{}
	}
	if padded {
		(*m)[key] = cacheline.New[V]()
	} else {
		(*m)[key] = new(V)
	}
	return (*m)[key]
}

// Series returns the metrics of an action in a population.
func (set *Set) Series(key Key) *Series {
	return paddedEntry(&set.series, key, set.padded)
}

// Sessions returns the metrics of a population's sessions.
func (set *Set) Sessions(population string) *Sessions {
	return paddedEntry(&set.sessions, population, set.padded)
}

// Outcome returns an outcome's counter, for the caller to add to.
func (set *Set) Outcome(name string) *float64 {
	return paddedEntry(&set.outcomes, name, set.padded)
}

// Behavior returns the metrics of a behavior.
func (set *Set) Behavior(name string) *Behavior {
	return paddedEntry(&set.behaviors, name, set.padded)
}

// Edge returns the count of a behavior's edge, for the caller to add to.
func (set *Set) Edge(behavior string, edge state.Edge) *int64 {
	return paddedEntry(&set.Behavior(behavior).edges, edge, set.padded)
}

// Timing returns the histogram of a timing of one of the set's series.
func (set *Set) Timing(s *Series, name string) *Histogram {
	return paddedEntry(&s.timings, name, set.padded)
}

// Counter returns a counter of one of the set's series, for the caller to add to.
func (set *Set) Counter(s *Series, name string) *int64 {
	return paddedEntry(&s.counters, name, set.padded)
}

// Measure returns the histogram of a measure.
func (set *Set) Measure(name string) *Measure {
	return paddedEntry(&set.measures, name, set.padded)
}

// Take returns what was recorded since the last Take, and resets the set.
func (set *Set) Take() *Set {
	taken := new(Set)
	taken.Merge(set)
	for _, s := range set.series {
		s.reset()
	}
	for _, s := range set.sessions {
		s.reset()
	}
	for _, total := range set.outcomes {
		*total = 0
	}
	for _, b := range set.behaviors {
		b.reset()
	}
	for _, m := range set.measures {
		m.reset()
	}
	for _, q := range set.queues {
		q.reset()
	}
	for _, i := range set.invariants {
		*i = Invariant{}
	}
	set.paths = nil
	return taken
}

// Merge adds other's metrics. Later changes to either set do not affect the other.
func (set *Set) Merge(other *Set) {
	for key, s := range other.series {
		if !s.isEmpty() {
			set.Series(key).merge(s)
		}
	}
	set.mergeNonSeries(other)
}

// MergeKeepingActions is like Merge, but combines all other actions into one. Totals stay exact, in far less memory.
func (set *Set) MergeKeepingActions(other *Set, actions []string) {
	for _, key := range other.keys() {
		s := other.series[key]
		if !slices.Contains(actions, key.Action) {
			key.Action = ""
		}
		if !s.isEmpty() {
			set.Series(key).merge(s)
		}
	}
	set.mergeNonSeries(other)
}

func (set *Set) mergeNonSeries(other *Set) {
	for population, s := range other.sessions {
		if !s.isEmpty() {
			set.Sessions(population).merge(s)
		}
	}
	for name, total := range other.outcomes {
		if *total != 0 {
			*set.Outcome(name) += *total
		}
	}
	for name, b := range other.behaviors {
		if !b.isEmpty() {
			set.Behavior(name).merge(b)
		}
	}
	for name, m := range other.measures {
		if m.count > 0 {
			set.Measure(name).merge(m)
		}
	}
	for name, q := range other.queues {
		if !q.isEmpty() {
			set.Queue(name).merge(q)
		}
	}
	for key, i := range other.invariants {
		if i.Checked > 0 {
			set.Invariant(key).merge(i)
		}
	}
	set.paths.merge(other.paths)
}

// keys returns the series' keys, sorted so that merging keeps the same error kinds and messages every time.
func (set *Set) keys() []Key {
	return slices.SortedFunc(maps.Keys(set.series), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Auxiliary, b.Auxiliary), cmp.Compare(a.Population, b.Population),
			cmp.Compare(a.Action, b.Action), cmp.Compare(a.Route, b.Route))
	})
}

// Total returns the sum of all series of the load, which leaves out shared clients, probes and pool checks.
func (set *Set) Total() Series {
	var total Series
	for _, key := range set.keys() {
		if key.Auxiliary == "" {
			total.merge(set.series[key])
		}
	}
	return total
}

// Attempts is the part of a Total that a progress line needs.
type Attempts struct {
	Count, Failed, Unanswered int64
	Latency                   Histogram
}

// Add adds the series that Total counts.
func (a *Attempts) Add(set *Set) {
	for key, s := range set.series {
		if key.Auxiliary == "" {
			a.Count, a.Failed, a.Unanswered = a.Count+s.Count(), a.Failed+s.Failed, a.Unanswered+s.Unanswered
			a.Latency.Merge(&s.Latency)
		}
	}
}

// EachSeries yields every series, including the auxiliary ones, in no particular order.
func (set *Set) EachSeries() iter.Seq2[Key, *Series] { return maps.All(set.series) }

// EachSessions yields the session metrics of every population, in no particular order.
func (set *Set) EachSessions() iter.Seq2[string, *Sessions] { return maps.All(set.sessions) }

// EachOutcome yields every outcome counter, in no particular order.
func (set *Set) EachOutcome() iter.Seq2[string, *float64] { return maps.All(set.outcomes) }
