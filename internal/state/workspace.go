// Package state defines the records that commands, agents and the coordinator keep in the store. Commands write the
// desired state, a Workspace with its specs. Agents write the observed state: Run, PoolStatus and Agent.
//
// The JSON keys are the stored format and never change, so some keep an older word than their fields.
package state

import (
	"maps"
	"slices"
	"time"
)

// Workspace is the desired state that commands have applied. It is one record, changed only by compare-and-set, so that
// every race between commands has one winner.
type Workspace struct {
	FormatVersion int `json:"format_version"`
	// Lineage and Serial identify the state that a plan was made against. Lineage is a random id set by the first write;
	// Serial counts applies, destroys and halts.
	Lineage string `json:"lineage"`
	Serial  int64  `json:"serial"`
	// HaltedAt is set while the workspace is halted. This is the halt latch: only an apply or a destroy clears it.
	HaltedAt time.Time `json:"halted_at,omitzero"`
	// LastHalt is the latest halt that a command requested. It may have been cleared since.
	LastHalt *Halt `json:"last_halt,omitempty"`
	// HaltedTest is set if the current halt stopped a test or a try, in a workspace where nothing was ever applied.
	HaltedTest bool `json:"halted_test,omitempty"`
	// Specs are oldest first. They include every run that has not ended, and the latest run of each simulation.
	Specs []RunSpec `json:"orders"`
	// Pools are by name, closed ones included.
	Pools map[string]PoolSpec `json:"pools,omitempty"`
	// Dependencies are by name. The proxy of a removed dependency keeps running until all draining runs have ended.
	Dependencies map[string]DependencySpec `json:"dependencies,omitempty"`
	// Schedules are by simulation. Only an apply adds one.
	Schedules map[string]Schedule `json:"schedules,omitempty"`
	// LostSchedules names the simulations whose schedules were disarmed because their agent died.
	LostSchedules []string `json:"lost_schedules,omitempty"`
	// Disarmed says, by simulation, why the agent disarmed a schedule: removed it, so that it starts no more runs.
	Disarmed map[string]string `json:"disarmed,omitempty"`
	// Owner identifies the configuration that was last applied. For the embedded store it is that configuration's folder:
	// relative to the data folder if the data folder is inside it, and otherwise absolute.
	Owner string `json:"owner,omitempty"`
	// HeartbeatTimeout is as last applied; 0 is the backend's default.
	HeartbeatTimeout time.Duration `json:"heartbeat_timeout_ns,omitempty"`
	// WatchToken is the secret behind the API token that can watch and halt, at any agent. The first apply generates it.
	WatchToken string `json:"watch_token,omitempty"`
	// WatchExpiring is set during a destroy, whose drain can still be watched and halted. WatchToken is then replaced when
	// the destroy ends, or else by the next apply.
	WatchExpiring bool `json:"watch_expiring,omitempty"`
	// Prometheus is the host:port at which agents export their metrics, as last applied.
	Prometheus string `json:"prometheus,omitempty"`
	// OTLP is zero unless the last apply had an `export "otlp"` block.
	OTLP ExportSpec `json:"otlp,omitzero"`
}

// SharedStore is the argument of Workspace.Timeout for a caller that only runs against a shared store.
const SharedStore = true

// Timeout returns the heartbeat timeout, whose default depends on whether the store is shared or embedded.
func (w *Workspace) Timeout(shared bool) time.Duration {
	switch {
	case w.HeartbeatTimeout > 0:
		return w.HeartbeatTimeout
	case shared:
		return SharedTimeout
	}
	return EmbeddedTimeout
}

// EverApplied reports whether anything was ever applied. The record's existence does not show that: a halt creates it.
func (w *Workspace) EverApplied() bool { return w.WatchToken != "" || len(w.Specs)+len(w.Pools) > 0 }

// Halted reports whether the halt latch is set.
func (w *Workspace) Halted() bool { return !w.HaltedAt.IsZero() }

// ActiveHalt returns the request behind the current halt. It is nil if there is no halt, or if a guardrail caused it.
func (w *Workspace) ActiveHalt() *Halt {
	if h := w.LastHalt; h != nil && h.At.Equal(w.HaltedAt) {
		return h
	}
	return nil
}

// Latch halts the workspace and every run in it. Plans made earlier become stale.
func (w *Workspace) Latch(halt Stop) {
	w.Serial++
	w.HaltedAt = halt.At
	w.LostSchedules, w.Disarmed = nil, nil
	w.StopAll(halt)
}

// Latest returns the newest spec for a simulation, or nil.
func (w *Workspace) Latest(simulation string) *RunSpec {
	for i, spec := range slices.Backward(w.Specs) {
		if spec.Simulation == simulation {
			return &w.Specs[i]
		}
	}
	return nil
}

// StopAll asks every run to stop, and disarms every schedule. A run that has ended keeps its result.
func (w *Workspace) StopAll(stop Stop) {
	w.Schedules = nil
	for i := range w.Specs {
		w.Specs[i].RequestStop(stop)
	}
}

