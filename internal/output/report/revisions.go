package report

import (
	"strings"

	"github.com/simload/simload/internal/state"
)

// Revision is an apply that changed the run while it was running.
type Revision struct {
	AtS     float64              `json:"at_s"`
	Changes []state.Change       `json:"changes"`
	Values  []state.ChangedValue `json:"values"`
	// OmittedValues counts the values that the run's record had no room for.
	OmittedValues int `json:"omitted_values"`
}

// NewRevision converts a stored revision for a report.
func NewRevision(from state.Revision) Revision {
	return Revision{
		AtS: Seconds(from.At), Changes: append([]state.Change{}, from.Changes...),
		Values: append([]state.ChangedValue{}, from.Values.Listed...), OmittedValues: from.Values.Omitted,
	}
}

// Details returns a line for each value that changed, such as "population.riders.clients: 10 -> 20".
func (r Revision) Details() []string {
	lines := mapSlice(r.Values, describeValue)
	if r.OmittedValues > 0 {
		lines = append(lines, Pluralize(int64(r.OmittedValues), "value is", "values are")+" not listed")
	}
	return lines
}

func describeValue(v state.ChangedValue) string {
	switch {
	case v.Sealed:
		return v.Action + " " + v.Name + " (its values are sealed)"
	case v.Old == "" && v.New == "":
		return v.Action + " " + v.Name
	case v.Old == "" || v.New == "":
		return v.Action + " " + v.Name + ": " + v.Old + v.New
	case v.Old == v.New:
		return v.Name + ": " + v.New + " (its value changed)"
	}
	return v.Name + ": " + v.Old + " -> " + v.New
}

// headline names the populations that changed.
func (r Revision) headline() string {
	var changes []string
	for _, c := range r.Changes {
		// Any change to a population is also listed as a change to its simulation, which adds nothing.
		if _, name, ok := strings.Cut(c.Address, ".population."); ok {
			changes = append(changes, c.Action+" population."+name)
		}
	}
	if len(changes) == 0 {
		return "update settings"
	}
	return strings.Join(changes, ", ")
}
