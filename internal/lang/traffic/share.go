package traffic

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/simload/simload/internal/state"
)

// Shards is the number of parts that clients and arrivals are divided into. Number k is in shard k % Shards.
const Shards = 1024

// Share is a set of shards: the part of the load that one agent runs. The zero Share is empty.
type Share state.Shards

// AllShards returns the share that holds every shard.
func AllShards() Share {
	var s Share
	for i := range s {
		s[i] = ^uint64(0)
	}
	return s
}

// Has reports whether the client or arrival of that number is in the share.
func (s Share) Has(number int64) bool {
	shard := uint64(number) % Shards
	return s[shard/64]>>(shard%64)&1 == 1
}

// Next returns the first number in the share that is at least from, or -1 if the share is empty.
func (s Share) Next(from int64) int64 {
	from = max(from, 0)
	for range len(s) + 1 {
		if rest := s[from%Shards/64] >> (from % 64); rest != 0 {
			return from + int64(bits.TrailingZeros64(rest))
		}
		from += 64 - from%64
	}
	return -1
}

// Count returns how many of the numbers from 0 to n-1 are in the share.
func (s Share) Count(n int64) int64 {
	if n <= 0 {
		return 0
	}
	rest := n % Shards
	count := bits.OnesCount64(s[rest/64] & (1<<(rest%64) - 1))
	for _, w := range s[:rest/64] {
		count += bits.OnesCount64(w)
	}
	if n < Shards {
		return int64(count)
	}
	return n/Shards*int64(s.Len()) + int64(count)
}

// Len returns the number of shards in the share.
func (s Share) Len() int { return state.Shards(s).Len() }

// allocation is one agent's progress during Rebalance.
type allocation struct {
	agent    string
	share    Share
	assigned int // shards assigned to it so far
	pending  int // shards that it held before and that Rebalance has not reached yet
	quota    int // shards that it must end up with
}

// surplus returns how many shards the agent must still give up or, if negative, receive.
func (a *allocation) surplus() int { return a.assigned + a.pending - a.quota }

// Rebalance divides all shards among agents, in shares that differ by at most one shard, moving as few as it can from
// their previous owners. The order of agents does not matter. Even a few clients spread evenly among them.
func Rebalance(before map[string]Share, agents []string) map[string]Share {
	shares := map[string]Share{}
	if len(agents) == 0 {
		return shares
	}
	allocations, owners := newAllocations(before, agents)
	for shard, owner := range owners {
		a := nextOwner(allocations, owner)
		if owner != nil {
			owner.pending--
		}
		a.assigned++
		a.share[shard/64] |= 1 << (shard % 64)
	}
	for _, a := range allocations {
		shares[a.agent] = a.share
	}
	return shares
}

// newAllocations returns an allocation for each agent, and each shard's current owner or nil.
func newAllocations(before map[string]Share, agents []string) (allocations, owners []*allocation) {
	owners = make([]*allocation, Shards)
	for _, agent := range slices.Compact(slices.Sorted(slices.Values(agents))) {
		a, previous := &allocation{agent: agent}, before[agent]
		for shard := range owners {
			if owners[shard] == nil && previous.Has(int64(shard)) {
				owners[shard] = a
				a.pending++
			}
		}
		allocations = append(allocations, a)
	}
	// The remainder goes to the agents that hold most, which saves moving those shards.
	slices.SortStableFunc(allocations, func(a, b *allocation) int { return cmp.Compare(b.pending, a.pending) })
	for i, a := range allocations {
		a.quota = Shards / len(allocations)
		if i < Shards%len(allocations) {
			a.quota++
		}
	}
	return allocations, owners
}

// nextOwner chooses who gets the next shard. Preferring the agent that has received fewest keeps every range of low
// numbers balanced, and not only the total.
func nextOwner(allocations []*allocation, owner *allocation) *allocation {
	if owner != nil && owner.surplus() <= 0 {
		return owner
	}
	var fewest *allocation
	for _, a := range allocations {
		if a.surplus() < 0 && (fewest == nil || a.assigned < fewest.assigned) {
			fewest = a
		}
	}
	if owner != nil && owner.assigned < owner.quota && owner.assigned <= fewest.assigned {
		return owner
	}
	return fewest
}
