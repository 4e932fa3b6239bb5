package program

import (
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// Program is a whole configuration, ready to run. Its lists are sorted by name.
type Program struct {
	Providers   []*Provider
	Simulations []*Simulation
	Pools       []*Pool

	Dependencies []*Dependency
	// HoldsSecrets says that the files or the variables have a value that is sensitive, or is sent as a credential.
	HoldsSecrets bool

	Validations []Validation
}

// Simulation returns the simulation of that name, or nil.
func (p *Program) Simulation(name string) *Simulation {
	for _, s := range p.Simulations {
		if s.Name == name {
			return s
		}
	}
	return nil
}

// Provider is one provider block, written or implied.
type Provider struct {
	// Address is "http", or "http.other" with an alias.
	Address  string
	Type     string
	Settings *Arguments
}

// Simulation is a set of populations that start and stop together.
type Simulation struct {
	Name string
	// Seed is nil when each run draws its own.
	Seed *int64
	// End is the duration, else the end of the last curve, else traffic.Never.
	End   time.Duration
	Grace time.Duration
	// FullGrace is the configured grace if a search has shortened Grace, and otherwise 0.
	// Attempts that are out when Grace ends may take until then to be answered.
	FullGrace time.Duration
	// EndsWithPopulations is set when there is no duration, and the simulation
	// ends once every population that has an end of its own (a curve's, or
	// TotalSessions) has reached it. End is then only the latest possible time.
	EndsWithPopulations bool
	// ParamNames is sorted; it, Params and ParamSensitive are indexed by slot.
	ParamNames []string
	Params     []value.Value
	// ParamSensitive marks the params whose values must not be shown.
	ParamSensitive []bool
	Populations    []*Population
	Thresholds     []*Threshold
	// Shared is indexed as expr.Env.Shared is. It holds the clients that the
	// simulation reads, each after those that it reads. Their actions are among Actions.
	Shared []*Client
	// Secrets are the texts of the sensitive values that are known before the run.
	Secrets    []string
	Limits     Limits
	Guardrails []*Guardrail
	Routes     []*Route
	Faults     []state.Fault
	// Schedule is nil for a simulation that runs when it is applied.
	Schedule *Schedule
	Notify   []*Notify
	// MinFreeItems has an entry for each pool that the simulation leases or takes from:
	// the free items, at least 1, that it needs to start.
	MinFreeItems map[string]int
	// Actions holds every action that the simulation can reach, at its Index.
	Actions  []*Action
	Declared state.Declared
	// Definitions describe the providers, clients, behaviors, actions and
	// thresholds that the simulation uses, for plans to compare.
	Definitions []Definition
}

// Ends reports whether the simulation ends by itself.
func (s *Simulation) Ends() bool { return s.End != traffic.Never || s.EndsWithPopulations }

// Definition is one block as a plan sees it.
type Definition struct {
	// Address is such as "action.login" or "provider.http".
	Address  string
	Settings []Setting
}

// Setting is one argument of a block, with nested blocks flattened into its
// name: "step.look.think".
type Setting struct {
	Name string
	// Text is the value if it is constant, else its source on one line. Secrets
	// are masked.
	Text string
	// Digest changes when the meaning does, through a variable, a local or a
	// file too, and not with layout or comments.
	Digest string
}

// Dependency is a proxy that the service under test is pointed at.
type Dependency = state.Dependency

// Dependency returns the dependency of that name, or nil.
func (p *Program) Dependency(name string) *Dependency {
	for _, d := range p.Dependencies {
		if d.Name == name {
			return d
		}
	}
	return nil
}
