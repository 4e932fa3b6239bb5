package view

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/metrics/resolution"
	"github.com/simload/simload/internal/output/report"
)

const (
	// maxAgentDelay is how long the newest seconds wait for the samples of an agent that is behind.
	maxAgentDelay = 5 * time.Second
	// maxFineDuration is the longest run whose points are narrower than a minute.
	maxFineDuration = resolution.MaxPoints * 12 * time.Second
)

// timelineBuilder merges a run's chart points into at most resolution.MaxPoints, which widen as the run gets
// longer. Wide points must be added before narrow ones; otherwise any order works. The zero value is ready.
type timelineBuilder struct {
	width  time.Duration // of a point; 0 until the points have been widened
	points []*point
	// pending holds the newest seconds, which not every agent may have reported yet.
	pending []*metrics.ChartPoint
	newest  time.Duration
}

type point struct {
	metrics.ChartPoint
	cached *pointPercentiles // nil after a change
}

func (p *point) end() time.Duration { return p.Start + p.Width }

// pointPercentiles is cached because few points change between two polls. The arrays hold p50, p95, p99 and max.
type pointPercentiles struct {
	latency, service, lag [4]float64
	actions               map[string]float64 // p95
}

func (p *point) percentiles() *pointPercentiles {
	if p.cached == nil {
		of := func(s *metrics.Sketch) [4]float64 {
			return [4]float64{s.Percentile(50), s.Percentile(95), s.Percentile(99), s.Percentile(100)}
		}
		p.cached = &pointPercentiles{of(&p.All.Latency), of(&p.Service), of(&p.Lag), make(map[string]float64, len(p.Actions))}
		for name, a := range p.Actions {
			p.cached.actions[name] = a.Latency.Percentile(95)
		}
	}
	return p.cached
}

func (b *timelineBuilder) step() time.Duration { return max(b.width, time.Second) }

// add takes ownership of a chart point.
func (b *timelineBuilder) add(cp *metrics.ChartPoint) {
	b.pending = append(b.pending, cp)
	if cp.Start > b.newest {
		b.newest = cp.Start
		b.flushBefore(b.newest - maxAgentDelay)
	}
}

// flushBefore merges the pending points that start before limit, and widens all points while there are too many.
func (b *timelineBuilder) flushBefore(limit time.Duration) {
	b.pending = slices.DeleteFunc(b.pending, func(cp *metrics.ChartPoint) bool {
		if cp.Start < limit {
			b.insert(cp)
		}
		return cp.Start < limit
	})
	for len(b.points) > resolution.MaxPoints {
		narrow := b.points
		b.points, b.width = nil, resolution.Next(b.step())
		for _, p := range narrow {
			b.insert(&p.ChartPoint)
		}
	}
}

func (b *timelineBuilder) insert(cp *metrics.ChartPoint) {
	compareEnd := func(p *point, at time.Duration) int { return cmp.Compare(p.end(), at) }
	i, _ := slices.BinarySearchFunc(b.points, cp.Start+1, compareEnd)
	if i == len(b.points) || b.points[i].Start > cp.Start {
		p := &point{ChartPoint: *cp}
		p.Width = max(cp.Width, b.step())
		p.Start = cp.Start.Truncate(p.Width)
		b.points = slices.Insert(b.points, i, p)
		return
	}
	b.points[i].Merge(cp)
	b.points[i].cached = nil
}

// slot is one interval of the drawn timeline. Its point is nil if no agent reported that interval.
type slot struct {
	*point
	from, to time.Duration
}

// slots covers the time between two bounds. The partial second at the end of a run is too short to have a meaningful
// rate, and is merged into the slot before it.
func (b *timelineBuilder) slots(from, to time.Duration) (slots []slot) {
	at := from
	for _, p := range b.points {
		start, end := max(p.Start, from), min(p.end(), to)
		if n := len(slots); n > 0 && start <= at && to-start < time.Second {
			both := new(point)
			both.Merge(&slots[n-1].ChartPoint)
			both.Merge(&p.ChartPoint)
			slots[n-1].point, slots[n-1].to, at = both, to, to
			continue
		}
		if start >= end {
			break
		}
		if start > at {
			slots = append(slots, slot{nil, at, start})
		}
		slots, at = append(slots, slot{p, start, end}), end
	}
	if to-at >= time.Second {
		slots = append(slots, slot{nil, at, to})
	}
	return slots
}

// newColumn returns a figure for each slot, and NaN for a slot without a point.
func newColumn(slots []slot, figure func(slot) float64) Column {
	c := slices.Repeat(Column{math.NaN()}, len(slots))
	for i, s := range slots {
		if s.point != nil {
			c[i] = figure(s)
		}
	}
	return c
}

func (s slot) rate(n int64) float64 { return roundFigure(float64(n) / (s.to - s.from).Seconds()) }

