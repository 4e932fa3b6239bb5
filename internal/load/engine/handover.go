package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// handoverGrace is the most that a client gets to end its session when its place goes to another agent.
const handoverGrace = 1500 * time.Millisecond

// takeHand takes up the hand on offer. Shards are given up at one number, so that
// has to wait while some that were taken over earlier are still catching up.
func (e *Engine) takeHand(r *run) {
	hand := *r.offered
	giving := hand.Outgoing.Len() > 0
	for _, p := range r.populations {
		if giving && p.paused {
			e.skipArrivals(p)
		}
		if giving && len(p.lanes) > 1 && !p.ended && !p.spent() {
			return
		}
	}
	probing := r.share.Has(0)
	r.hand, r.offered, r.share, r.news = hand, nil, traffic.Share(hand.Shards), true
	if e.limit(r); probing != r.share.Has(0) && r.roughStage() < state.StageDraining {
		e.watch(r, r.latest, r.params[""].latest(), r.states, max(e.now, r.start))
	}
	if giving {
		e.give(r)
	}
	for _, p := range r.populations {
		if hand.Dismissed {
			e.end(p)
		}
		if p.ended {
			continue
		}
		for _, lot := range hand.Incoming {
			p.gain(lot, max(e.now-r.start, 0))
		}
		if from := hand.Quotas[p.script.Name].From; from > 0 {
			p.pass(from - p.earlier)
		}
		p.mergeLanes()
		if p.owed.Start == traffic.Never && hand.Reserved[p.script.Name] == 0 {
			p.repay(max(e.now-r.start, 0))
		}
		e.noteLoadChange(p)
		e.timers.set(&p.timer, max(e.now, r.start))
	}
}

// give lets go of the arrivals and the clients that a smaller share has no place for.
func (e *Engine) give(r *run) {
	left := r.most
	for _, name := range slices.Sorted(maps.Keys(r.rosters)) {
		p := r.rosters[name].current
		if len(p.lanes) > 0 {
			from := slices.MaxFunc(p.lanes, func(a, b lane) int { return cmp.Compare(a.from, b.from) }).from
			if p.lanes, p.cut = []lane{{r.share, from}}, from; r.share.Len() == 0 {
				p.lanes = nil
			}
		}
		keep := min(p.own(p.script.MaxClients), left)
		if p.script.Model == program.Closed && !p.ended {
			keep = min(keep, p.seats(e.now))
		}
		e.letGo(p.roster, keep)
		left -= p.roster.size - p.lingering
	}
}

// letGo sends away all but so many of a roster's clients, first those that were leaving anyway.
func (e *Engine) letGo(ro *roster, keep int) {
	for _, p := range ro.current.run.populations {
		if p.roster != ro {
			continue
		}
		p.each(func(c *client) {
			if ro.size-ro.lingering <= keep || c.departure != nil && c.departure.given {
				return
			}
			if c.departure == nil {
				e.retire(c)
			}
			if c.phase == gone {
				return
			}
			d := c.departure
			d.given, ro.lingering = true, ro.lingering+1
			if by := e.now + handoverGrace; !d.graceOver && d.place > 0 && e.timers[d.place-1].at > by {
				e.timers.set(&d.timer, by)
			}
		})
	}
}

// gain takes a lot over at a time on the run's clock.
func (p *population) gain(lot state.Transfer, clock time.Duration) {
	share, id := traffic.Share(lot.Shards), lot.From[p.script.Name]
	if p.script.Model == program.Open {
		from := max(id-p.firstID, 0)
		if lot.Lost {
			from = p.arrivals.CountBefore(lot.At)
		}
		p.lanes = append(p.lanes, lane{share, from})
		return
	}
	level := p.reach(clock)
	owed := p.owed.Level(clock) + int(share.Count(int64(min(level, p.script.MaxClients))))
	p.nextID = max(p.nextID, id)
	p.owed = traffic.Ramp{From: owed, Start: traffic.Never, PerSecond: lot.SpawnShare * p.script.SpawnRate}
}

