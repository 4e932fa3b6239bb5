package metrics

import (
	"encoding/json"
	"regexp"
	"strconv"
)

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
