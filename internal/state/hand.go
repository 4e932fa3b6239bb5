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

// With returns the shards that are in either set.
func (s Shards) With(other Shards) Shards {
	for i := range s {
		s[i] |= other[i]
	}
	return s
}

// Without returns the shards that are not in other.
func (s Shards) Without(other Shards) Shards {
	for i := range s {
		s[i] &^= other[i]
	}
	return s
}

// Within returns the shards that are in both sets.
func (s Shards) Within(other Shards) Shards { return s.Without(s.Without(other)) }

// Hand is one agent's part in a run. An agent prepares the run once it has a
// hand, which is empty at first.
type Hand struct {
	// Serial counts the hand's changes, and is 0 until the agent may start. There
	// is no next change before Progress.Hand has answered the last.
	Serial int    `json:"serial,omitempty"`
	Shards Shards `json:"shards,omitzero"`
	// Gains are the shards that the last change added, and Giving those that it took away.
	Gains  []Lot  `json:"gains,omitempty"`
	Giving Shards `json:"giving,omitzero"`
	// Alone is set while the agent may be taking up revisions and holds by itself.
	Alone bool `json:"alone,omitempty"`
	// Waiting tells that shards are on their way, with arrivals that may be due before the end.
	Waiting bool `json:"waiting,omitempty"`
	// Reserved is the room that givers' clients still take up, by population.
	Reserved map[string]int `json:"reserved,omitempty"`
	// Allowances are for the populations of a shared run that have total_sessions.
	Allowances map[string]Allowance `json:"allowances,omitempty"`
	// Dismissed tells an agent that has handed everything over to end its part.
	Dismissed bool `json:"dismissed,omitempty"`
}

// Held returns the shards that the agent may be playing: its own, and those that it is giving up.
func (h *Hand) Held() Shards { return h.Shards.With(h.Giving) }

// Lot is shards on their way from one agent to another.
type Lot struct {
	Shards Shards `json:"shards"`
	// From is the first id that has not been used in them, by population.
	From map[string]int64 `json:"from,omitempty"`
	// At is when they were let go, on the run's clock. If Lost is set, their
	// arrivals go on from that time and not from an id.
	At   time.Duration `json:"at_ns"`
	Lost bool          `json:"lost,omitempty"`
	// Pace is the part of spawn_rate at which their taker may start their clients.
	Pace float64 `json:"pace,omitempty"`
}

// Remnant is the shards of an agent that came to a run's end and has gone.
type Remnant struct {
	Agent string `json:"agent"`
	Lot   Lot    `json:"lot"`
	// Heading is the one under which it ended, less the populations.
	Heading Heading `json:"heading"`
}

// Allowance is an agent's part of a population's total_sessions.
type Allowance struct {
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

// Turn is a change of course that every agent makes at one time of the run's
// clock, so that all go on numbering arrivals alike.
type Turn struct {
	Serial   int           `json:"serial,omitempty"`
	At       time.Duration `json:"at_ns,omitempty"`
	Revision int           `json:"revision"`
	Hold     bool          `json:"hold,omitempty"`
	// Clients are the sizes of the populations that have a target.
	Clients map[string]int `json:"clients,omitempty"`
}

// Heading is where a run's turns have led: all that an agent needs to join it.
type Heading struct {
	Turn
	// HeldAt is when the last hold began, and Delay how far earlier ones have put the curves back.
	HeldAt      time.Duration    `json:"held_at_ns,omitempty"`
	Delay       time.Duration    `json:"delay_ns,omitempty"`
	Populations map[string]Track `json:"populations,omitempty"`
}

// Track is one population's part of a Heading.
type Track struct {
	// FirstID is the id of arrival 0, and Earlier counts the arrivals of the populations that it replaced.
	FirstID int64    `json:"first_id,omitempty"`
	Earlier int64    `json:"earlier,omitempty"`
	Ended   bool     `json:"ended,omitempty"`
	Stretch *Stretch `json:"stretch,omitempty"`
	Ramp    *Ramp    `json:"ramp,omitempty"`
}

// Stretch places the arrivals from First up to Limit under the curve that is in force.
type Stretch struct {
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

// Stake is what one agent has of one population.
type Stake struct {
	// NextID is above the ids that its clients have had. Under arrivals, it is the
	// first that it left to the taker of the shards that it last gave up.
	NextID int64 `json:"next_id,omitempty"`
	// Lingering counts the clients that it has given up and that are not gone yet.
	Lingering int `json:"lingering,omitempty"`
	// Seats is how many clients a closed population would have here, sessions allowing.
	Seats  int   `json:"seats,omitempty"`
	Booked int64 `json:"booked,omitempty"`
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
	Shared  bool    `json:"shared,omitempty"`
	Heading Heading `json:"heading,omitzero"`
	// Turns are those that Heading, or any agent, has yet to make.
	Turns []Turn `json:"turns,omitempty"`
	// Loose are the shards that no agent has.
	Loose []Lot `json:"loose,omitempty"`
	// Remnants become loose if the run turns out to go on.
	Remnants []Remnant `json:"remnants,omitempty"`
	// Used counts, by population, the sessions of the agents that have gone; PastGaps are their gaps.
	Used     map[string]int64 `json:"used,omitempty"`
	PastGaps []Gap            `json:"past_gaps,omitempty"`
	// Charged holds what Used counts for each agent that was lost, by agent and then by population.
	Charged map[string]map[string]int64 `json:"charged,omitempty"`
}

// Holds reports whether an agent has anything of the run still to hand over or to finish.
func (r *Run) Holds(agent string) bool {
	_, dealt := r.Hands[agent]
	return dealt && !r.Phase.Ended()
}
