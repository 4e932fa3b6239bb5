package view

import (
	"math"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func TestPointsWidenWithoutLosingOrAveraging(t *testing.T) {
	var b timelineBuilder
	var total metrics.Set
	add := func(start, width time.Duration) {
		span := metrics.Span{Start: start, Width: width, Metrics: new(metrics.Set)}
		s := span.Metrics.Series(metrics.Key{Population: "p", Action: "a"})
		s.OK = 3 * int64(width/time.Second)
		s.Latency.Record(time.Millisecond)
		if start%(4*time.Second) == time.Second {
			s.Latency.Record(time.Second)
		}
		total.Merge(span.Metrics)
		b.add(span.ChartPoint())
	}
	add(0, time.Hour)
	add(time.Hour, time.Minute)
	const end = 2 * time.Hour
	for at := time.Hour + time.Minute; at < end; at += time.Second {
		add(at, time.Second)
	}
	run := &state.Run{Phase: state.Finished, Elapsed: end}
	line := b.runView(run, &runConfig{}, newSummary(run, &total), end).Timeline
	if len(line.AtS) != 2+59*5 || line.StepS != 12 {
		t.Fatalf("got %d points, %v s apart", len(line.AtS), line.StepS)
	}
	for i, at := range line.AtS {
		if i > 0 && at != line.AtS[i-1]+line.WidthS[i-1] || line.PerSecond[i] != 3 || line.Actions["a"].PerSecond[i] != 3 {
			t.Fatalf("point %d is at %v, with a rate of %v", i, at, line.PerSecond[i])
		}
		if i > 1 && (math.Abs(line.Latency.P50[i]-1) > 0.008 || line.Latency.P95[i] != 1000) {
			t.Fatalf("point %d has a p50 of %v and a p95 of %v, want 1 and 1000", i, line.Latency.P50[i], line.Latency.P95[i])
		}
	}
}
