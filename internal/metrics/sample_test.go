package metrics

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestStoredSamplesAddUpExactly(t *testing.T) {
	rng, key := rand.New(rand.NewPCG(1, 2)), Key{Population: "users", Action: "work"}
	var direct, summed Set
	for i := range 300 { // enough to pass maxBacklog several times
		s := Sample{Progress: state.Progress{Agent: "line\nbreak", Second: int64(i)}, Metrics: new(Set)}
		for range 1 + rng.IntN(100) {
			d := time.Duration(rng.Int64N(1e9))
			s.Metrics.Series(key).Latency.Record(d)
			direct.Series(key).Latency.Record(d)
		}
		var loaded Sample
		data, err := s.MarshalBinary()
		if err != nil || loaded.UnmarshalBinary(data) != nil || !reflect.DeepEqual(loaded.Progress, s.Progress) {
			t.Fatalf("got %+v, %v", loaded.Progress, err)
		}
		summed.Merge(loaded.Metrics)
		summed.Series(key).Latency.Record(time.Second)
		direct.Series(key).Latency.Record(time.Second)
		if i%23 == 0 {
			got, _ := summed.MarshalBinary()
			if want, _ := direct.MarshalBinary(); len(want) == 0 || !bytes.Equal(got, want) {
				t.Fatalf("they differ after %d samples", i+1)
			}
		}
	}
}
