package planner

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/state"
)

// ChangedValues returns what the plan changes in a simulation that it updates in place, for the run's record. sealed
// says that the old or the new configuration is sealed. The result then has only the values that are stored in clear
// in any case, which are those of the load.
func (p Plan) ChangedValues(simulation string, sealed bool) state.ChangedValues {
	i := slices.IndexFunc(p.lines, func(ln line) bool { return ln.name == simulationAddress(simulation) })
	if i < 0 || p.lines[i].action != Update {
		return state.ChangedValues{}
	}
	values := appendValues(nil, "", p.lines[i].children, sealed)
	listed := min(len(values), state.MaxChangedValues)
	return state.ChangedValues{Listed: values[:listed], Omitted: len(values) - listed}
}

func appendValues(values []state.ChangedValue, prefix string, lines []line, sealed bool) []state.ChangedValue {
	for _, ln := range lines {
		v := state.ChangedValue{Name: excerpt([]rune(prefix+ln.name), 0), Action: string(ln.action)}
		switch {
		case sealed && !isPublic(prefix, ln):
			v.Sealed = true
			values = append(values, v)
		case ln.value == "" && len(ln.children) > 0 && ln.action != Create:
			values = appendValues(values, prefix+ln.name+".", ln.children, sealed)
		default:
			v.Old, v.New = excerpts(ln.values())
			values = append(values, v)
		}
	}
	return values
}

// values returns a line's old and new value. They are the same if a change does not show in the text.
func (ln line) values() (old, next string) {
	switch {
	case ln.action == Delete:
		return ln.value, ""
	case ln.action == Update && ln.oldValue == "":
		return ln.value, ln.value
	}
	return ln.oldValue, ln.value
}

// isPublic reports whether a line describes the load, which sealing leaves readable.
func isPublic(prefix string, ln line) bool {
	if prefix == "" {
		return strings.HasPrefix(ln.name, populationPrefix) || ln.name == "duration" || ln.name == "grace"
	}
	return ln.name != "area" && !strings.HasPrefix(ln.name, "state.")
}
