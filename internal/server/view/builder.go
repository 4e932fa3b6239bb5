package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics"
)

const (
	// maxPoints leaves room for a day and its drain, at two minutes a point.
	maxPoints = 750
	// straggle is how long the newest seconds wait for an agent that is behind.
	straggle = 5 * time.Second

	// FineFor is the longest run whose points are narrower than a minute.
	FineFor = maxPoints * 12 * time.Second
)

// steps each divide the next, and the minute and the hour are among them, so that
// points merge whole. After the last they double.
var steps = []time.Duration{
	time.Second, 2 * time.Second, 4 * time.Second, 12 * time.Second,
	time.Minute, 2 * time.Minute, 4 * time.Minute, 12 * time.Minute, time.Hour,
}

// Builder adds outlines up into a bounded number of points, which widen as the
// run goes on. Wide outlines must come before narrow ones; otherwise their order
// does not matter. The zero Builder is ready.
type Builder struct {
	widened int
	points  []*point
	// waiting are the newest outlines, of seconds that not every agent may have reported.
	waiting []*metrics.ChartPoint
	newest  time.Duration
}

type point struct {
	metrics.ChartPoint
	// ranks is nil after a change.
	ranks *ranks
}

func (p *point) end() time.Duration { return p.Start + p.Width }

// ranks are a point's percentiles, kept because few points change from one second to the next.
type ranks struct {
	latency, service, lag [4]float64
	actions               map[string]float64
}

func (p *point) ranked() *ranks {
	if p.ranks == nil {
		spread := func(s *metrics.Sketch) [4]float64 {
			return [4]float64{s.Percentile(50), s.Percentile(95), s.Percentile(99), s.Percentile(100)}
		}
		p.ranks = &ranks{spread(&p.All.Latency), spread(&p.Service), spread(&p.Lag), make(map[string]float64, len(p.Actions))}
		for name, a := range p.Actions {
			p.ranks.actions[name] = a.Latency.Percentile(95)
		}
	}
	return p.ranks
}

func (b *Builder) step() time.Duration {
	last := len(steps) - 1
	return steps[min(b.widened, last)] << max(b.widened-last, 0)
}

// Add takes an outline over.
func (b *Builder) Add(o *metrics.ChartPoint) {
	if b.waiting = append(b.waiting, o); o.Start > b.newest {
		b.newest = o.Start
		b.settle(b.newest - straggle)
	}
}

// settle draws the outlines that begin before a time.
func (b *Builder) settle(through time.Duration) {
	b.waiting = slices.DeleteFunc(b.waiting, func(o *metrics.ChartPoint) bool {
		if o.Start < through {
			b.place(o)
		}
		return o.Start < through
	})
	for len(b.points) > maxPoints {
		narrow := b.points
		b.points, b.widened = nil, b.widened+1
		for _, p := range narrow {
			b.place(&p.ChartPoint)
		}
	}
}

func (b *Builder) place(o *metrics.ChartPoint) {
	i, _ := slices.BinarySearchFunc(b.points, o.Start+1, func(p *point, at time.Duration) int { return cmp.Compare(p.end(), at) })
	if i == len(b.points) || b.points[i].Start > o.Start {
		p := &point{ChartPoint: *o}
		p.Width = max(o.Width, b.step())
		p.Start = o.Start.Truncate(p.Width)
		b.points = slices.Insert(b.points, i, p)
		return
	}
	b.points[i].Merge(o)
	b.points[i].ranks = nil
}

// slot is a point as it is drawn, or with none a stretch that no agent spoke for.
type slot struct {
	*point
	from, to time.Duration
}

// slots covers the time between two bounds. What a run's end leaves of its last
// second is too short to have a rate, and joins the point before.
func (b *Builder) slots(from, to time.Duration) (slots []slot) {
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
