package clustersim

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/cluster/coordinator"
	"github.com/simload/simload/internal/cluster/membership"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

const (
	campaignPause = 250 * ms
	sharedLead    = 300 * ms
)

// leader is one term: it renews the lease, and feeds a real coordinator and a keeper.
type leader struct {
	*scope
	owner       *agent
	lease       state.LeaderLease
	mandate     membership.Grant
	coordinator *coordinator.Coordinator
	keeper      *keeper
	// writing is set while decisions are being stored, and news if there is more to decide by then.
	writing, news bool
}

func (a *agent) campaign() {
	over := a.election.Lease()
	l := &leader{scope: a.child(), owner: a, lease: state.LeaderLease{Agent: a.record.ID, Epoch: 1, Timeout: a.timeout}}
	l.mandate, a.leader = membership.Grant{Until: a.clock().Add(a.timeout)}, l
	if over != nil {
		l.lease.Epoch, l.lease.PreviousLeader = over.Epoch+1, over.LastLeader()
	}
	won := false
	l.ask(a.timeout, atStore(func() {
		if won = a.store.Lease == over; won {
			a.note("%s wins term %d", a.record.ID, l.lease.Epoch)
			a.happened["term"]++
			a.store.putLease(l.lease)
		}
	}), func(answered bool) {
		if !answered || !won {
			l.over, a.leader, a.standAt = true, nil, a.now+campaignPause
			return
		}
		l.after(retryPause, l.renew)
		l.inherit(over)
	})
}

// reigns is the store's judgement of a term's write.
func (l *leader) reigns() bool {
	return l.store.Lease.Epoch == l.lease.Epoch && !l.store.Lease.Resigned
}

func (l *leader) holds() bool { return l.mandate.Covers(l.clock()) }

func (l *leader) renew() {
	if !l.holds() || l.owner.record.Refused != "" {
		l.stepDown("its lease was not renewed in time, or its clock is out")
		return
	}
	until, deposed := l.clock().Add(l.timeout), false
	l.ask(min(l.mandate.Until.Sub(l.clock()), 2*time.Second), atStore(func() {
		if deposed = !l.reigns(); !deposed {
			l.store.putLease(l.lease)
		}
	}), func(answered bool) {
		switch {
		case answered && deposed:
			l.stepDown("it was deposed")
		case answered && l.holds():
			l.mandate.Until = until
			l.after(membership.BeatEvery(l.timeout), l.renew)
		default:
			l.after(retryPause, l.renew)
		}
	})
}

func (l *leader) stepDown(why string) {
	l.note("%s steps down: %s", l.lease.Agent, why)
	l.over, l.owner.leader, l.owner.standAt = true, nil, l.now+campaignPause
	l.carry(func() {
		if l.reigns() {
			l.store.putLease(state.LeaderLease{Agent: l.lease.Agent, Epoch: l.lease.Epoch, Resigned: true, PreviousLeader: l.lease.PreviousLeader})
		}
	})
}

// write makes changes to the store one after another, each at most once and only while the term lasts.
func (l *leader) write(changes []func(), done func()) {
	if len(changes) == 0 {
		done()
		return
	}
	made := false
	l.insist(l.timeout, atStore(func() {
		if !made && l.reigns() {
			made = true
			changes[0]()
		}
	}), func(answered bool) {
		if answered && made {
			l.write(changes[1:], done)
		} else {
			l.stepDown("a write failed")
		}
	})
}

func (l *leader) inherit(before *state.LeaderLease) {
	var from snapshot
	var storeNow time.Time
	estate := coordinator.StoredState{Runs: map[string]*state.Run{}, Totals: map[string]*metrics.Totals{}, PreviousLease: before}
	l.write([]func(){func() {
		from, storeNow, estate.Sequence = l.store.snapshot(), l.trueTime(), uint64(len(l.store.history))
		for id, t := range l.store.totals {
			estate.Totals[id] = copyTotals(t)
		}
	}}, func() {
		estate.Workspace, estate.Agents, estate.Pools = from.Workspace, from.Agents, from.Pools
		for id, r := range from.Runs {
			estate.Runs[id] = recoded(r)
			estate.Runs[id].Seen = r.Seen
		}
		var after uint64
		options := coordinator.Options{
			SharedStore: true, Epoch: l.lease.Epoch, Agent: l.lease.Agent, Since: l.owner.record.Since, StartDelay: sharedLead,
		}
		l.coordinator, after = coordinator.Resume(options, l.clock(), storeNow, estate)
		l.hearWorkspace(from.Workspace)
		for ; after < estate.Sequence; after++ {
			l.coordinator.AddSample(after+1, l.store.history[after])
		}
		l.keeper = newKeeper(l, from.Records)
		l.watch(from, true, l.hear)
		l.every(coordinator.Tick, l.decide)
		l.decide()
	})
}

func (l *leader) hearWorkspace(w *state.Workspace) {
	l.coordinator.SetWorkspace(l.clock(), w)
	for _, o := range w.Specs {
		l.coordinator.SetSimulation(o.Run, l.programs[o.Config].Simulation(o.Simulation))
	}
}

func (l *leader) hear(e entry) {
	switch c := l.coordinator; {
	case e.sequence > 0:
		c.AddSample(e.sequence, l.store.history[e.sequence-1])
	case e.Workspace != nil:
		l.hearWorkspace(e.Workspace)
	case e.Agent != nil:
		c.ObserveAgent(l.clock(), e.Agent)
	case e.Pool != nil:
		c.ObservePool(e.Pool)
	case !e.Current.IsZero():
		c.SetCaughtUp(e.Current)
	}
	l.keeper.hear(e.Update)
	// Most news changes nothing, and deciding is the dearest thing in a seed. The tick makes up for what is passed over.
	if e.sequence > 0 || e.Workspace != nil || l.oneIn(8) {
		l.decide()
	}
}

func (l *leader) decide() {
	if l.news = l.writing; l.writing {
		return
	}
	var changes []func()
	for _, d := range l.coordinator.Decide(l.clock()) {
		run := recoded(d.Run)
		if d.Totals != nil {
			totals := copyTotals(d.Totals)
			changes = append(changes, func() { l.store.totals[run.ID] = totals })
		}
		changes = append(changes, func() { l.putRun(run) })
	}
	l.writing = true
	l.write(changes, func() {
		changes, l.lease.PreviousLeader = nil, ""
		for _, id := range l.coordinator.TakeExpired() {
			l.note("%s has expired", id)
			l.keeper.expired = append(l.keeper.expired, id)
			changes = append(changes, func() { delete(l.store.Agents, id) })
		}
		l.write(changes, func() {
			if l.writing = false; l.news {
				l.decide()
			}
		})
	})
}

func (l *leader) putRun(r *state.Run) {
	r.Seen = l.trueTime()
	l.target.hearRun(r)
	l.store.write(state.Update{Run: r})
	if !l.tracing {
		return
	}
	l.note("%s is %s at revision %d, with gaps %v %s", r.ID, r.Phase, r.Revision, r.Gaps, r.Reason)
	for _, id := range slices.Sorted(maps.Keys(r.Assignments)) {
		h := r.Assignments[id]
		l.note("    hand %d of %s: %d shards, giving %d, reserved %v", h.Serial, id, h.Shards.Len(), h.Outgoing.Len(), h.Reserved)
	}
}
