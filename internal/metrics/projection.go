package metrics

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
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

var (
	statusClass = regexp.MustCompile(`^status_[1-5]xx$`)
	statusKind  = regexp.MustCompile(`^status_[1-5]\d\d$`)
)

// The kinds of error of attempts that were cut off after a long wait.
const (
	KindUnanswered = "unanswered"
	KindUnsent     = "unsent"
)

// IsStatusClass reports whether a name stands for a hundred kinds of error, as status_5xx does.
func IsStatusClass(name string) bool { return statusClass.MatchString(name) }

// IsKindPath reports whether a path in a Summary leads to the count of a kind of
// error, or of a reason why sessions failed.
func IsKindPath(path []string) bool {
	if len(path) < 2 {
		return false
	}
	figure := figurePath(path)
	return len(figure) == 2 && (figure[0] == "errors" || figure[0] == "failures")
}

// WithErrorKinds returns a Summary's JSON with a count for each kind that the paths
// name and that it lacks: the sum for a class such as status_5xx, and otherwise 0.
func WithErrorKinds(summary []byte, paths [][]string) []byte {
	for _, path := range paths {
		if IsKindPath(path) {
			summary = withKind(summary, path)
		}
	}
	return summary
}

// withKind leaves the text as it is if the path does not lead into an object.
func withKind(text json.RawMessage, path []string) json.RawMessage {
	var fields map[string]json.RawMessage
	if json.Unmarshal(text, &fields) != nil || fields == nil {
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
	hundreds := len("status_5")
	for kind, count := range counts {
		if statusKind.MatchString(kind) && kind[:hundreds] == class[:hundreds] {
			n, _ := strconv.ParseInt(string(count), 10, 64) // a Summary's counts are whole numbers
			sum += n
		}
	}
	return sum
}
