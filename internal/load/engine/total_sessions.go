package engine

import (
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/load/quota"
)

// This file keeps an agent within its part of total_sessions.

// sessionsLeft returns how many more of a population's total_sessions this agent may start.
func (p *population) sessionsLeft() int64 {
	if !p.countsArrivals() {
		return p.sessionQuota() - p.admittedSessions.Load()
	}
	return p.model.ArrivalsLeft(p.script.TotalSessions + p.sessionQuota())
}

// countsArrivals reports whether total_sessions limits the numbers of the arrivals, and not this agent's sessions.
func (p *population) countsArrivals() bool { return p.run.multiAgent && p.script.Model == program.Open }

// sessionQuota returns how many of total_sessions this agent may start or, with countsArrivals, how many arrivals all
// agents add to them.
func (p *population) sessionQuota() int64 {
	if p.run.multiAgent {
		return p.run.assignment.Quotas[p.script.Name].Sessions
	}
	return p.run.share.Count(p.script.TotalSessions)
}

// mostSessions returns how many sessions this agent will have started once it has none left.
func (p *population) mostSessions() int64 {
	if p.countsArrivals() {
		return p.admittedSessions.Load() + p.sessionsLeft()
	}
	return max(p.admittedSessions.Load(), p.sessionQuota())
}

// admitSession reserves one of total_sessions for a closed client, if one is left. Workers call it too.
func (p *population) admitSession() bool {
	if p.script.TotalSessions == 0 {
		p.admittedSessions.Add(1)
		return true
	}
	for quota := p.sessionQuota(); ; {
		admitted := p.admittedSessions.Load()
		if admitted >= quota {
			return false
		}
		won := p.admittedSessions.CompareAndSwap(admitted, admitted+1)
		if won {
			return true
		}
	}
}

// isOutOfSessions reports whether this agent has started or reserved its whole part of total_sessions.
func (p *population) isOutOfSessions() bool {
	return p.script.TotalSessions > 0 && p.sessionsLeft() <= 0
}

func (p *population) isIdle() bool { return p.isOutOfSessions() && p.size() == 0 }

// isComplete reports whether total_sessions has ended a population. With several agents, only the coordinator knows
// that this agent will be given no more sessions.
func (p *population) isComplete() bool {
	return p.isIdle() && (!p.run.multiAgent || p.run.assignment.Quotas[p.script.Name].Reached == p.script.TotalSessions)
}

// renewClaim returns the sessions to claim in a sample, counted from the run's start. It must be called
// once for each sample, before the metrics are taken.
func (p *population) renewClaim() int64 {
	claimed := p.claim.Renew(p.sessions.Started, p.script.TotalSessions, p.run.multiAgent)
	switch {
	case p.script.TotalSessions == 0:
		return 0
	case p.ended:
		return p.admittedSessions.Load()
	}
	return min(claimed, p.mostSessions())
}

// sessionStarted is the notice that a session has used up one of a claim.
type sessionStarted struct{ claim *quota.Claim }

func (n sessionStarted) apply(*Engine) { n.claim.NoteStart() }