// reach is the most clients that a giver can have seen a place for by a time, as its clock may be ahead.
func (p *population) reach(clock time.Duration) int {
	level, _ := p.wanted(clock)
	recovering := p.recovering
	ahead, _ := p.wanted(clock + 2*state.MaxSkew)
	p.recovering = recovering
	return max(level, ahead)
}

// repay starts to bring up the clients that came with shards. The first waits
// its turn too, as other takers start theirs at the same time.
func (p *population) repay(clock time.Duration) {
	if p.owed.Start = clock; p.owed.PerSecond > 0 {
		p.owed.Start += time.Duration(float64(time.Second) / p.owed.PerSecond)
	}
}

// seats is how many clients a closed population has a place for on this agent.
func (p *population) seats(now time.Duration) int {
	level, _ := p.wanted(max(now-p.run.start, 0))
	return p.own(min(level, p.script.MaxClients))
}

func (ro *roster) stake(now time.Duration) state.PopulationStatus {
	p := ro.current
	s := state.PopulationStatus{NextID: ro.nextID, Stopping: ro.lingering, Admitted: ro.booked, Idle: p.idle()}
	s.Claimed = p.renewClaim()
	if p.script.Model == program.Open {
		s.NextID, s.Arrivals = p.firstID+p.cut, p.arrivalCount(now)
	} else if !p.ended {
		s.Desired = p.seats(now)
	}
	return s
}

func (p *population) arrivalCount(now time.Duration) state.ArrivalCount {
	if p.script.TotalSessions == 0 {
		return state.ArrivalCount{}
	}
	due := p.earlier + p.arrivals.CountBefore(max(now-p.run.start, 0))
	return state.ArrivalCount{Total: p.script.TotalSessions, Left: max(p.left(), 0), Due: due}
}

// left is how many more sessions this agent may start of a population's total_sessions.
func (p *population) left() int64 {
	total, r := p.script.TotalSessions, p.run
	if !r.together {
		return r.share.Count(total) - p.booked
	}
	allowed := r.hand.Quotas[p.script.Name].Sessions
	if p.script.Model == program.Closed {
		return allowed - p.booked
	}
	var left int64
	for i := range p.lanes {
		l := &p.lanes[i]
		left += max(l.share.Count(total+allowed-p.earlier)-l.share.Count(l.from), 0)
	}
	return left
}

// spent reports whether all of total_sessions have been booked.
func (p *population) spent() bool { return p.script.TotalSessions > 0 && p.left() <= 0 }

func (p *population) idle() bool { return p.spent() && p.size() == 0 }

// over reports whether total_sessions has ended a population. Among several
// agents, only the coordinator knows that no more will come this way.
func (p *population) over() bool {
	return p.idle() && (!p.run.together || p.run.hand.Quotas[p.script.Name].Reached == p.script.TotalSessions)
}

// era parts the ids of a population from those of a forerunner whose last id no one agent knows.
const era = 1_000_000_000_000

// succeed numbers a new population on from the one that it replaces, alike on every agent.
func (p *population) succeed(old *population, s *script, clock time.Duration) {
	track, joinedSince := p.run.tracks[s.Name]
	switch {
	case old != nil && old.arrivals != nil && !old.ended:
		// An agent that hears of the change late has gone on with the old numbers meanwhile.
		p.nextID = max(p.nextID, old.firstID+old.arrivals.CountBefore(clock+latest))
		p.earlier = old.earlier + old.arrivals.CountBefore(clock+1)
	case p.run.together && (old != nil || joinedSince) && (s.Model == program.Open || old == nil || old.arrivals != nil):
		p.nextID = (max(p.nextID, track.FirstID)/era + 1) * era
	}
	// A whole number of rounds of the shards, so that ids stay with their shards.
	p.firstID = (p.nextID + traffic.Shards - 1) / traffic.Shards * traffic.Shards
	if s.Model == program.Open && p.run.share.Len() > 0 {
		p.lanes = []lane{{share: p.run.share}}
	}
}
