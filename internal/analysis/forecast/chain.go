package forecast

import (
	"math"

	"github.com/simload/simload/internal/lang/program"
)

const (
	// stepBudget bounds the visits to steps in one behavior's loops.
	stepBudget = 400_000
	// negligible is a share of passes that is as good as none.
	negligible = 1e-12
)

// events is an expected number of events, with the sums of their times and of the squares of those, in seconds.
type events struct{ count, sum, squares float64 }

// after is one event at a time.
func after(seconds float64) events { return events{1, seconds, seconds * seconds} }

func (e events) plus(f events) events {
	return events{e.count + f.count, e.sum + f.sum, e.squares + f.squares}
}

func (e events) share(s float64) events {
	return events{times(e.count, s), times(e.sum, s), times(e.squares, s)}
}

// then is what happens when each of e sets off all of f.
func (e events) then(f events) events {
	return events{
		times(e.count, f.count),
		times(e.sum, f.count) + times(e.count, f.sum),
		times(e.squares, f.count) + 2*times(e.sum, f.sum) + times(e.count, f.squares),
	}
}

func (e events) spread() (mean, variance float64) {
	if e.count == 0 {
		return 0, 0
	}
	mean = e.sum / e.count
	return mean, max(e.squares/e.count-mean*mean, 0)
}

// beyond is the most by which the events can on average be later than a limit,
// whatever their distribution (Scarf's bound):
//
//	E[max(t − limit, 0)] ≤ (√(σ² + (limit − μ)²) − (limit − μ)) / 2
func (e events) beyond(limit float64) float64 {
	mean, variance := e.spread()
	room := limit - mean
	return (math.Sqrt(variance+room*room) - room) / 2
}

// chain is a behavior as a Markov chain. Its slices are by step.
type chain struct {
	place  map[*program.Step]int
	visits []visit
	// entries are those of one pass into each step.
	entries []events
}

// follow moves all passes on together, a step at a time, until none is left. It returns their length.
func (c *chain) follow() (length events) {
	now, next := make([]events, len(c.visits)), make([]events, len(c.visits))
	now[0] = after(0)
	decided := true
	for left, budget := 1.0, stepBudget; left > negligible; now, next = next, now {
		left, budget = 0, budget-len(now)
		clear(next)
		for i, here := range now {
			if here.count == 0 {
				continue
			}
			if math.IsNaN(here.count) || budget < 0 {
				c.giveUp(i)
				decided = false
				continue
			}
			c.entries[i], left = c.entries[i].plus(here), left+here.count
			leaving := here.then(c.visits[i].length)
			for _, e := range c.visits[i].exits {
				if e.to == nil {
					length = length.plus(leaving.share(e.share))
				} else {
					next[c.place[e.to]] = next[c.place[e.to]].plus(leaving.share(e.share))
				}
			}
		}
	}
	if !decided || math.IsNaN(length.count) {
		return after(c.longest(0, map[int]float64{}))
	}
	length.count = 1
	return length
}

// onward lists the steps that a step can lead to.
func (c *chain) onward(i int) (steps []int) {
	for _, e := range c.visits[i].exits {
		if e.to != nil && e.share != 0 {
			steps = append(steps, c.place[e.to])
		}
	}
	return steps
}

// giveUp marks a step, and all that can follow it, as entered an unknown number of times.
func (c *chain) giveUp(i int) {
	if !math.IsNaN(c.entries[i].count) {
		c.entries[i] = after(unknown).share(unknown)
		for _, to := range c.onward(i) {
			c.giveUp(to)
		}
	}
}

// longest is the seconds of the slowest way on from a step, which a loop makes unknown.
func (c *chain) longest(i int, found map[int]float64) float64 {
	if seconds, seen := found[i]; seen {
		return seconds
	}
	found[i] = unknown
	rest := 0.0
	for _, to := range c.onward(i) {
		rest = max(rest, c.longest(to, found))
	}
	mean, variance := c.visits[i].length.spread()
	found[i] = mean + 3*math.Sqrt(variance) + rest
	return found[i]
}
