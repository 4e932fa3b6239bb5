package program

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/suggest"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// AtLevel returns a copy of s, with no schedule or notices, that ramps one
// population to a level and holds it there. The level is in clients, rounded, or
// in arrivals for each Per of the population. Thresholds judge the hold alone.
func (s *Simulation) AtLevel(population string, level float64, hold time.Duration) (*Simulation, error) {
	var names []string
	for _, p := range s.Populations {
		names = append(names, p.Name)
	}
	i := slices.Index(names, population)
	if i < 0 {
		return nil, fmt.Errorf("simulation.%s has no population named %q.%s", s.Name, population, suggest.Hint(population, names))
	}
	if hold <= 0 || hold > rule.MaxDuration {
		return nil, fmt.Errorf("a hold must be longer than 0 and at most 100 years, not %s", hold)
	}
	p, ramp, err := s.Populations[i].atLevel(level)
	if err != nil {
		return nil, err
	}
	at := s.withHold(ramp, hold)
	at.Populations[i] = p
	at.MinFreeItems = MinFreeItems(at)
	if err := at.checkCapacity(p.Pool); err != nil {
		return nil, fmt.Errorf("at a level of %s, %w", rule.FormatNumber(level), err)
	}
	return at, nil
}

// atLevel also returns the time that the population takes to get there, in whole seconds.
func (p *Population) atLevel(level float64) (*Population, time.Duration, error) {
	at := *p
	at.Curve, at.TotalSessions = "", 0
	perSecond, clients := level/p.Per.Seconds(), math.Round(level)
	switch {
	case p.Target != nil:
		return nil, 0, fmt.Errorf("population.%s is steered by its target block, so it has no level to set", p.Name)
	case level <= 0 || math.IsNaN(level):
		return nil, 0, fmt.Errorf("a level must be above 0, not %s", rule.FormatNumber(level))
	case p.Model == Open && perSecond > MaxRate:
		return nil, 0, fmt.Errorf("a level of %s is above the limit of %d arrivals a second", rule.FormatNumber(level), MaxRate)
	case p.Model == Open:
		at.Load = traffic.Constant(perSecond)
		return &at, 0, nil
	case clients < 1 || clients > float64(p.MaxClients):
		return nil, 0, fmt.Errorf("population.%s can have from 1 to %d clients (its max_clients), not %s", p.Name, p.MaxClients, rule.FormatNumber(level))
	}
	at.Load = traffic.Constant(clients)
	return &at, time.Duration(min(math.Ceil(clients/p.SpawnRate), rule.MaxDuration.Seconds())) * time.Second, nil
}

// withHold returns a copy of s that runs once, and is judged from ramp to its end.
func (s *Simulation) withHold(ramp, hold time.Duration) *Simulation {
	at := *s
	at.End, at.EndsWithPopulations, at.Schedule, at.Notify = ramp+hold, false, nil, nil
	at.Populations, at.Thresholds = slices.Clone(s.Populations), nil
	for _, t := range s.Thresholds {
		judged := *t
		judged.Window = state.Window{After: ramp}
		at.Thresholds = append(at.Thresholds, &judged)
	}
	at.Definitions = slices.DeleteFunc(slices.Clone(s.Definitions), func(d Definition) bool {
		return d.Address == "schedule" || strings.HasPrefix(d.Address, "notify.")
	})
	return &at
}

// checkCapacity returns an error if s is above its limits or outgrows pool, which may be nil.
func (s *Simulation) checkCapacity(pool *Pool) error {
	if all := s.LimitViolations(hcl.Range{}); len(all) > 0 {
		return fmt.Errorf("simulation.%s %s", s.Name, all[0].Description)
	}
	var demands []Demand
	for _, p := range s.Populations {
		if pool != nil && p.Pool == pool && p.Model == Closed {
			demands = append(demands, PoolDemand(p, s.End))
		}
	}
	if peak := PeakDemand(demands); peak > 0 && peak > len(pool.Keys) {
		return fmt.Errorf("pool.%s needs %d items, one for each client, and has %d", pool.Name, peak, len(pool.Keys))
	}
	return nil
}
