package metrics

import (
	"runtime"
	"testing"
	"time"

	"github.com/simload/simload/internal/model"
)

func TestRollupKeepsLateSamplesAndSumsAgents(t *testing.T) {
	r := Rollup{Width: time.Minute}
	var spans []*Span
	for i, p := range []model.Progress{{Agent: "a", Second: 58}, {Agent: "b", Second: 58}, {Agent: "a", Second: 59}, {Agent: "a", Second: 60}, {Agent: "b", Second: 59}} {
		s := Sample{p, new(Tally)}
		s.Populations = map[string]model.Level{"p": {Active: 10}}
		s.Tally.Series(Key{}).OK = 1 << i
		for range 2 { // the second offer must be ignored
			if closed := r.Add(uint64(i+1), s); closed != nil {
				spans = append(spans, closed)
			}
		}
	}
	if spans = append(spans, r.Flush()); len(spans) != 3 {
		t.Fatalf("got %d spans, want 3", len(spans))
	}
	type figures struct {
		start  time.Duration
		ok     int64
		active int
	}
	for i, want := range []figures{{0, 7, 20}, {time.Minute, 8, 10}, {0, 16, 10}} {
		if got := (figures{spans[i].Start, spans[i].Tally.Total().OK, spans[i].Populations["p"].Active}); got != want {
			t.Errorf("span %d: got %+v, want %+v", i, got, want)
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
	const day, step = 24 * 60 * 60, 10
	minutes, hours := Rollup{Width: time.Minute}, Rollup{Width: time.Hour}
	var totals Totals
	var ofMinutes, ofHours Tally
	spans := map[*Tally]int{}
	sum := func(into *Tally, span *Span) {
		if span != nil {
			into.Merge(span.Tally)
			spans[into]++
		}
	}
	var sent, afterADay int64
	s := Sample{Tally: new(Tally)}
	series := s.Tally.Series(Key{Population: "p", Action: "a"})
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
	for name, tally := range map[string]*Tally{"totals": &totals.Tally, "minutes": &ofMinutes, "hours": &ofHours} {
		if got := tally.Total(); got.OK != sent || got.Latency.count != 30*day/step {
			t.Errorf("%s: got %d attempts and %d latencies, want %d and %d", name, got.OK, got.Latency.count, sent, 30*day/step)
		}
	}
}
