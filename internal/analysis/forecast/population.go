package forecast

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/metrics"
)

const (
	// tolerance is the largest relative error that think times may cause in a figure that is called exact.
	tolerance = 0.01
	// maxRelativeError is the largest standard error of an estimate, as a share of it. Twice that is 25%.
	maxRelativeError = 0.125
	// A Poisson count of enoughAttempts has that error. For an action sent in nearly every session, minSamples are enough.
	enoughAttempts, minSamples = 1 / (maxRelativeError * maxRelativeError), 10
	// An action that each client sent fewer than minPerClient times may be one that it sends only at first.
	minPerClient = 5
)

// population combines a load with what its clients do.
type population struct {
	*load
	grace time.Duration
	// These are what one execution of each sends; for background, what a client sends in one second.
	onStart, session, background, onStop execution
	// observed is what the population did in an earlier run or a rehearsal: the evidence. It may be nil.
	observed *observation
	// measured is its figures in the evidence, whether or not they hold at the planned load.
	measured metrics.PopulationFigures
	// queues is nil if it uses none. taker is set if the queue model follows its takes.
	queues *queueUse
	taker  *taker
}

// demand is how much of an action one population sends.
type demand struct {
	count figure
	// rate is attempts per second for each client or arrival/s. perJoin is attempts for each client that a rise adds.
	rate, perJoin figure
	// perTake is attempts for each of a taker's takes, beside those.
	perTake figure
}

func unknownDemand() demand {
	return demand{exact(unknown), exact(unknown), exact(unknown), exact(unknown)}
}

func (d demand) plus(e demand) demand {
	return demand{d.count.plus(e.count), d.rate.plus(e.rate), d.perJoin.plus(e.perJoin), d.perTake.plus(e.perTake)}
}

func (d demand) isEstimate() bool { return d.count.isEstimate() || d.rate.isEstimate() }

func (d demand) exactPart() demand {
	return demand{d.count.ifExact(), d.rate.ifExact(), d.perJoin.ifExact(), d.perTake.ifExact()}
}

// demand prefers what the configuration determines, and fills in the rest from evidence.
func (p *population) demand(action string) demand {
	if p.taker != nil && p.queues.isHeldUp(action) {
		return p.taker.demand(action)
	}
	d := p.demandFromConfig(action)
	if p.queues.takes() && p.taker == nil && (p.queues.isIrregular() || p.queues.isHeldUp(action)) {
		d = demand{count: exact(unknown), rate: exact(unknown), perJoin: exact(unknown)}
	}
	if p.observed == nil {
		return d
	}
	e := p.demandFromEvidence(action)
	return demand{d.count.or(e.count), d.rate.or(e.rate), d.perJoin.or(e.perJoin), exact(0)}
}

// demandFromConfig returns what the configuration determines, given the number of sessions.
func (p *population) demandFromConfig(action string) demand {
	attempts, backgroundRate := p.session.attempts[action], exact(p.background.attempts[action].count)
	start, stop := exact(p.onStart.attempts[action].count), exact(p.onStop.attempts[action].count)
	perSession, completed := exact(attempts.count), exact(attempts.count)
	// Sessions that begin near the end may not reach the action before the grace period ends.
	if !(p.lastShare(attempts.maxMeanExcess(p.grace.Seconds())) <= tolerance) && attempts.count != 0 {
		completed = exact(unknown)
	}
	if mean, _ := attempts.meanAndVariance(); !(mean <= p.end.Seconds()) {
		perSession = exact(unknown)
	}
	// How long a client stays, and so how often its background blocks run, depends on the target.
	inBackground := backgroundRate.times(exact(unknown))
	if p.Model == program.Open {
		once := start.plus(stop).plus(inBackground)
		return demand{count: completed.plus(once).times(p.area()), rate: perSession.plus(once)}
	}
	sessions := p.sessionsPerUnit.times(p.area())
	if p.reachesTotal {
		sessions = exact(float64(p.TotalSessions))
	}
	clients, turnover := p.joins(), exact(0)
	if p.SessionsPerClient > 0 {
		clients, turnover = exact(unknown), exact(1/float64(p.SessionsPerClient))
	}
	d := demand{
		count:   completed.times(sessions).plus(start.plus(stop).times(clients)).plus(inBackground),
		rate:    perSession.plus(start.plus(stop).times(turnover)).times(p.sessionsPerUnit).plus(backgroundRate),
		perJoin: start,
	}
	// If evidence is needed anyway, this action's own observed count is better than one derived from sessions.
	return d.exactPart()
}

// demandFromEvidence scales the observed attempts. For an open population it scales by arrivals.
// For a closed one it scales one part by the clients that join, and the rest by client-time.
func (p *population) demandFromEvidence(action string) demand {
	sent := p.observed.sent(action)
	inBackground := p.background.attempts[action].count != 0
	if p.Model == program.Open {
		perSession := estimate(sent / p.observed.sessions)
		if inBackground && !p.keepsSessionLength() {
			return unknownDemand()
		}
		return demand{count: perSession.times(p.area()), rate: perSession}
	}
	once := p.onStart.attempts[action].count + p.onStop.attempts[action].count
	if p.session.attempts[action].count == 0 && p.background.attempts[action].count == 0 {
		once = sent / p.observed.clients(p.SessionsPerClient)
	} else if math.IsNaN(once) {
		once = 0
	}
	perJoin := min(once*p.observed.extraClientsPerJoin(p.SessionsPerClient), sent/p.observed.joins)
	rate := estimate((sent - perJoin*p.observed.joins) / p.observed.clientSeconds())
	d := demand{rate: rate, perJoin: estimate(0)}
	if p.onStart.attempts[action].count != 0 {
		d.perJoin = estimate(once)
	}
	d.count = rate.times(p.clientSeconds()).plus(estimate(perJoin).times(p.roughJoins()))
	if p.sessionsPerUnit.known() {
		return d
	}
	// The speed of the sessions is not known. Under total_sessions, that affects only the background counts.
	bySession := p.session.attempts[action].count != 0 || p.SessionsPerClient > 0 && once != 0
	if bySession {
		d.rate = exact(unknown)
	}
	if p.reachesTotal && inBackground || !p.reachesTotal && bySession {
		d.count = exact(unknown)
	}
	return d
}

