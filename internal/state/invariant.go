package state

import (
	"cmp"
	"slices"
	"time"
)

// InvariantKind says when an invariant's condition must be true.
type InvariantKind string

// The kinds of invariant. Both are judged after each set.
const (
	Always    InvariantKind = "always"
	Sometimes InvariantKind = "sometimes"
)

// InvariantKey tells invariants apart, across the revisions of a run too.
type InvariantKey struct {
	Name string `json:"name"`
	// Client names the client block.
	Client string        `json:"client"`
	Kind   InvariantKind `json:"kind"`
}

// Compare orders invariants by name.
func (k InvariantKey) Compare(other InvariantKey) int {
	return cmp.Or(cmp.Compare(k.Name, other.Name), cmp.Compare(k.Client, other.Client), cmp.Compare(k.Kind, other.Kind))
}

// Invariant is one as it is written.
type Invariant struct {
	InvariantKey
	Condition string `json:"condition"`
	// Removed is set in a run whose latest apply does not have it.
	Removed bool `json:"removed,omitempty"`
}

// Violation is a set after which an always was false, or either kind could not be evaluated.
type Violation struct {
	// Condition is the one in force then, which an apply may since have changed.
	Condition string `json:"condition"`
	// Population is empty for a shared client. With ClientID and the run's Seed, it decides the client's draws.
	Population string `json:"population"`
	ClientID   int64  `json:"client_id"`
	Session    int64  `json:"session"`
	Seed       int64  `json:"seed"`
	// At is on the run's clock.
	At     time.Duration `json:"at_ns"`
	Action string        `json:"action"`
	Error  string        `json:"error,omitempty"`
	State  []StateChange `json:"state"`
}

// StateChange is a state name around a set, as JSON text that is masked and may be cut short.
type StateChange struct {
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
	// Changed is of the values, whose texts may be the same all the same.
	Changed bool `json:"changed"`
}

// InvariantResult is an invariant's verdict with the grounds for it.
type InvariantResult struct {
	Invariant
	Verdict Verdict `json:"verdict"`
	// Checked counts the times that it was judged, Held those when it was true, and Violated every violation.
	Checked  int64 `json:"checked"`
	Held     int64 `json:"held"`
	Violated int64 `json:"violated"`
	// Violations are the earliest few.
	Violations []Violation `json:"violations"`
}

// VerdictInPhase is the verdict as it stands in a phase of a run: a sometimes may come true until the run has ended.
func (f InvariantResult) VerdictInPhase(p Phase) Verdict {
	if f.Verdict == Failed && f.Violated == 0 && !p.Ended() {
		return Pending
	}
	return f.Verdict.InPhase(p)
}

// laterInvariants keeps an always that has been removed, since what it found stands.
// A sometimes that has been removed can no longer come true, and is dropped.
func laterInvariants(earlier, later []Invariant) []Invariant {
	all := slices.Clone(later)
	for _, old := range earlier {
		if old.Kind == Always && !slices.ContainsFunc(later, func(i Invariant) bool { return i.InvariantKey == old.InvariantKey }) {
			old.Removed = true
			all = append(all, old)
		}
	}
	slices.SortFunc(all, func(a, b Invariant) int { return a.Compare(b.InvariantKey) })
	return all
}
