package search

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/output/report"
	"github.com/simload/simload/internal/state"
)

func TestOwnTroubleIsNotBlamedOnTheTarget(t *testing.T) {
	for _, c := range []struct {
		figure string
		note   report.NoteKind
		own    bool
	}{
		{"metrics.latency_ms.p99", report.GeneratorLag, true},
		{"metrics.sessions.dropped", report.GeneratorLag, true},
		{"metrics.error_rate", report.GeneratorErrors, true},
		{"metrics.latency_ms.p99", report.Uncorrected, false},
		{"metrics.error_rate", report.GeneratorLag, false},
		{"metrics.action.get.service_ms.p99", report.GeneratorLag, false},
	} {
		run := &state.Run{
			Result:     state.ResultFailed,
			Thresholds: []state.ThresholdResult{{Verdict: state.Failed, Figures: []state.Figure{{Path: c.figure}}}},
		}
		var step Step
		err := step.setVerdict(run, []report.Note{{Kind: c.note, Text: "a remedy"}})
		if err != nil || step.Passed || (step.Bottleneck != "") != c.own {
			t.Errorf("%+v: got %+v, %v", c, step, err)
		}
	}
}

func TestAGuardrailWithoutDataIsNoLimitOfTheTarget(t *testing.T) {
	run := &state.Run{
		Phase: state.Finished, Result: state.ResultFailed, Reason: "guardrail g could never be judged",
		Thresholds: []state.ThresholdResult{{Verdict: state.Passed}},
		Guardrails: []state.GuardrailStatus{{Name: "g", Verdict: state.NoData}},
	}
	var step Step
	if err := step.setVerdict(run, nil); !errors.Is(err, stopError("the trial came to no verdict: "+run.Reason)) {
		t.Errorf("got %+v, %v", step, err)
	}
}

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

func TestAStepPassesOnlyIfItsLevelWasSustained(t *testing.T) {
	const ms = time.Millisecond
	queue := func(l *stepLoad) { l.firstHalf, l.secondHalf = answered(10*ms, 1500*ms), answered(1500*ms, 3000*ms) }
	for name, c := range map[string]struct {
		change func(*stepLoad)
		want   string
	}{
		"steady": {func(*stepLoad) {}, "passed"},
		"slow and steady": {func(l *stepLoad) {
			l.firstHalf, l.secondHalf = answered(4000*ms, 9000*ms), answered(4100*ms, 12000*ms)
		}, "passed"},
		"a little slower":    {func(l *stepLoad) { l.secondHalf = answered(300*ms, 400*ms) }, "passed"},
		"a queue that grows": {queue, "failed: a queue grew"},
		"a queue behind the limit": {func(l *stepLoad) {
			queue(l)
			f := l.secondHalf.Action["get"]
			f.Waits.Limit = 200
			l.secondHalf.Action["get"] = f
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
		load.judged, load.firstHalf, load.secondHalf = usual, usual, usual
		c.change(&load)
		step, got := Step{Passed: true}, "passed"
		err := load.check(&step)
		switch {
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
