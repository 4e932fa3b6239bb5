package program

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/rule"
	"github.com/simload/simload/internal/lang/traffic"
)

// The search for a peak follows repeating curves for searchLaps of the longest
// curve, and for about searchPoints of each.
const (
	searchLaps   = 16
	searchPoints = 100_000
)

// clientLimit is the number of clients that a population cannot go beyond.
func (p *Population) clientLimit() int {
	if p.TotalSessions > 0 {
		return int(min(int64(p.MaxClients), p.TotalSessions))
	}
	return p.MaxClients
}

// initialClients is the number of clients that a population's first second asks for.
func (p *Population) initialClients() int {
	if p.Model == Open {
		return int(min(traffic.Total(p.Load, time.Second), int64(p.clientLimit())))
	}
	return min(int(math.Round(p.Load.Peak(time.Second))), p.clientLimit())
}

func MinFreeItems(sim *Simulation) map[string]int {
	var needs map[string]int
	for _, p := range sim.Populations {
		names := slices.Clip(p.TakesFrom)
		if p.Pool != nil {
			names = append(names, p.Pool.Name)
		}
		for _, name := range names {
			if needs == nil {
				needs = map[string]int{}
			}
			needs[name] += p.initialClients()
		}
	}
	for _, pool := range sim.UsedPools() {
		if n, needed := needs[pool.Name]; needed {
			needs[pool.Name] = max(min(n, len(pool.Keys)), 1)
		}
	}
	return needs
}

// demand is a closed population's hold on its pool over time.
type Demand struct {
	*Population
	end time.Duration
	// onWallClock is set for a curve with a time zone, which is then ahead of UTC by lead.
	onWallClock bool
	lead        time.Duration
}

// poolDemand counts a steered population at the most that it may be steered to.
func PoolDemand(p *Population, end time.Duration) Demand {
	if p.Target == nil {
		return demandOf(p, end)
	}
	full := *p
	full.Load = traffic.Constant(float64(p.MaxClients))
	return demandOf(&full, min(end, p.curveEnd()))
}

func demandOf(p *Population, end time.Duration) Demand {
	_, zone := p.Load.Repeats()
	if zone == nil {
		return Demand{Population: p, end: end}
	}
	// A run may start at any hour, so its end spares no part of the curve. A week
	// is added to keep times positive, and a fixed day keeps the answer the same.
	const week = 7 * 24 * time.Hour
	_, seconds := time.Date(2030, time.January, 7, 0, 0, 0, 0, zone).Zone()
	return Demand{Population: p, end: traffic.Never, onWallClock: true, lead: week + time.Duration(seconds)*time.Second}
}

func (d Demand) at(t time.Duration) int {
	if t < 0 || t > d.end {
		return 0
	}
	return min(d.Load.Level(t+d.lead), d.clientLimit())
}

// peakOf returns the peak of a sum of demands. Runs are taken to start together,
// at whichever hour is worst for the curves on a wall clock.
func PeakDemand(demands []Demand) int {
	byClock := map[bool][]Demand{}
	for _, d := range demands {
		byClock[d.onWallClock] = append(byClock[d.onWallClock], d)
	}
	return peakOnOneClock(byClock[false]) + peakOnOneClock(byClock[true])
}

// peakOnOneClock looks where some demand changes its slope, as their sum is straight in between.
func peakOnOneClock(demands []Demand) (peak int) {
	var longest time.Duration
	for _, d := range demands {
		points := d.Load.Points()
		longest = max(longest, points[len(points)-1].At)
	}
	var times []time.Duration
	for _, d := range demands {
		times = append(times, d.breakpoints(min(longest, rule.MaxDuration/searchLaps)*searchLaps)...)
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

// breakpoints lists the times at which d changes its slope; repeats stop at about horizon.
func (d Demand) breakpoints(horizon time.Duration) []time.Duration {
	points, most := d.Load.Points(), float64(d.clientLimit())
	var lap []time.Duration
	for i, p := range points {
		if q := points[max(i-1, 0)]; (q.Value < most) != (p.Value < most) {
			lap = append(lap, q.At+time.Duration(float64(p.At-q.At)*(most-q.Value)/(p.Value-q.Value)))
		}
		lap = append(lap, p.At)
	}
	times := []time.Duration{0}
	if d.end != traffic.Never {
		times = append(times, d.end)
	}
	if repeats, _ := d.Load.Repeats(); !repeats {
		return append(times, lap...)
	}
	length := lap[len(lap)-1]
	for start := -(d.lead % length); start <= horizon && len(times) < searchPoints+len(lap); start += length {
		for _, t := range lap {
			times = append(times, start+t)
		}
	}
	return times
}
