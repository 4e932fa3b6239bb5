package forecast

import (
	"math"

	"github.com/simload/simload/internal/lang/program"
)

// This file decides whether enough was seen to estimate from.

const (
	// mostError is the largest standard error of an estimate, as a share of it. Two of them make 25%.
	mostError = 0.125
	// enoughAttempts come at random with that error. Fewer do if they came in nearly every session, down to fewestSeen.
	enoughAttempts, fewestSeen = 1 / (mostError * mostError), 10
	// An action that each client sent fewer times than this may be one that it sends only at first.
	fewestPerClient = 5
)

// isSteady reports whether enough sessions ended to know their mean length.
// It holds for sessions that never end, where the attempts alone tell.
func (s *sighting) isSteady(p *program.Population) bool {
	ended := float64(s.figures.Sessions.Completed + s.figures.Sessions.Failed)
	if ended == 0 {
		return true
	}
	var squares, weight float64
	for _, m := range p.Mix {
		d := s.summary.Behavior[m.Behavior.Name].Duration
		if d.Mean == nil {
			continue
		}
		// p95 is 1.645 standard deviations above a normal median. A single stall shows only in the maximum.
		deviation := max((*d.P95-*d.P50)/1.645, (*d.Max-*d.Mean)/math.Sqrt(ended)) / 1000
		offset := *d.Mean/1000 - s.length
		squares, weight = squares+m.Weight*(deviation*deviation+offset*offset), weight+m.Weight
	}
	return ended >= fewestSeen && math.Sqrt(squares/weight/ended) <= mostError*s.length
}

// seenEnough reports whether an action was sent often enough to scale.
func (p *population) seenEnough(action string) bool {
	s := p.seen
	sent := s.sent(action)
	each := sent / s.sessions
	switch {
	case p.mayBeOnlyAtFirst(action):
		return false
	case each <= 1:
		return sent >= max(enoughAttempts*(1-each), fewestSeen) // a binomial count
	case p.Model == program.Open && !s.steady:
		return false
	}
	return sent >= enoughAttempts || p.session.sends[action].count == each
}

// mayBeOnlyAtFirst reports whether scaling an action by the time that closed clients stay could be wrong,
// as it is for logging in when there is no token yet.
func (p *population) mayBeOnlyAtFirst(action string) bool {
	s, sends := p.seen, p.session.sends[action].count
	repeats := !math.IsNaN(sends) && s.figures.Sessions.Completed > 0
	frequent := s.sent(action) >= fewestPerClient*s.clients(p.SessionsPerClient)
	if p.Model == program.Open || sends == 0 || repeats || frequent {
		return false
	}
	if p.SessionsPerClient > 0 && s.sessions >= s.joins*float64(p.SessionsPerClient) {
		return false // whole lives were seen
	}
	longer := p.clientSeconds().value / p.roughJoins().value / (s.clientSeconds() / s.joins)
	return !(longer <= nearGrowth && longer >= 1/nearGrowth)
}

// contradicted reports whether failures took the last run far from what the configuration says of an action.
func (p *population) contradicted(action string) bool {
	s := p.seen
	elsewhere := p.onStart.sends[action].count + p.onStop.sends[action].count + p.polls.sends[action].count
	if s == nil || s.figures.Failed == 0 || elsewhere != 0 {
		return false
	}
	expected := p.session.sends[action].count * s.sessions
	return math.Abs(s.sent(action)-expected) > max((nearGrowth-1)*expected, 3*math.Sqrt(expected))
}

// isSlight reports whether an action is so small a part of the population's attempts
// that a poor figure of it is good enough for their sum.
func (p *population) isSlight(action string) bool {
	if p.seen == nil {
		return false
	}
	most := mostError * float64(p.seen.figures.Count)
	return p.seen.sent(action) <= most && !(p.session.sends[action].count*p.seen.sessions > most)
}
