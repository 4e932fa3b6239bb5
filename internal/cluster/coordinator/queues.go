package coordinator

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
)

// This file decides how long each queue of a cluster lives, and which agent holds its values.

// epochShift places the leader's epoch above its own count in the ID of a queue.
const epochShift = 32

// queue is one generation of a queue. Its status is copied to the record of each run that uses it, so the slices in
// it are replaced and never changed.
type queue struct {
	state.QueueStatus
	name string
	// users are the unfinished runs that use it, in the order of their specs.
	users []*run
	// polled is set if every agent that may have values has answered the last poll.
	polled bool
	// held counts the values that live agents have, and inTransit those between two of them. ownerHeld is a part of held.
	held, inTransit, ownerHeld int64
}

// resumeQueues continues each queue of an unfinished run from its latest status, which may be in a run that has ended.
// It returns the last sample that all of them have counted, or after if that is earlier.
func (c *Coordinator) resumeQueues(records map[string]*state.Run, after uint64) uint64 {
	for _, r := range c.runs {
		for name, status := range r.Queues {
			if q := c.queues[name]; q == nil || status.ID > q.ID {
				c.queues[name] = &queue{QueueStatus: status, name: name}
			}
		}
	}
	for name, q := range c.queues {
		for _, record := range records {
			if status := record.Queues[name]; status.ID == q.ID && status.Tally.Serial > q.Tally.Serial {
				q.QueueStatus = status
			}
		}
		q.Tally = cloneTally(q.Tally)
		after = min(after, q.Tally.Sequence)
	}
	return after
}

func cloneTally(l state.QueueTally) state.QueueTally {
	l.Balances, l.Charges = maps.Clone(l.Balances), maps.Clone(l.Charges)
	return l
}

// useQueue makes a run a user of a queue. If it is the first, a generation begins after a sample's sequence number.
func (c *Coordinator) useQueue(r *run, name string, sequence uint64) *queue {
	q := c.queues[name]
	if q == nil {
		c.queuesBegun++
		q = &queue{name: name}
		q.ID, q.Capacity = c.options.Epoch<<epochShift|c.queuesBegun, program.DefaultQueueCapacity
		q.Tally.Sequence = sequence
		c.queues[name] = q
	}
	if !slices.Contains(r.queues, q) {
		r.queues = append(r.queues, q)
	}
	return q
}

// updateQueues is called before the runs take their steps.
func (c *Coordinator) updateQueues() {
	for _, r := range c.runs {
		r.awaitsQueueUser = c.mustAwaitQueueUser(r)
	}
	if !c.options.SharedStore {
		return // the embedded agent's engine holds the queues
	}
	for _, q := range c.queues {
		q.users = q.users[:0]
	}
	for _, spec := range c.workspace.Specs {
		r := c.runs[spec.Run]
		if r == nil {
			continue
		}
		names := slices.Sorted(maps.Keys(r.Queues))
		if !r.awaitsQueueUser {
			names = append(names, r.Declared.Queues...)
		}
		for _, name := range names {
			c.useQueue(r, name, c.sequence)
		}
		for _, q := range r.queues {
			q.users = append(q.users, r)
		}
	}
	c.endUnusedQueues()
	for _, name := range slices.Sorted(maps.Keys(c.queues)) {
		q := c.queues[name]
		q.configure()
		c.noteDepartures(q)
		c.readHoldings(q)
	}
}

// mustAwaitQueueUser reports whether a run may not start yet, because it shares a queue with a run that is being
// stopped or that it follows. It must not keep that run's values, which may be meant for another target.
func (c *Coordinator) mustAwaitQueueUser(r *run) bool {
	if r.Phase != state.Starting {
		return false
	}
	isShared := func(name string) bool { return slices.Contains(r.Declared.Queues, name) }
	for _, other := range c.runs {
		isEnding := other.spec.Stop != nil || other.Stop != nil || other.Simulation == r.Simulation
		isUser := other.Phase != state.Starting || other.spec.Stop != nil
		if other != r && isEnding && isUser && slices.ContainsFunc(other.Declared.Queues, isShared) {
			return true
		}
	}
	return false
}

// endUnusedQueues forgets the queues whose runs have all ended.
func (c *Coordinator) endUnusedQueues() {
	maps.DeleteFunc(c.queues, func(_ string, q *queue) bool { return !slices.ContainsFunc(q.users, (*run).isUnfinished) })
}

func (r *run) isUnfinished() bool { return !r.Phase.Ended() }

// configure takes the capacity from the latest apply.
func (q *queue) configure() {
	capacity, sealed, serial := q.Capacity, q.Sealed, int64(-1)
	for _, r := range q.users {
		if r.simulation == nil {
			continue
		}
		sealed = sealed || r.simulation.Sealed
		for _, use := range r.simulation.Queues {
			if use.Name == q.name && r.spec.Serial > serial {
				capacity, serial = use.Capacity, r.spec.Serial
			}
		}
	}
	if capacity != q.Capacity || sealed != q.Sealed {
		q.Capacity, q.Sealed = capacity, sealed
		q.Version++
	}
}

// publishQueues is called after a run's step. It names the owners that the run needs, and updates its record.
func (c *Coordinator) publishQueues(r *run) {
	if len(r.queues) == 0 {
		return
	}
	before := r.QueuesView()
	r.Queues = make(map[string]state.QueueStatus, len(r.queues))
	for _, q := range r.queues {
		if r.Phase != state.Starting && r.isUnfinished() && !c.canOwn(q, q.Owner) {
			c.chooseOwner(q, r)
		}
		q.Tally.Serial++
		status := q.QueueStatus
		status.Tally = cloneTally(q.Tally)
		r.Queues[q.name] = status
	}
	r.changed = r.changed || !reflect.DeepEqual(before, r.QueuesView())
}

// canOwn reports whether an agent is fit to hold a queue's values. One that cannot run a plan may lack the key.
func (c *Coordinator) canOwn(q *queue, id string) bool {
	a := c.agents[id]
	return a != nil && !a.Leaving && a.Refused == "" &&
		!slices.ContainsFunc(q.users, func(r *run) bool { return a.CannotRun[r.ID] != "" })
}

// chooseOwner names the agent of a run that has the most cores for each queue that it would own. Of two, it prefers the
// one that does not lead. An unfit owner stays if no agent is fit, and any agent of the run is better than none.
func (c *Coordinator) chooseOwner(q *queue, r *run) {
	ids := slices.DeleteFunc(slices.Clone(r.assignedAgents()), func(id string) bool {
		a := c.agents[id]
		return a == nil || !slices.Contains(a.Ready, r.ID) || c.silentFor(c.decidedAt, a.heardAt) > a.Timeout
	})
	fit := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !c.canOwn(q, id) })
	if len(fit) > 0 || q.Owner != "" {
		ids = fit
	}
	if len(ids) == 0 {
		return
	}
	duties := map[string]float64{c.options.Agent: 0.5}
	for _, other := range c.queues {
		duties[other.Owner]++
	}
	coresEach := func(id string) float64 { return float64(max(c.agents[id].Cores, 1)) / (duties[id] + 1) }
	owner := slices.MaxFunc(ids, func(a, b string) int { return cmp.Compare(coresEach(a), coresEach(b)) })

	q.Former = slices.DeleteFunc(slices.Concat(q.Former, []string{q.Owner}), func(id string) bool {
		return id == "" || id == owner
	})
	q.Owner = owner
	q.Term++
	q.Version++
}
