package state

import (
	"slices"
	"time"
)

// These bound the size of a run's record.
const (
	maxRevisions = 100
	// MaxChangedValues is for one revision, and maxValuesInRun for all together.
	MaxChangedValues = 20
	maxValuesInRun   = 200
)

// Revision records an apply that changed a run while it was active.
type Revision struct {
	At      time.Duration `json:"at_ns"`
	Changes []Change      `json:"changes"`
	Values  ChangedValues `json:"values,omitzero"`
}

// Change is a simulation or a population that an apply changed.
type Change struct {
	Address string `json:"address"`
	Action  string `json:"action"`
}

// ChangedValues are the settings that an apply changed.
type ChangedValues struct {
	Listed []ChangedValue `json:"listed,omitempty"`
	// Omitted counts those that there was no room to list.
	Omitted int `json:"omitted,omitempty"`
}

// ChangedValue is one setting or block that an apply changed, with its values as the plan showed them. It is stored in
// clear, so it holds no secret and nothing that is sealed.
type ChangedValue struct {
	// Name is its address within the simulation, such as "population.riders.clients".
	Name   string `json:"name"`
	Action string `json:"action"`
	// Old is empty for what was created, and New for what was deleted. Both are empty for a block.
	Old string `json:"old"`
	New string `json:"new"`
	// Sealed is set if the values are left out because the configuration is sealed.
	Sealed bool `json:"sealed,omitempty"`
}

// WithRevision appends a revision. Beyond the bounds it drops the oldest revisions, and the values of the oldest.
func WithRevision(revisions []Revision, r Revision) []Revision {
	revisions = slices.Concat(revisions[max(len(revisions)+1-maxRevisions, 0):], []Revision{r})
	listed := 0
	for i, revision := range slices.Backward(revisions) {
		values := revision.Values
		listed += len(values.Listed)
		if listed > maxValuesInRun {
			revisions[i].Values = ChangedValues{Omitted: values.Omitted + len(values.Listed)}
		}
	}
	return revisions
}
