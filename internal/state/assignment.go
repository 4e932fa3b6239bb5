package state

import (
	"math/bits"
	"time"
)

// Shards is a set of shards, with bit s%64 of word s/64 set for each shard s.
type Shards [16]uint64

// Len returns the number of shards in the set.
func (s Shards) Len() (n int) {
	for _, w := range s {
		n += bits.OnesCount64(w)
	}
	return n
}

// Union returns the shards that are in either set.
func (s Shards) Union(other Shards) Shards {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

// Minus returns the shards that are not in other.
func (s Shards) Minus(other Shards) Shards {
	for i := range s {
		s[i] &^= other[i]
	}
	return s
}

// Intersect returns the shards that are in both sets.
func (s Shards) Intersect(other Shards) Shards { return s.Minus(s.Minus(other)) }

// Assignment is the shards of a run that the coordinator has given to one agent. The first is empty, and tells the
// agent to prepare the run. Odd JSON keys in this file keep the spelling of stored format 1.
type Assignment struct {
	// Serial counts the changes, and is 0 until the agent may start. The coordinator makes no further change until the
	// agent has acknowledged this one in Progress.Assignment.
	Serial int    `json:"serial,omitempty"`
	Shards Shards `json:"shards,omitzero"`
	// Incoming are the shards that the last change added, and Outgoing those that it removed.
	Incoming []Transfer `json:"gains,omitempty"`
	Outgoing Shards     `json:"giving,omitzero"`
	// Alone lets the agent apply revisions and holds (pauses of the curves) at once, without a ScheduledUpdate.
	Alone bool `json:"alone,omitempty"`
	// Waiting keeps the agent from finishing: shards are between agents, with arrivals that may be due before the end.
	Waiting bool `json:"waiting,omitempty"`
	// Reserved counts, by population, the clients that are still stopping on the source agents and so occupy capacity.
	Reserved map[string]int `json:"reserved,omitempty"`
	// Quotas are by population, for the populations with total_sessions in a run that has several agents.
	Quotas map[string]SessionQuota `json:"allowances,omitempty"`
	// Dismissed tells an agent that has handed over all its shards to end its part in the run.
	Dismissed bool `json:"dismissed,omitempty"`
}

// OwnedOrOutgoing returns the shards that the agent may be running: its own, and those that it is handing over.
func (a *Assignment) OwnedOrOutgoing() Shards { return a.Shards.Union(a.Outgoing) }

// Transfer is a set of shards that is moving from a source agent to a destination agent.
type Transfer struct {
	Shards Shards `json:"shards"`
	// From is the first unused client id in these shards, by population.
	From map[string]int64 `json:"from,omitempty"`
	// At is when the source stopped, on the run's clock. If the source was Lost, arrivals resume from At instead of From.
	At   time.Duration `json:"at_ns"`
	Lost bool          `json:"lost,omitempty"`
	// SpawnShare is the fraction of spawn_rate at which the destination may start the shards' clients.
	SpawnShare float64 `json:"pace,omitempty"`
}

// FinishedShards are the shards of an agent that reached the end of a run and then left.
type FinishedShards struct {
	Agent    string   `json:"agent"`
	Transfer Transfer `json:"lot"`
	// Snapshot is the agent's last snapshot, without the populations.
	Snapshot Snapshot `json:"heading"`
}

// SessionQuota is an agent's part of a population's total_sessions.
type SessionQuota struct {
	// Sessions is how many sessions the agent may admit in the whole run. In an open population, where an arrival's number
	// decides its agent, it is how many extra sessions the agent starts to replace unsent arrivals.
	Sessions int64 `json:"sessions"`
	// From is the number of the first arrival that may still be sent. It is set when a population resumes after a pause,
	// so that the arrivals that were due during the pause are not sent late.
	From int64 `json:"from,omitempty"`
	// Before is the value of Sessions before the assignment's last change.
	Before int64 `json:"before,omitempty"`
	// Reached is set to total_sessions once all of those sessions have ended, on every agent.
	Reached int64 `json:"reached,omitempty"`
}

// ScheduledUpdate is a new revision, hold or population size. Every agent applies it at the same time on the run's
// clock, so that all of them keep numbering arrivals identically.
type ScheduledUpdate struct {
	Serial   int           `json:"serial,omitempty"`
	At       time.Duration `json:"at_ns,omitempty"`
	Revision int           `json:"revision"`
	Hold     bool          `json:"hold,omitempty"`
	// Clients are the sizes of the populations that have a target.
	Clients map[string]int `json:"clients,omitempty"`
}

// Snapshot is a run's state after its scheduled updates so far. An agent needs nothing else to join the run.
type Snapshot struct {
	ScheduledUpdate
	// HeldAt is when the last hold began. Delay is the total time by which earlier holds have shifted the curves.
	HeldAt      time.Duration                 `json:"held_at_ns,omitempty"`
	Delay       time.Duration                 `json:"delay_ns,omitempty"`
	Populations map[string]PopulationSnapshot `json:"populations,omitempty"`
}

// PopulationSnapshot is one population's part of a Snapshot.
type PopulationSnapshot struct {
	// FirstID is the id of arrival 0. Earlier counts the arrivals from before an apply replaced the population.
	FirstID int64           `json:"first_id,omitempty"`
	Earlier int64           `json:"earlier,omitempty"`
	Ended   bool            `json:"ended,omitempty"`
	Segment *ArrivalSegment `json:"stretch,omitempty"`
	Ramp    *Ramp           `json:"ramp,omitempty"`
}

// ArrivalSegment maps the arrivals numbered from First up to Limit to times, using the current curve.
type ArrivalSegment struct {
	From time.Duration `json:"from_ns"`
	End  time.Duration `json:"end_ns"`
	// Offset is the run's cumulative arrivals minus the integral of the curve itself.
	Offset float64 `json:"offset"`
	First  int64   `json:"first"`
	Limit  int64   `json:"limit"`
}

// Ramp is a linear change in a closed population's size, towards a constant number of clients.
type Ramp struct {
	From      int           `json:"from"`
	To        int           `json:"to"`
	Start     time.Duration `json:"start_ns"`
	PerSecond float64       `json:"per_second"`
}

// PopulationStatus is one agent's status for one population.
type PopulationStatus struct {
	// NextID is above every client id that the agent has used. In an open population, it is the id from which the
	// destination of the agent's last transfer continues.
	NextID int64 `json:"next_id,omitempty"`
	// Stopping counts the clients of handed-over shards that have not stopped yet.
	Stopping int `json:"lingering,omitempty"`
	// Desired is a closed population's clients on this agent, quota permitting. Admitted is the sessions it has admitted.
	Desired  int   `json:"seats,omitempty"`
	Admitted int64 `json:"booked,omitempty"`
	// Idle is set if the agent has no clients, and has used up its part of total_sessions.
	Idle bool `json:"idle,omitempty"`
	// Claimed is an upper bound on how many of total_sessions the agent will have started by its next sample.
	Claimed int64 `json:"claimed,omitempty"`
	// Arrivals is set for an open population with total_sessions.
	Arrivals ArrivalCount `json:"arrivals,omitzero"`
}

// ArrivalCount is an agent's progress through an open population's total_sessions.
type ArrivalCount struct {
	// Total is total_sessions in the agent's revision.
	Total int64 `json:"total"`
	// Left counts the arrivals that the agent has yet to send.
	Left int64 `json:"left,omitempty"`
	// Due counts the arrivals, on all agents, whose time has passed.
	Due int64 `json:"due,omitempty"`
}

// Sharing is the state that the agents of a run must agree on, apart from their assignments.
type Sharing struct {
	// Shared is set permanently once a second agent has taken part in the run.
	Shared   bool     `json:"shared,omitempty"`
	Snapshot Snapshot `json:"heading,omitzero"`
	// Updates are the scheduled updates that Snapshot, or any agent, has not applied yet.
	Updates []ScheduledUpdate `json:"turns,omitempty"`
	// Unassigned are the shards that no agent has.
	Unassigned []Transfer `json:"loose,omitempty"`
	// Finished shards become Unassigned if the run goes on, as when an apply extends it.
	Finished []FinishedShards `json:"remnants,omitempty"`
	// Used counts, by population, the sessions of the agents that have left the run. PastGaps are those agents' gaps.
	Used     map[string]int64 `json:"used,omitempty"`
	PastGaps []Gap            `json:"past_gaps,omitempty"`
	// Charged is the part of Used that each lost agent is assumed to have started, by agent and then by population.
	Charged map[string]map[string]int64 `json:"charged,omitempty"`
	// IDShift is added to the ids of arrivals. It grows when shards are lost by an agent that had missed an update.
	IDShift int64 `json:"id_shift,omitempty"`
}

// HasAssignment reports whether an agent still has a part of the run to finish or to hand over.
func (r *Run) HasAssignment(agent string) bool {
	_, assigned := r.Assignments[agent]
	return assigned && !r.Phase.Ended()
}

// AgentsView returns the part of a run's record that agents act on. Figures are not in it, so it changes seldom. It
// shares memory with the run.
func (r *Run) AgentsView() *Run {
	s := &r.Sharing
	view := &Run{
		ID: r.ID, Simulation: r.Simulation, Phase: r.Phase, CreatedAt: r.CreatedAt, StartedAt: r.StartedAt, Stop: r.Stop,
		Assignments: r.Assignments, Sharing: Sharing{Shared: s.Shared, Updates: s.Updates, IDShift: s.IDShift},
		Queues: r.QueuesView(),
	}
	if s.Shared {
		view.Sharing.Snapshot = s.Snapshot
	} else {
		view.TargetClients = r.TargetClients
	}
	return view
}

// ViewOf returns AgentsView with only one agent's assignment, so that its size does not grow with the agents.
func (r *Run) ViewOf(agent string) *Run {
	view := r.AgentsView()
	view.Assignments = nil
	if a, assigned := r.Assignments[agent]; assigned {
		view.Assignments = map[string]Assignment{agent: a}
	}
	return view
}
