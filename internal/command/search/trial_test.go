package search

import (
	"errors"
	"testing"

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
		run := &state.Run{Result: state.ResultFailed, Thresholds: []state.ThresholdResult{{Verdict: state.Failed, Figures: []state.Figure{{Path: c.figure}}}}}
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
		Thresholds: []state.ThresholdResult{{Verdict: state.Passed}}, Guardrails: []state.GuardrailStatus{{Name: "g", Verdict: state.NoData}},
	}
	var step Step
	if err := step.setVerdict(run, nil); !errors.Is(err, stopError("the trial came to no verdict: "+run.Reason)) {
		t.Errorf("got %+v, %v", step, err)
	}
}
