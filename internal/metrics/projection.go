package metrics

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/state"
)

// Projection is the part of a Summary that a condition reads. Computing only that part is much cheaper than computing
// the whole. The zero Projection selects everything.
type Projection struct {
	// sections are the selected top-level keys, such as "action". figures are the selected metric names, such as
	// "latency_ms". In either, nil selects all.
	sections, figures []string
}

// NewProjection returns the projection that covers the given paths in a Summary's JSON.
func NewProjection(paths [][]string) Projection {
	proj := Projection{[]string{}, []string{}}
	for _, path := range paths {
		if len(path) == 0 {
			return Projection{}
		}
		proj.sections = append(proj.sections, path[0])
		if figure := figurePath(path); len(figure) == 0 || proj.figures == nil {
			proj.figures = nil
		} else {
			proj.figures = append(proj.figures, figure[0])
		}
	}
	return proj
}

// selects reports whether a selection includes any of the names. A nil selection includes all.
func selects(selection []string, names ...string) bool {
	return selection == nil || slices.ContainsFunc(names, func(n string) bool { return slices.Contains(selection, n) })
}

// Merge is like Set.Merge, but skips what the projection does not depend on.
func (proj Projection) Merge(into, from *Set) {
	needsHistograms := selects(proj.figures, "latency_ms", "filled_in", "service_ms", "lag_ms", "timing", "resent")
	for key, s := range from.series {
		switch {
		case s.isEmpty():
		case needsHistograms:
			into.Series(key).merge(s)
		default:
			into.Series(key).mergeCounts(s)
		}
	}
	rest := Set{outcomes: from.outcomes}
	if selects(proj.sections, "sessions", "population") {
		rest.sessions = from.sessions
	}
	if selects(proj.sections, "behavior", "flow") {
		rest.behaviors = from.behaviors
	}
	if selects(proj.sections, "measure") {
		rest.measures = from.measures
	}
	if selects(proj.sections, "queue") {
		rest.queues = from.queues
	}
	into.mergeNonSeries(&rest)
}

// Summarize is like Set.Summarize, but the result is only valid within the projection. It destroys the set's content.
func (proj Projection) Summarize(set *Set, elapsed time.Duration, names state.Declared) Summary {
	// Empty the histograms that are not selected, since their percentiles are most of the cost of a Summary.
	drop := func(h *Histogram, names ...string) {
		if !selects(proj.figures, names...) {
			*h = Histogram{}
		}
	}
	for _, s := range set.series {
		drop(&s.Latency, "latency_ms", "filled_in")
		drop(&s.Service, "service_ms")
		drop(&s.Lag, "lag_ms")
		for _, h := range s.timings {
			drop(h, "timing", "resent")
		}
	}
	for _, b := range set.behaviors {
		drop(&b.Duration, "duration_ms")
		drop(&b.Active, "active_ms")
	}
	for _, s := range set.sessions {
		drop(&s.StartDelay, "start_delay_ms")
	}
	for _, q := range set.queues {
		drop(&q.Age, "age_ms")
		drop(&q.Wait, "wait_ms")
	}
	return set.summarize(elapsed, names, proj.sections)
}

// figurePath strips prefixes such as population.NAME and action.NAME from a path, leaving the metric's name and what
// follows it. The result is empty if the path selects all metrics of its prefix.
func figurePath(path []string) []string {
	for len(path) > 0 {
		switch path[0] {
		case "population", "route", "apart", "action", "behavior", "queue":
			path = path[min(len(path), 2):]
		case "sessions":
			path = path[1:]
		default:
			return path
		}
	}
	return nil
}

var (
	statusClass = regexp.MustCompile(`^status_[1-5]xx$`)
	statusKind  = regexp.MustCompile(`^status_[1-5]\d\d$`)
)

// The error kinds of attempts that were abandoned after a long wait, for a response or to be sent.
const (
	KindUnanswered = "unanswered"
	KindUnsent     = "unsent"
)

// IsStatusClass reports whether a name, such as status_5xx, is a class of HTTP statuses.
func IsStatusClass(name string) bool { return statusClass.MatchString(name) }

// IsKindPath reports whether a path in a Summary leads to the count of one error kind or session failure reason.
func IsKindPath(path []string) bool {
	if len(path) < 2 {
		return false
	}
	figure := figurePath(path)
	return len(figure) == 2 && (figure[0] == "errors" || figure[0] == "failures")
}

// WithErrorKinds adds to a Summary's JSON the counts that the paths name and that it lacks: the sum for a status class
// such as status_5xx, and otherwise 0.
func WithErrorKinds(summary []byte, paths [][]string) []byte {
	for _, path := range paths {
		if IsKindPath(path) {
			summary = withKind(summary, path)
		}
	}
	return summary
}

// withKind adds the count at one path to a JSON object. It returns text unchanged if that is not an object.
func withKind(text json.RawMessage, path []string) json.RawMessage {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(text, &fields); err != nil || fields == nil {
		return text
	}
	name := path[0]
	child, exists := fields[name]
	switch {
	case len(path) > 1 && exists:
		fields[name] = withKind(child, path[1:])
	case len(path) == 1 && !exists:
		fields[name] = strconv.AppendInt(nil, classCount(fields, name), 10)
	}
	text, _ = json.Marshal(fields) // it holds only what was just parsed
	return text
}

// classCount adds up the kinds in a class of statuses. It is 0 for any other name.
func classCount(counts map[string]json.RawMessage, class string) (sum int64) {
	if !IsStatusClass(class) {
		return 0
	}
	hundreds := len("status_5") // the prefix that a class shares with its statuses
	for kind, count := range counts {
		if statusKind.MatchString(kind) && kind[:hundreds] == class[:hundreds] {
			n, _ := strconv.ParseInt(string(count), 10, 64) // a Summary's counts are whole numbers
			sum += n
		}
	}
	return sum
}
