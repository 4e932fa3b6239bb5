package forecast

import (
	"math"
	"slices"
	"strconv"

	"github.com/simload/simload/internal/lang/program"
)

const (
	// minBusySeconds keeps the rate of a client that is never busy finite.
	minBusySeconds = 1e-6
	// A queue that holds fewer bursts than smallQueue overflows by chance, even if its takers keep up on average.
	smallQueue = 200
	// Catching up on briefBacklog seconds of puts, as after the takers' start, is too short to count as a peak.
	briefBacklog = 2
	// maxAmbiguousShare is the share of a taker's takes that may be waiting while the model guesses who is served.
	maxAmbiguousShare = 0.02
)

// headStart is how many takes a closed client without pace makes beyond its time divided by its busy time, since it
// takes first and is busy afterwards. It is indexed by speed.
var headStart = [...]float64{likely: 0.5, fast: 1, slow: 0}

// play is one scenario of the queue model.
type play struct {
	scenario
	times []float64
	// forCounts is set if the delays within sessions apply.
	forCounts bool
	// taken has the sum of the takes over time, of the takers that have been played.
	taken map[*taker]series
}

func newPlay(times []float64, s scenario, forCounts bool) *play {
	return &play{scenario: s, times: times, forCounts: forCounts, taken: map[*taker]series{}}
}

// clusterPlay is the state of a cluster in one play.
type clusterPlay struct {
	*play
	queues []*queueState
	takers []*takerState
}

type queueState struct {
	*queueInput
	// puts is by step.
	puts    []float64
	held    float64
	outcome queueOutcome
}

type takerState struct {
	*takerInput
	speed speed
	// These are of the current step. clients is 0 if the taker is open. room is the takes that it has time or arrivals
	// for, wanted adds those that it has saved up, and got is what it gets.
	clients, room, wanted, got float64
	// saved is the takes of waiting sessions, or of closed clients that are ready. waitingShare is of closed clients.
	saved, waitingShare float64

	// sums and rates are of its takes, by step.
	sums, rates []float64
	outcome     takerOutcome
}

// run plays a cluster. Those that put into its queues must have been played.
func (p *play) run(model *clusterModel) *clusterPlay {
	c := &clusterPlay{play: p}
	for _, q := range model.queues {
		c.queues = append(c.queues, &queueState{
			queueInput: q, puts: p.putsByStep(q), held: q.depth, outcome: queueOutcome{left: q.depth},
		})
	}
	for _, t := range model.takers {
		c.takers = append(c.takers, &takerState{
			takerInput: t, speed: p.speedOf(t.population), sums: []float64{0}, rates: []float64{0},
		})
	}
	for i := 1; i < len(p.times); i++ {
		c.step(i)
	}
	for _, t := range c.takers {
		p.taken[t.taker] = series{p.times, t.sums}
	}
	return c
}

func (p *play) putsByStep(q *queueInput) []float64 {
	puts := make([]float64, len(p.times))
	for _, s := range q.supplies {
		free, delay := s.freeValues(p.times, p.forCounts), 0.0
		if p.forCounts {
			delay = s.delay[p.speedOf(s.from)]
		}
		before := 0.0
		for i, t := range p.times {
			sum := free.at(t - delay)
			if s.perTake.value > 0 {
				sum += s.perTake.value * p.taken[s.from.taker].at(t-delay)
			}
			puts[i], before = puts[i]+sum-before, sum
		}
	}
	return puts
}

func (c *clusterPlay) step(i int) {
	from, to := c.times[i-1], c.times[i]
	for _, t := range c.takers {
		t.ask(from, to, c.forCounts)
	}
	for j, q := range c.queues {
		puts, room := q.puts[i], c.sum(j, func(t *takerState) float64 { return t.room })
		if !c.forCounts && room > puts && q.held <= puts/(to-from)*briefBacklog {
			q.held = 0
		}
		q.outcome.put, q.held = q.outcome.put+puts, q.held+puts
		if c.others == slow && c.forCounts {
			q.drop(puts*c.chanceOfFull(q, puts, room), to)
		}
		c.ration(j, to-from)
	}
	for _, t := range c.takers {
		t.settle(to - from)
		for j, q := range c.queues {
			q.held = max(q.held-t.got*t.values[j], 0)
		}
	}
	for _, q := range c.queues {
		if excess := q.held - float64(q.Capacity); excess > 0 {
			q.drop(excess, to-(to-from)*excess/(q.held-q.outcome.left))
		}
		q.outcome.left = q.held
	}
}

// sum converts a number of takes of each taker to values of one queue, and adds them up.
func (c *clusterPlay) sum(queue int, takes func(*takerState) float64) (values float64) {
	for _, t := range c.takers {
		values += takes(t) * t.values[queue]
	}
	return values
}

func (q *queueState) drop(values, at float64) {
	if q.outcome.dropped < 1 {
		q.outcome.fullAfter = at
	}
	q.held, q.outcome.dropped = q.held-values, q.outcome.dropped+values
}

// chanceOfFull returns the share of its puts that a small queue with closed takers drops. It uses the formula for one
// taker, random times and room for k, at the load ρ:
//
//	P(full) = ρᵏ (1 − ρ) / (1 − ρᵏ⁺¹)
func (c *clusterPlay) chanceOfFull(q *queueState, puts, room float64) float64 {
	if c.has(program.Open) || room == 0 || puts <= 0 {
		return 0
	}
	var clients, burst float64
	for _, t := range c.takers {
		clients += t.clients
	}
	for _, s := range q.supplies {
		burst = max(burst, s.burst)
	}
	// The takers that wait are room too.
	load := puts / room
	k := (float64(q.Capacity) + math.Sqrt(clients) + clients*max(1-load, 0)) / burst
	switch {
	case k >= smallQueue || load > 1 && math.Pow(load, -k) < tolerance: // once it has filled, it is never empty
		return 0
	case math.Abs(load-1) < 1e-6:
		return 1 / (k + 1)
	}
	return (1 - load) / (math.Pow(load, -k) - load)
}

