package coordinator

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/guardrail"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// liveSeconds adds up samples by the second, until a second is complete and can go into the record's Live field.
type liveSeconds struct {
	seconds map[int64]*liveSecond
	// started counts the sessions of the second that is shown, by population.
	started map[string]int64
	// next is the first second that may still be shown.
	next int64
}

type liveSecond struct {
	metrics.Attempts
	// started counts sessions by population.
	started map[string]int64
}

// completeSeconds returns the number of seconds for which every agent has sent all of its samples. It waits only a few
// seconds for an agent that is behind, and then goes on without that agent and sets behind.
func (r *run) completeSeconds() (through int64, behind bool) {
	newest := int64(r.Elapsed / time.Second)
	through = newest
	for _, id := range r.activeAgents() {
		if p := r.progress[id]; p.Stage != state.StageDone {
			through = min(through, int64(p.Elapsed/time.Second))
		}
	}
	return max(through, newest-guardrail.MaxMisses), through < newest-guardrail.MaxMisses
}

// addLive adds a sample to the live figures. It must already be in the run's totals and progress.
func (r *run) addLive(s metrics.Sample) {
	recent, live := &r.liveSeconds, &r.Live
	sum := recent.seconds[s.Second]
	if sum == nil {
		sum = &liveSecond{started: map[string]int64{}}
		recent.seconds[s.Second] = sum
	}
	count, failed, unanswered := sum.Count, sum.Failed, sum.Unanswered
	sum.Add(s.Metrics)
	live.Count += sum.Count - count
	live.Failed += sum.Failed - failed
	live.Unanswered += sum.Unanswered - unanswered
	for name := range s.Populations {
		live.FailedStarts += s.Metrics.Sessions(name).FailedStarts
		sum.started[name] += s.Metrics.Sessions(name).Started
	}
	if sum.Failed > failed {
		worst := r.totals.Metrics.Problems()[0]
		live.Problem = cmp.Or(worst.Message, worst.Kind)
	}
}

func (r *run) publishLatestSecond() {
	recent := &r.liveSeconds
	through, _ := r.completeSeconds()
	for second, sum := range recent.seconds {
		if second >= recent.next && second < through {
			recent.next, recent.started = second+1, sum.started
			r.Live.PerSecond, r.Live.P99Millis = sum.Count, sum.Latency.Distribution().P99
			r.Live.Queues = r.totals.Metrics.WithAccounts(r.QueueAccounts).LiveQueues()
		}
	}
	maps.DeleteFunc(recent.seconds, func(second int64, _ *liveSecond) bool { return second < max(through, recent.next) })
}

const outlineBars = 72

// curveOutline caches the small chart of a run's curves that commands show, with the inputs it was rendered from.
type curveOutline struct {
	simulation *program.Simulation
	// curves holds each population's curve, on the run's clock.
	curves       []*traffic.Curve
	from, length time.Duration
	bars         []byte
}

// curveClock converts a time on the run's clock to one on its curves, whose clock stops during a hold.
func (r *run) curveClock(at time.Duration) time.Duration {
	snapshot := r.Sharing.Snapshot
	if snapshot.Hold {
		at = min(at, snapshot.HeldAt)
	}
	return max(at-snapshot.Delay, 0)
}

// curvePosition returns where the run is on its curves, or the recorded position until the simulation is compiled.
func (r *run) curvePosition() state.CurvePosition {
	s := r.simulation
	if r.Phase.Ended() || r.StartedAt.IsZero() {
		return state.CurvePosition{}
	}
	if s == nil {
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
	c, from := state.CurvePosition{Arrivals: r.arrivals()}, time.Duration(0)
	if end != traffic.Never {
		c.Length, c.Left = end, new(max(end-at, 0))
		c.AtMost = s.EndsWithPopulations && len(r.quotaPopulations()) > 0
	} else if period := longestPeriod(s); period > 0 {
		c.Length, from = period, at.Truncate(period)
	}
	if o := &r.outline; c.Length > 0 {
		if o.from != from || o.length != c.Length {
			o.from, o.length = from, c.Length
			o.bars = o.render()
		}
		c.Outline, c.At = o.bars, min(at-from, c.Length)
	}
	return c
}

// longestPeriod returns the length of the longest curve that repeats, or 0 if none does.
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

// render adds up the curves that share a unit (clients, arrivals or outcomes), and scales each sum to the same height.
func (o *curveOutline) render() []byte {
	type unit struct {
		model   program.Model
		steered bool
	}
	units, step := map[unit]*[outlineBars]float64{}, o.length/outlineBars
	for n, p := range o.simulation.Populations {
		u := unit{p.Model, p.Target != nil}
		if units[u] == nil {
			units[u] = new([outlineBars]float64)
		}
		curve := o.curves[n]
		end, ends := curve.End()
		for i := range outlineBars {
			if at := o.from + step*time.Duration(i); !ends || at < end {
				units[u][i] += curve.MaxBetween(at, at+step)
			}
		}
	}
	var sum [outlineBars]int
	for _, highs := range units {
		if peak := slices.Max(highs[:]); peak > 0 {
			for i, high := range highs {
				sum[i] += int(math.Round(math.MaxUint8 * high / peak))
			}
		}
	}
	parts, peak := make([]byte, outlineBars), max(slices.Max(sum[:]), 1)
	for i, height := range sum {
		parts[i] = byte(math.MaxUint8 * height / peak)
	}
	return parts
}

// arrivals returns the wanted and the started arrivals of each open population, in the second that is shown.
func (r *run) arrivals() map[string]state.Arrivals {
	byPopulation, recent := map[string]state.Arrivals{}, &r.liveSeconds
	middle := r.curveClock(time.Duration(recent.next)*time.Second - time.Second/2)
	for i, p := range r.simulation.Populations {
		if p.Model != program.Open {
			continue
		}
		a := state.Arrivals{Started: recent.started[p.Name]}
		if recent.started != nil && r.Phase.Active() && r.isRunningOn(r.activeAgents(), p.Name) {
			a.Wanted = r.outline.curves[i].At(middle)
		}
		byPopulation[p.Name] = a
	}
	return byPopulation
}
