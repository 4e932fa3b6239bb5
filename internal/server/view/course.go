package view

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

const (
	aheadPoints = 200
	// A run without an end looks as far ahead as it has come, and at least this far.
	leastAhead = time.Minute
)

// course is what the latest apply asks of a run, as holds have left it.
type course struct {
	run *state.Run
	// sim may be nil.
	sim *program.Simulation
	// since is when the last apply or hold took effect. What was wanted before then is known only from the samples.
	since time.Duration
	// now is where the timeline stops, and looking tells that there is more to come.
	now     time.Duration
	looking bool
}

func newCourse(run *state.Run, sim *program.Simulation, now time.Duration, whole bool) *course {
	c := &course{run: run, sim: sim, now: now}
	c.looking = whole && run.Stop == nil && (run.Phase == state.Starting || run.Phase.Active())
	for _, r := range run.Revisions {
		c.since = max(c.since, r.At+time.Second)
	}
	for _, b := range run.Breaches {
		if b.OnBreach == state.OnBreachHold && b.Until == 0 {
			c.since = traffic.Never
		} else if b.OnBreach == state.OnBreachHold {
			c.since = max(c.since, b.Until+time.Second)
		}
	}
	return c
}

// end is the latest that the load is due to stop, if no hold lasts any longer.
func (c *course) end() time.Duration {
	if c.run.SearchStep != nil && c.run.SearchStep.Judged.Until > 0 {
		return c.run.SearchStep.Judged.Until
	} else if c.sim == nil || c.run.SearchStep != nil {
		return traffic.Never
	}
	end := c.sim.End
	if end != traffic.Never {
		end += c.run.Checkpoint.Held
	}
	if longest := c.sim.Limits.MaxDuration; longest > 0 {
		end = min(end, longest)
	}
	return end
}

// curve returns a population's unit, and its load unless that is decided as the run goes.
func (c *course) curve(name string) (string, *traffic.Curve) {
	i := slices.IndexFunc(orZero(c.sim).Populations, func(p *program.Population) bool { return p.Name == name })
	if i < 0 {
		return Clients, nil
	}
	p, unit := c.sim.Populations[i], Clients
	if p.Model == program.Open {
		unit = Arrivals
	}
	_, zone := p.Load.Repeats()
	if p.Target != nil || p.TotalSessions > 0 || c.run.SearchStep != nil || zone != nil && c.run.StartedAt.IsZero() {
		return unit, nil
	}
	return unit, p.Load.StartingAt(c.run.StartedAt).Delay(c.run.Checkpoint.Held)
}

// load takes the clients wanted from the samples, which allow for every apply, hold and target.
// The curve speaks where those cannot: in gaps, and for arrivals, which are counted only once they start or drop.
func (c *course) load(name string, slots []slot) Load {
	unit, curve := c.curve(name)
	level := func(s slot, clientSeconds int64) float64 {
		return short(float64(clientSeconds) / float64((s.to-s.from)/time.Second))
	}
	l := Load{Unit: unit, Ahead: c.ahead(curve)}
	l.Clients = column(slots, func(s slot) float64 { return level(s, orZero(s.Populations[name]).Active) })
	l.Actual, l.Wanted = l.Clients, column(slots, func(s slot) float64 { return level(s, orZero(s.Populations[name]).Desired) })
	if unit == Arrivals {
		l.Actual = column(slots, func(s slot) float64 { return s.rate(orZero(s.Populations[name]).Started) })
		l.Wanted = column(slots, func(s slot) float64 {
			p := orZero(s.Populations[name])
			return s.rate(p.Started + p.Dropped)
		})
	}
	known := len(slots)
	if c.run.Stop != nil { // it came during the last point that wanted anything
		for known--; known > 0 && (math.IsNaN(l.Wanted[known]) || l.Wanted[known] == 0); {
			known--
		}
	}
	for i, s := range slots {
		if curve != nil && i < known && s.from >= c.since && (unit == Arrivals || c.inGap(s)) {
			l.Wanted[i] = short((curve.Integral(min(s.to, c.end())) - curve.Integral(min(s.from, c.end()))) / (s.to - s.from).Seconds())
		}
	}
	return l
}

func (c *course) inGap(s slot) bool {
	return s.point == nil || slices.ContainsFunc(c.run.Gaps, func(g state.Gap) bool { return g.At < s.to && g.At+g.For > s.from })
}

// ahead samples a curve evenly, and on both sides of its corners if they are few, so that a short spike is not missed.
func (c *course) ahead(curve *traffic.Curve) (a Ahead) {
	end := c.end()
	if end == traffic.Never {
		end = c.now + max(c.now, leastAhead)
	}
	if curve == nil || !c.looking || end <= c.now {
		return a
	}
	times := []time.Duration{end - time.Millisecond}
	for i := range time.Duration(aheadPoints) {
		times = append(times, c.now+(end-c.now)/aheadPoints*i)
	}
	if corners := curve.Points(); len(corners) <= aheadPoints {
		for _, p := range corners {
			times = append(times, p.At-time.Millisecond, p.At)
		}
	}
	for i := range times {
		times[i] = times[i].Truncate(time.Millisecond)
	}
	slices.Sort(times)
	for _, at := range slices.Compact(times) {
		if c.now <= at && at < end {
			a.AtS, a.Wanted = append(a.AtS, report.Seconds(at)), append(a.Wanted, short(curve.At(at)))
		}
	}
	return a
}
