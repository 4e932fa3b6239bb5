package coordinator

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/state"
)

// table is who a run can be dealt to.
type table struct {
	// able are the agents that are live, and neither leaving, refused nor unable to run it.
	able []string
	// ready reports whether an agent has prepared the run.
	ready func(id string) bool
	// expired are the agents that are certain to send nothing more.
	expired []string
}

// deal moves a run's hands one step towards an even share for every able agent.
// Each step follows from the record and the agents' progress alone, so that a
// successor can take the next.
func (r *run) deal(now time.Time, t table) {
	if r.Phase == state.Starting {
		r.dealFirst(t.able)
		return
	}
	clock := max(now.Sub(r.StartedAt), 0)
	r.settleHands(clock, t)
	if !r.Phase.Active() {
		return
	}
	r.invite(t)
	if !r.Sharing.Shared {
		return
	}
	next := maps.Clone(r.Assignments)
	r.turn(clock)
	r.seat(next, t)
	r.moveShards(clock, next, t)
	r.reserve(next)
	r.allow(next)
	r.offer(next)
}

// dealFirst deals a run that has not started, in which nothing needs handing over.
func (r *run) dealFirst(able []string) {
	hands, shares := map[string]state.Assignment{}, traffic.Rebalance(nil, able[:min(len(able), r.mostTakers())])
	for _, id := range able {
		hands[id] = state.Assignment{Serial: 1, Shards: state.Shards(shares[id]), Alone: len(able) == 1}
	}
	sharing := state.Sharing{Shared: len(able) > 1, Snapshot: state.Snapshot{ScheduledUpdate: state.ScheduledUpdate{Revision: r.order.Revision}}}
	if sharing.Shared {
		r.allowFirst(hands)
	}
	if len(hands)+len(r.Assignments) > 0 && !reflect.DeepEqual(hands, r.Assignments) || !reflect.DeepEqual(sharing, r.Sharing) {
		r.Assignments, r.Sharing, r.changed = hands, sharing, true
	}
}

// dealt returns, in order, the agents whose samples are expected now.
func (r *run) dealt() []string {
	ids := make([]string, 0, len(r.Assignments))
	for id, h := range r.Assignments {
		if h.Held() != (state.Shards{}) || h.Serial > 0 && r.progress[id].Assignment > 0 {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// answered reports whether an agent has taken up its hand, and so may be given the next.
func (r *run) answered(id string) bool {
	serial := r.Assignments[id].Serial
	return serial > 0 && r.progress[id].Assignment >= serial
}

// closing reports whether an agent will start no more sessions.
func (r *run) closing(id string) bool { return r.progress[id].Stage >= state.StageDraining }

// setHand and dropHand leave the earlier map as it was, for those who still hold a record with it.
func (r *run) setHand(id string, h state.Assignment) {
	r.Assignments, r.changed = with(r.Assignments, id, h), true
}

func (r *run) dropHand(id string) {
	r.Assignments, r.changed = maps.Clone(r.Assignments), true
	delete(r.Assignments, id)
	delete(r.progress, id)
	r.sumProgress()
}

// offer gives each agent its next hand, if that differs.
func (r *run) offer(next map[string]state.Assignment) {
	for id, h := range next {
		old := r.Assignments[id]
		if reflect.DeepEqual(h, old) {
			continue
		}
		h.Serial = old.Serial + 1
		r.setHand(id, h)
	}
}

// invite has newcomers prepare the run, and ends a lone agent's freedom once
// its shards have to move.
func (r *run) invite(t table) {
	for _, id := range t.able {
		if _, has := r.Assignments[id]; !has {
			delete(r.progress, id)
			r.setHand(id, state.Assignment{})
		}
	}
	if r.Sharing.Shared {
		return
	}
	for id, h := range r.Assignments {
		able := slices.Contains(t.able, id)
		if h.Alone && !able || !h.Alone && able && t.ready(id) {
			r.Sharing.Shared, r.changed = true, true
		}
	}
	for id, h := range r.Assignments {
		if h.Alone && r.Sharing.Shared {
			lone := map[string]state.Assignment{id: h}
			r.allowFirst(lone)
			r.setHand(id, state.Assignment{Serial: h.Serial + 1, Shards: h.Shards, Alone: true, Quotas: lone[id].Quotas})
		}
	}
}

// seat lets the newcomers that are ready start, with no shards yet.
func (r *run) seat(next map[string]state.Assignment, t table) {
	if r.undecided() {
		return
	}
	for _, id := range t.able {
		if next[id].Serial == 0 && t.ready(id) {
			next[id] = state.Assignment{Serial: 1, Waiting: true}
		}
	}
}

// undecided reports whether an agent that was alone has yet to say where it had come.
func (r *run) undecided() bool {
	for _, h := range r.Assignments {
		if h.Alone {
			return true
		}
	}
	return false
}

// settleHands takes in what agents have answered, and lets go of those that are gone.
func (r *run) settleHands(clock time.Duration, t table) {
	for _, id := range slices.Sorted(maps.Keys(r.Assignments)) {
		r.rescue(id, clock)
		h, p := r.Assignments[id], r.progress[id]
		if r.answered(id) && (h.Outgoing.Len() > 0 || len(h.Incoming) > 0 || h.Alone && r.Sharing.Shared) {
			r.loosen(state.Transfer{Shards: h.Outgoing, From: nextIDs(p), At: clock})
			h.Outgoing, h.Incoming, h.Alone = state.Shards{}, nil, false
			r.setHand(id, h)
		}
		able, playing := slices.Contains(t.able, id), h.Held().Len() > 0 || p.Assignment > 0
		switch done := p.Stage == state.StageDone; {
		case done && (h.Dismissed || !able && len(r.dealt()) > 1):
			r.keepRemnant(id, clock)
			r.leave(id)
		case !done && slices.Contains(t.expired, id):
			r.bury(id, clock)
		case !able && !playing:
			r.leave(id)
		}
	}
	r.loosenRemnants(clock)
}
