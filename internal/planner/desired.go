// Package planner compares the load that a configuration asks for with the load that is running, and describes what an
// apply would change. It does no I/O and reads no clock.
//
// NewDesired reduces a compiled program to plain values, which an apply stores as JSON. Diff compares those with the
// stored ones. Most arguments reach the planner as generic Settings, from package compile. Those that shape the load
// have fields of their own, so that a plan can say what a change does.
package planner

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/redact"
	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// Desired is what the files ask for.
type Desired struct {
	Simulations  map[string]Simulation
	Pools        map[string]Pool
	Dependencies map[string]Dependency
	// Destinations are the URLs and hosts that the load would be sent to.
	Destinations []string
	// Only is the -target flag. Unless it is empty, a plan covers only the pools and simulations that these addresses name
	// or lie in, and the pools that those simulations use. A name without a key covers all its instances.
	Only []string
	// Replace is the -replace flag: the addresses of running simulations and populations to replace, changed or not.
	Replace []string
	// EnvChanges names the environment variables whose values differ from the agent's. Its key is the address of a
	// simulation, a pool, or a provider in one of them, such as "simulation.main.provider.http".
	EnvChanges map[string][]string
}

// destroys reports whether nothing at all is desired, as in a destroy plan.
func (d Desired) destroys() bool { return len(d.Simulations)+len(d.Pools)+len(d.Dependencies) == 0 }

// Current is what has been applied, and its present state.
type Current struct {
	// Simulations holds the latest run of each simulation.
	Simulations map[string]CurrentRun
	// Pools holds every pool that has a ledger, open or closed.
	Pools        map[string]CurrentPool
	Dependencies map[string]CurrentDependency
	// Armed holds what each active schedule will run. LostSchedules names the schedules that were lost with their agent.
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
	// StartedAt is time 0 of the run. It is zero while the run is starting.
	StartedAt time.Time
	// Active is the number of clients in each population.
	Active map[string]int
}

// Simulation is all that a plan compares of one simulation. An apply stores it, and it returns as CurrentRun.Applied.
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
	// Pools names, sorted, the pools that it leases or takes from.
	Pools []string `json:"pools,omitempty"`
	// Faults are for display and for -target. A change to one is found through Definitions.
	Faults []state.Fault `json:"faults,omitempty"`
	// Definitions holds the settings of each block that the simulation uses, by its address: "action.login".
	Definitions map[string][]Setting `json:"definitions,omitempty"`
	Variables   Variables            `json:"variables,omitzero"`
	// Endpoints are not from NewDesired, since only the providers know them.
	Endpoints Endpoints `json:"endpoints,omitzero"`
}

// Variables holds the variables that a simulation or a pool reads, and whether each is sensitive. Marking one changes
// no Setting's digest, but only an update makes the agents mask its value and the store seal it. The first release did
// not store Variables, so they are nil in its JSON.
type Variables map[string]bool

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
	// Target is nil without a target block.
	Target *Target `json:"target,omitempty"`
	// SpawnRate and DrainRate are in clients a second; 0 is at once.
	SpawnRate float64 `json:"spawn_rate,omitempty"`
	DrainRate float64 `json:"drain_rate,omitempty"`
	// Per is the unit in which arrivals are shown; 0 is a second.
	Per time.Duration `json:"per_ns,omitempty"`
	// TotalSessions is 0 if total_sessions is not set.
	TotalSessions int64 `json:"total_sessions,omitempty"`
	// Settings are the other arguments that can change in place, without those at their defaults.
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

// Load is in clients, or in arrivals a second. It is a curve if it has Points, and otherwise the constant Number.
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

// NewDesired describes a program for Diff. destinations are the URLs and hosts that its load would be sent to.
func NewDesired(prog *program.Program, destinations []string) Desired {
	d := Desired{
		Simulations: map[string]Simulation{}, Pools: map[string]Pool{}, Dependencies: map[string]Dependency{},
		Destinations: destinations,
	}
	for _, s := range prog.Simulations {
		d.Simulations[s.Name] = desiredSimulation(s)
	}
	for _, pool := range prog.Pools {
		d.Pools[pool.Name] = Pool{
			Items: NewItems(pool.Keys, pool.Rows, pool.KeyIsSensitive), Peak: pool.Peak,
			Settings: desiredSettings(pool.Settings), Definitions: desiredDefinitions(pool.CheckSimulation),
			Variables: pool.CheckSimulation.Variables,
		}
	}
	for _, dependency := range prog.Dependencies {
		d.Dependencies[dependency.Name] = desiredDependency(dependency, prog.DependencySettings[dependency.Name])
	}
	return d
}

func desiredDependency(d *program.Dependency, settings []program.Setting) Dependency {
	// The digest of this text is stored, so a change to its form would restart every applied proxy.
	text := fmt.Appendf(nil, "{Name:%s Listen:%s Upstream:%s PreserveHost:%t TLS:%s}",
		d.Name, d.Listen, d.Upstream, d.PreserveHost, d.TLS)
	for _, s := range settings {
		text = fmt.Appendf(text, " %s:%s", s.Name, s.Digest)
	}
	return Dependency{Listen: d.Listen, Upstream: d.Upstream, Digest: fmt.Sprintf("%x", sha256.Sum256(text))}
}

