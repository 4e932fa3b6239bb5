package engine

import (
	"slices"

	"github.com/simload/simload/internal/base/value"
)

// params are those of a run, or of one of its routes. There is a set of slots for
// each list of names that a revision has had, newest last, since a session that
// began under an earlier revision reads the slots of that one.
type params []paramSlots

type paramSlots struct {
	names  []string
	values []value.Value
}

// with gives new values to every set of slots, in place.
func (p params) with(names []string, values []value.Value) params {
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

func (p params) latest() []value.Value { return p[len(p)-1].values }
