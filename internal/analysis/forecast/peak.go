package forecast

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

const (
	// cornerBudget bounds the corners of curves that are looked at, times the populations.
	cornerBudget = 100_000
	// A repeating curve is followed for this many laps of the longest curve.
	laps = 16
	// gridSteps is for the clients of open populations, whose number bends between corners.
	gridSteps = 256
)

// profile is a population at each of the moments at which a sum of populations can peak.
type profile struct {
	// joins are those of the second before.
	load, joins, present []float64
}

// profiles are by population. If together is false there was too much to line up,
// and each holds only its own peak, so that a sum of them is an upper bound.
func profiles(all []*population, from time.Duration) (found []profile, together bool) {
	moments, together := momentsOf(all, from, cornerBudget/max(len(all), 1))
	for _, p := range all {
		if together {
			found = append(found, p.profile(moments))
			continue
		}
		own, _ := momentsOf([]*population{p}, from, cornerBudget/len(all))
		f := p.profile(own)
		peak, joins, present := slices.Max(f.load), slices.Max(f.joins), slices.Max(f.present)
		if len(own) > cornerBudget/len(all) {
			joins = unknown // the steepest rise may be among the corners that were left out
		}
		if p.ramp() == nil {
			peak = p.curve.Peak(p.end)
		}
		if p.Model == program.Closed && p.TotalSessions == 0 {
			present = max(present, exactly(peak).whole().value)
		}
		found = append(found, profile{[]float64{peak}, []float64{joins}, []float64{present}})
	}
	return found, together || len(all) == 1
}

func (p *population) profile(moments []time.Duration) (f profile) {
	for _, t := range moments {
		load := p.at(t)
		f.load, f.joins, f.present = append(f.load, load), append(f.joins, max(load-p.at(t-time.Second), 0)), append(f.present, p.present(t))
	}
	return f
}

// momentsOf lists the corners of the loads from a time on, as their sum is straight in between.
func momentsOf(all []*population, from time.Duration, budget int) (moments []time.Duration, complete bool) {
	var horizon time.Duration
	for _, p := range all {
		points := p.curve.Points()
		length := min(points[len(points)-1].At, farthest/laps) * laps
		if r := p.ramp(); r != nil {
			length = min(r.End(), farthest)
		}
		if p.Model == program.Open && p.seen != nil && p.seen.length > 0 {
			length += time.Duration(p.seen.length * float64(time.Second))
		}
		horizon = max(horizon, min(from+length+time.Second, p.end))
	}
	complete = true
	for _, p := range all {
		corners, whole := p.corners(from, horizon, budget-len(moments))
		moments, complete = append(moments, corners...), complete && whole
	}
	for i := range time.Duration(gridSteps + 1) {
		moments = append(moments, from+(horizon-from)/gridSteps*i)
	}
	return append(slices.DeleteFunc(moments, func(t time.Duration) bool { return t < from }), from), complete
}

// corners come in pairs, for the two sides of a jump.
func (l *load) corners(from, horizon time.Duration, budget int) (moments []time.Duration, complete bool) {
	add := func(t time.Duration) { moments = append(moments, t-1, t) }
	add(min(l.end, horizon))
	if r := l.ramp(); r != nil {
		add(min(r.End(), farthest))
		return moments, true
	}
	points := l.curve.Points()
	repeats, zone := l.curve.Repeats()
	length, start := points[len(points)-1].At, time.Duration(0)
	if repeats {
		start = from - from%length
	}
	for ; start <= min(l.end, horizon); start += length {
		for _, p := range points {
			if len(moments) > budget {
				return moments, false
			}
			add(start + p.At)
		}
		if !repeats {
			break
		}
	}
	return moments, zone == nil // a wall clock moves them
}

// term is a weight on one series of a profile.
type term struct {
	weight figure
	series []float64
}

// peak is the highest sum of terms at one moment.
func peak(terms []term) figure {
	var sums []float64
	var result figure
	for _, t := range terms {
		if t.weight == exactly(0) || slices.Max(t.series) == 0 {
			continue
		}
		if result.estimated = result.estimated || t.weight.estimated; sums == nil {
			sums = make([]float64, len(t.series))
		}
		for i, v := range t.series {
			sums[i] += v * t.weight.value
		}
	}
	if sums != nil {
		result.value = slices.Max(sums)
	}
	return result
}
