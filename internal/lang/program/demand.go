package program

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/hashicorp/hcl/v2"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// To find their peak, arrival rates are scaled to integers, so that the code for numbers of clients can sum them. The
// largest rate becomes rateParts, and rateSlack is the relative tolerance for the rounding.
const (
	rateParts = 1e9
	rateSlack = 1e-5
)

// LimitViolation is one way in which a simulation asks for more than its limits allow.
type LimitViolation struct {
	Range hcl.Range
	Limit string
	// Description completes a sentence that starts with "This simulation".
	Description string
}

// LimitViolations checks the configured load against s.Limits. durationAt is where `duration` is written, if it is.
func (s *Simulation) LimitViolations(durationAt hcl.Range) (violations []LimitViolation) {
	add := func(at hcl.Range, limit, format string, args ...any) {
		violations = append(violations, LimitViolation{at, limit, fmt.Sprintf(format, args...)})
	}
	l := s.Limits
	if peak, at := s.peak(Closed); l.MaxClients > 0 && peak > float64(l.MaxClients) {
		add(at, "max_clients", "peaks at %s clients, and its limits have max_clients = %d", termfmt.Count(int64(peak)),
			l.MaxClients)
	}
	if peak, at := s.peak(Open); l.MaxPerSecond > 0 && peak > l.MaxPerSecond*(1+rateSlack) {
		add(at, "max_per_second", "peaks at %s arrivals a second, and its limits have max_per_second = %s",
			rule.FormatNumber(math.Round(peak*1e4)/1e4), rule.FormatNumber(l.MaxPerSecond))
	}
	if l.MaxDuration == 0 {
		return violations
	}
	longest := value.FormatDuration(l.MaxDuration)
	if !s.EndsWithPopulations && s.End != traffic.Never {
		if s.End > l.MaxDuration {
			add(durationAt, "max_duration", "lasts %s, and its limits have max_duration = %q", value.FormatDuration(s.End),
				longest)
		}
		return violations
	}
	for _, p := range s.Populations {
		if end := p.curveEnd(); end != traffic.Never && end > l.MaxDuration && durationAt.Empty() {
			add(p.LoadRange, "max_duration", "follows a curve of %s, and its limits have max_duration = %q",
				value.FormatDuration(end), longest)
		}
	}
	return violations
}

// peak returns the combined peak of the populations of one model, and where the largest one's load is written.
func (s *Simulation) peak(m Model) (float64, hcl.Range) {
	var demands []demand
	for _, p := range s.Populations {
		if d := demandOf(p, min(s.End, p.curveEnd())); p.Model == m && p.Load.Peak(d.end) > 0 {
			demands = append(demands, d)
		}
	}
	if len(demands) == 0 || s.Limits == (Limits{}) {
		return 0, hcl.Range{}
	}
	byPeak := func(x, y demand) int { return cmp.Compare(x.Load.Peak(x.end), y.Load.Peak(y.end)) }
	largest := slices.MaxFunc(demands, byPeak)
	scale := 1.0
	if m == Open {
		scale = rateParts / largest.Load.Peak(largest.end)
		for i, d := range demands {
			demands[i].Population = &Population{Load: d.Load.Scale(scale), MaxClients: math.MaxInt32}
		}
	}
	return float64(peakDemand(demands)) / scale, largest.LoadRange
}

// The search for a peak follows a repeating curve for maxRepeats times the length of the longest curve, and for about
// maxBreakpoints points.
const (
	maxRepeats     = 16
	maxBreakpoints = 100_000
)

// clientLimit returns the number of clients that the population can never exceed.
func (p *Population) clientLimit() int {
	if p.TotalSessions > 0 {
		return int(min(int64(p.MaxClients), p.TotalSessions))
	}
	return p.MaxClients
}

// initialClients returns the number of clients that the population needs in its first second.
func (p *Population) initialClients() int {
	if p.Model == Open {
		return int(min(traffic.TotalArrivals(p.Load, time.Second), int64(p.clientLimit())))
	}
	return min(int(math.Round(p.Load.Peak(time.Second))), p.clientLimit())
}

