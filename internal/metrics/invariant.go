package metrics

import (
	"cmp"
	"maps"
	"slices"

	"github.com/simload/simload/internal/state"
)

// MaxViolations is how many of an invariant's are kept in full. All are counted.
const MaxViolations = 3

// A violation's state has about stateBytes for each side, shared among its names.
const (
	stateBytes     = 3000
	leastValueText = 40
)

// Invariant is the record of the times that one was judged.
type Invariant struct {
	Checked, Held, Violated int64
	kept                    []state.Violation
}

// Invariant returns the record of an invariant.
func (t *Set) Invariant(key state.InvariantKey) *Invariant { return entry(&t.invariants, key) }

// AddViolation takes over the account of a violation that has been counted.
func (i *Invariant) AddViolation(v state.Violation) {
	for slot := range v.State {
		s, limit := &v.State[slot], max(stateBytes/len(v.State), leastValueText)
		s.Before, s.After = clip(s.Before, limit), clip(s.After, limit)
	}
	i.merge(&Invariant{kept: []state.Violation{v}})
}

// merge keeps the earliest violations, in whatever order samples come. Their states are never written again.
func (i *Invariant) merge(other *Invariant) {
	i.Checked, i.Held, i.Violated = i.Checked+other.Checked, i.Held+other.Held, i.Violated+other.Violated
	if len(other.kept) == 0 {
		return
	}
	all := slices.Concat(i.kept, other.kept)
	slices.SortStableFunc(all, func(a, b state.Violation) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Population, b.Population), cmp.Compare(a.ClientID, b.ClientID))
	})
	i.kept = all[:min(len(all), MaxViolations)]
}

// InvariantResults judges the declared invariants by what t holds.
func (t *Set) InvariantResults(declared []state.Invariant) (findings []state.InvariantResult) {
	for _, d := range declared {
		i := cmp.Or(t.invariants[d.InvariantKey], new(Invariant))
		f := state.InvariantResult{
			Invariant: d, Verdict: state.Passed, Checked: i.Checked, Held: i.Held, Violated: i.Violated,
			Violations: append([]state.Violation{}, i.kept...),
		}
		switch {
		case i.Checked == 0 && d.Removed:
			continue
		case i.Checked == 0:
			f.Verdict = state.NoData
		case i.Violated > 0 || d.Kind == state.Sometimes && i.Held == 0:
			f.Verdict = state.Failed
		}
		findings = append(findings, f)
	}
	return findings
}

type storedInvariant struct {
	Key      state.InvariantKey `cbor:"1,keyasint"`
	Checked  int64              `cbor:"2,keyasint,omitempty"`
	Held     int64              `cbor:"3,keyasint,omitempty"`
	Violated int64              `cbor:"4,keyasint,omitempty"`
	Kept     []state.Violation  `cbor:"5,keyasint,omitempty"`
}

func (t *Set) storedInvariants() (stored []storedInvariant) {
	for _, key := range slices.SortedFunc(maps.Keys(t.invariants), state.InvariantKey.Compare) {
		if i := t.invariants[key]; i.Checked > 0 {
			stored = append(stored, storedInvariant{key, i.Checked, i.Held, i.Violated, i.kept})
		}
	}
	return stored
}
