package metrics

import "slices"

// KeepTimes empties the histograms that none of some paths into t's Summary
// leads to. Ranking them is most of what a Summary costs.
func (t *Tally) KeepTimes(paths [][]string) {
	var read []string
	for _, path := range paths {
		if path = figurePath(path); len(path) == 0 {
			return
		}
		read = append(read, path[0])
	}
	drop := func(h *Histogram, names ...string) {
		if !slices.ContainsFunc(names, func(name string) bool { return slices.Contains(read, name) }) {
			*h = Histogram{}
		}
	}
	for _, s := range t.series {
		drop(&s.Latency, "latency_ms", "filled_in")
		drop(&s.Service, "service_ms")
		drop(&s.Lag, "lag_ms")
		for _, h := range s.timings {
			drop(h, "timing")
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
