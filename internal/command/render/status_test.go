package render

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/output/terminal"
	"github.com/simload/simload/internal/state"
)

func TestStatusFitsEightyColumns(t *testing.T) {
	ended := &state.Run{
		ID: "20261226-085219-a35652", Simulation: `evening_rush_in_every_city["lisbon"]`, Reason: "halted: \x1b[2J",
	}
	ended.Live.Count, ended.Live.Failed = 123_456_789, 12_345_678
	agent := &state.Agent{
		ID: "69a0417b", PID: 1234567, Host: "load-runner-17.example", Clients: 2_000_000, Cores: 64, LagMillis: new(0.71),
	}
	lines := statusLines(termfmt.Palette{}, status.Status{
		Runs:   []status.Run{{Run: ended, Phase: state.Halted}},
		Agents: []status.Agent{{Agent: agent, IsCoordinator: true, Share: 1}},
	})
	for _, line := range lines {
		if termfmt.Width(line) > terminal.MaxWidth || strings.Contains(line, "\x1b") {
			t.Errorf("the line %q takes %d columns, or has an escape", line, termfmt.Width(line))
		}
	}
}

func TestStatusSaysWhyAScheduleWasDisarmed(t *testing.T) {
	const why = "the disk is nearly full"
	s := status.Status{Disarmed: map[string]string{"weekly": why}}
	var plain termfmt.Palette
	text := strings.Join(statusLines(plain, s), "\n")
	if !strings.Contains(text, "simulation.weekly was disarmed") || !strings.Contains(text, why) {
		t.Errorf("want the schedule and the reason, got:\n%s", text)
	}
	if got := newStatusJSON(s).Disarmed["weekly"]; got != why {
		t.Errorf("the JSON gives the reason as %q", got)
	}
}
