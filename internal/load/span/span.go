// Package span describes the spans of traced sessions, for an exporter.
package span

import (
	"time"

	"github.com/simload/simload/internal/plugin/call"
)

// Kind is what a span covers.
type Kind uint8

// The kinds of span.
const (
	// Root is a session, an on_start, an on_stop or one iteration of a background block. Each is a trace of its own.
	Root Kind = iota
	Step
	Attempt
)

// Span is a finished span of a sampled trace. Secrets are masked, and it has no reply and no query values.
type Span struct {
	Kind    Kind
	Context call.SpanContext
	// Parent is zero for a Root.
	Parent [8]byte
	// Name is a behavior or a block such as "on_start", a step as "behavior.step", or an action.
	Name       string
	Start, End time.Time

	Run, Simulation, Population, Route string
	Client, Session                    int64

	// Error is the kind of an attempt's error, or why a step or a session failed. It is empty for a success.
	Error string
	// Interrupted is set if a drain or a halt cut it short.
	Interrupted bool

	// The rest is for an Attempt. Provider is such as "http". Resends counts the action's earlier attempts.
	Provider string
	Resends  int
	Exchange call.Exchange
}