// MinFreeItems returns, by pool, the number of free items that a simulation needs in its first second.
func MinFreeItems(sim *Simulation) map[string]int {
	var counts map[string]int
	for _, p := range sim.Populations {
		names := slices.Clip(p.TakesFrom)
		if p.Pool != nil {
			names = append(names, p.Pool.Name)
		}
		for _, name := range names {
			if counts == nil {
				counts = map[string]int{}
			}
			counts[name] += p.initialClients()
		}
	}
	for _, pool := range sim.UsedPools() {
		if n, needed := counts[pool.Name]; needed {
			counts[pool.Name] = max(min(n, len(pool.Keys)), 1)
		}
	}
	return counts
}

// demand is a population's number of clients over time, up to end.
type demand struct {
	*Population
	end time.Duration
	// onWallClock is set for a curve with a time zone, which is ahead of UTC by offset.
	onWallClock bool
	offset      time.Duration
}

func demandOf(p *Population, end time.Duration) demand {
	_, zone := p.Load.Repeats()
	if zone == nil {
		return demand{Population: p, end: end}
	}
	// A run may start at any hour, so all of the curve counts, however short the run. Adding a week keeps
	// times positive, and a fixed date makes the result the same on every day.
	const week = 7 * 24 * time.Hour
	_, seconds := time.Date(2030, time.January, 7, 0, 0, 0, 0, zone).Zone()
	return demand{Population: p, end: traffic.Never, onWallClock: true, offset: week + time.Duration(seconds)*time.Second}
}

func (d demand) at(t time.Duration) int {
	if t < 0 || t > d.end {
		return 0
	}
	return min(d.Load.Level(t+d.offset), d.clientLimit())
}

// peakDemand returns the peak of the sum of the demands. It assumes that the runs start together, at the hour that is
// worst for the curves with a time zone.
func peakDemand(demands []demand) int {
	byClock := map[bool][]demand{}
	for _, d := range demands {
		byClock[d.onWallClock] = append(byClock[d.onWallClock], d)
	}
	return peakOnOneClock(byClock[false]) + peakOnOneClock(byClock[true])
}

// peakOnOneClock returns the peak of a sum of demands, which is always at one of their breakpoints.
func peakOnOneClock(demands []demand) (peak int) {
	var longest time.Duration
	for _, d := range demands {
		points := d.Load.Points()
		longest = max(longest, points[len(points)-1].At)
	}
	var times []time.Duration
	for _, d := range demands {
		times = append(times, d.breakpoints(min(longest, rule.MaxDuration/maxRepeats)*maxRepeats)...)
	}
	slices.Sort(times)
	for _, t := range slices.Compact(times) {
		before, at := 0, 0 // they differ at a jump
		for _, d := range demands {
			before, at = before+d.at(t-1), at+d.at(t)
		}
		peak = max(peak, before, at)
	}
	return peak
}

// breakpoints returns the times at which d changes its slope. A repeating curve is followed until about horizon.
func (d demand) breakpoints(horizon time.Duration) []time.Duration {
	points, ceiling := d.Load.Points(), float64(d.clientLimit())
	var cycle []time.Duration
	for i, p := range points {
		if q := points[max(i-1, 0)]; (q.Value < ceiling) != (p.Value < ceiling) {
			cycle = append(cycle, q.At+time.Duration(float64(p.At-q.At)*(ceiling-q.Value)/(p.Value-q.Value)))
		}
		cycle = append(cycle, p.At)
	}
	times := []time.Duration{0}
	if d.end != traffic.Never {
		times = append(times, d.end)
	}
	if repeats, _ := d.Load.Repeats(); !repeats {
		return append(times, cycle...)
	}
	length := cycle[len(cycle)-1]
	for start := -(d.offset % length); start <= horizon && len(times) < maxBreakpoints+len(cycle); start += length {
		for _, t := range cycle {
			times = append(times, start+t)
		}
	}
	return times
}

// PeakItems returns the largest number of the pool's items that the closed populations of the simulations hold at
// once. A population with a target counts at its max_clients.
func (p *Pool) PeakItems(simulations ...*Simulation) int {
	var demands []demand
	for _, sim := range simulations {
		for _, population := range sim.Populations {
			if population.Pool != p || population.Model != Closed {
				continue
			}
			atPeak, end := *population, sim.End
			if population.Target != nil {
				atPeak.Load = traffic.Constant(float64(population.MaxClients))
				end = min(end, population.curveEnd())
			}
			demands = append(demands, demandOf(&atPeak, end))
		}
	}
	return peakDemand(demands)
}
