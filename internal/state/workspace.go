// Package state holds the records that commands, agents and the coordinator keep in the store.
package state

import (
	"maps"
	"slices"
	"time"
)

// Workspace is what commands have asked for. It is one record, changed only by
// compare-and-set, so that every race between commands has one winner.
type Workspace struct {
	FormatVersion int `json:"format_version"`
	// Lineage and Serial say what a plan was made against. Lineage is drawn by
	// the first write; Serial counts applies, destroys and halts.
	Lineage string `json:"lineage"`
	Serial  int64  `json:"serial"`
	// HaltedAt is set while the halt latch is.
	HaltedAt time.Time `json:"halted_at,omitzero"`
	// LastHalt is the latest that a command asked for, which may have been lifted.
	LastHalt *Halt `json:"last_halt,omitempty"`
	// HaltedTest is set while the latch is one that stopped a test or a try where nothing was ever applied.
	HaltedTest bool `json:"halted_test,omitempty"`
	// Specs are oldest first. They hold every run that has not ended, and the
	// latest of each simulation.
	Specs []RunSpec `json:"orders"`
	// Pools are by name, closed ones included.
	Pools map[string]PoolSpec `json:"pools,omitempty"`
	// Dependencies are by name. One that is taken out is served until the drains are over.
	Dependencies map[string]DependencySpec `json:"dependencies,omitempty"`
	// Schedules are by simulation. Only an apply adds one.
	Schedules map[string]Schedule `json:"schedules,omitempty"`
	// LostSchedules names the simulations whose schedules went with their agent.
	LostSchedules []string `json:"lost_schedules,omitempty"`
	// Disarmed says, by simulation, why the agent itself disarmed a schedule.
	Disarmed map[string]string `json:"disarmed,omitempty"`
	// Owner is the configuration's folder as last applied: relative to the data
	// folder if that is inside it, and otherwise absolute.
	Owner string `json:"owner,omitempty"`
	// HeartbeatTimeout is as last applied; 0 is the backend's default.
	HeartbeatTimeout time.Duration `json:"heartbeat_timeout_ns,omitempty"`
	// WatchToken goes into the token that can watch and halt, at any agent. The first apply draws it.
	WatchToken string `json:"watch_token,omitempty"`
	// WatchExpiring is set during a destroy, whose drain can still be watched and halted.
	// The end of that draws another token, or else the next apply does.
	WatchExpiring bool `json:"watch_expiring,omitempty"`
	// Prometheus is the host:port at which agents export their metrics, as last applied.
	Prometheus string `json:"prometheus,omitempty"`
}

// Timeout is how long a heartbeat lets an agent send. shared tells a store that
// agents connect to from the embedded one.
func (w *Workspace) Timeout(shared bool) time.Duration {
	switch {
	case w.HeartbeatTimeout > 0:
		return w.HeartbeatTimeout
	case shared:
		return SharedTimeout
	}
	return EmbeddedTimeout
}

// EverApplied reports whether anything was ever applied to the workspace. A halt alone also makes a record.
func (w *Workspace) EverApplied() bool { return w.WatchToken != "" || len(w.Specs)+len(w.Pools) > 0 }

// Halted reports whether the halt latch is set.
func (w *Workspace) Halted() bool { return !w.HaltedAt.IsZero() }

// ActiveHalt returns who asked for the halt that is set. It is nil if none is, or if a guardrail set it.
func (w *Workspace) ActiveHalt() *Halt {
	if h := w.LastHalt; h != nil && h.At.Equal(w.HaltedAt) {
		return h
	}
	return nil
}

// Latch sets the halt latch, which makes earlier plans stale, and gives every run the halt.
func (w *Workspace) Latch(halt Stop) {
	w.Serial, w.HaltedAt, w.LostSchedules, w.Disarmed = w.Serial+1, halt.At, nil, nil
	w.StopAll(halt)
}

// Latest returns the newest order for a simulation, or nil.
func (w *Workspace) Latest(simulation string) *RunSpec {
	for i, o := range slices.Backward(w.Specs) {
		if o.Simulation == simulation {
			return &w.Specs[i]
		}
	}
	return nil
}

// StopAll asks every run to stop, and disarms every schedule. A run that has
// ended keeps its result.
func (w *Workspace) StopAll(stop Stop) {
	w.Schedules = nil
	for i := range w.Specs {
		w.Specs[i].RequestStop(stop)
	}
}

