package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/simload/simload/internal/ink"
	"github.com/simload/simload/internal/model"
	"github.com/simload/simload/internal/ops"
)

func busyRun() ops.RunStatus {
	return ops.RunStatus{Phase: model.Running, Run: &model.Run{
		Simulation: "\x1b[2J" + strings.Repeat("東京", 40) + `["west"]`, Elapsed: time.Minute,
		Populations: map[string]model.Level{"closed": {Desired: 400, Active: 212}, "open": {Desired: 9, Active: 9}},
		Live:        model.Live{Count: 123456789, Failed: 17, PerSecond: 31000, P99Millis: new(42.0)},
		Guardrails:  []model.Reading{{Name: "slow", Response: model.OnBreachNotify, Holds: new(false), Error: "\x1b[2J\n"}, {Name: "fine", Holds: new(true)}},
		Course: model.Course{
			Outline: []byte{0, 255, 255, 0}, Length: 4 * time.Minute, At: time.Minute, Left: new(3 * time.Minute),
			Arrivals: map[string]model.Arrivals{"open": {Wanted: 20, Started: 18}},
		},
	}}
}

func TestAPanelKeepsEveryFigureAtAnyWidth(t *testing.T) {
	for columns := 40; columns <= 120; columns++ {
		lines := panels(ink.Palette{}, []ops.RunStatus{busyRun()}, nil, columns, 24)
		for _, line := range lines {
			if ink.Width(line) >= min(columns, 80) || strings.ContainsAny(line, "\x1b\n") {
				t.Fatalf("at %d columns: %q", columns, line)
			}
		}
		text := strings.Join(lines, "\n")
		for _, want := range []string{`"west"]`, "3m left", "▁┃██▁", "212 of 400 clients", "18 of 20 arrivals/s", "31,000/s", "p99 42", "17 failed", "guardrail slow"} {
			if !strings.Contains(text, want) || strings.Contains(text, "fine") {
				t.Fatalf("at %d columns, want %q and no guardrail that holds:\n%s", columns, want, text)
			}
		}
	}
}

func TestAFrameStaysOnTheScreenAndErasesWhatHasWrapped(t *testing.T) {
	var p progress
	runs := slices.Repeat([]ops.RunStatus{busyRun()}, 12)
	frame := p.frame(panels(p.ink, runs, nil, 80, 10), 80, 10)
	if strings.Count(frame, "\n") != 9 || !strings.HasSuffix(frame, "and 4 more\n") {
		t.Errorf("12 runs in 10 rows:\n%s", frame)
	}
	// Eight full lines take two rows each now, and the last still one.
	if frame := p.frame(nil, 40, 30); !strings.HasPrefix(frame, "\r"+ansi.CursorUp(17)) {
		t.Errorf("after narrowing, got %q", frame)
	}
}
