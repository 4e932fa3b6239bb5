package coordinator

import (
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// This file counts the values that a queue has left, and those that it lost with an agent.
//
// When an agent departed, it had what its samples say it put and neither took nor dropped, plus what the live agents
// say they sent to it, less what they accepted from it. That is 0 for an agent that left gracefully. The values that
// are left are counted separately, by the agents that hold them.

// countQueued adds a sample's values to its agent's balances.
func (c *Coordinator) countQueued(r *run, sequence uint64, s metrics.Sample) {
	if !c.options.SharedStore {
		return
	}
	counts := maps.Collect(s.Metrics.EachQueue())
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		tally := &c.useQueue(r, name, sequence-1).Tally
		if sequence <= tally.Sequence {
			continue
		}
		if tally.Balances == nil {
			tally.Balances = map[string]int64{}
		}
		tally.Balances[s.Agent] += counts[name].Put - counts[name].Taken - counts[name].Dropped
		tally.Sequence = sequence
	}
}

// poll asks the agents for fresh holdings.
func (q *queue) poll() {
	q.Poll++
	q.Version++
	q.polled = false
}

// noteDepartures closes the accounts of the agents that have left or expired, and tells the others of them.
func (c *Coordinator) noteDepartures(q *queue) {
	isGone := func(id string) bool { return c.agents[id] == nil }
	mustPoll := false
	for id, balance := range q.Tally.Balances {
		if isGone(id) {
			q.Tally.GoneBalance += balance
			delete(q.Tally.Balances, id)
			q.forgetWaiting(id)
			mustPoll = true
		}
	}
	if slices.ContainsFunc(q.Former, isGone) {
		q.Former, mustPoll = slices.DeleteFunc(slices.Clone(q.Former), isGone), true
	}
	if q.Owner != "" && isGone(q.Owner) {
		q.Owner, mustPoll = "", true
	}
	var gone []string
	for _, a := range c.agents {
		for peer := range q.holdingsOf(a).Links {
			if isGone(peer) {
				gone = append(gone, peer)
				mustPoll = mustPoll || !slices.Contains(q.Gone, peer)
			}
		}
	}
	if mustPoll {
		slices.Sort(gone)
		q.Gone = slices.Compact(gone)
		q.poll()
	}
}

// forgetWaiting takes the waiting clients of an agent that is gone out of the runs' totals.
func (q *queue) forgetWaiting(agent string) {
	for _, r := range q.users {
		if p, tookPart := r.totals.Progress[agent]; tookPart && p.Stage != state.StageDone {
			r.queueTotals(q.name).Observe(agent, r.totals.Elapsed, metrics.QueueLevel{})
		}
	}
}

// holdingsOf returns what an agent's heartbeat says of this generation of the queue, which may be nothing.
func (q *queue) holdingsOf(a *knownAgent) state.QueueHoldings {
	if h := a.Queues[q.name]; h.ID == q.ID {
		return h
	}
	return state.QueueHoldings{}
}

// mayHold reports whether an agent may have values, or may have exchanged any.
func (q *queue) mayHold(a *knownAgent) bool {
	_, hasBalance := q.Tally.Balances[a.ID]
	return hasBalance || q.holdingsOf(a).ID != 0 || a.ID == q.Owner || slices.Contains(q.Former, a.ID) ||
		slices.ContainsFunc(q.users, func(r *run) bool { return r.Phase != state.Starting && r.isActive(a.ID) })
}

// readHoldings adds up the live agents' holdings. Once all are fresh, it charges a run with any missing values.
func (c *Coordinator) readHoldings(q *queue) {
	missing := q.Tally.GoneBalance
	q.polled, q.held, q.inTransit, q.ownerHeld = true, 0, 0, 0
	for _, a := range c.agents {
		h := q.holdingsOf(a)
		q.polled = q.polled && (h.Poll == q.Poll || !q.mayHold(a))
		q.held += h.Held
		if a.ID == q.Owner {
			q.ownerHeld = h.Held
		}
		missing += h.ClosedLinks
		for peer, net := range h.Links {
			if c.agents[peer] == nil {
				missing += net
			} else {
				q.inTransit += net
			}
		}
	}
	maps.DeleteFunc(q.Tally.Charges, func(id string, _ int64) bool { return c.runs[id] == nil })
	if q.polled && missing != q.Tally.TotalLost {
		q.charge(missing - q.Tally.TotalLost)
	}
}

