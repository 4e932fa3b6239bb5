package program

import (
	"slices"

	"github.com/simload/simload/internal/base/value"
)

// ParamValues holds the parameter values of a run, or of one of its routes. It has a set of slots for each list of
// names that a revision has had, newest last, since a session keeps reading those of the revision that it began under.
type ParamValues []paramSlots

type paramSlots struct {
	names  []string
	values []value.Value
}

// With writes new values into every set of slots, in place, and makes the set for names the newest.
func (p ParamValues) With(names []string, values []value.Value) ParamValues {
	for _, old := range p {
		for slot, name := range old.names {
			if i := slices.Index(names, name); i >= 0 {
				old.values[slot] = values[i]
			}
		}
	}
	newest := paramSlots{names, slices.Clone(values)}
	if i := slices.IndexFunc(p, func(old paramSlots) bool { return slices.Equal(old.names, names) }); i >= 0 {
		newest = p[i]
		p = slices.Delete(p, i, i+1)
	}
	return append(p, newest)
}

// Latest returns the newest set of slots.
func (p ParamValues) Latest() []value.Value { return p[len(p)-1].values }
