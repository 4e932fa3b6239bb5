// Package override works out a population's load under what the coordinator asks of a run on top of its configuration:
// holds, and the sizes of populations that have a target. Times are on the run's clock.
package override

import (
	"maps"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

// Request is what the coordinator asks for.
type Request struct {
	// Hold freezes every curve, and keeps fixed numbers of clients from ramping up.
	Hold bool
	// Clients are the sizes of the populations that have a target, over all agents.
	Clients map[string]int
}

// Equal reports whether two requests ask for the same.
func (r Request) Equal(other Request) bool {
	return r.Hold == other.Hold && maps.Equal(r.Clients, other.Clients)
}

// State is the request in force, and what is left of earlier ones.
type State struct {
	Request
	// HeldAt is when the last hold began. Delay is the sum of the holds that have ended.
	HeldAt, Delay time.Duration
}

// Apply switches to a request.
func (s *State) Apply(r Request, at time.Duration) {
	if r.Hold && !s.Hold {
		s.HeldAt = at
	} else if s.Hold && !r.Hold {
		s.Delay += at - s.HeldAt
	}
	s.Request = r
}

// Load returns a population's load and its end, after holds, targets and limits. start is the zero of the run's clock.
// ends reports whether the population has an end of its own.
func (s *State) Load(
	sim *program.Simulation, p *program.Population, start time.Time,
) (load *traffic.Curve, end time.Duration, ends bool) {
	load = p.Load.StartingAt(start).Delay(s.Delay)
	curveEnd, ends := load.End()
	if p.Target != nil {
		curveEnd, ends = p.Target.PerMinute.Delay(s.Delay).End()
		if clients, steered := s.Clients[p.Name]; steered {
			load = traffic.Constant(float64(clients))
		}
	}
	end = traffic.Later(sim.End, s.Delay)
	if ends {
		end = min(end, curveEnd)
	}
	if s.Hold && end > s.HeldAt {
		load, end = traffic.Constant(load.At(s.HeldAt)), traffic.Never
	}
	if maxDuration := sim.Limits.MaxDuration; maxDuration > 0 {
		end = min(end, maxDuration)
	}
	return load, end, ends || p.TotalSessions > 0
}