// charge adds missing values to one run that has started, so that the sum over the runs is right. It prefers a run that
// has a gap, and then one that has put values. That run gets a gap if it has none, and after a loss so do the others.
func (q *queue) charge(missing int64) {
	started := slices.DeleteFunc(slices.Clone(q.users), func(r *run) bool { return r.Phase == state.Starting })
	if len(started) == 0 {
		return
	}
	rank := func(r *run) (rank int) {
		if len(r.Gaps) > 0 {
			rank += 2
		}
		if r.queueTotals(q.name).Put > 0 {
			rank++
		}
		return rank
	}
	charged := slices.MaxFunc(started, func(a, b *run) int { return rank(a) - rank(b) })
	q.Tally.TotalLost += missing
	q.Tally.Charges = withEntry(q.Tally.Charges, charged.ID, q.Tally.Charges[charged.ID]+missing)
	charged.setQueueAccount(q, q.ownerHeld)
	for _, r := range started {
		r.changed = true
		if len(r.Gaps) == 0 && (r == charged || missing > 0) {
			r.noteQueueGap("an agent was lost while it had values of queue." + q.name)
		}
	}
}

// queueTotals returns a run's counts of a queue.
func (r *run) queueTotals(name string) *metrics.Queue {
	for counted, totals := range r.totals.Metrics.EachQueue() {
		if counted == name {
			return totals
		}
	}
	return new(metrics.Queue)
}

// noteQueueGap adds a gap at the run's present time.
func (r *run) noteQueueGap(reason string) { r.noteGap(r.Elapsed, r.Elapsed+1, reason) }

func (r *run) setQueueAccount(q *queue, left int64) {
	charge := q.Tally.Charges[r.ID]
	r.QueueAccounts = withEntry(r.QueueAccounts, q.name, state.QueueAccount{
		Left: left, Lost: max(charge, 0), Unreported: max(-charge, 0),
	})
}

// updateQueueAccounts keeps the depth current in the accounts that a charge has opened.
func (r *run) updateQueueAccounts() {
	for _, q := range r.queues {
		if _, opened := r.QueueAccounts[q.name]; opened {
			r.setQueueAccount(q, q.ownerHeld)
		}
	}
}

// isIdle reports whether no client of any run can put or take any more.
func (q *queue) isIdle() bool {
	return !slices.ContainsFunc(q.users, func(r *run) bool { return r.isUnfinished() && r.doneAt.IsZero() })
}

// isSettled reports whether the agents' holdings are fresh and, if the queue is idle, no value is between two of them.
func (q *queue) isSettled() bool { return q.polled && (q.inTransit == 0 || !q.isIdle()) }

// awaitsQueues reports whether a run whose agents are all done must wait for its queues to settle. That takes one
// exchange with the agents, or as long as it takes a dead agent to expire. A halt never waits.
func (r *run) awaitsQueues(now time.Time, limit time.Duration) bool {
	if r.Stop != nil && r.Stop.Halt {
		return false
	}
	if r.doneAt.IsZero() {
		r.doneAt = now
		for _, q := range r.queues {
			q.poll()
		}
	}
	return now.Sub(r.doneAt) < limit && slices.ContainsFunc(r.queues, func(q *queue) bool { return !q.isSettled() })
}

// settleLimit is how long a run waits for its queues. It outlasts the expiry of an agent that has just died.
func (c *Coordinator) settleLimit() time.Duration {
	return 2 * (c.workspace.Timeout(state.SharedStore) + state.ExpiryMargin)
}

// closeQueueAccounts sets the final accounts of a run that is ending. If it could not wait for the agents' holdings,
// then every value counts as left that no sample has as taken or dropped, and that is not known to be lost.
func (r *run) closeQueueAccounts() {
	for _, q := range r.queues {
		waited := !r.doneAt.IsZero() && (r.Stop == nil || !r.Stop.Halt)
		switch {
		case waited && q.isSettled() && q.isIdle():
			r.setQueueAccount(q, q.held)
			continue
		case waited && q.isSettled():
			r.setQueueAccount(q, q.ownerHeld)
			continue
		case waited:
			r.noteQueueGap("the agents did not say in time what was left in queue." + q.name)
		}
		left := q.Tally.GoneBalance - q.Tally.TotalLost
		for _, balance := range q.Tally.Balances {
			left += balance
		}
		isLast := !slices.ContainsFunc(q.users, func(other *run) bool { return other != r && other.isUnfinished() })
		if isLast && left < 0 {
			q.Tally.Charges = withEntry(q.Tally.Charges, r.ID, q.Tally.Charges[r.ID]+left)
		}
		r.setQueueAccount(q, max(left, 0))
	}
}
