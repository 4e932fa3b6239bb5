package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// RunView is all that an agent knows of a run.
type RunView struct {
	Record *state.Run
	Agent  string
	// Prepared are the revisions that have been primed, oldest first.
	Prepared []Revision
}

// Sync does what a run's record asks of this agent, short of a stop. It is to
// be called whenever the part changes; start is the zero of the run's clock.
func (e *Engine) Sync(now, start time.Duration, part RunView) {
	e.begin(now)
	record := part.Record
	r, hand := e.run(record.ID), record.Assignments[part.Agent]
	if r == nil || hand.Serial == 0 || len(part.Prepared) == 0 || !record.Phase.Active() {
		return
	}
	if !record.Sharing.Shared {
		e.followAlone(r, start, hand, part)
		return
	}
	if r.leftBehind(part) {
		e.unjoin(r)
	}
	if !r.called && !e.join(r, start, hand, part) {
		return
	}
	r.together, r.prepared = true, part.Prepared
	r.turns = slices.DeleteFunc(slices.Clone(record.Sharing.Updates), func(t state.ScheduledUpdate) bool { return t.Serial <= r.turn })
	e.awaitTurn(r)
	if hand.Serial > r.hand.Serial {
		r.offered = &hand
		e.takeHand(r)
	}
}

// followAlone takes every change up at once, as nobody else has to agree.
func (e *Engine) followAlone(r *run, start time.Duration, hand state.Assignment, part RunView) {
	if newest := part.Prepared[len(part.Prepared)-1]; !r.called {
		r.hand = hand
		e.Start(e.now, StartOptions{ID: r.id, Start: start, Share: traffic.Share(hand.Shards)}, newest)
	} else if r.revision < newest.Number {
		e.update(e.now, r.id, newest)
	}
	s := steering{Hold: part.Record.Phase == state.Holding, Clients: part.Record.TargetClients}
	if !s.equal(r.steering) {
		e.steerNow(e.now, r.id, s)
	}
}

func (s steering) equal(other steering) bool {
	return s.Hold == other.Hold && maps.Equal(s.Clients, other.Clients)
}

// atLeast returns the first of the revisions that is no older than a number.
func atLeast(revisions []Revision, number int) (Revision, bool) {
	i := slices.IndexFunc(revisions, func(rev Revision) bool { return rev.Number >= number })
	if i < 0 {
		return Revision{}, false
	}
	return revisions[i], true
}

// turner wakes a run for its next turn.
type turner struct {
	timer
	run *run
}

func (e *Engine) awaitTurn(r *run) {
	r.turner.owner, r.turner.run = &r.turner, r
	if len(r.turns) > 0 {
		e.timers.set(&r.turner.timer, r.start+r.turns[0].At)
	}
}

// wake makes a turn as of its own time, even if the agent has heard of it late.
func (t *turner) wake(e *Engine, at time.Duration) {
	r := t.run
	if len(r.turns) == 0 || r.roughStage() >= state.StageDraining {
		return
	}
	turn := r.turns[0]
	rev, prepared := atLeast(r.prepared, turn.Revision)
	if !prepared {
		return // Follow comes again once it is
	}
	if rev.Number > r.revision {
		e.revise(r, rev, at)
		e.reviewGap(r)
	}
	if s := (steering{Hold: turn.Hold, Clients: turn.Clients}); !s.equal(r.steering) {
		e.steer(r, s, at)
	}
	// A target's turns come each second, and can wait for the next sample.
	r.news = r.news || len(turn.Clients) == 0
	r.turn, r.turns = turn.Serial, r.turns[1:]
	e.awaitTurn(r)
}

// join starts a shared run from where the others have come. It reports false if
// they are on a revision that this agent does not have.
func (e *Engine) join(r *run, start time.Duration, hand state.Assignment, part RunView) bool {
	b := part.Record.Sharing.Snapshot
	rev, prepared := atLeast(part.Prepared, b.Revision)
	// Only an agent that was there at the start has shards before it has answered.
	share := traffic.Share(hand.Shards)
	if r.hand = hand; !prepared || rev.Number != b.Revision && share.Len() == 0 {
		return false
	}
	r.together, r.news = true, true
	r.turn, r.steering, r.heldAt, r.delay = b.Serial, steering{Hold: b.Hold, Clients: b.Clients}, b.HeldAt, b.Delay
	e.Start(e.now, StartOptions{ID: r.id, Start: start, Share: share}, rev)
	r.second, r.tracks = int64(max(e.now-start, 0)/time.Second), b.Populations
	for _, p := range r.populations {
		track := b.Populations[p.script.Name]
		p.firstID, p.nextID, p.earlier = track.FirstID, track.FirstID, track.Earlier
		if track.Segment != nil && p.arrivals != nil {
			p.arrivals.Restore(track.Segment)
		}
		if track.Ramp != nil {
			p.ramp = traffic.Ramp(*track.Ramp)
		}
		if track.Ended {
			e.end(p)
		} else if share.Len() == 0 {
			e.timers.set(&p.timer, max(e.now, start))
		}
	}
	return true
}

// leftBehind reports whether the coordinator began the run afresh, on a revision that this
// agent has, while its answer to its first hand was on the way. No turn leads there.
func (r *run) leftBehind(part RunView) bool {
	s := &part.Record.Sharing
	rev, prepared := atLeast(part.Prepared, s.Snapshot.Revision)
	return r.called && !r.drained && r.hand.Serial == 1 && r.hand.Waiting &&
		prepared && rev.Number == s.Snapshot.Revision && r.revision < rev.Number &&
		!slices.ContainsFunc(s.Updates, func(t state.ScheduledUpdate) bool { return t.Serial > r.turn && t.Serial <= s.Snapshot.Serial })
}

// unjoin takes back a join that has brought no shards yet.
func (e *Engine) unjoin(r *run) {
	for _, p := range r.populations {
		e.end(p)
	}
	r.called, r.populations = false, nil
	clear(r.rosters)
}

// heading is what join needs on another agent.
func (r *run) heading() state.Snapshot {
	b := state.Snapshot{
		ScheduledUpdate: state.ScheduledUpdate{Serial: r.turn, Revision: r.revision, Hold: r.steering.Hold, Clients: r.steering.Clients},
		HeldAt:          r.heldAt, Delay: r.delay, Populations: map[string]state.PopulationSnapshot{},
	}
	maps.Copy(b.Populations, r.tracks)
	for name, ro := range r.rosters {
		p := ro.current
		track := state.PopulationSnapshot{FirstID: p.firstID, Earlier: p.earlier, Ended: p.ended}
		if p.arrivals != nil {
			track.Segment = p.arrivals.Segment()
		} else {
			ramp := state.Ramp(p.ramp)
			track.Ramp = &ramp
		}
		b.Populations[name] = track
	}
	return b
}
