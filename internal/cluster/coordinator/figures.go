package coordinator

import (
	"slices"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/metrics"
)

func figureAt(figures value.Value, path []string) value.Value {
	for _, key := range path {
		figures, _ = figures.Field(key)
	}
	return figures
}

// sumOf adds up some counts of a set of figures. One that it lacks is 0.
func sumOf(set value.Value, names ...string) (sum float64) {
	for _, name := range names {
		count, _ := figureAt(set, []string{name}).AsFloat()
		sum += count
	}
	return sum
}

func hasFigure(set value.Value, name string) bool {
	_, err := figureAt(set, []string{name}).AsFloat()
	return err == nil
}

// parseFigures gives a count for each kind that is read, even if it did not occur.
func parseFigures(text []byte, reads [][]string) value.Value {
	return value.Parse(string(metrics.WithErrorKinds(text, reads)))
}

// thresholdFigures does too, unless that proves nothing: there were no samples, or too many kinds to tell apart.
func thresholdFigures(text []byte, reads [][]string) value.Value {
	figures := value.Parse(string(text))
	provable := slices.DeleteFunc(slices.Clone(reads), func(path []string) bool {
		if !metrics.IsKindPath(path) || !hasEvidence(figures, path) {
			return true
		}
		return hasFigure(figureAt(figures, path[:len(path)-1]), metrics.OtherKind)
	})
	return parseFigures(text, provable)
}

// samplesOf returns the size of the nearest set, of attempts, passes, measured
// numbers or sessions, that a figure describes.
func samplesOf(figures value.Value, path []string) float64 {
	for n := len(path); n >= 0; n-- {
		set := figureAt(figures, path[:n])
		if hasFigure(set, "count") {
			return sumOf(set, "count", "refused")
		}
		if hasFigure(set, "started") {
			return sumOf(set, "started", "dropped", "missed", "failed_starts")
		}
	}
	return 0
}

// amounts are the figures that say how much happened. That one is 0 is a finding, if anything else did happen.
var amounts = []string{"count", "ok", "per_second", "skipped", "started", "completed"}

// hasEvidence reports whether anything happened that could have moved a figure.
func hasEvidence(figures value.Value, path []string) bool {
	if len(path) > 1 && path[0] == "flow" {
		return anyAboveZero(figureAt(figures, []string{"flow", path[1], "steps"}))
	}
	if len(path) == 0 || !metrics.IsKindPath(path) && slices.Contains(amounts, path[len(path)-1]) {
		return sumOf(figures, "count", "refused", "skipped") > 0 || hasSessions(figureAt(figures, []string{"sessions"}))
	}
	for n := len(path); n >= 0; n-- {
		set := figureAt(figures, path[:n])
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
