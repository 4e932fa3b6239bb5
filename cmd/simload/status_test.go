package main

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/command/status"
	"github.com/simload/simload/internal/state"
)

func TestStatusAndNoticesFitEightyColumns(t *testing.T) {
	ended := &state.Run{ID: "20261226-085219-a35652", Simulation: `evening_rush_in_every_city["lisbon"]`, Reason: "halted: \x1b[2J"}
	ended.Live.Count, ended.Live.Failed = 123_456_789, 12_345_678
	agent := &state.Agent{ID: "69a0417b", PID: 1234567, Host: "load-runner-17.example", Clients: 2_000_000, Cores: 64, LagMillis: new(0.71)}
	lines := statusLines(termfmt.Palette{}, status.Status{
		Runs: []status.Run{{Run: ended, Phase: state.Halted}}, Agents: []status.Agent{{Agent: agent, IsCoordinator: true, Share: 1}},
	})
	for _, line := range append(lines, wrapNotice(strings.Repeat("the target answered 500 ", 9), maxWidth)...) {
		if termfmt.Width(line) > maxWidth || strings.Contains(line, "\x1b") {
			t.Errorf("the line %q takes %d columns, or has an escape", line, termfmt.Width(line))
		}
	}
	if link := "Dashboard: http://load-runner-17.example:38913/?token=" + strings.Repeat("A", 40); wrapNotice(link, maxWidth)[0] != link {
		t.Error("a link was broken")
	}
}

func TestStatusSaysWhyAScheduleWasDisarmed(t *testing.T) {
	const why = "the disk is nearly full"
	s := status.Status{Disarmed: map[string]string{"weekly": why}}
	var plain termfmt.Palette
	if text := strings.Join(statusLines(plain, s), "\n"); !strings.Contains(text, "simulation.weekly was disarmed") || !strings.Contains(text, why) {
		t.Errorf("want the schedule and the reason, got:\n%s", text)
	}
	if got := newStatusJSON(s).Disarmed["weekly"]; got != why {
		t.Errorf("the JSON gives the reason as %q", got)
	}
}
