package traffic

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/simload/simload/internal/state"
)

// Shards is the number of parts into which clients and arrivals fall. Number k
// is in shard k % Shards.
const Shards = 1024

// Share is a set of shards: the part of the load that one agent runs. The zero
// Share is empty.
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

// Next returns the first number in the share that is at least from, or -1 if
// the share is empty.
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

// hand is one agent's part in a deal, counted in shards.
type hand struct {
	agent string
	share Share
	dealt int // given to it so far
	ahead int // held before, and not yet come to
	quota int
}

// surplus is how many shards the hand must still give up; below 0, take.
func (h *hand) surplus() int { return h.dealt + h.ahead - h.quota }

// Rebalance divides all shards among agents, in shares that differ by one shard at
// most, moving as few as it can from those held before. The order of agents
// does not matter. A few consecutive numbers already spread evenly.
func Rebalance(before map[string]Share, agents []string) map[string]Share {
	shares := map[string]Share{}
	if len(agents) == 0 {
		return shares
	}
	hands, owners := seat(before, agents)
	for shard, owner := range owners {
		h := taker(hands, owner)
		if owner != nil {
			owner.ahead--
		}
		h.dealt++
		h.share[shard/64] |= 1 << (shard % 64)
	}
	for _, h := range hands {
		shares[h.agent] = h.share
	}
	return shares
}

// seat returns a hand for each agent, and each shard's present owner or nil.
func seat(before map[string]Share, agents []string) (hands, owners []*hand) {
	owners = make([]*hand, Shards)
	for _, agent := range slices.Compact(slices.Sorted(slices.Values(agents))) {
		h, held := &hand{agent: agent}, before[agent]
		for shard := range owners {
			if owners[shard] == nil && held.Has(int64(shard)) {
				owners[shard] = h
				h.ahead++
			}
		}
		hands = append(hands, h)
	}
	// The odd shards go to those who hold most, which saves moving them.
	slices.SortStableFunc(hands, func(a, b *hand) int { return cmp.Compare(b.ahead, a.ahead) })
	for i, h := range hands {
		h.quota = Shards / len(hands)
		if i < Shards%len(hands) {
			h.quota++
		}
	}
	return hands, owners
}

// taker chooses who gets the next shard. Passing it to the hand that is
// furthest behind keeps every run of low numbers even, not only the total.
func taker(hands []*hand, owner *hand) *hand {
	if owner != nil && owner.surplus() <= 0 {
		return owner
	}
	var behind *hand
	for _, h := range hands {
		if h.surplus() < 0 && (behind == nil || h.dealt < behind.dealt) {
			behind = h
		}
	}
	if owner != nil && owner.dealt < owner.quota && owner.dealt <= behind.dealt {
		return owner
	}
	return behind
}
