// Package figure looks up figures in the JSON summary of a run's metrics, for the conditions of thresholds and
// guardrails. A path is the list of keys that follows "metrics." in a condition.
package figure

import (
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// At returns the figure at a path, or null if there is none.
func At(figures value.Value, path ...string) value.Value {
	for _, key := range path {
		figures, _ = figures.Field(key)
	}
	return figures
}

// sectionsOfModules are the parts of a summary whose keys a module can qualify.
var sectionsOfModules = []string{"action", "behavior", "flow", "queue"}

// Path returns a path as text, for a report. A name from a module goes in brackets, as in action["shop.login"].ok.
func Path(keys ...string) string {
	var text strings.Builder
	for i, key := range keys {
		switch {
		case i == 0:
			text.WriteString(key)
		case slices.Contains(sectionsOfModules, keys[i-1]) && !hclsyntax.ValidIdentifier(key):
			text.WriteString("[" + strconv.Quote(key) + "]")
		default:
			text.WriteString("." + key)
		}
	}
	return text.String()
}

// List returns the figures at the paths for a report, leaving out lists and objects, and whether any is null.
func List(figures value.Value, paths [][]string) (list []state.Figure, anyNull bool) {
	for _, path := range paths {
		v := At(figures, path...)
		anyNull = anyNull || v.IsNull()
		if v.Kind() != value.KindJSON {
			list = append(list, state.Figure{Path: Path(path...), Value: v.String()})
		}
	}
	return list, anyNull
}

// sumOf adds up some counts of a set of figures. A missing count is 0.
func sumOf(set value.Value, names ...string) (sum float64) {
	for _, name := range names {
		count, _ := At(set, name).AsFloat()
		sum += count
	}
	return sum
}

func hasFigure(set value.Value, name string) bool {
	_, err := At(set, name).AsFloat()
	return err == nil
}

// Parse parses a summary. Each kind of error that is read gets a count, which is 0 if it did not occur.
func Parse(text []byte, reads [][]string) value.Value {
	return value.Parse(string(metrics.WithErrorKinds(text, reads)))
}

// ParseWithEvidence is Parse, but leaves out a count of 0 that proves nothing: there were no samples, or there were so
// many kinds of error that the rest were counted together.
func ParseWithEvidence(text []byte, reads [][]string) value.Value {
	figures := value.Parse(string(text))
	provable := slices.DeleteFunc(slices.Clone(reads), func(path []string) bool {
		if !metrics.IsKindPath(path) || !HasEvidence(figures, path) {
			return true
		}
		return hasFigure(At(figures, path[:len(path)-1]...), metrics.OtherKind)
	})
	return Parse(text, provable)
}

// IsQueuePath reports whether a path leads to a figure of one queue.
func IsQueuePath(path []string) bool { return len(path) > 2 && path[0] == "queue" }

// SampleCount returns how many attempts, behaviors, measured numbers, sessions or takes a figure is based on.
func SampleCount(figures value.Value, path []string) float64 {
	if IsQueuePath(path) && path[2] == "wait_ms" {
		return sumOf(At(figures, path[:2]...), "waits")
	} else if IsQueuePath(path) {
		return sumOf(At(figures, path[:2]...), "taken")
	}
	for n := len(path); n >= 0; n-- {
		set := At(figures, path[:n]...)
		if hasFigure(set, "count") {
			return sumOf(set, "count", "refused")
		}
		if hasFigure(set, "started") {
			return sumOf(set, "started", "dropped", "missed", "failed_starts")
		}
	}
	return 0
}

// activityFigures say how much happened. A 0 in one of them is meaningful if the run did anything at all.
var activityFigures = []string{"count", "ok", "per_second", "skipped", "started", "completed"}

// queueActivityFigures are the same for a queue.
var queueActivityFigures = []string{"put", "taken", "put_per_second", "taken_per_second"}

// HasEvidence reports whether anything happened that could have changed the figure at a path.
func HasEvidence(figures value.Value, path []string) bool {
	if len(path) > 1 && path[0] == "flow" {
		return anyAboveZero(At(figures, "flow", path[1], "steps"))
	}
	if len(path) > 0 && path[0] == "queue" {
		return queueHasEvidence(figures, path)
	}
	if len(path) == 0 || !metrics.IsKindPath(path) && slices.Contains(activityFigures, path[len(path)-1]) {
		return sumOf(figures, "count", "refused", "skipped") > 0 || hasSessions(At(figures, "sessions"))
	}
	for n := len(path); n >= 0; n-- {
		set := At(figures, path[:n]...)
		switch {
		case hasFigure(set, "started") && hasSessions(set):
			return true
		case hasFigure(set, "ok") && slices.Contains(path[n:], "interrupted"):
			return sumOf(set, "count", "refused") > 0
		case hasFigure(set, "ok"):
			return sumOf(set, "ok", "failed") > 0
		case hasFigure(set, "count"):
			return sumOf(set, "count") > 0
		}
	}
	return false
}

func queueHasEvidence(figures value.Value, path []string) bool {
	wasUsed := func(queue value.Value) bool {
		return sumOf(queue, "put", "taken", "lost", "left", "waits", "waiting") > 0
	}
	switch {
	case len(path) == 1:
		for _, queue := range At(figures, "queue").Elements() {
			if wasUsed(queue) {
				return true
			}
		}
		return false
	case len(path) > 2 && slices.Contains(queueActivityFigures, path[2]):
		return HasEvidence(figures, nil)
	case len(path) > 2 && path[2] == "dropped":
		return sumOf(At(figures, path[:2]...), "put") > 0
	}
	return wasUsed(At(figures, path[:2]...))
}

func anyAboveZero(counts value.Value) bool {
	for _, count := range counts.Elements() {
		if n, _ := count.AsFloat(); n > 0 {
			return true
		}
	}
	return false
}

func hasSessions(sessions value.Value) bool {
	ended := sumOf(sessions, "completed", "failed", "interrupted")
	return ended+sumOf(sessions, "started", "dropped", "missed", "failed_starts", "shortfall") > 0
}
