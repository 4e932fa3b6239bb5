package program

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// Simulation is a set of populations that start and stop together.
type Simulation struct {
	Name string
	// Seed is nil when each run draws its own.
	Seed *int64
	// End is the duration, else the end of the last curve, else traffic.Never.
	End   time.Duration
	Grace time.Duration
	// FullGrace is the configured grace if `simload search` has shortened Grace, and otherwise 0. Attempts that are in
	// flight when Grace ends may be answered until FullGrace does.
	FullGrace time.Duration
	// EndsWithPopulations is set when there is no duration, and the simulation ends once every population that has an end
	// of its own (a curve's, or TotalSessions) has reached it. End is then only the latest possible time.
	EndsWithPopulations bool
	// ParamNames is sorted; it, Params and ParamSensitive are indexed by slot.
	ParamNames []string
	Params     []value.Value
	// ParamSensitive marks the params whose values must not be shown.
	ParamSensitive []bool
	Populations    []*Population
	Thresholds     []*Threshold
	// Shared has the shared clients in the order in which they start, as does expr.Env.Shared. Actions includes theirs.
	Shared []*Client
	// Sealed is set by an agent if the configuration is stored encrypted.
	Sealed bool
	// Secrets are the texts of the sensitive values that are known before the run.
	Secrets    []string
	Limits     Limits
	Guardrails []*Guardrail
	Routes     []*Route
	Faults     []state.Fault
	// Schedule is nil for a simulation that runs when it is applied.
	Schedule *Schedule
	Notify   []*Notify
	// Tracing is nil if no trace header is sent.
	Tracing *Tracing
	// MinFreeItems holds, for each pool that the simulation uses, the free items that it needs to start (at least 1).
	MinFreeItems map[string]int
	// Queues are those that the populations put to or take from, sorted by name.
	Queues []QueueUse
	// Actions holds every action that the simulation can reach, at its Index.
	Actions []*Action
	// Declared lists the names under which a run reports figures.
	Declared state.Declared
	// Settings has the arguments of the block that plans compare as text, since the planner has no code for them.
	Settings []Setting
	// Definitions describes the blocks that the simulation uses, for plans to compare.
	Definitions []Definition
	// Variables holds the variables that the simulation and those blocks read, and whether each is sensitive.
	Variables map[string]bool
}

// Ends reports whether the simulation ends by itself.
func (s *Simulation) Ends() bool { return s.End != traffic.Never || s.EndsWithPopulations }

// Tracing makes each session a trace.
type Tracing struct {
	// Percent is the share of the traces that are sampled.
	Percent float64
	// Link is the address of a trace, with state.TraceIDPlaceholder in it, or "".
	Link string
}

// Limits bound a simulation, over all agents. 0 means no limit.
type Limits struct {
	MaxClients int
	// MaxPerSecond counts attempts, retries included.
	MaxPerSecond float64
	MaxDuration  time.Duration
}

// Route sends a fixed share of every population's clients through other providers, or gives them other params.
type Route struct {
	Name    string
	Percent float64
	// Params holds all of the simulation's params, by slot, with the route's overrides applied.
	Params []value.Value
	// Providers maps the name of a provider to its replacement.
	Providers map[string]*Provider
}

// Schedule starts a run at each firing of a cron line.
type Schedule struct {
	Cron, Timezone string
	// Announce is how long before a firing its notice is sent, or 0.
	Announce time.Duration
}

// Notify is a webhook that gets notices of a simulation's runs.
type Notify struct {
	// Kind is "slack" or "webhook".
	Kind string
	// URL is a secret, and may use env().
	URL     *expr.Expr
	Mention string
	Links   map[string]string
}

// Model is how a population's load is set.
type Model uint8

// The models of load.
const (
	// Closed keeps a number of clients, each running session after session.
	Closed Model = iota
	// Open starts new clients at a rate, for one session each.
	Open
)

// The defaults and limits of a population.
const (
	// DefaultSpawnRate is in clients a second.
	DefaultSpawnRate = 100
	// DefaultMaxClients applies to an open population.
	DefaultMaxClients = 100_000
	// DefaultMaxWait is how long an arrival waits while the population is at MaxClients.
	DefaultMaxWait = 10 * time.Second
	// MaxClientsPerAgent is the number of clients that one agent can hold.
	MaxClientsPerAgent = 2_000_000
	// MaxRate and MaxSessions keep counts and sums far from overflowing.
	MaxRate     = 10_000_000
	MaxSessions = 1e15
)

// Population is a number of clients, or a rate of them.
type Population struct {
	Name  string
	Model Model
	// Load is in clients, or in arrivals a second.
	Load *traffic.Curve
	// Curve names the curve that Load came from; it is empty for a plain number.
	Curve string
	// SpawnRate and DrainRate are in clients a second; 0 drains at once.
	SpawnRate, DrainRate float64
	// Pace is the time between the starts of a closed client's sessions. It and the next two are 0 if they are not set.
	Pace                             time.Duration
	SessionsPerClient, TotalSessions int64
	// Per is the unit in which arrivals were written; Load is still by the second.
	Per     time.Duration
	Poisson bool
	// MaxClients is never 0. An arrival waits up to MaxWait for the number of clients to fall below it.
	MaxClients int
	MaxWait    time.Duration
	// Client is never nil: behaviors that name none share one with no state.
	Client *Client
	// Pool gives each client its item, and may be nil. TakesFrom names the pools that the population's actions take from.
	Pool      *Pool
	TakesFrom []string
	// Queues are those that the population's actions put to or take from, sorted by name.
	Queues []QueueUse
	// Target is nil without a target block.
	Target *Target
	// Mix is sorted by name, and leaves out weights of 0.
	Mix []WeightedBehavior
	// Area is nil without an area block; AreaSetting then has no Digest.
	Area        traffic.Area
	AreaSetting Setting
	// Settings is like Simulation.Settings, for the population and its curve.
	Settings []Setting

	// PoolRange is where `pool` is written, and LoadRange where clients, arrivals or a target's per_minute is.
	PoolRange, LoadRange hcl.Range
}

