package search

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
)

// answered is a population whose 100 sessions each had one answer, evenly spread between two latencies.
func answered(from, to time.Duration) metrics.PopulationFigures {
	var latency metrics.Histogram
	for i := range time.Duration(100) {
		latency.Record(from + (to-from)*i/99)
	}
	f := metrics.Figures{Count: 100, OK: 100, Latency: latency.Distribution()}
	return metrics.PopulationFigures{
		Figures: f, Sessions: metrics.SessionFigures{Completed: 100}, Action: map[string]metrics.Figures{"get": f},
	}
}

func TestATrialPassesOnlyIfItsLevelWasCarried(t *testing.T) {
	const ms = time.Millisecond
	queue := func(l *stepLoad) { l.early, l.late = answered(10*ms, 1500*ms), answered(1500*ms, 3000*ms) }
	for name, c := range map[string]struct {
		change func(*stepLoad)
		want   string
	}{
		"steady": {func(*stepLoad) {}, "passed"},
		"slow and steady": {func(l *stepLoad) {
			l.early, l.late = answered(4000*ms, 9000*ms), answered(4100*ms, 12000*ms)
		}, "passed"},
		"a little slower":    {func(l *stepLoad) { l.late = answered(300*ms, 400*ms) }, "passed"},
		"a queue that grows": {queue, "failed: a queue grew"},
		"a queue behind the limit": {func(l *stepLoad) {
			queue(l)
			f := l.late.Action["get"]
			f.Waits.Limit = 200
			l.late.Action["get"] = f
		}, "unknown: max_per_second"},
		"clients behind the limit": {func(l *stepLoad) {
			l.open, l.judged.Waits.Limit = false, 100
		}, "unknown: max_per_second"},
		"nothing was sent":    {func(l *stepLoad) { l.judged.OK = 0 }, "stopped: no action of population.users"},
		"sessions outlast it": {func(l *stepLoad) { l.judged.Sessions.Completed = 0 }, "stopped: no session"},
		"clients that stay":   {func(l *stepLoad) { l.open, l.judged.Sessions.Completed = false, 0 }, "passed"},
	} {
		usual := answered(10*ms, 50*ms)
		load := stepLoad{population: "users", open: true, level: 10, hold: 30 * time.Second}
		load.judged, load.early, load.late = usual, usual, usual
		c.change(&load)
		step, got := Step{Passed: true}, "passed"
		switch err := load.judge(&step); {
		case errors.As(err, new(stopError)):
			got = "stopped: " + err.Error()
		case !step.Passed && step.Bottleneck != "":
			got = "unknown: " + step.Bottleneck
		case !step.Passed:
			got = "failed: " + step.Reason
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
