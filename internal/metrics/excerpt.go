package metrics

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// Projection is the part of a Summary that some paths lead to. Working out only
// that costs a fraction of the whole. The zero Projection is the whole.
type Projection struct {
	// sections are the paths' first names, and figures the first that name no owner. Either is nil for all.
	sections, figures []string
}

// NewProjection returns the excerpt that holds all that the paths lead to.
func NewProjection(paths [][]string) Projection {
	x := Projection{[]string{}, []string{}}
	for _, path := range paths {
		if len(path) == 0 {
			return Projection{}
		}
		x.sections = append(x.sections, path[0])
		if figure := figurePath(path); len(figure) == 0 || x.figures == nil {
			x.figures = nil
		} else {
			x.figures = append(x.figures, figure[0])
		}
	}
	return x
}

func among(read []string, names ...string) bool {
	return read == nil || slices.ContainsFunc(names, func(name string) bool { return slices.Contains(read, name) })
}

// Merge is Tally.Merge, less what the excerpt's figures do not depend on.
func (x Projection) Merge(into, from *Set) {
	timed := among(x.figures, "latency_ms", "filled_in", "service_ms", "lag_ms", "timing", "resent")
	for key, s := range from.series {
		switch {
		case s.empty():
		case timed:
			into.Series(key).merge(s)
		default:
			into.Series(key).mergeCounts(s)
		}
	}
	rest := Set{outcomes: from.outcomes}
	if among(x.sections, "sessions", "population") {
		rest.sessions = from.sessions
	}
	if among(x.sections, "behavior", "flow") {
		rest.behaviors = from.behaviors
	}
	if among(x.sections, "measure") {
		rest.measures = from.measures
	}
	into.mergeRest(&rest)
}

// Summarize is Tally.Summarize, right only within the excerpt. It uses t up.
func (x Projection) Summarize(t *Set, over time.Duration, names state.Declared) Summary {
	x.dropTimes(t)
	return t.summarize(over, names, x.sections)
}

// dropTimes empties the histograms that are not read. Ranking them is most of what a Summary costs.
func (x Projection) dropTimes(t *Set) {
	drop := func(h *Histogram, names ...string) {
		if !among(x.figures, names...) {
			*h = Histogram{}
		}
	}
	for _, s := range t.series {
		drop(&s.Latency, "latency_ms", "filled_in")
		drop(&s.Service, "service_ms")
		drop(&s.Lag, "lag_ms")
		for _, h := range s.timings {
			drop(h, "timing", "resent")
		}
	}
	for _, b := range t.behaviors {
		drop(&b.Duration, "duration_ms")
		drop(&b.Active, "active_ms")
	}
	for _, s := range t.sessions {
		drop(&s.StartDelay, "start_delay_ms")
	}
}

// figurePath leaves out of a path whose figures it leads to. It is empty if it leads to all of them.
func figurePath(path []string) []string {
	for len(path) > 0 {
		switch path[0] {
		case "population", "route", "apart", "action", "behavior":
			path = path[min(len(path), 2):]
		case "sessions":
			path = path[1:]
		default:
			return path
		}
	}
	return nil
}
