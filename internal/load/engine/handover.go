package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// handoverGrace is the most time that a client gets to end its session when its shard goes to another agent.
const handoverGrace = 1500 * time.Millisecond

// applyAssignment switches to the pending assignment. All outgoing shards are released at one arrival number, so it
// does nothing while shards from an earlier transfer still have a cursor of their own.
func (e *Engine) applyAssignment(r *run) {
	assignment := *r.pendingAssignment
	releasing := assignment.Outgoing.Len() > 0
	for _, p := range r.populations {
		if releasing && p.paused {
			e.dropOverdueArrivals(p)
		}
		if releasing && len(p.cursors) > 1 && !p.ended && !p.isOutOfSessions() {
			return
		}
	}
	e.pauseWorkers()
	hadProbes := r.share.Has(0)
	r.assignment, r.pendingAssignment = assignment, nil
	r.share, r.sampleDue = traffic.Share(assignment.Shards), true
	e.applyLimits(r)
	if hadProbes != r.share.Has(0) && r.coarseStage() < state.StageDraining {
		e.configureGuardrails(r, max(e.now, r.start))
	}
	if releasing {
		e.releaseShards(r)
	}
	for _, p := range r.populations {
		if assignment.Dismissed {
			e.drainPopulation(p)
		}
		if p.ended {
			continue
		}
		for _, transfer := range assignment.Incoming {
			p.acceptTransfer(transfer, max(e.now-r.start, 0))
		}
		if from := assignment.Quotas[p.script.Name].From; from > 0 {
			p.cursors.Advance(from-p.earlierArrivals, &p.run.share)
		}
		p.cursors.Merge(&p.run.share)
		if p.incomingClients.Start == traffic.Never && assignment.Reserved[p.script.Name] == 0 {
			p.startIncoming(max(e.now-r.start, 0))
		}
		e.noteLoadChange(p)
		e.timers.Set(&p.timer, max(e.now, r.start))
	}
}

// releaseShards gives up the arrivals and the clients that exceed this agent's reduced share of the run.
func (e *Engine) releaseShards(r *run) {
	remaining := r.maxClients
	for _, name := range slices.Sorted(maps.Keys(r.lineages)) {
		p := r.lineages[name].current
		if len(p.cursors) > 0 {
			from := p.cursors.Furthest()
			p.cursors, p.handoverNumber = traffic.Cursors{{Share: r.share, From: from}}, from
			if r.share.Len() == 0 {
				p.cursors = nil
			}
		}
		keep := min(p.localShare(p.script.MaxClients), remaining)
		if p.script.Model == program.Closed && !p.ended {
			keep = min(keep, p.localDesired(e.now))
		}
		e.evictClients(p.lineage, keep)
		remaining -= p.lineage.size - p.transferredClients
	}
}

// evictClients makes all but keep of a lineage's clients leave for another agent. Those already leaving go first.
func (e *Engine) evictClients(lin *lineage, keep int) {
	for _, p := range lin.current.run.populations {
		if p.lineage != lin {
			continue
		}
		p.eachClient(func(c *client) {
			if lin.size-lin.transferredClients <= keep || c.departure != nil && c.departure.transferred {
				return
			}
			if c.departure == nil {
				e.retire(c)
			}
			if c.phase == removed {
				return
			}
			w := e.workerOf(c)
			w.unpark(c)
			d := c.departure
			d.transferred, lin.transferredClients = true, lin.transferredClients+1
			if deadline := w.now + handoverGrace; !d.graceOver && d.Armed() && w.timers.Due(&d.workerTimer) > deadline {
				w.timers.Set(&d.workerTimer, deadline)
			}
		})
	}
}

// acceptTransfer takes over shards from another agent, at a time on the run's clock.
func (p *population) acceptTransfer(transfer state.Transfer, clock time.Duration) {
	share, id := traffic.Share(transfer.Shards), transfer.From[p.script.Name]
	if p.script.Model == program.Open {
		from := max(id-p.firstID, 0)
		if transfer.Lost {
			from = p.arrivals.CountBefore(transfer.At)
		}
		p.cursors = append(p.cursors, traffic.Cursor{Share: share, From: from})
		return
	}
	level := p.maxLevelWithSkew(clock)
	pending := p.incomingClients.Level(clock) + int(share.Count(int64(min(level, p.script.MaxClients))))
	p.nextID = max(p.nextID, id)
	rate := transfer.SpawnShare * p.script.SpawnRate
	p.incomingClients = traffic.Ramp{From: pending, Start: traffic.Never, PerSecond: rate}
}

// maxLevelWithSkew returns the most clients that the shards' previous agent may have wanted, if its clock is ahead.
func (p *population) maxLevelWithSkew(clock time.Duration) int {
	level, _ := p.desiredClients(clock)
	recovering := p.recovering
	ahead, _ := p.desiredClients(clock + 2*state.MaxSkew)
	p.recovering = recovering
	return max(level, ahead)
}

// startIncoming begins to start the clients of transferred shards. Even the first one waits for one interval, since
// other destination agents start theirs at the same time.
func (p *population) startIncoming(clock time.Duration) {
	p.incomingClients.Start = clock
	if p.incomingClients.PerSecond > 0 {
		p.incomingClients.Start += time.Duration(float64(time.Second) / p.incomingClients.PerSecond)
	}
}

func (p *population) localDesired(now time.Duration) int {
	level, _ := p.desiredClients(max(now-p.run.start, 0))
	return p.localShare(min(level, p.script.MaxClients))
}

func (lin *lineage) status(now time.Duration) state.PopulationStatus {
	p, admitted := lin.current, lin.admittedSessions.Load()
	s := state.PopulationStatus{NextID: lin.nextID, Stopping: lin.transferredClients, Admitted: admitted}
	s.Idle, s.Claimed = p.isIdle(), p.renewClaim()
	if p.script.Model == program.Open {
		s.NextID = p.firstID + p.handoverNumber
		if total := p.script.TotalSessions; total > 0 {
			due := p.earlierArrivals + p.arrivals.CountBefore(max(now-p.run.start, 0))
			s.Arrivals = state.ArrivalCount{Total: total, Left: max(p.sessionsLeft(), 0), Due: due}
		}
	} else if !p.ended {
		s.Desired = p.localDesired(now)
	}
	return s
}

// idBlock is the jump in ids when a population is replaced, and no single agent knows the last id that was used.
const idBlock = 1_000_000_000_000

// continueIDs numbers a new population's clients after those of the one that it replaces, the same way on every agent.
func (p *population) continueIDs(old *population, s *script, clock time.Duration) {
	saved, joinedSince := p.run.joinSnapshots[s.Name]
	switch {
	case old != nil && old.arrivals != nil && !old.ended:
		// An agent that learns of the change late has used more of the old numbers meanwhile.
		p.nextID = max(p.nextID, old.firstID+old.arrivals.CountBefore(clock+maxArrivalLag))
		p.earlierArrivals = old.earlierArrivals + old.arrivals.CountBefore(clock+1)
	case p.run.multiAgent && (old != nil || joinedSince) && (s.Model == program.Open || old == nil || old.arrivals != nil):
		p.nextID = (max(p.nextID, saved.FirstID)/idBlock + 1) * idBlock
	}
	// Round up to a multiple of the shards, so that ids stay with their shards.
	p.firstID = (p.nextID + traffic.Shards - 1) / traffic.Shards * traffic.Shards
	if s.Model == program.Open && p.run.share.Len() > 0 {
		p.cursors = traffic.Cursors{{Share: p.run.share}}
	}
}