// RunSpec asks for one run.
type RunSpec struct {
	Run        string    `json:"run"`
	Simulation string    `json:"simulation"`
	Seed       int64     `json:"seed"`
	CreatedAt  time.Time `json:"created_at"`
	// Revision counts the applies of this run, from 1. Changes led to the latest.
	Revision int      `json:"revision"`
	Changes  []Change `json:"changes,omitempty"`
	// Config and Applied are the digests of the sources, and of the simulation
	// as the planner compares it.
	Config   string   `json:"config"`
	Applied  string   `json:"applied"`
	Declared Declared `json:"declared"`
	// Forecast is nil in a run of a search.
	Forecast *RunForecast `json:"outlook,omitempty"`
	// Serial is the workspace's when the order was last applied.
	Serial int64 `json:"serial"`
	// Needs holds, for each pool that the run uses, the free items that it needs to start.
	Needs map[string]int `json:"needs,omitempty"`
	// Faults are those of the latest revision.
	Faults []Fault `json:"faults,omitempty"`
	// Generations count each population's replacements.
	Generations map[string]int `json:"generations,omitempty"`
	// Ends tells that the run has an end of its own.
	Ends  bool          `json:"ends"`
	Grace time.Duration `json:"grace_ns"`
	// SearchStep is set for a run of a search.
	SearchStep *SearchStep `json:"trial,omitempty"`
	// Attached are the attached applies. The run drains if one falls silent.
	Attached []string `json:"holders,omitempty"`
	Stop     *Stop    `json:"stop,omitempty"`
	// Reported is set once a command that was not attached to the run has given its result.
	Reported bool `json:"reported,omitempty"`
}

// NewRun returns the first record of the order's run.
func (o *RunSpec) NewRun() *Run {
	return &Run{
		ID: o.Run, Simulation: o.Simulation, Seed: o.Seed, CreatedAt: o.CreatedAt, Config: o.Config,
		Phase: Starting, Result: ResultRunning, Declared: o.Declared, SearchStep: o.SearchStep, Forecast: o.Forecast,
	}
}

// RequestStop records a stop. A halt overrides a drain; otherwise the first one stands.
func (o *RunSpec) RequestStop(stop Stop) {
	if o.Stop == nil || stop.Halt && !o.Stop.Halt {
		o.Stop = &stop
	}
}

// Stop is why a run is being ended from outside.
type Stop struct {
	Reason string `json:"reason"`
	// At is set for a halt.
	At time.Time `json:"at,omitzero"`
	// Halt stops all traffic at once, where otherwise the run drains.
	Halt bool `json:"halt,omitempty"`
	// Request is set for a halt that a command asked for.
	Request *Halt `json:"asked,omitempty"`
	// Early makes the result "stopped". It is unset when a run that has no end
	// of its own is ended on purpose.
	Early bool `json:"early,omitempty"`
	// Error tells that simload could not do what was applied.
	Error bool `json:"error,omitempty"`
	// Lost tells that the agents lost their right to send. The run ends in the phase Lost.
	Lost bool `json:"lost,omitempty"`
}

// LostStop ends a run whose agents lost their right to send.
func LostStop(reason string) Stop { return Stop{Reason: reason, Halt: true, Early: true, Lost: true} }

// ErrorStop ends a run because simload could not do what was applied.
func ErrorStop(reason string) *Stop { return &Stop{Reason: reason, Early: true, Error: true} }

// Halt says who halted a workspace, when and why.
type Halt struct {
	// By is user@host.
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

// Attribution is such as "by ops@build-3 at 2026-03-10 15:04:05 UTC".
func (h *Halt) Attribution() string {
	return "by " + h.By + " at " + h.At.UTC().Format("2006-01-02 15:04:05 MST")
}

// Scheduled is shown for a simulation that is armed and has no run going. No run has this phase.
const Scheduled Phase = "scheduled"

// Schedule is a simulation that is armed.
type Schedule struct {
	Cron     string `json:"cron"`
	Timezone string `json:"timezone,omitempty"`
	// Announce is how long before a firing its notice goes out, or 0.
	Announce time.Duration `json:"announce_ns,omitempty"`
	// Next is the firing that has yet to be claimed.
	Next time.Time `json:"next"`
	// Spec is copied for each firing, with a new id and, unless FixedSeed is set, a new seed.
	Spec      RunSpec `json:"order"`
	FixedSeed bool    `json:"fixed_seed,omitempty"`
	// Skipped counts the firings that started no run, and LastSkip says why the latest did not.
	Skipped  int    `json:"skipped,omitempty"`
	LastSkip string `json:"last_skip,omitempty"`
}

// LoseSchedules disarms every schedule, as its agent has gone, and remembers which.
func (w *Workspace) LoseSchedules() {
	w.LostSchedules, w.Schedules = union(w.LostSchedules, slices.Collect(maps.Keys(w.Schedules))), nil
}

// DisarmAll disarms every schedule, and remembers why.
func (w *Workspace) DisarmAll(reason string) {
	w.Disarmed = maps.Collect(maps.All(w.Disarmed))
	for name := range w.Schedules {
		w.Disarmed[name] = reason
	}
	w.Schedules = nil
}

// Disarm forgets a simulation's schedule, whether armed, lost or disarmed.
func (w *Workspace) Disarm(simulation string) {
	delete(w.Disarmed, simulation)
	delete(w.Schedules, simulation)
	w.LostSchedules = slices.DeleteFunc(w.LostSchedules, func(name string) bool { return name == simulation })
}

// ScheduleNeeds reports whether an armed simulation uses a pool.
func (w *Workspace) ScheduleNeeds(pool string) bool {
	for _, s := range w.Schedules {
		if s.Spec.Needs[pool] > 0 {
			return true
		}
	}
	return false
}
