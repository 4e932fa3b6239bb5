package engine

import (
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// overrides is what the coordinator asks of a run, beyond its revision.
type overrides struct {
	// Hold freezes every curve, and keeps plain numbers from ramping up.
	Hold bool
	// Clients are the sizes of the populations that have a target, over all agents.
	Clients map[string]int
}

// overrideNow changes the steering of a run that no other agent has a part in.
func (e *Engine) overrideNow(now time.Duration, id string, s overrides) {
	e.advanceClock(now)
	r := e.findRun(id)
	if r == nil || !r.begun || r.coarseStage() >= state.StageDraining {
		return
	}
	e.applyOverrides(r, s, max(e.now, r.start))
}

func (e *Engine) applyOverrides(r *run, s overrides, at time.Duration) {
	if s.Hold && !r.overrides.Hold {
		r.heldAt = at - r.start
	} else if r.overrides.Hold && !s.Hold {
		r.delay += at - r.start - r.heldAt
	}
	r.overrides = s
	for _, p := range r.populations {
		if !p.ended {
			e.setLoad(p, p.script, at)
		}
	}
}

// effectiveLoad returns a population's load and its end, on the run's clock, as holds,
// targets and limits leave them, and whether it has an end of its own.
func (e *Engine) effectiveLoad(r *run, s *script) (load *traffic.Curve, end time.Duration, ends bool) {
	load = s.Load.StartingAt(time.Unix(0, e.epochNanos).Add(r.start)).Delay(r.delay)
	curveEnd, ends := load.End()
	if s.Target != nil {
		curveEnd, ends = s.Target.PerMinute.Delay(r.delay).End()
		if clients, steered := r.overrides.Clients[s.Name]; steered {
			load = traffic.Constant(float64(clients))
		}
	}
	if end = addClamped(s.simulation.End, r.delay); ends {
		end = min(end, curveEnd)
	}
	if r.overrides.Hold && end > r.heldAt {
		load, end = traffic.Constant(load.At(r.heldAt)), traffic.Never
	}
	if longest := s.simulation.Limits.MaxDuration; longest > 0 {
		end = min(end, longest)
	}
	return load, end, ends || s.TotalSessions > 0
}