// RunSpec is the desired state of one run.
type RunSpec struct {
	Run        string    `json:"run"`
	Simulation string    `json:"simulation"`
	Seed       int64     `json:"seed"`
	CreatedAt  time.Time `json:"created_at"`
	// Workspace is the name of the workspace that the run is in.
	Workspace string `json:"workspace,omitempty"`
	// Revision counts the applies of this run, from 1. Changes and Values are the plan lines of the latest one.
	Revision int           `json:"revision"`
	Changes  []Change      `json:"changes,omitempty"`
	Values   ChangedValues `json:"values,omitzero"`
	// Config is the digest of the sources. Applied is that of the stored planner.Simulation, which the next plan compares.
	Config   string   `json:"config"`
	Applied  string   `json:"applied"`
	Declared Declared `json:"declared"`
	// Forecast is nil in a run of a search.
	Forecast *RunForecast `json:"outlook,omitempty"`
	// Serial is Workspace.Serial when the spec was last applied.
	Serial int64 `json:"serial"`
	// Needs holds, for each pool that the run uses, the free items that it needs to start.
	Needs map[string]int `json:"needs,omitempty"`
	// Faults are those of the latest revision.
	Faults []Fault `json:"faults,omitempty"`
	// Generations counts, by population, the applies that replaced it instead of updating it.
	Generations map[string]int `json:"generations,omitempty"`
	// Ends is set if the run ends by itself. Grace is how long a drain lets sessions finish.
	Ends  bool          `json:"ends"`
	Grace time.Duration `json:"grace_ns"`
	// SearchStep is set for a run of a search.
	SearchStep *SearchStep `json:"trial,omitempty"`
	// Attached has the ids of the apply commands that stay in the foreground. The run drains if one's heartbeat stops.
	Attached []string `json:"holders,omitempty"`
	Stop     *Stop    `json:"stop,omitempty"`
	// Reported is set once a command that was not attached to the run has printed its result.
	Reported bool `json:"reported,omitempty"`
}

// NewRun returns the initial record of the spec's run.
func (spec *RunSpec) NewRun() *Run {
	return &Run{
		ID: spec.Run, Simulation: spec.Simulation, Seed: spec.Seed, CreatedAt: spec.CreatedAt, Config: spec.Config,
		Phase: Starting, Result: ResultRunning, Declared: spec.Declared, SearchStep: spec.SearchStep, Forecast: spec.Forecast,
		Workspace: spec.Workspace,
	}
}

// RequestStop records a stop. A halt overrides a drain; otherwise the first request wins.
func (spec *RunSpec) RequestStop(stop Stop) {
	if spec.Stop == nil || stop.Halt && !spec.Stop.Halt {
		spec.Stop = &stop
	}
}

// Stop is a request to end a run from outside.
type Stop struct {
	Reason string `json:"reason"`
	// At is set for a halt.
	At time.Time `json:"at,omitzero"`
	// Halt stops all traffic at once. Otherwise the run drains.
	Halt bool `json:"halt,omitempty"`
	// Request is set for a halt that a command asked for.
	Request *Halt `json:"asked,omitempty"`
	// Early makes the result "stopped". It is unset when an endless run is ended on purpose.
	Early bool `json:"early,omitempty"`
	// Error is set if simload could not do what was applied.
	Error bool `json:"error,omitempty"`
	// Lost is set if the agents' send deadlines expired. The run ends in the phase Lost.
	Lost bool `json:"lost,omitempty"`
	// Starved is set if the run was stopped because its takers could get no more values.
	Starved bool `json:"starved,omitempty"`
}

// LostStop returns the stop for a run whose agents' send deadlines expired.
func LostStop(reason string) Stop { return Stop{Reason: reason, Halt: true, Early: true, Lost: true} }

// ErrorStop returns the stop for a run in which simload could not do what was applied.
func ErrorStop(reason string) *Stop { return &Stop{Reason: reason, Early: true, Error: true} }

// Halt says who halted a workspace, when and why.
type Halt struct {
	// By is user@host.
	By     string    `json:"by"`
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
}

// Attribution returns a text such as "by ops@build-3 at 2026-03-10 15:04:05 UTC".
func (h *Halt) Attribution() string {
	return "by " + h.By + " at " + h.At.UTC().Format("2006-01-02 15:04:05 MST")
}

// Scheduled is shown for a simulation that has a schedule and no active run. No run has this phase.
const Scheduled Phase = "scheduled"

// Schedule starts runs of a simulation at the times of a cron expression. Each such time is a firing.
type Schedule struct {
	Cron     string `json:"cron"`
	Timezone string `json:"timezone,omitempty"`
	// Announce is how long before a firing its notification is sent, or 0 for none.
	Announce time.Duration `json:"announce_ns,omitempty"`
	// Next is the time of the first firing that the coordinator has not handled yet.
	Next time.Time `json:"next"`
	// Spec is copied for each firing, with a new id and, unless FixedSeed is set, a new seed.
	Spec      RunSpec `json:"order"`
	FixedSeed bool    `json:"fixed_seed,omitempty"`
	// Skipped counts the firings that started no run, and LastSkip says why the latest did not.
	Skipped  int    `json:"skipped,omitempty"`
	LastSkip string `json:"last_skip,omitempty"`
}

// LoseSchedules disarms every schedule because its agent has died, and lists them in LostSchedules.
func (w *Workspace) LoseSchedules() {
	w.LostSchedules = union(w.LostSchedules, slices.Collect(maps.Keys(w.Schedules)))
	w.Schedules = nil
}

// DisarmAll disarms every schedule, and records the reason in Disarmed.
func (w *Workspace) DisarmAll(reason string) {
	w.Disarmed = maps.Collect(maps.All(w.Disarmed))
	for name := range w.Schedules {
		w.Disarmed[name] = reason
	}
	w.Schedules = nil
}

// Disarm removes a simulation's schedule, and any record that it was lost or disarmed.
func (w *Workspace) Disarm(simulation string) {
	delete(w.Disarmed, simulation)
	delete(w.Schedules, simulation)
	w.LostSchedules = slices.DeleteFunc(w.LostSchedules, func(name string) bool { return name == simulation })
}

// ScheduleNeeds reports whether a scheduled simulation uses a pool.
func (w *Workspace) ScheduleNeeds(pool string) bool {
	for _, s := range w.Schedules {
		if s.Spec.Needs[pool] > 0 {
			return true
		}
	}
	return false
}
