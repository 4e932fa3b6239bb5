package report

import (
	"slices"
	"strings"

	"github.com/simload/simload/internal/metrics"
)

// problemGroup is one list of errors in a report.
type problemGroup struct {
	title    string
	problems []metrics.Problem
}

// groupProblems separates the target's errors from simload's own, and from those that are in no total.
func groupProblems(problems []metrics.Problem) []problemGroup {
	var target, generator, apart []metrics.Problem
	for _, p := range problems {
		switch {
		case p.Apart != "":
			apart = append(apart, p)
		case strings.HasPrefix(p.Kind, generatorPrefix):
			generator = append(generator, p)
		default:
			target = append(target, p)
		}
	}
	return []problemGroup{
		{"Errors", target},
		{"Errors caused by simload itself, not by the target", generator},
		{"Errors counted apart, in no total", apart},
	}
}

func problemActions(p metrics.Problem) string {
	names := slices.Clone(p.Actions)
	for i, action := range names {
		if p.Apart != "" {
			names[i] = apartName(p.Apart, action)
		}
	}
	return abbreviateList(names)
}

// problemTimes returns a text such as ", first at 2s, last at 1m", or "" if the times were not recorded.
func problemTimes(p metrics.Problem) string {
	if p.FirstS == nil {
		return ""
	}
	first, last := formatSeconds(*p.FirstS), formatSeconds(*p.LastS)
	if first == last {
		return ", at " + first
	}
	return ", first at " + first + ", last at " + last
}
