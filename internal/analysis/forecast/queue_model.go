package forecast

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

// The queue model moves expected numbers of values through the queues, in steps of time. How fast closed takers are
// depends on the target, so it plays several scenarios, from the fastest that they can be to the slowest. A figure is
// exact if all agree, an estimate if they come close, and otherwise unknown.

const (
	// modelSteps divides the time until each population's end, and maxModelCorners bounds the curves' corners.
	modelSteps, maxModelCorners = 400, 20_000
	// endlessHorizon is how far ahead the model looks in a run that has no end.
	endlessHorizon = 24 * time.Hour
	// cornerStep is the length of the steps beside a corner of a curve, whose mean rates are those at the corner.
	cornerStep = 1e-4
	// maxRivalKinds bounds the kinds of closed takers that compete for the same queue, since each adds two scenarios.
	maxRivalKinds = 6
)

type queueModel struct {
	forecasters []*forecaster
	// clusters are in the order of network.clusters.
	clusters []*clusterModel
	// times are in seconds from now. They begin with 0.
	times []float64
}

// clusterModel is the inputs and the results of one cluster.
type clusterModel struct {
	queues []*queueInput
	takers []*takerInput
	// why is the reason for which the cluster has no results, or "".
	why string
}

type queueInput struct {
	*program.Queue
	supplies []supply
	// depth is what it holds now.
	depth float64
	// outcomes are in the order of the scenarios.
	outcomes []queueOutcome
}

// queueOutcome is what becomes of a queue in one scenario.
type queueOutcome struct {
	put, dropped, left float64
	// fullAfter is the seconds until it first drops a value, if it does.
	fullAfter float64
}

type takerInput struct {
	*taker
	// values is how many of each of the cluster's queues one take needs.
	values []float64
	// perSession is the takes of a session.
	perSession float64
	// busy and pace are seconds for each take, of closed clients.
	busy, pace timeRange
}

// scenario gives each taker a speed.
type scenario struct {
	others speed
	// The takers whose rival number is this one are an exception, unless it is 0.
	rival     int
	exception speed
}

func (s scenario) speedOf(p *population) speed {
	if s.rival > 0 && p.taker != nil && s.rival == p.taker.rival {
		return s.exception
	}
	return s.others
}

// kind is the same for populations whose sessions are equally long.
func (p *population) kind() (text string) {
	for _, m := range p.Mix {
		text += fmt.Sprintf("%q %g ", m.Behavior.Name, m.Weight)
	}
	return text
}

func newQueueModel(n *network, forecasters []*forecaster) *queueModel {
	m := &queueModel{forecasters: forecasters}
	takers := map[*queueUse]*taker{}
	for _, f := range forecasters {
		for _, t := range f.takers() {
			takers[t.queues] = t
		}
	}
	for _, c := range n.clusters {
		model := new(clusterModel)
		for _, q := range c.queues {
			model.queues = append(model.queues, &queueInput{Queue: q})
		}
		for _, u := range c.takers {
			model.takers = append(model.takers, &takerInput{taker: takers[u]})
		}
		m.clusters = append(m.clusters, model)
	}
	return m
}

// solve gives each taker its outcomes, if they can be known.
func (m *queueModel) solve() {
	if len(m.clusters) == 0 {
		return
	}
	why := m.chooseTimes()
	scenarios := m.scenarios()
	counts, peaks := make([]*play, len(scenarios)), make([]*play, len(scenarios))
	for i, s := range scenarios {
		counts[i], peaks[i] = newPlay(m.times, s, true), newPlay(m.times, s, false)
	}
	for _, c := range m.clusters {
		c.why = why
		if c.why == "" {
			c.why = m.prepare(c)
		}
		if c.why == "" {
			c.solve(counts, peaks)
		}
	}
}

// chooseTimes fills times, or returns why it cannot.
func (m *queueModel) chooseTimes() (why string) {
	var populations []*population
	in := map[*population]*forecaster{}
	for _, f := range m.forecasters {
		if f.IsLeftAsItIs {
			return "simulation." + f.Simulation.Name + " shares its queues, and is not part of this plan"
		}
		if !f.Start.Equal(m.forecasters[0].Start) && (f.isScheduled() || m.forecasters[0].isScheduled()) {
			return "the simulations that use its queues start at different times"
		}
		for _, p := range f.populations {
			if p.queues != nil {
				populations, in[p] = append(populations, p), f
			}
		}
	}
	horizon, ends := horizonOf(populations), map[float64]bool{}
	m.times = []float64{0}
	for _, p := range populations {
		now := in[p].clock(0)
		end := p.end
		if end > maxTime {
			end = now + horizon
		}
		corners, _ := p.corners(now, end, maxModelCorners)
		if len(m.times)+len(corners) > maxModelCorners {
			return "its curves have too many corners to follow the queues"
		}
		for _, corner := range corners {
			at := (min(corner, end) - now).Round(time.Microsecond).Seconds()
			m.times = append(m.times, at-cornerStep, at, at+cornerStep)
		}
		ends[max(end-now, 0).Seconds()] = true
	}
	last := slices.Max(slices.Collect(maps.Keys(ends)))
	for i := range modelSteps + 1 {
		part := float64(i) / modelSteps
		// The steps are also short at first, and go on through the grace period.
		m.times = append(m.times, last*part, last*part*part*part, last+m.longestGrace()*part*part)
	}
	m.times = slices.DeleteFunc(m.times, func(t float64) bool { return t < 0 })
	slices.Sort(m.times)
	m.times = slices.CompactFunc(m.times, func(a, b float64) bool { return math.Abs(a-b) < cornerStep/100 })
	return ""
}

