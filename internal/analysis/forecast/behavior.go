package forecast

import (
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

const (
	// thinkDraws is how often a random think time is sampled to find its variance. The speed of takers rests on its mean,
	// which needs takerThinkDraws. maxDrawnThinks bounds the think times that are sampled.
	thinkDraws, takerThinkDraws, maxDrawnThinks = 500, 5000, 1000
	// maxStepVisits bounds the work of following one behavior's loops.
	maxStepVisits = 400_000
	// negligible is a probability that counts as 0.
	negligible = 1e-12
)

// execution is what running a behavior once is expected to do, if every action succeeds instantly. Its times are of
// type events (a count with the moments of its times), and any number may be unknown (NaN).
type execution struct {
	// attempts holds each action's attempts, timed from the start of the behavior.
	attempts map[string]events
	// successRate is the probability of not ending in a fail.
	successRate float64
	// length is a single event, the end. It adds up think times, and counts each wait as its whole timeout.
	length events
	// lengthIsBound is set if length is only an upper bound, because of a wait or a branch that depends on state.
	lengthIsBound bool
	// thinksAtRandom is set if length rests on samples of a think time.
	thinksAtRandom bool
	// stopped is the probability of coming to a take, for an analyzer that stops there.
	stopped float64
}

func emptyExecution() execution {
	return execution{attempts: map[string]events{}, successRate: 1, length: eventAt(0)}
}

func (e *execution) isKnown() bool {
	sum := e.stopped
	for _, attempts := range e.attempts {
		sum += attempts.count
	}
	return !math.IsNaN(sum)
}

// add adds the attempts of another execution, which begins at each event of starts.
func (e *execution) add(other execution, starts events) {
	e.lengthIsBound = e.lengthIsBound || other.lengthIsBound
	e.thinksAtRandom = e.thinksAtRandom || other.thinksAtRandom
	e.stopped += product(starts.count, other.stopped)
	for name, attempts := range other.attempts {
		e.attempts[name] = e.attempts[name].plus(starts.followedBy(attempts))
	}
}

// analyzer derives executions from the configuration alone. Anything that depends on the run is unknown.
type analyzer struct {
	env   expr.Env
	cache map[*program.Behavior]execution
	// draws is how often each think time is sampled.
	draws, thinksLeft int
	// stopsAtTake ends an execution before its first take from a queue. guesses puts a half for each unknown chance.
	stopsAtTake, guesses bool
}

func newAnalyzer(sim *program.Simulation) *analyzer {
	an := &analyzer{
		env: expr.Env{Params: sim.Params}, cache: map[*program.Behavior]execution{},
		draws: thinkDraws, thinksLeft: maxDrawnThinks,
	}
	if slices.ContainsFunc(sim.Populations, takesValues) {
		an.draws = takerThinkDraws
	}
	return an
}

// evalConstant evaluates an expression if it has the same value for every client.
func evalConstant[T any](an *analyzer, x *expr.Expr, as func(value.Value) (T, error)) (result T, ok bool) {
	if x == nil || x.Uses()&^expr.Param != 0 {
		return result, false
	}
	v, err := x.Eval(&an.env)
	if err == nil {
		result, err = as(v)
	}
	return result, err == nil
}

// probability returns the share of clients that pass a when and a percent. Either may be nil.
func (an *analyzer) probability(when, percent *expr.Expr) float64 {
	byWhen, share := 1.0, 1.0
	if holds, ok := evalConstant(an, when, value.Value.AsBool); ok && !holds {
		return 0
	} else if !ok && when != nil {
		byWhen = an.unknownChance()
	}
	if p, ok := evalConstant(an, percent, value.Value.AsFloat); ok && p >= 0 && p <= 100 {
		share = p / 100
	} else if percent != nil {
		share = an.unknownChance()
	}
	return product(byWhen, share)
}

func (an *analyzer) unknownChance() float64 {
	if an.guesses {
		return 0.5
	}
	return unknown
}

// seconds returns a duration if it is the same for every client, and otherwise unknown.
func (an *analyzer) seconds(x *expr.Expr) float64 {
	if d, ok := evalConstant(an, x, value.Value.AsDuration); ok {
		return d.Seconds()
	}
	return unknown
}

// think returns a think time as one event. For a random time, it takes the mean and the variance from samples.
func (an *analyzer) think(x *expr.Expr) (sampled events) {
	switch {
	case x == nil:
		return eventAt(0)
	case x.Uses()&^expr.Param != expr.Random:
		return eventAt(an.seconds(x))
	}
	an.thinksLeft--
	for range an.draws {
		an.env.Draw++
		d, err := x.Duration(&an.env)
		if err != nil || an.thinksLeft < 0 {
			return eventAt(unknown)
		}
		sampled = sampled.plus(eventAt(d.Seconds()))
	}
	sampled = sampled.scale(1 / float64(an.draws))
	sampled.count = 1
	return sampled
}

func (an *analyzer) attempts(a *program.Action) float64 {
	elements, ok := evalConstant(an, a.ForEach, func(v value.Value) (n float64, _ error) {
		for range v.Elements() {
			n++
		}
		return n, nil
	})
	if a.ForEach == nil {
		elements = 1
	} else if !ok {
		elements = 4 * an.unknownChance()
	}
	return product(an.probability(a.When, a.Percent), elements)
}

// exit is a transition out of a step, with its probability. to is nil if it ends the behavior.
type exit struct {
	to    *program.Step
	share float64
}

type stepVisit struct {
	execution
	exits []exit
}

func (an *analyzer) step(s *program.Step) stepVisit {
	v := stepVisit{execution: emptyExecution()}
	passing := an.addDo(&v.execution, s.Do)
	v.exits = []exit{{s.OnFailure, 1 - passing - v.stopped}}
	v.successRate -= v.stopped
	if s.OnFailure == nil {
		v.successRate = passing
	}
	v.thinksAtRandom = v.thinksAtRandom || s.Think != nil && s.Think.Uses()&expr.Random != 0
	v.length = v.length.followedBy(an.think(s.Think))
	if s.Wait != nil {
		v.lengthIsBound = true
		v.length = v.length.followedBy(eventAt(an.seconds(s.Wait.Timeout)))
		if s.Wait.OnTimeout != nil {
			passing = product(passing, an.unknownChance())
			v.exits = append(v.exits, exit{s.Wait.OnTimeout, passing})
		}
	}
	if s.Fail != nil {
		v.successRate -= passing
		v.exits = append(v.exits, exit{nil, passing})
		return v
	}
	remaining := 1.0
	for _, b := range s.Branches {
		if share := an.probability(b.When, b.Percent); share != 0 && remaining != 0 {
			share = min(share, remaining)
			v.exits = append(v.exits, exit{b.To, product(passing, share)})
			remaining -= share
		}
		// An unconditional branch leaves nobody, even if the share that reached it is unknown.
		if remaining < negligible || b.When == nil && b.Percent == nil {
			remaining = 0
		}
	}
	v.exits = append(v.exits, exit{s.Next, product(passing, remaining)})
	return v
}

// addDo adds a step's do list to e, and returns the share of clients that get through it without failing.
func (an *analyzer) addDo(e *execution, entries []program.DoEntry) (passing float64) {
	passing = 1
	for _, entry := range entries {
		goingOn := 1.0
		for _, a := range entry.Actions {
			switch {
			case an.stopsAtTake && len(a.TakeValues) > 0:
				goingOn = product(goingOn, 1-an.probability(a.When, a.Percent))
			case a.Provider != nil || len(a.TakeValues)+len(a.Put) > 0:
				e.attempts[a.Name] = e.attempts[a.Name].plus(e.length.scale(product(passing, an.attempts(a))))
			}
		}
		e.stopped, passing = e.stopped+product(passing, 1-goingOn), product(passing, goingOn)
		if entry.Behavior != nil {
			called := an.behavior(entry.Behavior)
			e.add(called, e.length.scale(passing))
			passing = product(passing, called.successRate)
			e.length = e.length.followedBy(called.length)
		}
	}
	return passing
}

// behavior returns the execution of a behavior. A nil behavior does nothing.
func (an *analyzer) behavior(b *program.Behavior) execution {
	if e, cached := an.cache[b]; cached {
		return e
	}
	e := emptyExecution()
	if b == nil {
		return e
	}
	c := chain{index: map[*program.Step]int{}, entries: make([]events, len(b.Steps))}
	for i, s := range b.Steps {
		c.index[s] = i
		c.visits = append(c.visits, an.step(s))
	}
	e.length = c.solve()
	for i, v := range c.visits {
		e.add(v.execution, c.entries[i])
		e.successRate -= product(c.entries[i].count, 1-v.successRate)
		e.lengthIsBound = e.lengthIsBound || math.IsNaN(c.entries[i].count)
	}
	an.cache[b] = e
	return e
}

// session returns the weighted mean of the executions of a population's behaviors.
func (an *analyzer) session(p *program.Population) execution {
	session, total := execution{attempts: map[string]events{}}, 0.0
	for _, m := range p.Mix {
		total += m.Weight
	}
	for _, m := range p.Mix {
		single := an.behavior(m.Behavior)
		session.add(single, eventAt(0).scale(m.Weight/total))
		session.length = session.length.plus(single.length.scale(m.Weight / total))
	}
	return session
}

// background returns what a client's background blocks send in one second.
func (an *analyzer) background(c *program.Client) execution {
	perSecond := emptyExecution()
	for _, b := range c.Backgrounds {
		perSecond.add(an.behavior(b.Do), eventAt(0).scale(1/max(an.seconds(b.Every), time.Millisecond.Seconds())))
	}
	return perSecond
}

// chain is a behavior as a Markov chain. Its slices are indexed by step.
type chain struct {
	index  map[*program.Step]int
	visits []stepVisit
	// entries holds how often, and when, one execution enters each step.
	entries []events
}

// solve fills entries by moving probability through the chain until none is left. It returns the behavior's length.
func (c *chain) solve() (length events) {
	now, next := make([]events, len(c.visits)), make([]events, len(c.visits))
	now[0] = eventAt(0)
	converged := true
	for remaining, visitsLeft := 1.0, maxStepVisits; remaining > negligible; now, next = next, now {
		remaining, visitsLeft = 0, visitsLeft-len(now)
		clear(next)
		for i, entering := range now {
			if entering.count == 0 {
				continue
			}
			if math.IsNaN(entering.count) || visitsLeft < 0 {
				c.markUnknown(i)
				converged = false
				continue
			}
			c.entries[i] = c.entries[i].plus(entering)
			remaining += entering.count
			leaving := entering.followedBy(c.visits[i].length)
			for _, e := range c.visits[i].exits {
				if e.to == nil {
					length = length.plus(leaving.scale(e.share))
				} else {
					next[c.index[e.to]] = next[c.index[e.to]].plus(leaving.scale(e.share))
				}
			}
		}
	}
	if !converged || math.IsNaN(length.count) {
		return eventAt(c.longestPath(0, map[int]float64{}))
	}
	length.count = 1
	return length
}

func (c *chain) successors(i int) (steps []int) {
	for _, e := range c.visits[i].exits {
		if e.to != nil && e.share != 0 {
			steps = append(steps, c.index[e.to])
		}
	}
	return steps
}

// markUnknown marks a step, and all that can follow it, as entered an unknown number of times.
func (c *chain) markUnknown(i int) {
	if !math.IsNaN(c.entries[i].count) {
		c.entries[i] = eventAt(unknown).scale(unknown)
		for _, to := range c.successors(i) {
			c.markUnknown(to)
		}
	}
}

// longestPath returns the seconds of the slowest path from a step to the end. It is unknown if there is a loop.
func (c *chain) longestPath(i int, found map[int]float64) float64 {
	if seconds, seen := found[i]; seen {
		return seconds
	}
	found[i] = unknown
	rest := 0.0
	for _, to := range c.successors(i) {
		rest = max(rest, c.longestPath(to, found))
	}
	mean, variance := c.visits[i].length.meanAndVariance()
	found[i] = mean + 3*math.Sqrt(variance) + rest
	return found[i]
}
