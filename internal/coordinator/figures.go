package coordinator

import (
	"encoding/json"
	"slices"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/value"
)

func figureAt(figures value.Value, path []string) value.Value {
	for _, key := range path {
		figures, _ = figures.Field(key)
	}
	return figures
}

// namesAKind reports whether a path leads to the count of a kind of error, or of a reason why sessions failed.
func namesAKind(path []string) bool {
	n := len(path)
	return n > 1 && (path[n-2] == "errors" || path[n-2] == "failures")
}

// guardrailFigures gives 0 for each kind that is read and did not occur.
func guardrailFigures(text []byte, reads [][]string) value.Value {
	for _, path := range reads {
		if namesAKind(path) {
			text = withZero(text, path)
		}
	}
	return value.Parse(string(text))
}

// thresholdFigures does too, unless that proves nothing: there were no samples, or too many kinds to tell apart.
func thresholdFigures(text []byte, reads [][]string) value.Value {
	figures := value.Parse(string(text))
	for _, path := range reads {
		if !namesAKind(path) || samplesOf(figures, path) == 0 {
			continue
		}
		if others := slices.Concat(path[:len(path)-1], []string{metrics.OtherKind}); figureAt(figures, others).IsNull() {
			text = withZero(text, path)
		}
	}
	return value.Parse(string(text))
}

func withZero(text json.RawMessage, path []string) json.RawMessage {
	if len(path) == 0 && text == nil {
		return json.RawMessage("0")
	}
	var fields map[string]json.RawMessage
	if len(path) == 0 || json.Unmarshal(text, &fields) != nil || fields == nil {
		return text
	}
	fields[path[0]] = withZero(fields[path[0]], path[1:])
	text, _ = json.Marshal(fields) // it holds only what was just parsed
	return text
}

// samplesOf returns the size of the nearest set, of attempts, passes, measured
// numbers or sessions, that a figure describes.
func samplesOf(figures value.Value, path []string) float64 {
	for n := len(path); n >= 0; n-- {
		set := figureAt(figures, path[:n])
		if count, err := figureAt(set, []string{"count"}).AsFloat(); err == nil {
			return count
		}
		if started, err := figureAt(set, []string{"started"}).AsFloat(); err == nil {
			for _, unstarted := range []string{"dropped", "missed", "failed_starts"} {
				more, _ := figureAt(set, []string{unstarted}).AsFloat()
				started += more
			}
			return started
		}
	}
	return 0
}
