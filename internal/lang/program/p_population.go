package program

import (
	"math"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/lang/traffic"
)

// Model is how a population's load is set.
type Model uint8

// The models of load.
const (
	// Closed keeps a number of clients, each running session after session.
	Closed Model = iota
	// Open starts new clients at a rate, for one session each.
	Open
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
	// Pace is the time from the start of a closed client's session to the next.
	// It, SessionsPerClient and TotalSessions are 0 when they are not written.
	Pace                             time.Duration
	SessionsPerClient, TotalSessions int64
	// Per is the unit in which arrivals were written; Load is still by the second.
	Per     time.Duration
	Poisson bool
	// MaxClients is never 0. An arrival waits up to MaxWait for room.
	MaxClients int
	MaxWait    time.Duration
	// Client is never nil: behaviors that name none share one with no state.
	Client *Client
	// Pool gives each client its item; it may be nil. Takes names the pools that
	// the population's actions take from.
	Pool      *Pool
	TakesFrom []string
	// Target is nil unless the population is steered.
	Target *Target
	// Mix is sorted by name, and leaves out weights of 0.
	Mix []WeightedBehavior
	// Area is nil without an area block; AreaSetting then has no Digest.
	Area        traffic.Area
	AreaSetting Setting

	// sizeAt is where clients, arrivals or a target's per_minute is written.
	PoolRange, LoadRange hcl.Range
}

// WeightedBehavior is a behavior with its weight in a population's mix.
type WeightedBehavior struct {
	Behavior *Behavior
	Weight   float64
}

// Target has a closed population steered to a rate of an outcome. Its Load is
// then the plain number of clients to start with.
type Target struct {
	Outcome   string
	PerMinute *traffic.Curve
	// Curve names the curve that PerMinute came from; it is empty for a plain number.
	Curve  string
	Settle time.Duration

	OutcomeRange hcl.Range
}

// Shape returns what a population follows over time, and its name if it is a curve block.
func (p *Population) Shape() (*traffic.Curve, string) {
	if p.Target != nil {
		return p.Target.PerMinute, p.Target.Curve
	}
	return p.Load, p.Curve
}

// PeakClients is the most clients that a closed population may ask for, up to a time.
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

const (
	DefaultSpawnRate = 100
	// DefaultMaxClients is an open population's.
	DefaultMaxClients = 100_000
	// DefaultMaxWait is how long an arrival waits for room.
	DefaultMaxWait = 10 * time.Second
	// MaxClientsPerAgent is what one agent can hold.
	MaxClientsPerAgent = 2_000_000
	// maxRate and maxSessions keep counts and sums far from overflowing.
	MaxRate     = 10_000_000
	MaxSessions = 1e15
)
