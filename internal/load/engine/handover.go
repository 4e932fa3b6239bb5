package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/loadmodel"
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
		if releasing && p.model.IsCatchingUp() && !p.ended && !p.isOutOfSessions() {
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
		p.model.ApplyAssignment(&assignment, max(e.now-r.start, 0))
		for _, transfer := range assignment.Incoming {
			if p.script.Model == program.Closed {
				p.nextID = max(p.nextID, transfer.From[p.script.Name])
			}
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
		p.model.ReleaseArrivals()
		keep := min(p.localShare(p.script.MaxClients), remaining)
		if p.script.Model == program.Closed && !p.ended {
			keep = min(keep, p.model.LocalClients(e.now-r.start))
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

func (lin *lineage) status(now time.Duration) state.PopulationStatus {
	p, admitted := lin.current, lin.admittedSessions.Load()
	s := state.PopulationStatus{NextID: lin.nextID, Stopping: lin.transferredClients, Admitted: admitted}
	s.Idle, s.Claimed = p.isIdle(), p.renewClaim()
	if p.script.Model == program.Open {
		s.NextID = p.model.HandoverID()
		if total := p.script.TotalSessions; total > 0 {
			due := p.model.ArrivalsDue(max(now-p.run.start, 0))
			s.Arrivals = state.ArrivalCount{Total: total, Left: max(p.sessionsLeft(), 0), Due: due}
		}
	} else if !p.ended {
		s.Desired = p.model.LocalClients(now - p.run.start)
	}
	return s
}

// idBlock is the jump in ids when a population is replaced, and no single agent knows the last id that was used.
const idBlock = 1_000_000_000_000

// continueIDs numbers a new population's clients after those of the one that it replaces, the same way on every agent.
func (p *population) continueIDs(old *population, s *script, clock time.Duration) {
	saved, joinedSince := p.run.joinSnapshots[s.Name]
	wasOpen, earlierArrivals := old != nil && old.model.IsOpen(), int64(0)
	switch {
	case wasOpen && !old.ended:
		// An agent that learns of the change late has used more of the old numbers meanwhile.
		p.nextID, earlierArrivals = max(p.nextID, old.model.IDAt(clock+maxArrivalLag)), old.model.ArrivalsDue(clock+1)
	case p.run.multiAgent && (old != nil || joinedSince) && (s.Model == program.Open || old == nil || wasOpen):
		p.nextID = (max(p.nextID, saved.FirstID)/idBlock + 1) * idBlock
	}
	p.model = loadmodel.New(s.Population, &p.run.share, p.nextID, earlierArrivals)
}
