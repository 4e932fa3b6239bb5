package metrics

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"runtime"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestAgentsThatLagMakeNoFurtherSpans(t *testing.T) {
	for _, width := range []time.Duration{time.Second, time.Minute} {
		var spans []*Span
		r, sorter, stored := Rollup{Width: width}, SpanSorter{Visit: func(s *Span) { spans = append(spans, s) }}, 0
		keep := func(s *Span) {
			if s != nil {
				stored++
				sorter.Add(s)
			}
		}
		const length = 300
		for tick := range int64(length + 14) {
			for agent, behind := range []int64{0, 7, 14} {
				if second := tick - behind; second >= 0 && second < length {
					progress := state.Progress{Second: second, Elapsed: time.Duration(second+1) * time.Second}
					s := Sample{Progress: progress, Metrics: new(Set)}
					s.Populations = map[string]state.Level{"p": {Desired: 11, Active: 10}}
					s.Metrics.Series(Key{}).OK = second
					for range 2 { // the second call must be ignored
						keep(r.Add(uint64(tick*3)+uint64(agent)+1, s))
					}
				}
			}
		}
		keep(r.Flush())
		sorter.Flush()
		n := int64(width / time.Second)
		if want := int(length / n); stored != want || len(spans) != want {
			t.Fatalf("%v: %d spans stored and %d read, want %d", width, stored, len(spans), want)
		}
		for i, s := range spans {
			want := 3 * (int64(i)*n*n + n*(n-1)/2)
			ok := s.Metrics.Total().OK
			if s.Start != time.Duration(i)*width || ok != want || s.Populations["p"] != (state.Level{Desired: 33, Active: 30}) {
				t.Errorf("%v, span %d: got %d at %v with %v, want %d", width, i, ok, s.Start, s.Populations, want)
			}
		}
	}
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestThirtyDaysRollUpExactlyInSteadyMemory(t *testing.T) {
	const day = 24 * 60 * 60
	step := int64(10)
	if testing.Short() {
		step = 60
	}
	minutes, hours := Rollup{Width: time.Minute}, Rollup{Width: time.Hour}
	var totals Totals
	var ofMinutes, ofHours Set
	spans := map[*Set]int{}
	sum := func(into *Set, span *Span) {
		if span != nil {
			into.Merge(span.Metrics)
			spans[into]++
		}
	}
	var sent, afterADay int64
	s := Sample{Metrics: new(Set)}
	series := s.Metrics.Series(Key{Population: "p", Action: "a"})
	for second := int64(0); second < 30*day; second += step {
		series.reset()
		series.OK = second%97 + 1
		series.Latency.Record(time.Duration(series.OK) * time.Millisecond)
		s.Second, sent = second, sent+series.OK
		totals.Add(uint64(second+1), s)
		sum(&ofMinutes, minutes.Add(uint64(second+1), s))
		sum(&ofHours, hours.Add(uint64(second+1), s))
		if second == day {
			afterADay = liveHeap()
		}
	}
	if grown := liveHeap() - afterADay; grown > 1<<20 {
		t.Errorf("the heap grew by %d bytes after the first day", grown)
	}
	sum(&ofMinutes, minutes.Flush())
	sum(&ofHours, hours.Flush())
	if spans[&ofMinutes] != 30*24*60 || spans[&ofHours] != 30*24 {
		t.Errorf("got %d minutes and %d hours", spans[&ofMinutes], spans[&ofHours])
	}
	for name, set := range map[string]*Set{"totals": &totals.Metrics, "minutes": &ofMinutes, "hours": &ofHours} {
		if got := set.Total(); got.OK != sent || got.Latency.count != 30*day/step {
			t.Errorf("%s: got %d attempts and %d latencies, want %d and %d", name, got.OK, got.Latency.count, sent, 30*day/step)
		}
	}
}

func TestStoredSamplesAddUpExactly(t *testing.T) {
	rng, key := rand.New(rand.NewPCG(1, 2)), Key{Population: "users", Action: "work"}
	var direct, summed Set
	for i := range 300 { // enough to pass maxPackedBytes several times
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
