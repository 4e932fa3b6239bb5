// Package planner compares the load that a configuration asks for with the load that is running, and describes what an
// apply would change. It does no I/O and reads no clock.
//
// NewDesired reduces a compiled program to plain values, which an apply stores as JSON. Diff compares those with the
// stored ones. Most arguments reach the planner as generic Settings, from package compile. Those that shape the load
// have fields of their own, so that a plan can say what a change does.
package planner

import (
	"time"

	"github.com/simload/simload/internal/state"
)

// Desired is what the files ask for.
type Desired struct {
	Simulations  map[string]Simulation
	Pools        map[string]Pool
	Dependencies map[string]Dependency
	// Targets are the addresses that the load would be sent to.
	Targets []string
	// Only, unless it is empty, keeps a plan to the pools and simulations that these
	// addresses name or lie in, and to the pools that those simulations are to use.
	// A name without a key covers all its instances.
	Only []string
	// Replace holds addresses of simulations and populations that are replaced,
	// changed or not, if they are running.
	Replace []string
	// EnvChanges names the variables of env() whose values differ from those in use. It is by the address of a
	// simulation or a pool, and for the settings of one of its providers, by such as "simulation.main.provider.http".
	EnvChanges map[string][]string
}

// destroys reports whether nothing at all is desired, as in a destroy plan.
func (d Desired) destroys() bool { return len(d.Simulations)+len(d.Pools)+len(d.Dependencies) == 0 }

// Current is what was applied, and how it is doing.
type Current struct {
	// Simulations holds the latest run of each simulation.
	Simulations map[string]CurrentRun
	// Pools holds every pool that has a ledger, open or closed.
	Pools        map[string]CurrentPool
	Dependencies map[string]CurrentDependency
	// Armed holds what each schedule runs at its firings, and LostSchedules names
	// the simulations whose schedules went with their agent.
	Armed         map[string]Simulation
	LostSchedules []string
	// Halted says that a halt is in force.
	Halted bool
}

// CurrentRun is the latest run of a simulation, which may have ended.
type CurrentRun struct {
	Applied Simulation
	// Phase is as `simload status -json` gives it.
	Phase string
	// StartedAt is the zero of the run's clock; it is unset while starting.
	StartedAt time.Time
	// Active is the number of clients in each population.
	Active map[string]int
}

// Simulation is all that a plan compares of one simulation. It survives
// encoding/json, so that it can be stored and come back as Running.Applied.
type Simulation struct {
	// Seed is nil when each run draws its own.
	Seed *int64 `json:"seed,omitempty"`
	// Duration is nil when the run lasts until it is destroyed.
	Duration *time.Duration `json:"duration_ns,omitempty"`
	// EndsWithSessions says that total_sessions may end the run before Duration.
	EndsWithSessions bool                  `json:"ends_with_sessions,omitempty"`
	Grace            time.Duration         `json:"grace_ns"`
	Params           []Setting             `json:"params,omitempty"`
	Populations      map[string]Population `json:"populations,omitempty"`
	// Settings are the arguments that have no field of their own.
	Settings []Setting `json:"settings,omitempty"`
	// Schedule is nil for a simulation that runs when it is applied.
	Schedule *Schedule `json:"schedule,omitempty"`
	// Pools names, in order, those that it leases or takes from.
	Pools []string `json:"pools,omitempty"`
	// Faults are compared by their Definitions.
	Faults []state.Fault `json:"faults,omitempty"`
	// Definitions holds the settings of each block that the simulation uses, by
	// its address: "action.login".
	Definitions map[string][]Setting `json:"definitions,omitempty"`
}

// Setting is one named value.
type Setting struct {
	Name string `json:"name"`
	// Text is shown, so it must hold no secret.
	Text string `json:"text"`
	// Digest is compared: it changes when, and only when, the meaning does.
	Digest string `json:"digest"`
}

// Model is how a population's load is set. Its value is the setting's name.
type Model string

// The models of load.
const (
	Clients  Model = "clients"
	Arrivals Model = "arrivals"
)

// Population is a number of clients, or a rate of them.
type Population struct {
	Model Model `json:"model"`
	Load  Load  `json:"load"`
	// Target is nil unless the number of clients is steered.
	Target *Target `json:"target,omitempty"`
	// SpawnRate and DrainRate are in clients a second; 0 is at once.
	SpawnRate float64 `json:"spawn_rate,omitempty"`
	DrainRate float64 `json:"drain_rate,omitempty"`
	// Per is the unit in which arrivals are shown; 0 is a second.
	Per time.Duration `json:"per_ns,omitempty"`
	// TotalSessions is 0 when there is no such end.
	TotalSessions int64 `json:"total_sessions,omitempty"`
	// Settings are the others that change in place, less those at their defaults.
	Settings []Setting `json:"settings,omitempty"`
	// Client names the kind of client, if its behaviors name one.
	Client     string   `json:"client,omitempty"`
	StateNames []string `json:"state_names,omitempty"`
	// Pool names the pool that gives each client its item, if there is one.
	Pool string `json:"pool,omitempty"`
	// Weights are by behavior.
	Weights map[string]float64 `json:"weights,omitempty"`
	// Area has no Digest when there is none.
	Area Setting `json:"area,omitzero"`
}

// Load is in clients, or in arrivals a second: a curve if it has Points, else
// a plain Number.
type Load struct {
	Number float64 `json:"number,omitempty"`
	// Curve is the curve's name.
	Curve  string  `json:"curve,omitempty"`
	Points []Point `json:"points,omitempty"`
	// Repeat plays Points again and again, on the wall clock of Timezone if there is one.
	Repeat   bool   `json:"repeat,omitempty"`
	Timezone string `json:"timezone,omitempty"`
}

// Point is a curve's value at a time since the start of the run.
type Point struct {
	At    time.Duration `json:"at_ns"`
	Value float64       `json:"value"`
}
