package rehearsal

import (
	"strings"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/engine"
)

var eventNames = map[engine.EventKind]string{
	engine.Entered: "step", engine.Acted: "action", engine.Received: "message", engine.Skipped: "skipped",
	engine.Waiting:  "wait",
	engine.TimedOut: "timed_out", engine.Thinking: "think", engine.FailedToStart: "failed_start",
	engine.Finished: "session",
}

// TraceLine is one line of a rehearsal's JSON trace: something that a client did.
type TraceLine struct {
	// AtS is on the run's clock, and so negative while the pools and shared clients get ready.
	AtS        float64       `json:"at_s"`
	Population string        `json:"population"`
	Client     int64         `json:"client_id"`
	Event      string        `json:"event"`
	Name       string        `json:"name,omitempty"`
	In         string        `json:"in,omitempty"`
	TookMs     float64       `json:"took_ms,omitempty"`
	Reply      string        `json:"reply,omitempty"`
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
func NewTraceLine(e engine.Event) TraceLine {
	l := TraceLine{
		AtS: float64(e.At.Microseconds()) / 1e6, Population: e.Client.Population, Client: e.Client.ID,
		Event: eventNames[e.Kind], Name: e.Name, In: e.Source, Reply: strings.TrimPrefix(e.Exchange, "< "), Error: e.Error,
	}
	if e.Took != traffic.Never {
		l.TookMs = float64(e.Took.Microseconds()) / 1e3
	}
	for _, c := range e.Changes {
		l.Changes = append(l.Changes, TraceChange(c))
	}
	return l
}
