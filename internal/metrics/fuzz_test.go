package metrics

import (
	"bytes"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/fuzztest"
)

// FuzzSample checks that a stored sample is either rejected, or can be merged, summarized and stored again.
func FuzzSample(f *testing.F) {
	small := new(Set)
	small.Series(Key{Action: "a"}).Latency.RecordPaced(3*time.Second, time.Second)
	var corpus [][]byte
	for _, set := range []*Set{small, fill(new(Set))} {
		data, err := set.MarshalBinary()
		if err != nil {
			f.Fatal(err)
		}
		corpus = append(corpus, append([]byte("{}\n"), data...))
	}
	fuzztest.Run(f, 1500, corpus, func(t *testing.T, data []byte) {
		var s Sample
		if s.UnmarshalBinary(data) != nil {
			return
		}
		var sum, again Set
		sum.Merge(s.Metrics)
		sum.Summarize(time.Second, state.Declared{})
		stored := encode(t, &sum)
		if err := again.UnmarshalBinary(stored); err != nil || !bytes.Equal(encode(t, &again), stored) {
			t.Fatalf("what was read cannot be stored and read again: %v", err)
		}
	})
}
