package acceptance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/trace"
)

// Incident is something that went wrong for a client, whether or not it failed the session: an action that
// failed with all its retries, or a wait that timed out with no on_timeout. It fails a test that does not expect it.
type Incident struct {
	// Client is the name of one of the test's clients, or an address such as "client.admin" for a shared client.
	Client string
	// Block is "on_stop", or an address such as "background.poll". It is empty in on_start and in a session.
	Block string
	// Action is set for an action, and Step for a wait.
	Action, Step string
	// Kind is the kind of an action's error, if the action was sent. Error has secrets masked.
	Kind, Error string
}

// interrupted is the Kind of an attempt that was still in flight when its client had to stop.
const interrupted = "interrupted"

func (i Incident) isShared() bool { return strings.HasPrefix(i.Client, "client.") }

// String returns text such as "action.poll of rider failed in background.poll: status_500".
func (i Incident) String() string {
	if i.Action == "" {
		return fmt.Sprintf("The wait of %s in step %s timed out, and has no on_timeout", i.Client, i.Step)
	}
	if i.Kind == interrupted {
		return fmt.Sprintf("action.%s of %s was never answered", i.Action, i.Client)
	}
	block := ""
	if i.Block != "" {
		block = " in " + i.Block
	}
	return fmt.Sprintf("action.%s of %s failed%s: %s", i.Action, i.Client, block, i.Error)
}

// IncidentRecorder finds the incidents among the engine's events. The zero IncidentRecorder is ready for use.
type IncidentRecorder struct {
	failed    []failedAttempt
	succeeded map[trace.InvocationID]bool
}

type failedAttempt struct {
	Incident
	invocation trace.InvocationID
}

// Observe records an event. It ignores a pool's checks, which are expected to fail on broken items.
func (r *IncidentRecorder) Observe(e trace.Event) {
	if strings.HasPrefix(e.Client.Population, "pool.") {
		return
	}
	incident := Incident{Client: e.Client.Population}
	if e.InOnStop {
		incident.Block = "on_stop"
	} else if e.Source != incident.Client {
		incident.Block = e.Source
	}
	switch {
	case e.Kind == trace.TimedOut && e.UnhandledTimeout != "":
		incident.Step = e.UnhandledTimeout
		r.failed = append(r.failed, failedAttempt{Incident: incident})
	case e.Kind == trace.Acted && e.Error != "":
		incident.Action, incident.Kind, incident.Error = e.Name, e.ErrorKind, e.Error
		r.failed = append(r.failed, failedAttempt{incident, e.Invocation})
	case e.Kind == trace.Acted && e.Invocation != (trace.InvocationID{}):
		if r.succeeded == nil {
			r.succeeded = map[trace.InvocationID]bool{}
		}
		r.succeeded[e.Invocation] = true
	}
}

// Take returns the distinct incidents since the previous call. A failed attempt does not count if another attempt of
// the same invocation succeeded, as with retry or impatience.
func (r *IncidentRecorder) Take() (incidents []Incident) {
	seen := map[Incident]bool{}
	for _, f := range r.failed {
		key := f.Incident
		key.Error = cmp.Or(key.Kind, key.Error) // the message may differ from one attempt to the next
		if !r.succeeded[f.invocation] && !seen[key] {
			seen[key] = true
			incidents = append(incidents, f.Incident)
		}
	}
	*r = IncidentRecorder{}
	return incidents
}

// incidentFailures returns a failure for each incident that the test does not expect.
func incidentFailures(t *program.Test, result *trace.PassResult, incidents []Incident) (failures []Failure) {
	if len(incidents) == 0 {
		return nil
	}
	figures := assertionScope{test: t, result: result}.metrics()
	for _, incident := range incidents {
		if isPartOfFailedSession(t, result, incident) || isAsserted(t, figures, incident) {
			continue
		}
		f := Failure{Kind: kindAction, Message: result.Mask(incident.String())}
		if incident.Action == "" {
			f.Kind = kindWait
		}
		f.Remedy = fmt.Sprintf("If the test expects that, assert on %s.", incident.metricPath())
		failures = append(failures, f)
	}
	return failures
}

// isPartOfFailedSession reports whether an incident happened in a failed session, whose failure is judged instead.
func isPartOfFailedSession(t *program.Test, result *trace.PassResult, incident Incident) bool {
	i := slices.IndexFunc(t.Roles, func(r *program.Role) bool { return r.Name == incident.Client })
	if i < 0 {
		return false
	}
	client := result.Clients[i]
	return client.Failure != "" && incident.Block == "" || client.TimedOut && incident.Kind == interrupted
}

// metricPath returns the most specific figure that counts the incident. A shared client's are under metrics.apart.
func (i Incident) metricPath() string {
	owner := "metrics"
	if i.isShared() {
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

// isAsserted reports whether an assertion reads a figure that counts the incident. The assertion then decides.
func isAsserted(t *program.Test, figures value.Value, incident Incident) bool {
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
	if i.isShared() && i.Action != "" {
		rest, ok := cutPathPrefix(path, "apart", i.Client)
		return ok && i.countedInFigures(rest)
	}
	path, _ = cutPathPrefix(path, "population", i.Client)
	if i.Action == "" {
		return slices.Equal(path, []string{"sessions", "timed_out_waits"})
	}
	return i.countedInFigures(path)
}

func (i Incident) countedInFigures(path []string) bool {
	path, _ = cutPathPrefix(path, "action", i.Action)
	switch figure := strings.Join(path, "."); {
	case i.Kind == interrupted:
		return figure == "interrupted"
	case strings.HasSuffix(figure, "xx"): // a class of statuses, such as errors.status_5xx
		return strings.HasPrefix("errors."+i.Kind, strings.TrimSuffix(figure, "xx"))
	default:
		return figure == "failed" || figure == "error_rate" || figure == "errors."+i.Kind
	}
}

func cutPathPrefix(path []string, prefix ...string) ([]string, bool) {
	if len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix) {
		return path[len(prefix):], true
	}
	return path, false
}
