package acceptance

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/simload/simload/internal/load/engine"
)

// Incident is something that went wrong for a client, whether or not its session failed for it:
// an action that failed with all its retries, or a wait that timed out with no on_timeout.
type Incident struct {
	// Client is a role's name, or such as "client.admin" for a shared client.
	Client string
	// Block is "on_stop" or such as "background.poll", and is empty in on_start and in a session.
	Block string
	// Action is empty for a wait, and Step for an action.
	Action, Step string
	// Kind is the kind of an action's error, if it was sent. Error is masked.
	Kind, Error string
}

// interrupted is the kind of an attempt that was still out when its client had to leave.
const interrupted = "interrupted"

func (i Incident) shared() bool { return strings.HasPrefix(i.Client, "client.") }

// String is such as "action.poll of rider failed in background.poll: status_500".
func (i Incident) String() string {
	if i.Action == "" {
		return fmt.Sprintf("The wait of %s in step %s timed out, and has no on_timeout", i.Client, i.Step)
	}
	if i.Kind == interrupted {
		return fmt.Sprintf("action.%s of %s was never answered", i.Action, i.Client)
	}
	place := ""
	if i.Block != "" {
		place = " in " + i.Block
	}
	return fmt.Sprintf("action.%s of %s failed%s: %s", i.Action, i.Client, place, i.Error)
}

// IncidentRecorder finds the incidents among the engine's events. The zero IncidentRecorder is ready for use.
type IncidentRecorder struct {
	failed    []recorded
	succeeded map[engine.InvocationID]bool
}

type recorded struct {
	Incident
	invocation engine.InvocationID
}

// Observe takes in an event. It passes over a pool's checks, which are there to meet broken items.
func (r *IncidentRecorder) Observe(e engine.Event) {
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
	case e.Kind == engine.TimedOut && e.Unhandled != "":
		incident.Step = e.Unhandled
		r.failed = append(r.failed, recorded{Incident: incident})
	case e.Kind == engine.Acted && e.Error != "":
		incident.Action, incident.Kind, incident.Error = e.Name, e.ErrorKind, e.Error
		r.failed = append(r.failed, recorded{incident, e.Invocation})
	case e.Kind == engine.Acted && e.Invocation != (engine.InvocationID{}):
		if r.succeeded == nil {
			r.succeeded = map[engine.InvocationID]bool{}
		}
		r.succeeded[e.Invocation] = true
	}
}

// Take returns the distinct incidents since it was last called. A failed attempt is none if
// another attempt of the same action succeeded, as under retry or impatience.
func (r *IncidentRecorder) Take() (incidents []Incident) {
	seen := map[Incident]bool{}
	for _, f := range r.failed {
		key := f.Incident
		key.Error = cmp.Or(key.Kind, key.Error) // a target may word each refusal differently
		if !r.succeeded[f.invocation] && !seen[key] {
			seen[key] = true
			incidents = append(incidents, f.Incident)
		}
	}
	*r = IncidentRecorder{}
	return incidents
}
