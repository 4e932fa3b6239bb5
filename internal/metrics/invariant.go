package metrics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/simload/simload/internal/state"
)

// MaxViolations is how many violations of an invariant are kept with their details. All are counted.
const MaxViolations = 3

// A violation's state, before and after, is each cut to about maxStateBytes. Each value keeps at least minValueBytes.
const (
	maxStateBytes = 3000
	minValueBytes = 40
)

// Invariant counts the evaluations of one invariant, and keeps its earliest violations.
type Invariant struct {
	Checked, Held, Violated int64
	violations              []state.Violation
}

// Invariant returns the counters of an invariant.
func (set *Set) Invariant(key state.InvariantKey) *Invariant {
	return paddedEntry(&set.invariants, key, set.padded)
}

// AddViolation keeps the details of a violation that the caller has already counted. It takes ownership of v.State.
func (i *Invariant) AddViolation(v state.Violation) {
	for slot := range v.State {
		s, limit := &v.State[slot], max(maxStateBytes/len(v.State), minValueBytes)
		s.Before, s.After = truncate(s.Before, limit), truncate(s.After, limit)
	}
	i.merge(&Invariant{violations: []state.Violation{v}})
}

// merge keeps the earliest violations, whatever the order of merging. Their State slices are shared, and immutable.
func (i *Invariant) merge(other *Invariant) {
	i.Checked, i.Held, i.Violated = i.Checked+other.Checked, i.Held+other.Held, i.Violated+other.Violated
	if len(other.violations) == 0 {
		return
	}
	violations := slices.Concat(i.violations, other.violations)
	slices.SortStableFunc(violations, func(a, b state.Violation) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Population, b.Population), cmp.Compare(a.ClientID, b.ClientID))
	})
	i.violations = violations[:min(len(violations), MaxViolations)]
}

// InvariantResults returns the verdict on each of the declared invariants.
func (set *Set) InvariantResults(declared []state.Invariant) (results []state.InvariantResult) {
	for _, d := range declared {
		i := cmp.Or(set.invariants[d.InvariantKey], new(Invariant))
		r := state.InvariantResult{
			Invariant: d, Verdict: state.Passed, Checked: i.Checked, Held: i.Held, Violated: i.Violated,
			Violations: append([]state.Violation{}, i.violations...),
		}
		switch {
		case i.Checked == 0 && d.Removed:
			continue
		case i.Checked == 0:
			r.Verdict = state.NoData
		case i.Violated > 0 || d.Kind == state.Sometimes && i.Held == 0:
			r.Verdict = state.Failed
		}
		results = append(results, r)
	}
	return results
}

type storedInvariant struct {
	Key        state.InvariantKey `cbor:"1,keyasint"`
	Checked    int64              `cbor:"2,keyasint,omitempty"`
	Held       int64              `cbor:"3,keyasint,omitempty"`
	Violated   int64              `cbor:"4,keyasint,omitempty"`
	Violations []state.Violation  `cbor:"5,keyasint,omitempty"`
}

func (set *Set) storedInvariants() (stored []storedInvariant) {
	for _, key := range slices.SortedFunc(maps.Keys(set.invariants), state.InvariantKey.Compare) {
		if i := set.invariants[key]; i.Checked > 0 {
			stored = append(stored, storedInvariant{key, i.Checked, i.Held, i.Violated, i.violations})
		}
	}
	return stored
}
