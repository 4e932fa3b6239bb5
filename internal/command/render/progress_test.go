package render

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/state"
)

func busyRun() status.Run {
	return status.Run{Phase: state.Running, Run: &state.Run{
		Simulation: "\x1b[2J" + strings.Repeat("東京", 40) + `["west"]`, Elapsed: time.Minute,
		Populations: map[string]state.Level{"closed": {Desired: 400, Active: 212}, "open": {Desired: 9, Active: 9}},
		Live:        state.Live{Count: 123456789, Failed: 17, PerSecond: 31000, P99Millis: new(42.0)},
		Guardrails: []state.GuardrailStatus{{Name: "slow", OnBreach: state.OnBreachNotify, Holds: new(false),
			Error: "\x1b[2J\n"}, {Name: "fine", Holds: new(true)}},
		Position: state.CurvePosition{
			Outline: []byte{0, 255, 255, 0}, Length: 4 * time.Minute, At: time.Minute, Left: new(3 * time.Minute),
			Arrivals: map[string]state.Arrivals{"open": {Wanted: 20, Started: 18}},
		},
	}}
}

func TestAPanelKeepsEveryFigureAtAnyWidth(t *testing.T) {
	for columns := 40; columns <= 120; columns++ {
		lines := panels(termfmt.Palette{}, []status.Run{busyRun()}, nil, columns, 24)
		for _, line := range lines {
			if termfmt.Width(line) >= min(columns, 80) || strings.ContainsAny(line, "\x1b\n") {
				t.Fatalf("at %d columns: %q", columns, line)
			}
		}
		text := strings.Join(lines, "\n")
		for _, want := range []string{
			`"west"]`, "3m left", "▁┃██▁", "212 of 400 clients", "18 of 20 arrivals/s", "31,000/s", "p99 42", "17 failed",
			"guardrail slow",
		} {
			if !strings.Contains(text, want) || strings.Contains(text, "fine") {
				t.Fatalf("at %d columns, want %q and no guardrail that holds:\n%s", columns, want, text)
			}
		}
	}
}

func TestRunsTakeOneLineEachIfTheirPanelsDoNotFit(t *testing.T) {
	runs := slices.Repeat([]status.Run{busyRun()}, 12)
	if lines := panels(termfmt.Palette{}, runs, nil, 80, 10); len(lines) != len(runs) {
		t.Errorf("12 runs in 10 rows:\n%s", strings.Join(lines, "\n"))
	}
}

func TestAFaultShowsOnlyWhileItIsInForce(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*status.Run)
		shown  bool
	}{
		"in its window":     {func(*status.Run) {}, true},
		"after it":          {func(r *status.Run) { r.Elapsed = 2 * time.Minute }, false},
		"taken by no proxy": {func(r *status.Run) { r.FaultStats = nil }, false},
		"removed":           {func(r *status.Run) { r.Faults = nil }, false},
		"holding":           {func(r *status.Run) { r.Phase = state.Holding }, false},
		"draining":          {func(r *status.Run) { r.Phase = state.Draining }, false},
	} {
		r := busyRun()
		r.Faults = []state.Fault{
			{Name: "bad", Dependency: "pricing", Kind: state.FaultReset, Percent: 50, After: time.Minute, Lasts: time.Minute},
		}
		r.Declared.Faults, r.FaultStats = r.Faults, map[string]map[string]state.FaultStats{
			"agent": {"bad": {Intervals: []state.Interval{{At: time.Minute}}}},
		}
		c.change(&r)
		p := panel{columns: 79}
		for want, text := range map[string]string{
			"  fault.bad in force  reset for 50% of the run's calls to dependency.pricing": strings.Join(p.run(r), "\n"),
			"fault in force": p.brief(r), "fault.bad in force": runSummaryLine(p.palette, r),
		} {
			if strings.Contains(text, want) != c.shown {
				t.Errorf("%s: want %q to be shown: %v, in\n%s", name, want, c.shown, text)
			}
		}
	}
}
