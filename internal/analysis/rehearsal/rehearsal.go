// Package rehearsal runs a simulation on virtual time, with the real node and engine, and with mocks in place of the
// providers. It reads no clock and does no I/O, so the same options always give the same result.
package rehearsal

import (
	"fmt"
	"time"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/trace"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	// DefaultLatency is the latency of an action whose mock gives none.
	DefaultLatency = 50 * time.Millisecond

	// DefaultLength is how long a simulation with no end is rehearsed.
	DefaultLength = 10 * time.Minute

	// overtime is how long a run may go on past its end, or if it has no fixed end.
	// A guardrail's hold may never be lifted, and total_sessions may never be reached.
	overtime = 24 * time.Hour
)

// Options say how to rehearse. The zero value plays the whole simulation, as it is written.
type Options struct {
	Seed int64
	// Partners are the simulations that share queues with the rehearsed one. They are played with it, on the same seed.
	Partners []*program.Simulation
	// For is when to drain the run, on its own clock; 0 leaves that to the simulation.
	For time.Duration
	// MaxWork cuts the rehearsal off after so many attempts and steps of the engine; 0 is no bound.
	MaxWork int64
	// Latency replaces DefaultLatency, by action.
	Latency map[string]time.Duration
	// Epoch is the time at which the rehearsal begins. If it is zero, the seed decides.
	Epoch time.Time
	Variation

	// Getenv serves the env function.
	Getenv func(name string) (string, bool)
	// OnSample receives each metrics sample, but for those of the partners.
	// It may keep the sample, and must not change it.
	OnSample func(metrics.Sample)
	// Observe receives the events of all clients, or of the client Only if that is set, with times on the run's clock.
	Observe func(trace.Event)
	Only    *trace.ClientRef
	// Cancelled is polled, and ends the rehearsal by returning true.
	Cancelled func() bool
}

// Result is how a rehearsal went.
type Result struct {
	RunResult
	// Partners has the runs of Options.Partners, sorted by name.
	Partners []RunResult
	// Truncated is set if MaxWork, Cancelled or Err ended the rehearsal before every run had ended.
	Truncated bool
	// PeakLeased is the most items that clients held at once, by pool. Pools are as they were left, sorted by name.
	PeakLeased map[string]int
	Pools      []state.PoolStatus
	// ClientFailure is the first violation of an invariant or failure of an expression, or nil.
	ClientFailure *Failure
	// EvalFailure is the first expression that failed, other than a mock's.
	EvalFailure *trace.EvalFailure
	// Err is the *expr.Error of a mock that could not be evaluated.
	Err error
}

// RunResult is how the run of one simulation went.
type RunResult struct {
	Simulation *program.Simulation
	// Run is the coordinator's last record. Its Elapsed says how far the run came, and is what Metrics covers.
	Run     *state.Run
	Metrics *metrics.Set
	// PeakClients is the most clients that were active at the end of any second.
	PeakClients int
}

// Runs returns the run of the rehearsed simulation, and then those of its partners.
func (r *Result) Runs() []RunResult { return append([]RunResult{r.RunResult}, r.Partners...) }

// Run rehearses a simulation. An action without a mock gets an empty object as its result.
func Run(sim *program.Simulation, o Options) Result {
	w := newObservedWorld(sim, o)
	w.play(func() bool { return false })
	return w.result()
}

// newObservedWorld returns a world (one rehearsal's state) that reports events on the run's clock. Some events come
// before that clock starts, so it first plays another world to find the starting time.
func newObservedWorld(sim *program.Simulation, o Options) *world {
	if observe := o.Observe; observe != nil {
		unobserved := o
		unobserved.Observe, unobserved.OnSample = nil, nil
		first := newWorld(sim, unobserved)
		first.play(func() bool { return first.main.record.Phase != state.Starting })
		delay := first.startDelay()
		o.Observe = func(e trace.Event) {
			e.At -= delay
			observe(e)
		}
	}
	return newWorld(sim, o)
}

// Endless reports whether only Options.For, or else DefaultLength, ends a simulation's rehearsal.
func Endless(sim *program.Simulation) bool { return !sim.Ends() && sim.Limits.MaxDuration == 0 }

func maxLength(sim *program.Simulation, requested time.Duration) time.Duration {
	switch end := sim.End; {
	case requested > 0:
		return requested
	case Endless(sim):
		return DefaultLength
	case end == traffic.Never:
		return sim.Limits.MaxDuration + overtime
	default:
		return end + overtime
	}
}

// epochOf returns a starting time for a seed: a whole second of the year 2030.
func epochOf(seed int64) time.Time {
	const seconds = 365 * 24 * 60 * 60
	return time.Date(2030, 1, 1, 0, 0, int(expr.Mix(uint64(seed), expr.Hash("epoch"))%seconds), 0, time.UTC)
}

// runID returns an id that follows from the seed. The runs of one rehearsal differ in their index.
func runID(epoch time.Time, seed int64, index int) string {
	const bits = 24
	suffix := (expr.Mix(uint64(seed), expr.Hash("run"))>>(64-bits) + uint64(index)) % (1 << bits)
	return fmt.Sprintf("%s-%06x", epoch.UTC().Format("20060102-150405"), suffix)
}
