package report

import (
	"fmt"
	"maps"
	"slices"

	"github.com/simload/simload/internal/state"
)

func targetNotes(targets map[string]state.TargetStatus) (notes []Note) {
	for _, name := range slices.Sorted(maps.Keys(targets)) {
		switch aim := targets[name]; {
		case aim.Missed > 0:
			notes = append(notes, Note{TargetMissed, fmt.Sprintf("The target of population.%s was out of reach for %s: %s.", name, aim.Missed, aim.Cause)})
		case !aim.Reached:
			notes = append(notes, Note{TargetMissed, fmt.Sprintf("population.%s has not been seen to meet its target for %s. Each correction takes longer than settle.", name, aim.Outcome)})
		}
	}
	return notes
}
