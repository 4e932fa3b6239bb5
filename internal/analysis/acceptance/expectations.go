package acceptance

import (
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
)

// unexpected returns a failure for each incident that the test does not say that it expects.
func unexpected(t *program.Test, end *engine.PassResult, incidents []Incident) (failures []Failure) {
	if len(incidents) == 0 {
		return nil
	}
	figures := facts{test: t, end: end}.metrics()
	for _, incident := range incidents {
		if endedItsSession(t, end, incident) || asserted(t, figures, incident) {
			continue
		}
		f := Failure{Kind: ofAction, Message: end.Mask(incident.String())}
		if incident.Action == "" {
			f.Kind = ofWait
		}
		f.Remedy = fmt.Sprintf("If the test expects that, assert on %s.", incident.figure())
		failures = append(failures, f)
	}
	return failures
}

// endedItsSession reports whether an incident is part of a session that failed. That failure is judged
// in its place: it fails the test, unless an assertion reads it.
func endedItsSession(t *program.Test, end *engine.PassResult, incident Incident) bool {
	i := slices.IndexFunc(t.Roles, func(r *program.Role) bool { return r.Name == incident.Client })
	if i < 0 {
		return false
	}
	final := end.Clients[i]
	return final.Failure != "" && incident.Block == "" || final.TimedOut && incident.Kind == interrupted
}

// figure is the narrowest one that counts the incident.
func (i Incident) figure() string {
	owner := "metrics"
	if i.shared() {
		owner = fmt.Sprintf("metrics.apart[%q]", i.Client)
	}
	switch {
	case i.Action == "":
		return "metrics.sessions.timed_out_waits"
	case i.Kind == interrupted:
		return owner + ".action." + i.Action + ".interrupted"
	}
	return owner + ".action." + i.Action + ".failed"
}

// asserted reports whether an assertion reads a figure that counts the incident, and so decides about it.
func asserted(t *program.Test, figures value.Value, incident Incident) bool {
	for _, path := range metricsRead(t) {
		figure := figures
		for _, name := range path {
			figure, _ = figure.Field(name)
		}
		if n, err := figure.AsFloat(); err == nil && n > 0 && incident.countedIn(path) {
			return true
		}
	}
	return false
}

// metricsRead returns the paths under metrics that the test's conditions read.
func metricsRead(t *program.Test) (paths [][]string) {
	for _, a := range t.Assertions {
		for _, path := range a.Reads {
			if path[0] == "metrics" {
				paths = append(paths, path[1:])
			}
		}
	}
	return paths
}

// countedIn reports whether the figure at a path under metrics counts the incident.
func (i Incident) countedIn(path []string) bool {
	if i.shared() && i.Action != "" {
		rest, ok := cutPath(path, "apart", i.Client)
		return ok && i.countedInFigures(rest)
	}
	path, _ = cutPath(path, "population", i.Client)
	if i.Action == "" {
		return slices.Equal(path, []string{"sessions", "timed_out_waits"})
	}
	return i.countedInFigures(path)
}

func (i Incident) countedInFigures(path []string) bool {
	path, _ = cutPath(path, "action", i.Action)
	switch figure := strings.Join(path, "."); {
	case i.Kind == interrupted:
		return figure == "interrupted"
	case strings.HasSuffix(figure, "xx"):
		return strings.HasPrefix("errors."+i.Kind, strings.TrimSuffix(figure, "xx"))
	default:
		return figure == "failed" || figure == "error_rate" || figure == "errors."+i.Kind
	}
}

// cutPath is strings.CutPrefix for a path.
func cutPath(path []string, prefix ...string) ([]string, bool) {
	if len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix) {
		return path[len(prefix):], true
	}
	return path, false
}
