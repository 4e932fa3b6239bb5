package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/load/override"
	"github.com/simload/simload/internal/load/revision"
	"github.com/simload/simload/internal/state"
)

// RunView is what an agent knows of a run.
type RunView struct {
	Record *state.Run
	Agent  string
	// Prepared are the revisions that have been prepared, oldest first.
	Prepared []Revision
}

// Sync applies a run's record to this agent: it starts the run, and follows its assignments and updates. It never stops
// the run. Call it whenever the view changes. start is the zero of the run's clock.
func (e *Engine) Sync(now, start time.Duration, view RunView) {
	e.advanceClock(now)
	e.pauseWorkers()
	defer e.releaseWorkers()
	record := view.Record
	r, assignment := e.findRun(record.ID), record.Assignments[view.Agent]
	if r == nil || assignment.Serial == 0 || len(view.Prepared) == 0 || !record.Phase.Active() {
		return
	}
	if !record.Sharing.Shared {
		e.syncAlone(r, start, assignment, view)
		return
	}
	if r.missedReset(view) {
		e.undoJoin(r)
	}
	joined := r.begun || e.join(r, start, assignment, view)
	if !joined {
		return
	}
	r.multiAgent, r.preparedRevisions, r.idShift = true, view.Prepared, record.Sharing.IDShift
	isApplied := func(u state.ScheduledUpdate) bool { return u.Serial <= r.updateSerial }
	r.updates = slices.DeleteFunc(slices.Clone(record.Sharing.Updates), isApplied)
	e.scheduleUpdate(r)
	if assignment.Serial > r.assignment.Serial {
		r.pendingAssignment = &assignment
		e.applyAssignment(r)
	}
}

// syncAlone applies every change at once, since no other agent has to apply it at the same time.
func (e *Engine) syncAlone(r *run, start time.Duration, assignment state.Assignment, view RunView) {
	if newest := view.Prepared[len(view.Prepared)-1]; !r.begun {
		r.assignment = assignment
		e.start(StartOptions{ID: r.id, Start: start, Share: traffic.Share(assignment.Shards)}, newest)
	} else if r.revision < newest.Number {
		e.reviseNow(e.now, r.id, newest)
	}
	o := override.Request{Hold: view.Record.Phase == state.Holding, Clients: view.Record.TargetClients}
	if !o.Equal(r.overrides.Request) {
		e.overrideNow(e.now, r.id, o)
	}
}

func (e *Engine) scheduleUpdate(r *run) {
	if len(r.updates) > 0 {
		e.timers.Set(&r.updateTimer, r.start+r.updates[0].At)
	}
}

// wake applies the next update as of its scheduled time, even if the agent learned of it late.
func (r *run) wake(e *Engine, at time.Duration) {
	if len(r.updates) == 0 || r.coarseStage() >= state.StageDraining {
		return
	}
	update := r.updates[0]
	rev, prepared := revision.FirstFrom(r.preparedRevisions, update.Revision)
	if !prepared {
		return // Sync is called again once the revision is prepared
	}
	if rev.Number > r.revision {
		e.revise(r, rev, at)
		e.updateGap(r)
	}
	if s := (override.Request{Hold: update.Hold, Clients: update.Clients}); !s.Equal(r.overrides.Request) {
		e.applyOverrides(r, s, at)
	}
	// A population with a target is resized every second, so such an update is acknowledged in the next regular sample.
	r.sampleDue = r.sampleDue || len(update.Clients) == 0
	r.updateSerial, r.updates = update.Serial, r.updates[1:]
	e.scheduleUpdate(r)
}

// join starts a multi-agent run from the snapshot in its record. It reports false if this agent has not prepared the
// snapshot's revision.
func (e *Engine) join(r *run, start time.Duration, assignment state.Assignment, view RunView) bool {
	from := view.Record.Sharing.Snapshot
	rev, prepared := revision.FirstFrom(view.Prepared, from.Revision)
	// Only an agent that was there at the start has shards in its first assignment.
	share := traffic.Share(assignment.Shards)
	r.assignment = assignment
	if !prepared || rev.Number != from.Revision && share.Len() == 0 {
		return false
	}
	r.multiAgent, r.sampleDue = true, true
	r.updateSerial, r.overrides.HeldAt, r.overrides.Delay = from.Serial, from.HeldAt, from.Delay
	r.overrides.Request = override.Request{Hold: from.Hold, Clients: from.Clients}
	e.start(StartOptions{ID: r.id, Start: start, Share: share}, rev)
	r.second, r.joinSnapshots = int64(max(e.now-start, 0)/time.Second), from.Populations
	for _, p := range r.populations {
		saved := from.Populations[p.script.Name]
		p.nextID = saved.FirstID
		p.model.Restore(saved)
		if saved.Ended {
			e.drainPopulation(p)
		} else if share.Len() == 0 {
			e.timers.Set(&p.timer, max(e.now, start))
		}
	}
	return true
}

// missedReset reports whether the coordinator reset the run's snapshot, to a revision that this agent has prepared,
// before it saw the agent acknowledge its first assignment. No scheduled update leads to that revision, so the agent
// must join again.
func (r *run) missedReset(view RunView) bool {
	s := &view.Record.Sharing
	rev, prepared := revision.FirstFrom(view.Prepared, s.Snapshot.Revision)
	isPending := func(u state.ScheduledUpdate) bool { return u.Serial > r.updateSerial && u.Serial <= s.Snapshot.Serial }
	return r.begun && !r.drained && r.assignment.Serial == 1 && r.assignment.Waiting &&
		prepared && rev.Number == s.Snapshot.Revision && r.revision < rev.Number &&
		!slices.ContainsFunc(s.Updates, isPending)
}

// undoJoin reverts a join that has brought no shards yet.
func (e *Engine) undoJoin(r *run) {
	for _, p := range r.populations {
		e.drainPopulation(p)
	}
	r.begun, r.populations = false, nil
	clear(r.lineages)
}

// snapshot returns what another agent needs to join the run.
func (r *run) snapshot() state.Snapshot {
	from := state.Snapshot{HeldAt: r.overrides.HeldAt, Delay: r.overrides.Delay}
	from.Populations = map[string]state.PopulationSnapshot{}
	from.Serial, from.Revision = r.updateSerial, r.revision
	from.Hold, from.Clients = r.overrides.Hold, r.overrides.Clients
	maps.Copy(from.Populations, r.joinSnapshots)
	for name, lin := range r.lineages {
		saved := lin.current.model.Snapshot()
		saved.Ended = lin.current.ended
		from.Populations[name] = saved
	}
	return from
}

func (e *Engine) overrideNow(now time.Duration, id string, o override.Request) {
	e.advanceClock(now)
	if r := e.findRun(id); r != nil && r.begun && r.coarseStage() < state.StageDraining {
		e.applyOverrides(r, o, max(e.now, r.start))
	}
}

func (e *Engine) applyOverrides(r *run, o override.Request, at time.Duration) {
	e.pauseWorkers()
	r.overrides.Apply(o, at-r.start)
	for _, p := range r.populations {
		if !p.ended {
			e.setLoad(p, p.script, at)
		}
	}
}
