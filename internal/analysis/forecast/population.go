package forecast

import (
	"math"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

// tolerance is the most, as a share, that think times may take from a figure that is called exact.
const tolerance = 0.01

// population is a load with what its clients do.
type population struct {
	*load
	grace time.Duration
	// polls are those of one second.
	onStart, session, polls, onStop pass
	// seen is nil without evidence.
	seen *sighting
}

// demand is one population's part in an action.
type demand struct {
	count figure
	// rate is a second's attempts for each unit of the load, and perJoin those for each client that a rise starts.
	rate, perJoin figure
}

func unknownDemand() demand { return demand{exactly(unknown), exactly(unknown), exactly(unknown)} }

func (d demand) plus(e demand) demand {
	return demand{d.count.plus(e.count), d.rate.plus(e.rate), d.perJoin.plus(e.perJoin)}
}

// estimated reports whether evidence gave any of its figures.
func (d demand) estimated() bool { return d.count.isEstimate() || d.rate.isEstimate() }

func (d demand) exactPart() demand {
	return demand{d.count.ifExact(), d.rate.ifExact(), d.perJoin.ifExact()}
}

func (p *population) demand(action string) demand {
	d := p.expected(action)
	if p.seen == nil {
		return d
	}
	e := p.estimated(action)
	return demand{d.count.or(e.count), d.rate.or(e.rate), d.perJoin.or(e.perJoin)}
}

// expected is what the configuration decides, given the number of sessions.
func (p *population) expected(action string) demand {
	sends, polls := p.session.sends[action], exactly(p.polls.sends[action].count)
	start, stop := exactly(p.onStart.sends[action].count), exactly(p.onStop.sends[action].count)
	each, whole := exactly(sends.count), exactly(sends.count)
	// Sessions that begin near the end may not get this far within grace.
	if !(p.lastShare(sends.beyond(p.grace.Seconds())) <= tolerance) && sends.count != 0 {
		whole = exactly(unknown)
	}
	if mean, _ := sends.spread(); !(mean <= p.end.Seconds()) {
		each = exactly(unknown)
	}
	// How long a client stays, and so how often it polls, is up to the target.
	polled := polls.times(exactly(unknown))
	if p.Model == program.Open {
		once := start.plus(stop).plus(polled)
		return demand{count: whole.plus(once).times(p.area()), rate: each.plus(once)}
	}
	sessions := p.sessions.times(p.area())
	if p.spent {
		sessions = exactly(float64(p.TotalSessions))
	}
	clients, turnover := p.joins(), exactly(0)
	if p.SessionsPerClient > 0 {
		clients, turnover = exactly(unknown), exactly(1/float64(p.SessionsPerClient))
	}
	d := demand{
		count:   whole.times(sessions).plus(start.plus(stop).times(clients)).plus(polled),
		rate:    each.plus(start.plus(stop).times(turnover)).times(p.sessions).plus(polls),
		perJoin: start,
	}
	// Once evidence is needed, what it saw of this very action says more than its number of sessions.
	if d.count.estimated {
		d.count = exactly(unknown)
	}
	if d.rate.estimated {
		d.rate = exactly(unknown)
	}
	return d
}

// estimated scales what was seen: by arrivals, or else in two parts, by the
// clients that join and by client-time.
func (p *population) estimated(action string) demand {
	sent := p.seen.sent(action)
	polled := p.polls.sends[action].count != 0
	if p.Model == program.Open {
		each := about(sent / p.seen.sessions)
		if polled && !p.seen.speedHolds {
			return unknownDemand()
		}
		return demand{count: each.times(p.area()), rate: each}
	}
	once := p.onStart.sends[action].count + p.onStop.sends[action].count
	if p.session.sends[action].count == 0 && p.polls.sends[action].count == 0 {
		once = sent / p.seen.clients(p.SessionsPerClient)
	} else if math.IsNaN(once) {
		once = 0
	}
	perJoin := min(once*p.seen.firstClients(p.SessionsPerClient), sent/p.seen.joins)
	rate := about((sent - perJoin*p.seen.joins) / p.seen.clientSeconds())
	d := demand{rate: rate, perJoin: about(0)}
	if p.onStart.sends[action].count != 0 {
		d.perJoin = about(once)
	}
	d.count = rate.times(p.clientSeconds()).plus(about(perJoin).times(p.roughJoins()))
	if p.sessions.known() {
		return d
	}
	// The speed of the sessions is not known. Under total_sessions, it decides only how long the clients poll.
	bySession := p.session.sends[action].count != 0 || p.SessionsPerClient > 0 && once != 0
	if bySession {
		d.rate = exactly(unknown)
	}
	if p.spent && polled || !p.spent && bySession {
		d.count = exactly(unknown)
	}
	return d
}

// roughJoins settles for the peak where the rises are not known.
func (p *population) roughJoins() figure {
	return p.joins().or(about(p.curve.Peak(p.end)).times(p.scale).times(p.ends))
}

// clientSeconds adds to the curve's the time that leaving clients take to finish their sessions.
func (p *population) clientSeconds() figure {
	if p.spent {
		return about(float64(p.TotalSessions) / p.seen.sessions * p.seen.clientSeconds())
	}
	return p.area().plus(p.roughJoins().times(about(min(p.seen.overstay, p.grace.Seconds()))))
}

// clients is all who ever start.
func (p *population) clients() figure {
	switch {
	case p.Model == program.Open:
		return p.area()
	case p.SessionsPerClient == 0:
		return p.joins()
	case p.seen == nil:
		return exactly(unknown)
	}
	replaced := p.seen.sessionRate().times(p.clientSeconds()).times(exactly(1 / float64(p.SessionsPerClient)))
	return replaced.plus(p.roughJoins().times(about(p.seen.firstClients(p.SessionsPerClient))))
}

// present is the clients at a time. Those of an open population are the arrivals of the last session's length.
func (p *population) present(t time.Duration) float64 {
	if p.Model == program.Closed {
		if n := math.Round(p.at(t)); p.TotalSessions == 0 || n < float64(p.TotalSessions) {
			return n
		}
		return float64(p.TotalSessions)
	}
	if p.seen == nil || !p.seen.speedHolds || math.IsNaN(p.seen.length) {
		return unknown
	}
	stay := time.Duration(p.seen.length * float64(time.Second))
	return p.areaBy(min(max(t, 0), p.end)) - p.areaBy(min(max(t-stay, 0), p.end))
}

// thinkers is about the fewest clients that an open population has at its peak: those who are thinking.
func (p *population) thinkers() float64 {
	end := min(p.end, farthest).Seconds()
	mean, _ := p.session.length.spread()
	if p.session.loose {
		return 0
	}
	// The mean rate serves, as a peak may be shorter than a session.
	return p.areaBy(min(p.end, farthest)) / end * min(mean, end)
}