func desiredDefinitions(s *program.Simulation) map[string][]Setting {
	d := map[string][]Setting{}
	for _, def := range s.Definitions {
		d[def.Address] = desiredSettings(def.Settings)
	}
	return d
}

// AddBinary records an installed provider's binary, so that a new one changes every simulation and pool that uses it.
func (d Desired) AddBinary(p *program.Program, providerType, checksum string, usesMTLS bool) {
	settings := []Setting{{Name: "sha256", Text: checksum[:12], Digest: checksum}}
	if !usesMTLS {
		settings = append(settings, Setting{Name: "mtls", Text: "false", Digest: "false"})
	}
	usesProvider := func(a *program.Action) bool { return a.Provider != nil && a.Provider.Type == providerType }
	address := "required_providers." + providerType
	for _, s := range p.Simulations {
		if slices.ContainsFunc(s.Actions, usesProvider) {
			d.Simulations[s.Name].Definitions[address] = settings
		}
	}
	for _, pool := range p.Pools {
		if slices.ContainsFunc(pool.CheckSimulation.Actions, usesProvider) {
			d.Pools[pool.Name].Definitions[address] = settings
		}
	}
}

func desiredSimulation(s *program.Simulation) Simulation {
	d := Simulation{
		Schedule: (*Schedule)(s.Schedule), Seed: s.Seed, Grace: s.Grace,
		Faults: s.Faults, Settings: desiredSettings(s.Settings),
		Populations: map[string]Population{},
		Definitions: desiredDefinitions(s),
		Variables:   s.Variables,
		Pools:       slices.Sorted(maps.Keys(s.MinFreeItems)),
	}
	delete(d.Definitions, "schedule") // diffScheduled compares it with the stored schedule, not with a run
	if s.End != traffic.Never {
		d.Duration = new(s.End)
	}
	for slot := range s.ParamNames {
		d.Params = append(d.Params, desiredParam(s, slot))
	}
	for _, p := range s.Populations {
		d.Populations[p.Name] = desiredPopulation(p)
		d.EndsWithSessions = d.EndsWithSessions || s.EndsWithPopulations && p.TotalSessions > 0
	}
	return d
}

func desiredParam(s *program.Simulation, slot int) Setting {
	text := s.Params[slot].String()
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(text)))
	if s.ParamSensitive[slot] {
		text = redact.Masked
	}
	return Setting{Name: s.ParamNames[slot], Text: text, Digest: digest}
}

func desiredSettings(settings []program.Setting) []Setting {
	converted := make([]Setting, 0, len(settings)) // stored as [], not null, when empty
	for _, s := range settings {
		converted = append(converted, Setting(s))
	}
	return converted
}

func desiredPopulation(p *program.Population) Population {
	d := Population{
		Model: Arrivals, Load: desiredLoad(p.Load, p.Curve),
		Client: p.Client.Name, StateNames: p.Client.StateNames,
		Weights: map[string]float64{}, Area: Setting(p.AreaSetting),
		TotalSessions: p.TotalSessions, Settings: populationSettings(p),
	}
	if p.Model == program.Closed {
		d.Model, d.SpawnRate, d.DrainRate = Clients, p.SpawnRate, p.DrainRate
	} else {
		d.Per = p.Per
	}
	if t := p.Target; t != nil {
		d.Target = &Target{Outcome: t.Outcome, PerMinute: desiredLoad(t.PerMinute, t.Curve), Settle: t.Settle}
	}
	if p.Pool != nil {
		d.Pool = p.Pool.Name
	}
	for _, w := range p.Mix {
		d.Weights[w.Behavior.Name] = w.Weight
	}
	return d
}

// populationSettings returns the settings that change in place, without those at their defaults.
func populationSettings(p *program.Population) []Setting {
	defaultMaxClients := program.MaxClientsPerAgent
	if p.Model == program.Open {
		defaultMaxClients = program.DefaultMaxClients
	}
	var settings settingList
	settings.add(p.Pace > 0, "pace", value.FormatDuration(p.Pace))
	settings.add(p.SessionsPerClient > 0, "sessions_per_client", termfmt.Count(p.SessionsPerClient))
	settings.add(p.Poisson, "spacing", "poisson")
	settings.add(p.Target != nil || p.MaxClients != defaultMaxClients, "max_clients", termfmt.Count(int64(p.MaxClients)))
	settings.add(p.Model == program.Open && p.MaxWait != program.DefaultMaxWait,
		"max_wait", value.FormatDuration(p.MaxWait))
	return append(settings, desiredSettings(p.Settings)...)
}

func desiredLoad(curve *traffic.Curve, name string) Load {
	if name == "" {
		return Load{Number: curve.At(0)}
	}
	repeats, zone := curve.Repeats()
	d := Load{Curve: name, Repeat: repeats}
	if zone != nil {
		d.Timezone = zone.String()
	}
	for _, point := range curve.Points() {
		d.Points = append(d.Points, Point(point))
	}
	return d
}