// WeightedBehavior is a behavior with its weight in a population's mix.
type WeightedBehavior struct {
	Behavior *Behavior
	Weight   float64
}

// Target steers the number of clients in a closed population towards a rate of an outcome. The population's Load is
// then the number of clients to start with.
type Target struct {
	Outcome   string
	PerMinute *traffic.Curve
	// Curve names the curve that PerMinute came from; it is empty for a plain number.
	Curve  string
	Settle time.Duration

	OutcomeRange hcl.Range
}

// Shape returns the curve that a population follows (its target's, if it has one), and the curve block's name or "".
func (p *Population) Shape() (*traffic.Curve, string) {
	if p.Target != nil {
		return p.Target.PerMinute, p.Target.Curve
	}
	return p.Load, p.Curve
}

// PeakClients returns the largest number of clients that a closed population may have up to a time.
func (p *Population) PeakClients(until time.Duration) int {
	if p.Target != nil {
		return p.MaxClients
	}
	return int(min(math.Round(p.Load.Peak(until)), float64(p.MaxClients)))
}

// curveEnd is when a population's curve ends, or traffic.Never.
func (p *Population) curveEnd() time.Duration {
	shape, _ := p.Shape()
	end, _ := shape.End()
	return end
}

// AtLevel returns a copy of s for one step of `simload search`, without a schedule or notices. It ramps a population to
// a level (in clients, rounded, or arrivals per Population.Per) and holds it. Thresholds apply only to the hold.
func (s *Simulation) AtLevel(population string, level float64, hold time.Duration) (*Simulation, error) {
	var names []string
	for _, p := range s.Populations {
		names = append(names, p.Name)
	}
	i := slices.Index(names, population)
	if i < 0 {
		return nil,
			fmt.Errorf("simulation.%s has no population named %q.%s", s.Name, population, suggest.Hint(population, names))
	}
	if hold <= 0 || hold > rule.MaxDuration {
		return nil, fmt.Errorf("a hold must be longer than 0 and at most 100 years, not %s", hold)
	}
	p, ramp, err := s.Populations[i].atLevel(level)
	if err != nil {
		return nil, err
	}
	step := s.withHold(ramp, hold)
	step.Populations[i] = p
	step.MinFreeItems = MinFreeItems(step)
	if err := step.checkCapacity(p.Pool); err != nil {
		return nil, fmt.Errorf("at a level of %s, %w", rule.FormatNumber(level), err)
	}
	return step, nil
}

// atLevel returns a copy of p at a constant level, and its ramp time in whole seconds.
func (p *Population) atLevel(level float64) (*Population, time.Duration, error) {
	leveled := *p
	leveled.Curve, leveled.TotalSessions = "", 0
	perSecond, clients := level/p.Per.Seconds(), math.Round(level)
	switch {
	case p.Target != nil:
		return nil, 0, fmt.Errorf("population.%s is steered by its target block, so it has no level to set", p.Name)
	case level <= 0 || math.IsNaN(level):
		return nil, 0, fmt.Errorf("a level must be above 0, not %s", rule.FormatNumber(level))
	case p.Model == Open && perSecond > MaxRate:
		return nil, 0,
			fmt.Errorf("a level of %s is above the limit of %d arrivals a second", rule.FormatNumber(level), MaxRate)
	case p.Model == Open:
		leveled.Load = traffic.Constant(perSecond)
		return &leveled, 0, nil
	case clients < 1 || clients > float64(p.MaxClients):
		return nil, 0, fmt.Errorf("population.%s can have from 1 to %d clients (its max_clients), not %s", p.Name,
			p.MaxClients, rule.FormatNumber(level))
	}
	leveled.Load = traffic.Constant(clients)
	return &leveled, time.Duration(min(math.Ceil(clients/p.SpawnRate), rule.MaxDuration.Seconds())) * time.Second, nil
}

// withHold returns a copy of s that runs once, and whose thresholds apply from the end of the ramp.
func (s *Simulation) withHold(ramp, hold time.Duration) *Simulation {
	step := *s
	step.End, step.EndsWithPopulations = ramp+hold, false
	step.Schedule, step.Notify, step.Thresholds = nil, nil, nil
	step.Populations = slices.Clone(s.Populations)
	for _, t := range s.Thresholds {
		duringHold := *t
		duringHold.Window = state.Window{After: ramp}
		step.Thresholds = append(step.Thresholds, &duringHold)
	}
	step.Definitions = slices.DeleteFunc(slices.Clone(s.Definitions), func(d Definition) bool {
		return d.Address == "schedule" || strings.HasPrefix(d.Address, "notify.")
	})
	return &step
}

// checkCapacity returns an error if s exceeds its limits, or needs more items than pool has. pool may be nil.
func (s *Simulation) checkCapacity(pool *Pool) error {
	if violations := s.LimitViolations(hcl.Range{}); len(violations) > 0 {
		return fmt.Errorf("simulation.%s %s", s.Name, violations[0].Description)
	}
	if pool == nil {
		return nil
	}
	if peak := pool.PeakItems(s); peak > len(pool.Keys) {
		return fmt.Errorf("pool.%s needs %d items, one for each client, and has %d", pool.Name, peak, len(pool.Keys))
	}
	return nil
}
