// Package trace describes what single clients do, for the commands that show it step by step.
package trace

import (
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

// EventKind is what a client did.
type EventKind uint8

// The kinds of event. Each comment says what Event.Name holds.
const (
	Entered       EventKind = iota // a step, as "behavior.step"; or on_start or on_stop
	Acted                          // an action, for each attempt
	Received                       // an action, for each message of its stream
	Skipped                        // an action
	Waiting                        // nothing; Took is the timeout, or traffic.Never
	TimedOut                       // nothing
	Thinking                       // nothing; Took is the think time
	FailedToStart                  // nothing; Error is why
	Finished                       // the behavior of a session; Error is why it failed
	AwaitingValue                  // the queues that an action waits for, as "queue.a and queue.b"
	TookValue                      // a queue; Value is what an action took from it
	PutValue                       // a queue; Value is what an action put, and Error is set if the queue was full
)

// ClientRef identifies a client.
type ClientRef struct {
	Simulation string
	// Population is the population's name, or a name such as "client.admin", "pool.riders" or "guardrail.health".
	Population string
	// ID is self.id.
	ID int64
}

// Event is one thing that a client did, as an engine passes it to its observer. Secrets are masked.
type Event struct {
	Kind   EventKind
	At     time.Duration
	Client ClientRef
	Name   string
	// Source names the background block or shared client that it happened in, if any.
	Source string
	Took   time.Duration
	// Exchange is the provider's trace of the request and the reply.
	Exchange string
	Error    string
	Changes  []Change
	// Value is a queue's value, as JSON text.
	Value string

	// InOnStop is set for an event of the client's on_stop.
	InOnStop bool
	// Invocation and ErrorKind are set for an attempt that had a reply.
	Invocation InvocationID
	ErrorKind  string
	// UnhandledTimeout names the step of a wait that timed out with no on_timeout.
	UnhandledTimeout string
}

// NameQueues returns the distinct names of queues as they are written in a message.
func NameQueues(names []string) string {
	return "queue." + strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " and queue.")
}

// InvocationID is the same for all the attempts of one use of an action.
type InvocationID struct{ Client, Draw uint64 }

// Change is a new value of a state name, as JSON text.
type Change struct{ Name, Before, After string }

// EvalFailure is an expression that failed.
type EvalFailure struct {
	Client ClientRef
	At     time.Duration
	// Message begins with the file and line.
	Message string
}

// CallSite is where a call came from.
type CallSite struct {
	Action *program.Action
	// Env is what the action's arguments see. It is valid until the engine is next used.
	Env *expr.Env
	// Behavior and Step are empty in on_start, on_stop and background blocks.
	Behavior, Step string
	// Auxiliary is set for a shared client, a probe or a pool check.
	Auxiliary bool
}
