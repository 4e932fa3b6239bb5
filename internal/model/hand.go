package model

import "math/bits"

// Shards is a set of shards, with bit s%64 of word s/64 set for each shard s.
type Shards [16]uint64

// Len returns the number of shards in the set.
func (s Shards) Len() (n int) {
	for _, w := range s {
		n += bits.OnesCount64(w)
	}
	return n
}

// Hand is one agent's part in a run. An agent prepares the run once it has a
// hand, which is empty at first.
type Hand struct {
	Shards Shards `json:"shards,omitzero"`
}

// Holds reports whether an agent has anything of the run still to hand over or to finish.
func (r *Run) Holds(agent string) bool {
	_, dealt := r.Hands[agent]
	return dealt && !r.Phase.Ended()
}