// roughJoins returns how many clients the rising curve adds or, if that is unknown, the peak number of clients.
func (p *population) roughJoins() figure {
	return p.joins().or(estimate(p.curve.Peak(p.end)).times(p.certainty).times(p.endCertainty))
}

// clientSeconds returns the area under the curve, plus the time that leaving clients take to finish their sessions.
func (p *population) clientSeconds() figure {
	if p.reachesTotal {
		return estimate(float64(p.TotalSessions) / p.observed.sessions * p.observed.clientSeconds())
	}
	return p.area().plus(p.roughJoins().times(estimate(min(p.observed.extraStay, p.grace.Seconds()))))
}

func (p *population) totalClients() figure {
	switch {
	case p.Model == program.Open:
		return p.area()
	case p.SessionsPerClient == 0:
		return p.joins()
	case p.observed == nil:
		return exact(unknown)
	}
	replaced := p.observed.sessionRate().times(p.clientSeconds()).times(exact(1 / float64(p.SessionsPerClient)))
	return replaced.plus(p.roughJoins().times(estimate(p.observed.extraClientsPerJoin(p.SessionsPerClient))))
}

// clientsAt returns the clients at a time. For an open population, it counts the arrivals within one session length.
func (p *population) clientsAt(t time.Duration) float64 {
	if p.Model == program.Closed {
		if n := math.Round(p.at(t)); p.TotalSessions == 0 || n < float64(p.TotalSessions) {
			return n
		}
		return float64(p.TotalSessions)
	}
	if !p.keepsSessionLength() || math.IsNaN(p.observed.length) {
		return unknown
	}
	stay := time.Duration(p.observed.length * float64(time.Second))
	return p.areaBy(min(max(t, 0), p.end)) - p.areaBy(min(max(t-stay, 0), p.end))
}

// keepsSessionLength reports whether sessions will be as long as the observed ones.
func (p *population) keepsSessionLength() bool {
	return p.observed != nil && p.observed.speedValid && (p.taker == nil || !p.taker.mayPileUp())
}

// outsideSession returns an action's attempts in on_start, in on_stop and in a second of the background blocks.
func (p *population) outsideSession(action string) float64 {
	return p.onStart.attempts[action].count + p.onStop.attempts[action].count + p.background.attempts[action].count
}

// minClients returns a rough lower bound on an open population's peak clients, from think times alone.
func (p *population) minClients() float64 {
	end := min(p.end, maxTime).Seconds()
	mean, _ := p.session.length.meanAndVariance()
	if p.session.lengthIsBound {
		return 0
	}
	// Use the mean rate, as a peak may be shorter than a session.
	return p.areaBy(min(p.end, maxTime)) / end * min(mean, end)
}

// hasEnoughSamples reports whether an action was observed often enough to scale.
func (p *population) hasEnoughSamples(action string) bool {
	o := p.observed
	sent := o.sent(action)
	perSession := sent / o.sessions
	switch {
	case p.mayBeOnlyAtFirst(action):
		return false
	case perSession <= 1:
		return sent >= max(enoughAttempts*(1-perSession), minSamples) // a binomial count
	case p.Model == program.Open && !o.lengthKnown:
		return false
	}
	return sent >= enoughAttempts || p.session.attempts[action].count == perSession
}

// mayBeOnlyAtFirst reports whether closed clients may send an action only early in their lives, as with logging in when
// there is no token yet. Scaling that by client-time would be wrong.
func (p *population) mayBeOnlyAtFirst(action string) bool {
	o, attempts := p.observed, p.session.attempts[action].count
	repeats := !math.IsNaN(attempts) && o.figures.Sessions.Completed > 0
	frequent := o.sent(action) >= minPerClient*o.clients(p.SessionsPerClient)
	if p.Model == program.Open || attempts == 0 || repeats || frequent {
		return false
	}
	if p.SessionsPerClient > 0 && o.sessions >= o.joins*float64(p.SessionsPerClient) {
		return false // clients were observed from start to end
	}
	lifetimeRatio := p.clientSeconds().value / p.roughJoins().value / (o.clientSeconds() / o.joins)
	return !(lifetimeRatio <= nearGrowth && lifetimeRatio >= 1/nearGrowth)
}

// isContradicted reports whether failures made an action's last count differ widely from what the configuration gives.
func (p *population) isContradicted(action string) bool {
	o := p.observed
	if o == nil || o.figures.Failed == 0 || p.outsideSession(action) != 0 {
		return false
	}
	expected := p.session.attempts[action].count * o.sessions
	return math.Abs(o.sent(action)-expected) > max((nearGrowth-1)*expected, 3*math.Sqrt(expected))
}

// isMinor reports whether an action is so rare that even a poor estimate of it is good enough for the total.
func (p *population) isMinor(action string) bool {
	if p.observed == nil {
		return false
	}
	limit := maxRelativeError * float64(p.observed.figures.Count)
	return p.observed.sent(action) <= limit && !(p.session.attempts[action].count*p.observed.sessions > limit)
}
