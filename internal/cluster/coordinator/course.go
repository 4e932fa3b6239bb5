package coordinator

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

const outlineParts = 72

// curveOutline is the last that was drawn, and what of.
type curveOutline struct {
	simulation *program.Simulation
	// curves are the populations', on the run's clock.
	curves       []*traffic.Curve
	from, length time.Duration
	parts        []byte
}

// curveClock turns a time of the run into one on its curves.
func (r *run) curveClock(at time.Duration) time.Duration {
	h := r.Sharing.Snapshot
	if h.Hold {
		at = min(at, h.HeldAt)
	}
	return max(at-h.Delay, 0)
}

// curvePosition says where the run is. It keeps a predecessor's until the simulation is compiled.
func (r *run) curvePosition() state.CurvePosition {
	s := r.simulation
	if r.Phase.Ended() || r.StartedAt.IsZero() {
		return state.CurvePosition{}
	} else if s == nil {
		return r.Position
	}
	if r.outline.simulation != s {
		r.outline = curveOutline{simulation: s}
		for _, p := range s.Populations {
			shape, _ := p.Shape()
			r.outline.curves = append(r.outline.curves, shape.StartingAt(r.StartedAt))
		}
	}
	at, end := r.curveClock(r.Elapsed), s.End
	if longest := s.Limits.MaxDuration; longest > 0 {
		end = min(end, max(longest-(r.Elapsed-at), 0))
	}
	c, from := state.CurvePosition{Length: end, Arrivals: r.arrivals()}, time.Duration(0)
	if end != traffic.Never {
		c.Left = new(max(end-at, 0))
		c.AtMost = s.EndsWithPopulations && slices.ContainsFunc(s.Populations, func(p *program.Population) bool { return p.TotalSessions > 0 })
	} else if c.Length = longestPeriod(s); c.Length > 0 {
		from = at.Truncate(c.Length)
	}
	if o := &r.outline; c.Length > 0 {
		if o.from != from || o.length != c.Length {
			o.from, o.length = from, c.Length
			o.parts = o.render()
		}
		c.Outline, c.At = o.parts, min(at-from, c.Length)
	}
	return c
}

func longestPeriod(s *program.Simulation) (longest time.Duration) {
	for _, p := range s.Populations {
		shape, _ := p.Shape()
		if repeats, _ := shape.Repeats(); repeats {
			points := shape.Points()
			longest = max(longest, points[len(points)-1].At)
		}
	}
	return longest
}

// render adds up the populations that share a unit, and gives each unit the same height.
func (o *curveOutline) render() []byte {
	type unit struct {
		model   program.Model
		steered bool
	}
	units, step := map[unit]*[outlineParts]float64{}, o.length/outlineParts
	for n, p := range o.simulation.Populations {
		u := unit{p.Model, p.Target != nil}
		if units[u] == nil {
			units[u] = new([outlineParts]float64)
		}
		curve := o.curves[n]
		end, ends := curve.End()
		for i := range outlineParts {
			if at := o.from + step*time.Duration(i); !ends || at < end {
				units[u][i] += curve.MaxBetween(at, at+step)
			}
		}
	}
	var sum [outlineParts]int
	for _, highs := range units {
		if peak := slices.Max(highs[:]); peak > 0 {
			for i, high := range highs {
				sum[i] += int(math.Round(math.MaxUint8 * high / peak))
			}
		}
	}
	parts, peak := make([]byte, outlineParts), max(slices.Max(sum[:]), 1)
	for i, height := range sum {
		parts[i] = byte(math.MaxUint8 * height / peak)
	}
	return parts
}

func (r *run) arrivals() map[string]state.Arrivals {
	all, t := map[string]state.Arrivals{}, &r.liveSeconds
	middle := r.curveClock(time.Duration(t.next)*time.Second - time.Second/2)
	for i, p := range r.simulation.Populations {
		if p.Model != program.Open {
			continue
		}
		a := state.Arrivals{Started: t.started[p.Name]}
		ended := !slices.ContainsFunc(r.activeAgents(), func(id string) bool { return !r.progress[id].Snapshot.Populations[p.Name].Ended })
		if t.started != nil && r.Phase.Active() && !ended {
			a.Wanted = r.outline.curves[i].At(middle)
		}
		all[p.Name] = a
	}
	return all
}
