package metrics

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/simload/simload/internal/state"
)

// Set is all that was recorded over some time, by one agent or many. The zero
// Set is empty and ready. The pointers that it hands out stay valid across
// Take, so the hot path looks nothing up. It is not safe for concurrent use.
type Set struct {
	series    map[Key]*Series
	sessions  map[string]*Sessions
	outcomes  map[string]*float64
	behaviors map[string]*Behavior
	measures  map[string]*Measure

	invariants map[state.InvariantKey]*Invariant
	paths      paths
}

// entry returns the map's value for key, making either if it is missing.
func entry[K comparable, V any](m *map[K]*V, key K) *V {
	v := (*m)[key]
	if v == nil {
		if *m == nil {
			*m = map[K]*V{}
		}
		v = new(V)
		(*m)[key] = v
	}
	return v
}

// Series returns the record of an action in a population.
func (t *Set) Series(key Key) *Series { return entry(&t.series, key) }

// Sessions returns the record of a population's sessions.
func (t *Set) Sessions(population string) *Sessions { return entry(&t.sessions, population) }

// Outcome returns a business counter, to be added to.
func (t *Set) Outcome(name string) *float64 { return entry(&t.outcomes, name) }

// Behavior returns the record of a behavior.
func (t *Set) Behavior(name string) *Behavior { return entry(&t.behaviors, name) }

// Measure returns the record of a measure.
func (t *Set) Measure(name string) *Measure { return entry(&t.measures, name) }

// Take returns what was recorded since the last Take, and empties t.
func (t *Set) Take() *Set {
	taken := new(Set)
	taken.Merge(t)
	for _, s := range t.series {
		s.reset()
	}
	for _, s := range t.sessions {
		s.reset()
	}
	for _, total := range t.outcomes {
		*total = 0
	}
	for _, b := range t.behaviors {
		b.reset()
	}
	for _, m := range t.measures {
		m.reset()
	}
	for _, i := range t.invariants {
		*i = Invariant{}
	}
	t.paths = nil
	return taken
}

// Merge adds what other holds, and shares no memory with it afterwards.
func (t *Set) Merge(other *Set) {
	for key, s := range other.series {
		if !s.empty() {
			t.Series(key).merge(s)
		}
	}
	t.mergeRest(other)
}

// MergeNamed is Merge, except that the actions that are not named count as one
// without a name. Totals stay exact, in far less room.
func (t *Set) MergeNamed(other *Set, actions []string) {
	for _, key := range other.keys() {
		s := other.series[key]
		if !slices.Contains(actions, key.Action) {
			key.Action = ""
		}
		if !s.empty() {
			t.Series(key).merge(s)
		}
	}
	t.mergeRest(other)
}

func (t *Set) mergeRest(other *Set) {
	for population, s := range other.sessions {
		if !s.empty() {
			t.Sessions(population).merge(s)
		}
	}
	for name, total := range other.outcomes {
		if *total != 0 {
			*t.Outcome(name) += *total
		}
	}
	for name, b := range other.behaviors {
		if !b.empty() {
			t.Behavior(name).merge(b)
		}
	}
	for name, m := range other.measures {
		if m.count > 0 {
			t.Measure(name).merge(m)
		}
	}
	for key, i := range other.invariants {
		if i.Checked > 0 {
			t.Invariant(key).merge(i)
		}
	}
	t.paths.merge(other.paths)
}

// keys is sorted, so that capped kinds and sample messages come out the same
// every time.
func (t *Set) keys() []Key {
	return slices.SortedFunc(maps.Keys(t.series), func(a, b Key) int {
		return cmp.Or(cmp.Compare(a.Apart, b.Apart), cmp.Compare(a.Population, b.Population), cmp.Compare(a.Action, b.Action),
			cmp.Compare(a.Route, b.Route))
	})
}

// Total returns all series but those counted apart, merged into one.
func (t *Set) Total() Series {
	var total Series
	for _, key := range t.keys() {
		if key.Apart == "" {
			total.merge(t.series[key])
		}
	}
	return total
}

// Attempts is the little of a Total that live figures need.
type Attempts struct {
	Count, Failed, Unanswered int64
	Latency                   Histogram
}

// Add takes in all series but those counted apart.
func (a *Attempts) Add(t *Set) {
	for key, s := range t.series {
		if key.Apart == "" {
			a.Count, a.Failed, a.Unanswered = a.Count+s.Count(), a.Failed+s.Failed, a.Unanswered+s.Unanswered
			a.Latency.Merge(&s.Latency)
		}
	}
}

// Problem is one kind of error, over all the actions that met it.
type Problem struct {
	Kind string `json:"kind"`
	// Message is a sample, in the words of a provider or its target.
	Message string   `json:"message"`
	Count   int64    `json:"count"`
	Actions []string `json:"actions"`
}

// Problems returns the kinds of error over all series, most frequent first.
func (t *Set) Problems() []Problem {
	var byKind map[string]*Problem
	for _, key := range t.keys() {
		for kind, c := range t.series[key].errors {
			p := entry(&byKind, kind)
			p.Kind, p.Message = kind, cmp.Or(p.Message, c.Message)
			p.Count += c.Count
			p.Actions = append(p.Actions, key.Action)
		}
	}
	problems := make([]Problem, 0, len(byKind))
	for _, p := range byKind {
		slices.Sort(p.Actions)
		p.Actions = slices.Compact(p.Actions)
		problems = append(problems, *p)
	}
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Kind, b.Kind))
	})
	return problems
}

// EachSeries yields every series, those counted apart too, in no order.
func (t *Set) EachSeries() iter.Seq2[Key, *Series] { return maps.All(t.series) }

// EachSessions yields the sessions of every population, in no order.
func (t *Set) EachSessions() iter.Seq2[string, *Sessions] { return maps.All(t.sessions) }

// EachOutcome yields every business counter, in no order.
func (t *Set) EachOutcome() iter.Seq2[string, *float64] { return maps.All(t.outcomes) }
