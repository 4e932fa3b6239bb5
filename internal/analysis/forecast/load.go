package forecast

import (
	"sort"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

// load is a population's planned size over a run: clients, or arrivals a second.
type load struct {
	*program.Population
	curve *traffic.Curve
	// scale is 1, as sure as the curve is: a steered population's is an estimate.
	scale figure
	// end is the latest that it can end. ends is 1, as sure as it is that it ends then.
	end  time.Duration
	ends figure
	// bounded is set if it has an end of its own.
	bounded bool
	// sessions are those that it starts for each unit of the area under its curve.
	sessions figure
	// spent is set if it gets to the last of its total_sessions.
	spent bool
}

func newLoad(sim *program.Simulation, p *program.Population, start time.Time, session pass, seen *sighting) *load {
	l := &load{Population: p, curve: p.Load.StartingAt(start), scale: exactly(1), ends: exactly(1), sessions: exactly(1)}
	shape, _ := p.Shape()
	l.end, l.bounded = shape.End()
	if l.end = min(l.end, sim.End); sim.Limits.MaxDuration > 0 {
		l.end = min(l.end, sim.Limits.MaxDuration)
	}
	if p.Model == program.Closed {
		l.sessions = seen.sessionRate()
		if seen.keptPace() {
			l.sessions = paced(p, session).or(l.sessions)
		}
	}
	if p.Target != nil {
		l.steer(start, seen)
	}
	if p.Model == program.Closed && l.curve.Peak(l.end) > float64(p.MaxClients) {
		l.scale = exactly(unknown)
	}
	if p.TotalSessions > 0 {
		l.spend()
	}
	return l
}

// paced is a closed client's sessions a second, if they keep to a pace.
func paced(p *program.Population, session pass) figure {
	if pace := p.Pace.Seconds(); pace > 0 && session.length.beyond(pace) <= tolerance*pace {
		return exactly(1 / pace)
	}
	return exactly(unknown)
}

// steer takes it that an outcome costs as much client-time as it did.
func (l *load) steer(start time.Time, seen *sighting) {
	clients := seen.clientSecondsEach(l.Target.Outcome).times(exactly(1 / time.Minute.Seconds()))
	if l.scale = exactly(unknown); clients.known() {
		l.curve, l.scale = l.Target.PerMinute.StartingAt(start).Scale(clients.value), about(1)
	}
}

// spend brings the end forward to the last of total_sessions.
func (l *load) spend() {
	l.bounded = true
	rate := l.sessions.times(l.scale)
	if !rate.known() || rate.value == 0 {
		l.ends, l.spent = exactly(unknown), l.end == traffic.Never && l.curve.Peak(l.end) >= 1
		return
	}
	area := float64(l.TotalSessions) / rate.value
	latest := min(l.end, farthest)
	if l.spent = l.areaBy(latest) >= area; !l.spent {
		return
	}
	l.end = time.Duration(sort.Search(int(latest), func(t int) bool { return l.areaBy(time.Duration(t)) >= area }))
	l.ends = figure{1, rate.estimated}
}

// farthest keeps sums of times from overflowing.
const farthest = traffic.Never / 64

// ramp is the way of a plain number of clients to that number; it is nil for any other load.
func (l *load) ramp() *traffic.Ramp {
	if l.Model == program.Open || l.Curve != "" || l.Target != nil {
		return nil
	}
	return &traffic.Ramp{To: l.curve.Level(0), PerSecond: l.SpawnRate}
}

// at is 0 outside the population's time.
func (l *load) at(t time.Duration) float64 {
	if t < 0 || t > l.end {
		return 0
	}
	if r := l.ramp(); r != nil {
		return float64(r.Level(t))
	}
	return l.curve.At(t)
}

// areaBy is in client-seconds, or in arrivals.
func (l *load) areaBy(t time.Duration) float64 {
	r := l.ramp()
	if r == nil || r.PerSecond == 0 {
		return l.curve.Integral(t)
	}
	// Client k, from 0, joins at k / PerSecond.
	n := float64(r.Level(t))
	return n*t.Seconds() - n*(n-1)/(2*r.PerSecond)
}

// area is areaBy the end, in whole arrivals if it is of those.
func (l *load) area() figure {
	switch {
	case l.spent && l.Model == program.Open:
		return exactly(float64(l.TotalSessions))
	case l.end > farthest:
		return exactly(unknown)
	case l.Model == program.Open:
		return exactly(float64(traffic.Total(l.curve, l.end))).times(l.ends)
	}
	return exactly(l.areaBy(l.end)).times(l.ends).times(l.scale)
}

// lastShare is the share of the area that lies in the last so many seconds.
func (l *load) lastShare(seconds float64) float64 {
	end := min(l.end, farthest)
	if !(seconds < end.Seconds()) {
		return 1
	}
	all := l.areaBy(end)
	return (all - l.areaBy(end-time.Duration(seconds*float64(time.Second)))) / max(all, negligible)
}

// joins is the clients that a closed population's rises start. Without an end, it is those of one lap.
func (l *load) joins() figure {
	if l.Model == program.Open {
		return exactly(0)
	}
	if l.ramp() != nil {
		n := l.at(l.end)
		if l.TotalSessions > 0 {
			return exactly(min(n, float64(l.TotalSessions))).times(l.ends).times(l.scale)
		}
		return exactly(n).times(l.ends).times(l.scale)
	}
	return exactly(rises(l.curve, l.end)).times(l.ends).times(l.scale)
}

// rises adds up the clients by which a curve goes up, from none.
func rises(c *traffic.Curve, end time.Duration) float64 {
	points := c.Points()
	length := points[len(points)-1].At
	lap := func(from int, until time.Duration, last int) (sum float64) {
		for _, p := range points {
			if p.At > until {
				break
			}
			level := traffic.Constant(p.Value).Level(0)
			sum, from = sum+float64(max(level-from, 0)), level
		}
		return sum + float64(max(last-from, 0))
	}
	repeats, zone := c.Repeats()
	switch {
	case end > farthest:
		return lap(0, length, 0)
	case zone != nil:
		return unknown
	case !repeats || end <= length:
		return lap(0, end-1, c.Level(end-1))
	}
	closing, laps := c.Level(length-1), (end-1)/length
	return lap(0, length, 0) + float64(laps-1)*lap(closing, length, 0) + lap(closing, (end-1)%length, c.Level(end-1))
}

// endTogether ends the populations that have no end of their own with the last that has.
func endTogether(loads []*load) {
	var last time.Duration
	ends := exactly(1)
	for _, l := range loads {
		if l.bounded {
			last, ends = max(last, l.end), ends.times(l.ends)
		}
	}
	for _, l := range loads {
		if !l.bounded {
			l.end, l.ends = min(l.end, last), ends
		}
	}
}
