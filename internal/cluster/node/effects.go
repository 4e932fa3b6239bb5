package node

import (
	"context"
	"time"

	"github.com/simload/simload/internal/cluster/reconciler"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/engine"
	"github.com/simload/simload/internal/output/notify"
	"github.com/simload/simload/internal/state"
)

// Effect is work for the driver. It is one of the types in this file. None may block the driver.
type Effect interface{ isEffect() }

// Request is I/O, mostly a request to the store. The driver calls Do in the background and sends the event that it
// returns, if that is not nil. Requests may run concurrently and finish in any order.
type Request struct {
	// Name says what it does, for traces.
	Name string
	// Context ends when the node no longer needs the result.
	Context context.Context
	// Timeout is 0 if only the store's own limits apply.
	Timeout time.Duration
	// Local is set if the request does not use the store.
	Local bool
	Do    func(context.Context, IO) Event
	// Fail returns the event for a request that the driver has given up. Only the first result counts.
	Fail func(error) Event
}

// SetDeadline sets the send deadline: no runner sends, and no proxy injects a fault, from that time on.
type SetDeadline struct{ Until time.Time }

// RunnerID identifies a runner, which is one engine with its providers. A halt ends a runner for good.
type RunnerID int

// StartRunner starts a runner with nothing to run.
type StartRunner struct{ Runner RunnerID }

// Prepare readies a runner's providers and shared clients for a task, and fills in the bindings of the task's
// revision. The driver answers with Prepared.
type Prepare struct {
	Runner RunnerID
	Task   *reconciler.Task
}

// Command is work on a runner's engine. The driver calls Apply between two steps of the engine, in the order of the
// effects, with the time on the engine's clock and on the wall clock. It sends the event that Apply returns, if any.
type Command struct {
	Runner RunnerID
	Apply  func(e *engine.Engine, now time.Duration, wall time.Time) Event
}

// Drain ends a run gently, or frees what was prepared for a run that never started.
type Drain struct {
	Runner RunnerID
	Run    string
}

// StopRunner halts a runner and ends its providers, after waiting up to Grace for its engine to become idle.
// It is the runner's last effect. The driver answers with RunnerStopped.
type StopRunner struct {
	Runner RunnerID
	Grace  time.Duration
}

// UpdateServices gives the records to the proxies, the exporters and the HTTP API. The driver copies what it keeps.
type UpdateServices struct {
	Records *state.Records
	// InjectFaults is unset if the proxies must stop injecting faults.
	InjectFaults bool
}

// Notify sends a notice to the webhooks of a simulation.
type Notify struct {
	Simulation *program.Simulation
	Notice     notify.Notice
	// Workspace is set if the notice links to the dashboard.
	Workspace *state.Workspace
}

// Reply answers a caller that is waiting. Send may block, and replies need not keep their order.
type Reply struct{ Send func() }

// Log is a line for the agent's log.
type Log struct{ Text string }

// Exit ends the process. It is the last effect.
type Exit struct {
	// Agent is the embedded agent's id. If Err is nil, the driver removes its record as the last use of the store.
	Agent string
	Err   error
}

func (Request) isEffect()        {}
func (SetDeadline) isEffect()    {}
func (StartRunner) isEffect()    {}
func (Prepare) isEffect()        {}
func (Command) isEffect()        {}
func (Drain) isEffect()          {}
func (StopRunner) isEffect()     {}
func (UpdateServices) isEffect() {}
func (Notify) isEffect()         {}
func (Reply) isEffect()          {}
func (Log) isEffect()            {}
func (Exit) isEffect()           {}
