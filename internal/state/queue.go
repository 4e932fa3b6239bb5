package state

// QueueStatus says which agent of a cluster holds a queue's values. It is in the record of each run that uses the
// queue. The values themselves are never stored.
type QueueStatus struct {
	// ID names one generation of the queue, which ends with the last run that uses it. A later one has a higher ID.
	ID int64 `json:"id"`
	// Version counts the changes, apart from those to Tally. The records of two runs may have different versions.
	Version  int `json:"version"`
	Capacity int `json:"capacity"`
	// Sealed is set once a sealed configuration has used the queue.
	Sealed bool `json:"sealed,omitempty"`

	// Owner is the agent that holds the values, or is empty. Term counts the changes of owner.
	Owner string `json:"owner,omitempty"`
	Term  int    `json:"term,omitempty"`
	// Former are the earlier owners that are still alive. Each must hand its values to the owner.
	Former []string `json:"former,omitempty"`
	// Gone are the agents that have left or expired, and that some QueueHoldings still has a link to.
	Gone []string `json:"gone,omitempty"`
	// Poll is raised to ask the agents for fresh holdings.
	Poll int `json:"poll,omitempty"`

	// Tally is not in the agents' view.
	Tally QueueTally `json:"tally,omitzero"`
}

// Supersedes reports whether a status is of a later generation of the queue than another, or a later version.
func (s QueueStatus) Supersedes(other QueueStatus) bool {
	return s.ID > other.ID || s.ID == other.ID && s.Version > other.Version
}

// QueueTally is what the coordinator keeps to count the values that are lost with an agent.
type QueueTally struct {
	// Serial is higher in a later copy of the tally. Sequence is the last sample that it counts.
	Serial   int64  `json:"serial"`
	Sequence uint64 `json:"sequence,omitempty"`
	// Balances has, for each live agent, the values that its samples say it put, less those that it took or dropped.
	// GoneBalance is the sum of the balances that the agents which are gone had.
	Balances    map[string]int64 `json:"balances,omitempty"`
	GoneBalance int64            `json:"gone_balance,omitempty"`
	// TotalLost counts the values that vanished with those agents: GoneBalance, plus what the live agents sent to them
	// and did not get back. It is negative if they passed on more values than they lived to report. Charges has the part
	// of it that each unfinished run reports.
	TotalLost int64            `json:"total_lost,omitempty"`
	Charges   map[string]int64 `json:"charges,omitempty"`
}

// QueueHoldings is the part of a heartbeat that says where an agent's values of one queue are.
type QueueHoldings struct {
	// ID and Poll are from the latest QueueStatus that the agent has acted on.
	ID   int64 `json:"id"`
	Poll int   `json:"poll,omitempty"`
	// Held counts the values in the agent's memory, apart from those that its clients have.
	Held int64 `json:"held,omitempty"`
	// Links has, for each peer, the values that the agent sent to it, less those that it accepted from it.
	// ClosedLinks is the sum of the links that it has removed from Links, because their peers are gone.
	Links       map[string]int64 `json:"links,omitempty"`
	ClosedLinks int64            `json:"closed_links,omitempty"`
}

// QueuesView returns the run's queues without their tallies.
func (r *Run) QueuesView() map[string]QueueStatus {
	if len(r.Queues) == 0 {
		return nil
	}
	view := make(map[string]QueueStatus, len(r.Queues))
	for name, status := range r.Queues {
		status.Tally = QueueTally{}
		view[name] = status
	}
	return view
}