// ask sets how many takes the taker wants between two times.
func (t *takerState) ask(from, to float64, withDelay bool) {
	delay := 0.0
	if mean, _ := t.configTakes().meanAndVariance(); withDelay && t.Model == program.Open && mean > 0 {
		delay = min(mean, t.grace.Seconds())
	}
	areaBy := func(seconds float64) float64 { return t.areaBy(min(t.in.clock(max(seconds-delay, 0)), t.end)) }
	area := max(areaBy(to)-areaBy(from), 0)
	if t.Model == program.Open {
		if t.in.clock(from) >= t.end {
			t.saved = 0 // a drain ends the waits
		}
		t.room = area * t.perSession
	} else {
		t.resize(area / (to - from))
		t.room = area / t.cycle(0)
	}
	t.wanted = t.room + t.saved
	if t.Model == program.Closed && t.TotalSessions > 0 && t.in.Running == nil {
		t.wanted = max(min(t.wanted, t.totalTakes()-t.outcome.takes), 0)
		t.room = min(t.room, t.wanted)
	}
	t.got = t.wanted
}

func (t *takerInput) totalTakes() float64 { return float64(t.TotalSessions) * t.perSession }

// resize sets the number of closed clients. Those that leave while they wait have waited in vain.
func (t *takerState) resize(clients float64) {
	t.outcome.abandoned += max(t.clients-clients, 0) * t.waitingShare
	t.saved = min(t.saved+max(clients-t.clients, 0)*t.headStart(), clients*t.headStart())
	t.clients = clients
}

func (t *takerState) headStart() float64 {
	if t.Pace > 0 || t.in.Running != nil {
		return 0
	}
	return headStart[t.speed]
}

// cycle returns the seconds from one take of a closed client to its next, if it waits for some seconds.
func (t *takerState) cycle(wait float64) float64 {
	return max(t.busy[t.speed]+wait, t.pace[t.speed], minBusySeconds)
}

// ration lowers what the takers get to what a queue holds. Open takers are served in proportion to what they want.
// Closed ones are served in turn, so that each client waits equally long.
func (c *clusterPlay) ration(queue int, seconds float64) {
	held := max(c.queues[queue].held, 0)
	claim := func(t *takerState) float64 { return t.wanted }
	if c.sum(queue, claim) <= held {
		return
	}
	if len(c.takers) > 1 && !c.has(program.Open) && held > 0 {
		wait := 0.0
		claim = func(t *takerState) float64 { return min(t.clients*seconds/t.cycle(wait), t.wanted) }
		longest := c.sum(queue, func(t *takerState) float64 { return t.clients }) * seconds / held
		for step := longest; step > wait*1e-4+minBusySeconds; step /= 2 { // a binary search for the wait
			wait += step
			if c.sum(queue, claim) < held {
				wait -= step
			}
		}
	}
	scale := held / max(c.sum(queue, claim), negligible)
	for _, t := range c.takers {
		if t.values[queue] > 0 {
			t.got = min(t.got, claim(t)*scale)
		}
	}
}

func (c *clusterPlay) has(model program.Model) bool {
	return slices.ContainsFunc(c.takers, func(t *takerState) bool { return t.Model == model })
}

// settle records what the taker got in a step.
func (t *takerState) settle(seconds float64) {
	t.saved = t.wanted - t.got
	rate, waiting := t.got/seconds, t.saved
	if t.Model == program.Closed {
		rate, t.waitingShare = min(t.got, t.room)/seconds, 0
		if t.room > 0 && t.wanted > t.got {
			t.waitingShare = max(1-t.got/t.room, 0)
		}
		waiting = t.clients * t.waitingShare
	}
	t.outcome.takes, t.outcome.room = t.outcome.takes+t.got, t.outcome.room+t.room
	t.outcome.maxWaiting = max(t.outcome.maxWaiting, waiting)
	t.sums, t.rates = append(t.sums, t.outcome.takes), append(t.rates, withoutNoise(rate))
}

// withoutNoise rounds off the error that steps of time leave in a rate.
func withoutNoise(v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 5, 64), 64) // it was just formatted
	return rounded
}

// finalOutcome leaves the number of takes unknown if the taker goes on beyond the model's last time.
func (t *takerState) finalOutcome() takerOutcome {
	o := t.outcome
	o.busyShare = o.takes / o.room
	if t.Model == program.Open {
		o.abandoned = o.room - o.takes
	} else if t.TotalSessions > 0 {
		o.abandoned = max(min(o.abandoned, t.totalTakes()-o.takes), 0)
	}
	if t.end > maxTime && (t.TotalSessions == 0 || o.takes < t.totalTakes()*(1-1e-9)) {
		o.takes = unknown
	}
	return o
}

// isAmbiguous reports whether takers waited in a way that the model does not follow: open ones beside closed ones or
// at several takes of a session, or rivals for several queues.
func (c *clusterPlay) isAmbiguous() bool {
	for _, t := range c.takers {
		o := t.outcome
		if o.maxWaiting <= maxAmbiguousShare*o.takes && o.takes >= (1-maxAmbiguousShare)*o.room {
			continue
		}
		if len(c.takers) > 1 && len(c.queues) > 1 || c.has(program.Open) && c.has(program.Closed) ||
			t.Model == program.Open && t.takesRepeatedly() {
			return true
		}
	}
	return false
}
