package traffic

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestShareAgreesWithHas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s, back Share
		for _, shard := range rapid.SliceOfN(rapid.IntRange(0, Shards-1), 1, 9).Draw(t, "shards") {
			s[shard/64] |= 1 << (shard % 64)
		}
		count, next := int64(0), s.Next(0)
		for k := range int64(2*Shards + 5) {
			if s.Count(k) != count || s.Next(k) != next || s.Has(k) != (k == next) {
				t.Fatalf("at %d: Count %d, want %d; Next %d, want %d", k, s.Count(k), count, s.Next(k), next)
			}
			if s.Has(k) {
				count, next = count+1, s.Next(k+1)
			}
		}
		data, _ := json.Marshal(s)
		if err := json.Unmarshal(data, &back); err != nil || back != s {
			t.Fatalf("%s does not come back: %v", data, err)
		}
	})
	if (Share{}).Next(5) != -1 || AllShards().Count(5000) != 5000 {
		t.Error("the empty or the whole share is wrong")
	}
}

func TestRebalanceIsCompleteEvenAndMovesLittle(t *testing.T) {
	names := rapid.SliceOfNDistinct(rapid.StringMatching("[a-i]"), 1, 7, rapid.ID)
	rapid.Check(t, func(t *rapid.T) {
		var before map[string]Share
		for range 4 {
			agents := names.Draw(t, "agents")
			after := Rebalance(before, agents)
			if slices.Reverse(agents); !maps.Equal(after, Rebalance(before, agents)) {
				t.Fatal("the order of agents matters")
			}
			var all Share
			total := 0
			for agent, s := range after {
				var kept Share
				for i, w := range s {
					all[i] |= w
					kept[i] = w & before[agent][i]
				}
				total += s.Len()
				if extra := s.Len() - Shards/len(agents); extra != 0 && extra != 1 {
					t.Fatalf("%s has %d shards among %d agents", agent, s.Len(), len(agents))
				}
				if kept.Len() != min(s.Len(), before[agent].Len()) {
					t.Fatalf("%s both gave and took shards", agent)
				}
			}
			if all != AllShards() || total != Shards {
				t.Fatal("a shard has no owner, or two")
			}
			before = after
		}
	})
}

func TestFewClientsSpreadAsAgentsComeAndGo(t *testing.T) {
	var shares map[string]Share
	all := []string{"a", "b", "c", "d", "e", "f", "g"}
	for _, n := range []int{1, 2, 3, 4, 5, 6, 7, 6, 3} {
		// When an agent leaves, the others' shards may not move to even things out.
		bound := 2.0
		if n < len(shares) {
			bound = 3
		}
		shares = Rebalance(shares, all[:n])
		for clients := range int64(Shards) {
			for agent, s := range shares {
				if off := float64(s.Count(clients)) - float64(clients)/float64(n); off <= -bound || off >= bound {
					t.Fatalf("of %d clients on %d agents, %s has %d", clients, n, agent, s.Count(clients))
				}
			}
		}
	}
}
