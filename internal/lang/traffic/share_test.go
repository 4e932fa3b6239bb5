package traffic

import (
	"encoding/json"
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
