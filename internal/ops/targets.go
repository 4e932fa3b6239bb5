package ops

import (
	"fmt"
	"maps"
	"slices"
)

// onTarget reports whether every population with a target has met it.
func (s RunStatus) onTarget() bool {
	for _, aim := range s.Targets {
		if !aim.Reached {
			return false
		}
	}
	return true
}

// missedTarget says why a population will not meet its target, if one will not.
func (s RunStatus) missedTarget() string {
	for _, name := range slices.Sorted(maps.Keys(s.Targets)) {
		if aim := s.Targets[name]; !aim.Reached && aim.OutOfReach != "" {
			return fmt.Sprintf("in population.%s, %s", name, aim.OutOfReach)
		}
	}
	return ""
}
