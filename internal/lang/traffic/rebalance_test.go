package traffic

import (
	"fmt"
	"maps"
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/simload/simload/internal/state"
)

func TestRebalanceIsCompleteProportionalAndMovesLittle(t *testing.T) {
	fleets := rapid.MapOfN(rapid.StringMatching("[a-i]"), rapid.SampledFrom([]int{1, 2, 2, 2, 3, 16, 64}), 1, 7)
	rapid.Check(t, func(t *rapid.T) {
		var before map[string]Share
		for range 4 {
			cores, allCores := fleets.Draw(t, "cores"), 0
			for _, n := range cores {
				allCores += n
			}
			after := Rebalance(before, cores, 1)
			var all state.Shards
			total := 0
			for agent, s := range after {
				all, total = all.Union(state.Shards(s)), total+s.Len()
				if exact := float64(Shards*cores[agent]) / float64(allCores); math.Abs(float64(s.Len())-exact) >= 1 {
					t.Fatalf("%s has %d shards, want %.1f", agent, s.Len(), exact)
				}
				kept := state.Shards(s).Intersect(state.Shards(before[agent]))
				if kept.Len() != min(s.Len(), before[agent].Len()) {
					t.Fatalf("%s both gave and took shards", agent)
				}
			}
			if Share(all) != AllShards() || total != Shards {
				t.Fatal("a shard has no owner, or two")
			}
			if !maps.Equal(after, Rebalance(after, cores, 1)) {
				t.Fatal("balanced shares moved")
			}
			before = after
		}
	})
}

func TestEveryAgentGetsItsMinimumAndOneOfTheFirstShards(t *testing.T) {
	for _, c := range []struct{ agents, minShards, want int }{
		{3, 0, 1}, {3, 100, 100}, {3, 341, 341}, {3, Shards, 341}, {500, 1, 1}, {Shards, 1, 1},
	} {
		cores := map[string]int{"large": 100_000}
		for i := range c.agents - 1 {
			cores[fmt.Sprint("small", i)] = i % 2 // 0 is unknown, and counts as 1
		}
		for agent, s := range Rebalance(nil, cores, c.minShards) {
			want := c.want
			if agent == "large" {
				want = Shards - c.want*(c.agents-1)
			}
			if s.Len() != want || s.Count(int64(c.agents)) != 1 {
				t.Fatalf("%+v: %s has %d shards, %d of them among the first", c, agent, s.Len(), s.Count(int64(c.agents)))
			}
		}
	}
}

func TestFewClientsSpreadAsAgentsComeAndGo(t *testing.T) {
	for usualBound, all := range map[float64][]int{2: {2, 2, 2, 2, 2, 2, 2}, 3: {4, 2, 8, 4, 2, 8, 4}} {
		var shares map[string]Share
		for _, n := range []int{1, 2, 3, 4, 5, 6, 7, 6, 3} {
			// When an agent leaves, the others' shards may not move to even things out.
			bound := usualBound
			if n < len(shares) {
				bound++
			}
			cores, allCores := map[string]int{}, 0
			for i, c := range all[:n] {
				cores[fmt.Sprint(i)], allCores = c, allCores+c
			}
			shares = Rebalance(shares, cores, 1)
			for clients := range int64(Shards) {
				for agent, s := range shares {
					exact := float64(clients) * float64(cores[agent]) / float64(allCores)
					if math.Abs(float64(s.Count(clients))-exact) >= bound {
						t.Fatalf("of %d clients on %v, %s has %d", clients, cores, agent, s.Count(clients))
					}
				}
			}
		}
	}
}
