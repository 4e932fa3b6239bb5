// Package sharedqueue is one agent's part of a queue that the agents of a cluster share. Messages and the time go in,
// and messages come out. It reads no clock and does no I/O.
//
// One agent, the owner, holds the values in the order in which they reached it. The others send it what their clients
// put, and say how many of their clients wait. The owner gives values only to those, and a value that finds no client
// goes back to its place. The coordinator names the owner in a state.QueueStatus.
//
// A value is in one place at a time. A batch is sent again until its receiver answers or is gone, and a receiver acts
// on each batch once. So a value can be lost only with an agent, and is never duplicated.
package sharedqueue

import (
	"slices"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

const (
	// minPendingPuts is how many puts may wait to reach the owner of a queue whose capacity is smaller than that.
	minPendingPuts = 10_000
	// termShift places the owner's term above its own count in Value.Order.
	termShift = 44
)

// Value is a queued value.
type Value struct {
	// Data is the value, as queue.AppendValue writes it. It is never changed.
	Data []byte
	// PutAt is on the clock of the agent that has the value.
	PutAt time.Time
	// Run is the run that put the value, until an owner has accepted it. Order is its place in the queue from then on.
	Run   string
	Order uint64
}

// Queue is one agent's part of one generation of a queue.
type Queue struct {
	self   string
	status state.QueueStatus
	// sealed is set once any value may be a secret.
	sealed bool

	// puts have yet to be offered to an owner. unconfirmed counts them by run, and putBytes is their size, both with
	// those that await an owner's answer.
	puts        []Value
	putBytes    int
	unconfirmed map[string]int
	// drops counts, by run, the dropped values that TakeDrops has yet to return.
	drops map[string]int64
	// values were accepted by an owner. An agent that is not the owner sends them to it.
	values    ordered
	lastOrder uint64
	// given are for this agent's clients, of which waiting have no value yet.
	given   []Value
	waiting int

	// links begins with the peer that has gone longest without a value. It has nil in the place of this agent.
	links  []*link
	linkTo map[string]*link
	// gone is the set of the peers that are gone, and closedLinks the sum of their links' net.
	gone        map[string]bool
	closedLinks int64
	// closing is set once the agent is about to leave.
	closing bool
}

// New returns an agent's part of the queue that a status describes.
func New(self string, status state.QueueStatus) *Queue {
	q := &Queue{
		self: self, unconfirmed: map[string]int{}, drops: map[string]int64{},
		links: []*link{nil}, linkTo: map[string]*link{}, gone: map[string]bool{},
	}
	q.SetStatus(status)
	return q
}

// SetStatus acts on a status of the same generation of the queue, unless it is an old one.
func (q *Queue) SetStatus(status state.QueueStatus) {
	if !status.Supersedes(q.status) {
		return
	}
	q.status, q.sealed = status, q.sealed || status.Sealed
	q.lastOrder = max(q.lastOrder, uint64(status.Term)<<termShift) //nolint:gosec // a term is not negative
	for _, peer := range status.Gone {
		q.forget(peer)
	}
}

// Seal marks all later batches as secret.
func (q *Queue) Seal() { q.sealed = true }

// IsOwner reports whether this agent is the owner, as far as it knows.
func (q *Queue) IsOwner() bool { return q.status.Owner == q.self }

// isServing reports whether this agent is the owner, and has every value of the former owners. Until then it could keep
// neither the order nor the capacity.
func (q *Queue) isServing() bool {
	return q.IsOwner() && !slices.ContainsFunc(q.status.Former, func(peer string) bool {
		l := q.linkTo[peer]
		return l == nil || l.peerHandedOver != q.status.Term
	})
}

// Put adds a value that one of this agent's clients has put. It is dropped if too many have yet to reach the owner.
func (q *Queue) Put(v Value) {
	if len(q.puts) >= max(q.status.Capacity, minPendingPuts) || q.putBytes+len(v.Data) > program.MaxQueueBytes {
		q.drops[v.Run]++
		return
	}
	q.puts, q.putBytes = append(q.puts, v), q.putBytes+len(v.Data)
	q.unconfirmed[v.Run]++
}

// Return takes back values from TakeGiven that no client has used.
func (q *Queue) Return(values ...Value) { q.values.add(values...) }

// SetWaiting says how many of this agent's clients wait, after they got all that TakeGiven has returned.
func (q *Queue) SetWaiting(clients int) { q.waiting = clients }

// wanted is how many more values this agent's clients need.
func (q *Queue) wanted() int { return max(q.waiting-len(q.given), 0) }

// HasGiven reports whether TakeGiven would return any value.
func (q *Queue) HasGiven() bool { return len(q.given) > 0 }

// TakeGiven returns the values for this agent's clients, oldest first.
func (q *Queue) TakeGiven() []Value {
	given := q.given
	q.given, q.waiting = nil, q.wanted()
	return given
}

// HasUnconfirmed reports whether any put of a run may still turn out to be dropped.
func (q *Queue) HasUnconfirmed(run string) bool { return q.unconfirmed[run] > 0 }

// TakeDrops returns how many of a run's puts were dropped since the last call.
func (q *Queue) TakeDrops(run string) int64 {
	n := q.drops[run]
	delete(q.drops, run)
	return n
}

// Depth returns how many values this agent has in order, and when the first was put.
func (q *Queue) Depth() (values int, firstPutAt time.Time) {
	if q.values.len() > 0 {
		firstPutAt = q.values.heap[0].PutAt
	}
	return q.values.len(), firstPutAt
}

// Holdings says where this agent's values are. A drop that no sample has reported yet counts as held.
func (q *Queue) Holdings() state.QueueHoldings {
	a := state.QueueHoldings{
		ID: q.status.ID, Poll: q.status.Poll, Held: int64(len(q.puts) + q.values.len() + len(q.given)),
		ClosedLinks: q.closedLinks,
	}
	for _, n := range q.drops {
		a.Held += n
	}
	if len(q.linkTo) > 0 {
		a.Links = make(map[string]int64, len(q.linkTo))
	}
	for peer, l := range q.linkTo {
		a.Links[peer] = l.net
	}
	return a
}

// admit appends as many puts as there is room for, and returns how many. A value that a client waits for takes no room.
func (q *Queue) admit(puts []Value) int {
	room := q.status.Capacity - q.values.len()
	if room < len(puts) {
		room += q.wanted()
		for _, l := range q.linkTo {
			room += l.owed(q.status.Term)
		}
	}
	for i, v := range puts {
		if i >= room || q.values.bytes+len(v.Data) > program.MaxQueueBytes {
			return i
		}
		q.lastOrder++
		v.Run, v.Order = "", q.lastOrder
		q.values.add(v)
	}
	return len(puts)
}

// confirm ends the wait for some of this agent's puts. Those after the first admitted were dropped.
func (q *Queue) confirm(puts []Value, admitted int) {
	for i, v := range puts {
		q.putBytes -= len(v.Data)
		q.unconfirmed[v.Run]--
		if q.unconfirmed[v.Run] == 0 {
			delete(q.unconfirmed, v.Run)
		}
		if i >= admitted {
			q.drops[v.Run]++
		}
	}
}