// roundFigure keeps six significant digits, as a report's rates do.
func roundFigure(v float64) float64 {
	if v == math.Trunc(v) {
		return v
	}
	scale := math.Pow10(max(5-int(math.Floor(math.Log10(math.Abs(v)))), 0))
	return math.Round(v*scale) / scale
}

func spreadColumns(slots []slot, of func(*pointPercentiles) *[4]float64) PercentileColumns {
	at := func(i int) Column { return newColumn(slots, func(s slot) float64 { return of(s.percentiles())[i] }) }
	return PercentileColumns{P50: at(0), P95: at(1), P99: at(2), Max: at(3)}
}

// newTimeline returns a timeline with columns for each population, outcome, action and queue in totals.
func newTimeline(slots []slot, step time.Duration, totals *metrics.Summary, plan *loadPlan) Timeline {
	errorRate := func(s slot) float64 { return roundFigure(float64(s.All.Failed) / float64(s.All.OK+s.All.Failed)) }
	t := Timeline{
		StepS:           report.Seconds(step),
		PerSecond:       newColumn(slots, func(s slot) float64 { return s.rate(s.All.Count) }),
		FailedPerSecond: newColumn(slots, func(s slot) float64 { return s.rate(s.All.Failed) }),
		ErrorRate:       newColumn(slots, errorRate),
		Latency:         spreadColumns(slots, func(p *pointPercentiles) *[4]float64 { return &p.latency }),
		Service:         spreadColumns(slots, func(p *pointPercentiles) *[4]float64 { return &p.service }),
		Lag:             spreadColumns(slots, func(p *pointPercentiles) *[4]float64 { return &p.lag }),
		Bytes:           byteColumns(totals.Bytes, slots, func(s slot) metrics.ActionPoint { return s.All }),
		Populations:     map[string]Load{}, Outcomes: map[string]Column{}, Actions: map[string]Action{},
		Queues: map[string]Queue{},
	}
	for _, s := range slots {
		t.AtS, t.WidthS = append(t.AtS, report.Seconds(s.from)), append(t.WidthS, report.Seconds(s.to-s.from))
	}
	for name := range totals.Population {
		t.Populations[name] = plan.load(name, slots)
	}
	for name := range totals.Outcome {
		t.Outcomes[name] = newColumn(slots, func(s slot) float64 {
			return roundFigure(orZero(s.Outcomes[name]) / (s.to - s.from).Minutes())
		})
	}
	for name, figures := range totals.Action {
		t.Actions[name] = actionColumns(name, figures.Bytes, slots)
	}
	for name := range totals.Queue {
		t.Queues[name] = queueColumns(name, slots)
	}
	return t
}

func byteColumns(total metrics.ByteFigures, slots []slot, of func(slot) metrics.ActionPoint) *ByteColumns {
	if total.Sent == nil && total.Received == nil {
		return nil
	}
	return &ByteColumns{
		Sent:     newColumn(slots, func(s slot) float64 { return s.rate(of(s).BytesSent) }),
		Received: newColumn(slots, func(s slot) float64 { return s.rate(of(s).BytesReceived) }),
	}
}

func actionColumns(name string, bytes metrics.ByteFigures, slots []slot) Action {
	return Action{
		Bytes:           byteColumns(bytes, slots, func(s slot) metrics.ActionPoint { return orZero(s.Actions[name]) }),
		PerSecond:       newColumn(slots, func(s slot) float64 { return s.rate(orZero(s.Actions[name]).Count) }),
		FailedPerSecond: newColumn(slots, func(s slot) float64 { return s.rate(orZero(s.Actions[name]).Failed) }),
		P95: newColumn(slots, func(s slot) float64 {
			if p95, ran := s.percentiles().actions[name]; ran {
				return p95
			}
			return math.NaN()
		}),
	}
}

func queueColumns(name string, slots []slot) Queue {
	level := func(of func(metrics.QueueLevel) float64) Column {
		return newColumn(slots, func(s slot) float64 {
			if level, observed := new(orZero(s.Queues[name])).Level(); observed {
				return of(level)
			}
			return math.NaN()
		})
	}
	return Queue{
		Depth:   level(func(l metrics.QueueLevel) float64 { return float64(l.Depth) }),
		Oldest:  level(func(l metrics.QueueLevel) float64 { return float64(l.Oldest.Microseconds()) / 1000 }),
		Waiting: level(func(l metrics.QueueLevel) float64 { return float64(l.Waiting) }),
		AgeP95:  newColumn(slots, func(s slot) float64 { return new(orZero(s.Queues[name]).Age).Percentile(95) }),

		PutPerSecond:     newColumn(slots, func(s slot) float64 { return s.rate(orZero(s.Queues[name]).Put) }),
		TakenPerSecond:   newColumn(slots, func(s slot) float64 { return s.rate(orZero(s.Queues[name]).Taken) }),
		DroppedPerSecond: newColumn(slots, func(s slot) float64 { return s.rate(orZero(s.Queues[name]).Dropped) }),
	}
}

func orZero[T any](p *T) T { return *cmp.Or(p, new(T)) }
