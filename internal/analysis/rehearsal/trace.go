package rehearsal

import (
	"strings"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/trace"
)

var eventNames = map[trace.EventKind]string{
	trace.Entered: "step", trace.Acted: "action", trace.Received: "message", trace.Skipped: "skipped",
	trace.Waiting:  "wait",
	trace.TimedOut: "timed_out", trace.Thinking: "think", trace.FailedToStart: "failed_start",
	trace.Finished:      "session",
	trace.AwaitingValue: "queue_wait", trace.TookValue: "take", trace.PutValue: "put",
}

// TraceLine is one line of a rehearsal's JSON trace: something that a client did.
type TraceLine struct {
	// AtS is on the run's clock, and so negative while the pools and shared clients get ready.
	AtS        float64       `json:"at_s"`
	Population string        `json:"population"`
	Client     int64         `json:"client_id"`
	Event      string        `json:"event"`
	Simulation string        `json:"simulation,omitempty"`
	Name       string        `json:"name,omitempty"`
	In         string        `json:"in,omitempty"`
	TookMs     float64       `json:"took_ms,omitempty"`
	Reply      string        `json:"reply,omitempty"`
	Value      string        `json:"value,omitempty"`
	Error      string        `json:"error,omitempty"`
	Changes    []TraceChange `json:"changes,omitempty"`
}

// TraceChange is a new value of a state name, as JSON text that is masked.
type TraceChange struct {
	Name   string `json:"name"`
	Before string `json:"before"`
	After  string `json:"after"`
}

// NewTraceLine returns an event's line, with times to the microsecond.
func NewTraceLine(e trace.Event) TraceLine {
	l := TraceLine{
		AtS: float64(e.At.Microseconds()) / 1e6, Population: e.Client.Population, Client: e.Client.ID,
		Event: eventNames[e.Kind], Name: e.Name, In: e.Source, Reply: strings.TrimPrefix(e.Exchange, "< "), Error: e.Error,
		Value: e.Value,
	}
	if e.Client.Simulation != e.Client.Population { // a pool's checks belong to no simulation
		l.Simulation = e.Client.Simulation
	}
	if e.Took != traffic.Never {
		l.TookMs = float64(e.Took.Microseconds()) / 1e3
	}
	for _, c := range e.Changes {
		l.Changes = append(l.Changes, TraceChange(c))
	}
	return l
}
