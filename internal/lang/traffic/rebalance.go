package traffic

import (
	"cmp"
	"maps"
	"slices"
)

// allocation is one agent's progress during Rebalance.
type allocation struct {
	agent    string
	cores    int
	share    Share
	assigned int // shards assigned to it so far
	pending  int // shards that it held before and that Rebalance has not reached yet
	quota    int // shards that it must end up with
	// remainder is the numerator of the fraction of a shard that was rounded off its quota.
	remainder int
}

// surplus returns how many shards the agent must still give up or, if negative, receive.
func (a *allocation) surplus() int { return a.assigned + a.pending - a.quota }

// isBehind reports whether the agent's next shard comes before another's. Every agent's first shard comes first. After
// that, the order is by the part of its quota that an agent has received, counting half of the next shard.
func (a *allocation) isBehind(other *allocation) bool {
	if (a.assigned == 0) != (other.assigned == 0) {
		return a.assigned == 0
	}
	return (2*a.assigned+1)*other.quota < (2*other.assigned+1)*a.quota
}

// Rebalance divides all shards among agents in proportion to their cores, to within one shard, moving as few as it can
// from their previous owners. Every agent gets at least minShards, and at least one, if there are enough. Even a few
// clients spread in that proportion.
func Rebalance(before map[string]Share, cores map[string]int, minShards int) map[string]Share {
	shares := make(map[string]Share, len(cores))
	if len(cores) == 0 {
		return shares
	}
	allocations, owners := newAllocations(before, cores)
	setQuotas(allocations, min(max(minShards, 1), Shards/len(cores)))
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
func newAllocations(before map[string]Share, cores map[string]int) (allocations, owners []*allocation) {
	owners = make([]*allocation, Shards)
	for _, agent := range slices.Sorted(maps.Keys(cores)) {
		a, previous := &allocation{agent: agent, cores: max(cores[agent], 1)}, before[agent]
		for shard := previous.Next(0); shard >= 0 && shard < Shards; shard = previous.Next(shard + 1) {
			if owners[shard] == nil {
				owners[shard] = a
				a.pending++
			}
		}
		allocations = append(allocations, a)
	}
	return allocations, owners
}

// setQuotas gives minShards to the agents whose cores would earn them fewer, and divides the rest by cores.
func setQuotas(allocations []*allocation, minShards int) {
	rest := slices.Clone(allocations)
	slices.SortStableFunc(rest, func(a, b *allocation) int { return cmp.Compare(a.cores, b.cores) })
	shards, cores := Shards, 0
	for _, a := range rest {
		cores += a.cores
	}
	for rest[0].cores*shards < minShards*cores {
		rest[0].quota = minShards
		shards, cores, rest = shards-minShards, cores-rest[0].cores, rest[1:]
	}
	left := shards
	for _, a := range rest {
		a.quota, a.remainder = a.cores*shards/cores, a.cores*shards%cores
		left -= a.quota
	}
	// Rounding up goes first to the agents that already hold the extra shard, which saves moving it.
	priority := func(a *allocation) int {
		if a.remainder > 0 && a.pending > a.quota {
			return cores + a.remainder
		}
		return a.remainder
	}
	slices.SortStableFunc(rest, func(a, b *allocation) int { return cmp.Compare(priority(b), priority(a)) })
	for _, a := range rest[:left] {
		a.quota++
	}
}

// nextOwner chooses who gets the next shard. Preferring the agent that is furthest behind its quota keeps every range
// of low numbers in proportion, and not only the total.
func nextOwner(allocations []*allocation, owner *allocation) *allocation {
	if owner != nil && owner.surplus() <= 0 {
		return owner
	}
	var last *allocation
	for _, a := range allocations {
		if a.surplus() < 0 && (last == nil || a.isBehind(last)) {
			last = a
		}
	}
	if owner != nil && owner.assigned < owner.quota && !last.isBehind(owner) {
		return owner
	}
	return last
}
