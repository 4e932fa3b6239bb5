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

// Assignment is one agent's part in a run. An agent prepares the run once it has a
// hand, which is empty at first.
type Assignment struct {
	// Serial counts the hand's changes, and is 0 until the agent may start. There
	// is no next change before Progress.Assignment has answered the last.
	Serial int    `json:"serial,omitempty"`
	Shards Shards `json:"shards,omitzero"`
	// Incoming are the shards that the last change added, and Giving those that it took away.
	Incoming []Transfer `json:"gains,omitempty"`
	Outgoing Shards     `json:"giving,omitzero"`
	// Alone is set while the agent may be taking up revisions and holds by itself.
	Alone bool `json:"alone,omitempty"`
	// Waiting tells that shards are on their way, with arrivals that may be due before the end.
	Waiting bool `json:"waiting,omitempty"`
	// Reserved is the room that givers' clients still take up, by population.
	Reserved map[string]int `json:"reserved,omitempty"`
	// Quotas are for the populations of a shared run that have total_sessions.
	Quotas map[string]SessionQuota `json:"allowances,omitempty"`
	// Dismissed tells an agent that has handed everything over to end its part.
	Dismissed bool `json:"dismissed,omitempty"`
}

// Held returns the shards that the agent may be playing: its own, and those that it is giving up.
func (h *Assignment) Held() Shards { return h.Shards.Union(h.Outgoing) }

// Transfer is shards on their way from one agent to another.
type Transfer struct {
	Shards Shards `json:"shards"`
	// From is the first id that has not been used in them, by population.
	From map[string]int64 `json:"from,omitempty"`
	// At is when they were let go, on the run's clock. If Lost is set, their
	// arrivals go on from that time and not from an id.
	At   time.Duration `json:"at_ns"`
	Lost bool          `json:"lost,omitempty"`
	// SpawnShare is the part of spawn_rate at which their taker may start their clients.
	SpawnShare float64 `json:"pace,omitempty"`
}

// FinishedShards is the shards of an agent that came to a run's end and has gone.
type FinishedShards struct {
	Agent    string   `json:"agent"`
	Transfer Transfer `json:"lot"`
	// Snapshot is the one under which it ended, less the populations.
	Snapshot Snapshot `json:"heading"`
}

// SessionQuota is an agent's part of a population's total_sessions.
type SessionQuota struct {
	// Sessions is how many the agent may book in the whole run. Under arrivals,
	// whose numbers say who sends them, it is how many make up for those not sent.
	Sessions int64 `json:"sessions"`
	// From is the number of the first arrival that may still be sent. It is set when
	// a population goes on after a pause, so that what was due meanwhile is not sent late.
	From int64 `json:"from,omitempty"`
	// Before is what the agent could book before the hand's last change.
	Before int64 `json:"before,omitempty"`
	// Reached is total_sessions once all of them are over, on every agent.
	Reached int64 `json:"reached,omitempty"`
}

// ScheduledUpdate is a change of course that every agent makes at one time of the run's
// clock, so that all go on numbering arrivals alike.
type ScheduledUpdate struct {
	Serial   int           `json:"serial,omitempty"`
	At       time.Duration `json:"at_ns,omitempty"`
	Revision int           `json:"revision"`
	Hold     bool          `json:"hold,omitempty"`
	// Clients are the sizes of the populations that have a target.
	Clients map[string]int `json:"clients,omitempty"`
}

// Snapshot is where a run's turns have led: all that an agent needs to join it.
type Snapshot struct {
	ScheduledUpdate
	// HeldAt is when the last hold began, and Delay how far earlier ones have put the curves back.
	HeldAt      time.Duration                 `json:"held_at_ns,omitempty"`
	Delay       time.Duration                 `json:"delay_ns,omitempty"`
	Populations map[string]PopulationSnapshot `json:"populations,omitempty"`
}

// PopulationSnapshot is one population's part of a Heading.
type PopulationSnapshot struct {
	// FirstID is the id of arrival 0, and Earlier counts the arrivals of the populations that it replaced.
	FirstID int64           `json:"first_id,omitempty"`
	Earlier int64           `json:"earlier,omitempty"`
	Ended   bool            `json:"ended,omitempty"`
	Segment *ArrivalSegment `json:"stretch,omitempty"`
	Ramp    *Ramp           `json:"ramp,omitempty"`
}

// ArrivalSegment places the arrivals from First up to Limit under the curve that is in force.
type ArrivalSegment struct {
	From time.Duration `json:"from_ns"`
	End  time.Duration `json:"end_ns"`
	// Offset is the run's integral less the curve's own, in arrivals.
	Offset float64 `json:"offset"`
	First  int64   `json:"first"`
	Limit  int64   `json:"limit"`
}

// Ramp is a closed population's way to its plain number.
type Ramp struct {
	From      int           `json:"from"`
	To        int           `json:"to"`
	Start     time.Duration `json:"start_ns"`
	PerSecond float64       `json:"per_second"`
}

// PopulationStatus is what one agent has of one population.
type PopulationStatus struct {
	// NextID is above the ids that its clients have had. Under arrivals, it is the
	// first that it left to the taker of the shards that it last gave up.
	NextID int64 `json:"next_id,omitempty"`
	// Stopping counts the clients that it has given up and that are not gone yet.
	Stopping int `json:"lingering,omitempty"`
	// Desired is how many clients a closed population would have here, sessions allowing.
	Desired  int   `json:"seats,omitempty"`
	Admitted int64 `json:"booked,omitempty"`
	// Idle tells that it has no client, and no session left of total_sessions.
	Idle bool `json:"idle,omitempty"`
	// Claimed is how many of total_sessions it may have started by its next sample.
	Claimed int64 `json:"claimed,omitempty"`
	// Arrivals is set for an open population with total_sessions.
	Arrivals ArrivalCount `json:"arrivals,omitzero"`
}

// ArrivalCount is how far an agent has come with an open population's total_sessions.
type ArrivalCount struct {
	// Total is total_sessions in the agent's revision.
	Total int64 `json:"total"`
	// Left counts the arrivals that the agent has yet to send.
	Left int64 `json:"left,omitempty"`
	// Due counts the arrivals of all agents whose time has come.
	Due int64 `json:"due,omitempty"`
}

// Sharing is what the agents of a run have to agree on, besides their hands.
type Sharing struct {
	// Shared is set for good once a second agent has had a part in the run.
	Shared   bool     `json:"shared,omitempty"`
	Snapshot Snapshot `json:"heading,omitzero"`
	// Updates are those that Heading, or any agent, has yet to make.
	Updates []ScheduledUpdate `json:"turns,omitempty"`
	// Unassigned are the shards that no agent has.
	Unassigned []Transfer `json:"loose,omitempty"`
	// Finished become loose if the run turns out to go on.
	Finished []FinishedShards `json:"remnants,omitempty"`
	// Used counts, by population, the sessions of the agents that have gone; PastGaps are their gaps.
	Used     map[string]int64 `json:"used,omitempty"`
	PastGaps []Gap            `json:"past_gaps,omitempty"`
	// Charged holds what Used counts for each agent that was lost, by agent and then by population.
	Charged map[string]map[string]int64 `json:"charged,omitempty"`
}

// HasAssignment reports whether an agent has anything of the run still to hand over or to finish.
func (r *Run) HasAssignment(agent string) bool {
	_, dealt := r.Assignments[agent]
	return dealt && !r.Phase.Ended()
}
