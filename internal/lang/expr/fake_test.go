package expr

import (
	"testing"

	"github.com/simload/simload/internal/base/value"
)

func TestEveryFakeFollowsItsDraw(t *testing.T) {
	for kind := range fakeKinds {
		seen := map[string]bool{}
		for seed := range uint64(20) {
			in := invocation{args: [3]value.Value{value.String(kind)}, env: &Env{Seed: seed}}
			first, err := fake(in)
			if again, _ := fake(in); err != nil || !first.Equal(again) {
				t.Fatalf("%s: %s, then %s (%v)", kind, first, again, err)
			}
			seen[first.String()] = true
		}
		if len(seen) < 10 {
			t.Errorf("%s: only %d values from 20 seeds", kind, len(seen))
		}
	}
}
