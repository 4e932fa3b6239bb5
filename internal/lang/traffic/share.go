package traffic

import (
	"math/bits"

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
