package forecast

import (
	"slices"
	"sort"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

const (
	// maxTime keeps sums of times from overflowing.
	maxTime = traffic.Never / 64
	// maxCorners bounds the corners (points where a curve bends) examined for peaks, times the number of populations.
	maxCorners = 100_000
	// maxCycles is how many cycles of the longest repeating curve are examined.
	maxCycles = 16
	// gridSteps adds evenly spaced times, since an open population's clients are not linear between corners.
	gridSteps = 256
)

// load is a population's planned size over a run, in clients or in arrivals per second.
type load struct {
	*program.Population
	curve *traffic.Curve
	// end is the latest time at which the population can end.
	end time.Duration
	// certainty and endCertainty say how well the curve and the end are known. Each is an exact 1, an estimated 1 or
	// unknown (NaN), so multiplying by it marks a figure as exact, estimated or unknown.
	certainty, endCertainty figure
	// sessionsPerUnit is the number of sessions for each unit of area under the curve.
	sessionsPerUnit figure
	// hasOwnEnd is set if its curve or total_sessions ends it, and reachesTotal if it starts all of total_sessions.
	hasOwnEnd, reachesTotal bool
}

func newLoad(sim *program.Simulation, p *program.Population, start time.Time, session execution, o *observation) *load {
	l := &load{Population: p, curve: p.Load.StartingAt(start)}
	l.certainty, l.endCertainty, l.sessionsPerUnit = exact(1), exact(1), exact(1)
	shape, _ := p.Shape()
	l.end, l.hasOwnEnd = shape.End()
	l.end = min(l.end, sim.End)
	if sim.Limits.MaxDuration > 0 {
		l.end = min(l.end, sim.Limits.MaxDuration)
	}
	if p.Model == program.Closed {
		l.sessionsPerUnit = o.sessionRate()
		// Pace sets the rate if sessions almost always end within it.
		pace := p.Pace.Seconds()
		if pace > 0 && !takesValues(p) && o.keptPace() && session.length.maxMeanExcess(pace) <= tolerance*pace {
			l.sessionsPerUnit = exact(1 / pace)
		}
	}
	if p.Target != nil {
		l.applyTarget(start, o)
	}
	if p.Model == program.Closed && l.curve.Peak(l.end) > float64(p.MaxClients) {
		l.certainty = exact(unknown)
	}
	if p.TotalSessions > 0 {
		l.applyTotalSessions()
	}
	return l
}

// takesValues reports whether a population's clients may wait for a queue.
func takesValues(p *program.Population) bool {
	return slices.ContainsFunc(p.Queues, func(q program.QueueUse) bool { return q.Takes })
}

// applyTarget converts a target to a curve of clients, assuming the observed client-seconds for each outcome.
func (l *load) applyTarget(start time.Time, observed *observation) {
	clients := observed.clientSecondsPer(l.Target.Outcome).times(exact(1 / time.Minute.Seconds()))
	l.certainty = exact(unknown)
	if clients.known() {
		l.curve, l.certainty = l.Target.PerMinute.StartingAt(start).Scale(clients.value), estimate(1)
	}
}

// applyTotalSessions ends the population earlier, when the last of total_sessions starts.
func (l *load) applyTotalSessions() {
	l.hasOwnEnd = true
	rate := l.sessionsPerUnit.times(l.certainty)
	if !rate.known() || rate.value == 0 {
		l.endCertainty = exact(unknown)
		l.reachesTotal = l.end == traffic.Never && l.curve.Peak(l.end) >= 1
		return
	}
	area := float64(l.TotalSessions) / rate.value
	latest := min(l.end, maxTime)
	l.reachesTotal = l.areaBy(latest) >= area
	if !l.reachesTotal {
		return
	}
	l.end = time.Duration(sort.Search(int(latest), func(t int) bool { return l.areaBy(time.Duration(t)) >= area }))
	l.endCertainty = figure{1, rate.estimated}
}

// ramp returns the ramp-up of a fixed number of clients. It is nil for any other kind of load.
func (l *load) ramp() *traffic.Ramp {
	if l.Model == program.Open || l.Curve != "" || l.Target != nil {
		return nil
	}
	return &traffic.Ramp{To: l.curve.Level(0), PerSecond: l.SpawnRate}
}

// at returns the load at a time. It is 0 before the start and after the end.
func (l *load) at(t time.Duration) float64 {
	if t < 0 || t > l.end {
		return 0
	}
	if r := l.ramp(); r != nil {
		return float64(r.Level(t))
	}
	return l.curve.At(t)
}

// areaBy returns the area under the load up to a time, in client-seconds or in arrivals.
func (l *load) areaBy(t time.Duration) float64 {
	r := l.ramp()
	if r == nil || r.PerSecond == 0 {
		return l.curve.Integral(t)
	}
	// Client k, from 0, joins at k / PerSecond.
	n := float64(r.Level(t))
	return n*t.Seconds() - n*(n-1)/(2*r.PerSecond)
}

// area returns the area up to the end. For an open population it is a whole number of arrivals.
func (l *load) area() figure {
	switch {
	case l.reachesTotal && l.Model == program.Open:
		return exact(float64(l.TotalSessions))
	case l.end > maxTime:
		return exact(unknown)
	case l.Model == program.Open:
		return exact(float64(traffic.TotalArrivals(l.curve, l.end))).times(l.endCertainty)
	}
	return exact(l.areaBy(l.end)).times(l.endCertainty).times(l.certainty)
}

// lastShare returns the share of the area that lies within some seconds of the end.
func (l *load) lastShare(seconds float64) float64 {
	end := min(l.end, maxTime)
	if !(seconds < end.Seconds()) {
		return 1
	}
	all := l.areaBy(end)
	return (all - l.areaBy(end-time.Duration(seconds*float64(time.Second)))) / max(all, negligible)
}

// joins returns how many clients a closed population starts because its load rises, as opposed to replacing others. For
// a curve that repeats without end, it counts one cycle.
func (l *load) joins() figure {
	if l.Model == program.Open {
		return exact(0)
	}
	if l.ramp() == nil {
		return exact(sumRises(l.curve, l.end)).times(l.endCertainty).times(l.certainty)
	}
	n := l.at(l.end)
	if l.TotalSessions > 0 {
		n = min(n, float64(l.TotalSessions))
	}
	return exact(n).times(l.endCertainty).times(l.certainty)
}

// sumRises adds up all increases in a curve's number of clients, starting from 0.
func sumRises(c *traffic.Curve, end time.Duration) float64 {
	points := c.Points()
	length := points[len(points)-1].At
	// cycle sums the rises from the level from, through the points up to until, to the level last.
	cycle := func(from int, until time.Duration, last int) (sum float64) {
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
	case end > maxTime:
		return cycle(0, length, 0)
	case zone != nil:
		return unknown
	case !repeats || end <= length:
		return cycle(0, end-1, c.Level(end-1))
	}
	closing, cycles := c.Level(length-1), (end-1)/length
	partial := cycle(closing, (end-1)%length, c.Level(end-1))
	return cycle(0, length, 0) + float64(cycles-1)*cycle(closing, length, 0) + partial
}

// endTogether ends the populations that have no end of their own when the last of the others ends.
func endTogether(populations []*population) {
	var last time.Duration
	certainty := exact(1)
	for _, l := range populations {
		if l.hasOwnEnd {
			last, certainty = max(last, l.end), certainty.times(l.endCertainty)
		}
	}
	for _, l := range populations {
		if !l.hasOwnEnd {
			l.end, l.endCertainty = min(l.end, last), certainty
		}
	}
}

// profile samples a population at each of the times at which a sum of populations can peak.
type profile struct {
	// joins counts the clients that started in the second before. takes is a taker's rate.
	load, joins, clients, takes []float64
}

// newProfiles returns a profile for each population. aligned is false if there were too many times to sample. Each
// profile then holds only its own peak, so that their sum is an upper bound.
func newProfiles(all []*population, from time.Duration) (profiles []profile, aligned bool) {
	times, aligned := candidateTimes(all, from, maxCorners/max(len(all), 1))
	for _, p := range all {
		if aligned {
			profiles = append(profiles, p.profile(times))
			continue
		}
		ownTimes, _ := candidateTimes([]*population{p}, from, maxCorners/len(all))
		f := p.profile(ownTimes)
		peak, joins, clients := slices.Max(f.load), slices.Max(f.joins), slices.Max(f.clients)
		if len(ownTimes) > maxCorners/len(all) {
			joins = unknown // the steepest rise may be among the corners that were left out
		}
		if p.ramp() == nil {
			peak = p.curve.Peak(p.end)
		}
		if p.Model == program.Closed && p.TotalSessions == 0 {
			clients = max(clients, exact(peak).ceil().value)
		}
		profiles = append(profiles, profile{
			[]float64{peak}, []float64{joins}, []float64{clients}, []float64{slices.Max(f.takes)},
		})
	}
	return profiles, aligned || len(all) == 1
}

func (p *population) profile(times []time.Duration) (f profile) {
	for _, t := range times {
		load := p.at(t)
		f.load = append(f.load, load)
		f.joins = append(f.joins, max(load-p.at(t-time.Second), 0))
		f.clients = append(f.clients, p.clientsAt(t))
		f.takes = append(f.takes, p.takesAt(t))
	}
	return f
}

// takesAt returns a taker's rate. It is 0 for another population, and unknown if the model has no result.
func (p *population) takesAt(t time.Duration) float64 {
	switch {
	case p.taker == nil:
		return 0
	case p.taker.outcomes == nil:
		return unknown
	}
	return p.taker.rates.during((t - p.taker.in.clock(0)).Seconds())
}

// candidateTimes lists the corners of the loads after from. Their sum is linear in between, so it peaks at a corner.
func candidateTimes(all []*population, from time.Duration, budget int) (times []time.Duration, complete bool) {
	var horizon time.Duration
	for _, p := range all {
		points := p.curve.Points()
		length := min(points[len(points)-1].At, maxTime/maxCycles) * maxCycles
		if r := p.ramp(); r != nil {
			length = min(r.End(), maxTime)
		}
		if p.Model == program.Open && p.observed != nil && p.observed.length > 0 {
			length += time.Duration(p.observed.length * float64(time.Second))
		}
		horizon = max(horizon, min(from+length+time.Second, p.end))
	}
	complete = true
	for _, p := range all {
		corners, allFound := p.corners(from, horizon, budget-len(times))
		times, complete = append(times, corners...), complete && allFound
		if p.taker != nil && p.taker.outcomes != nil {
			rates := p.taker.rates
			i := slices.Index(rates.values, slices.Max(rates.values))
			times = append(times, p.taker.in.clock(rates.times[i]-cornerStep/1000))
		}
	}
	for i := range time.Duration(gridSteps + 1) {
		times = append(times, from+(horizon-from)/gridSteps*i)
	}
	return append(slices.DeleteFunc(times, func(t time.Duration) bool { return t < from }), from), complete
}

// corners returns two times for each corner, to see both sides of a jump. complete is false if some may be missing.
func (l *load) corners(from, horizon time.Duration, budget int) (times []time.Duration, complete bool) {
	add := func(t time.Duration) { times = append(times, t-1, t) }
	add(min(l.end, horizon))
	if r := l.ramp(); r != nil {
		add(min(r.End(), maxTime))
		return times, true
	}
	points := l.curve.Points()
	repeats, zone := l.curve.Repeats()
	length, start := points[len(points)-1].At, time.Duration(0)
	if repeats {
		start = from - from%length
	}
	for ; start <= min(l.end, horizon); start += length {
		for _, p := range points {
			if len(times) > budget {
				return times, false
			}
			add(start + p.At)
		}
		if !repeats {
			break
		}
	}
	return times, zone == nil // a time zone shifts the corners
}

type term struct {
	weight figure
	series []float64
}

// peak returns the highest weighted sum of the terms at any one time.
func peak(terms []term) figure {
	var sums []float64
	var result figure
	for _, t := range terms {
		if t.weight == exact(0) || slices.Max(t.series) == 0 {
			continue
		}
		result.estimated = result.estimated || t.weight.estimated
		if sums == nil {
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