func (f *forecaster) isScheduled() bool { return f.Simulation.Schedule != nil }

func (m *queueModel) longestGrace() (seconds float64) {
	for _, f := range m.forecasters {
		seconds = max(seconds, f.Simulation.Grace.Seconds())
	}
	return seconds
}

// horizonOf returns how far ahead to follow the populations that have no end.
func horizonOf(populations []*population) time.Duration {
	horizon, least := endlessHorizon, time.Duration(0)
	for _, p := range populations {
		points := p.curve.Points()
		length := min(points[len(points)-1].At, maxTime/maxCycles/2)
		if repeats, _ := p.curve.Repeats(); repeats {
			horizon = min(horizon, length*maxCycles*maxCycles)
		}
		least = max(least, 2*length)
		if p.end <= maxTime {
			least = max(least, 2*p.end)
		}
	}
	return min(max(horizon, least), maxTime)
}

// scenarios numbers the rivals, and returns the likeliest scenario first. Among takers that compete, each kind is also
// tried as the only fast one and as the only slow one.
func (m *queueModel) scenarios() []scenario {
	most := 0
	for _, c := range m.clusters {
		if kinds := c.closedKinds(); len(kinds) > 1 && len(kinds) <= maxRivalKinds {
			most = max(most, len(kinds))
			for _, t := range c.takers {
				t.rival = slices.Index(kinds, t.kind()) + 1
			}
		}
	}
	all := []scenario{{others: likely}, {others: fast}, {others: slow}}
	for rival := 1; rival <= most; rival++ {
		all = append(all, scenario{slow, rival, fast}, scenario{fast, rival, slow})
	}
	return all
}

func (c *clusterModel) closedKinds() (kinds []string) {
	for _, t := range c.takers {
		if t.Model == program.Closed && !slices.Contains(kinds, t.kind()) {
			kinds = append(kinds, t.kind())
		}
	}
	return kinds
}

// prepare fills a cluster's inputs, or returns why they are not known. The clusters before it must have been solved.
func (m *queueModel) prepare(c *clusterModel) (why string) {
	isEstimated := false
	for _, q := range c.queues {
		for _, f := range m.forecasters {
			q.supplies = append(q.supplies, f.supplies(q.Queue)...)
			if f.Running != nil {
				q.depth = max(q.depth, float64(f.Running.Live.Queues[q.Name].Left))
			}
		}
		for _, s := range q.supplies {
			if !s.isKnown() || s.perTake.value > 0 && s.from.taker.outcomes == nil {
				return "what is put into queue." + q.Name + " is not known"
			}
			isEstimated = isEstimated || s.isEstimate()
		}
	}
	for _, t := range c.takers {
		needs := t.prepare(c.queues)
		if !needs.known() {
			return "how many values its takers ask for is not known"
		}
		isEstimated = isEstimated || needs.estimated
	}
	for _, t := range c.takers {
		t.isEstimated = isEstimated
	}
	if len(c.closedKinds()) > maxRivalKinds {
		return "too many kinds of takers compete for its queues"
	}
	return ""
}

// prepare fills the taker's inputs. The result is unknown, or an estimate, if any of them is.
func (t *takerInput) prepare(queues []*queueInput) (certainty figure) {
	certainty = t.certainty
	for _, q := range queues {
		values := t.valuesPerTake(q.Queue)
		t.values, certainty = append(t.values, values.value), certainty.plus(values)
	}
	perSession := t.takesPerSession()
	t.perSession = perSession.value
	if t.Model == program.Open || t.Pace > 0 || t.TotalSessions > 0 {
		certainty = certainty.plus(perSession)
	}
	if t.Model == program.Closed {
		t.busy = t.busyTime()
		t.pace = t.pacedTime(t.busy)
	}
	return certainty
}

// solve plays each scenario twice: with the delays within sessions for the counts, and without them for the peaks.
func (c *clusterModel) solve(counts, peaks []*play) {
	outcomes := make([][]takerOutcome, len(c.takers))
	for i := range counts {
		counted, peaked := counts[i].run(c), peaks[i].run(c)
		if counted.isAmbiguous() {
			c.why = "which of the takers that wait get a value is not known"
			return
		}
		for j, t := range counted.takers {
			t.outcome.peakRate = slices.Max(peaked.takers[j].rates)
			outcomes[j] = append(outcomes[j], t.finalOutcome())
			if i == 0 {
				t.taker.rates = series{peaks[i].times, peaked.takers[j].rates}
			}
		}
		for j, q := range c.queues {
			q.outcomes = append(q.outcomes, counted.queues[j].outcome)
		}
	}
	for j, t := range c.takers {
		t.outcomes = outcomes[j]
	}
}
