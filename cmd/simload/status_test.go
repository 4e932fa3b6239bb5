package main

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/ink"
	"github.com/simload/simload/internal/ops"
)

func TestStatusSaysWhyAScheduleWasDisarmed(t *testing.T) {
	const why = "the disk is nearly full"
	s := ops.Status{Disarmed: map[string]string{"weekly": why}}
	var plain ink.Palette
	if text := strings.Join(statusLines(plain, s), "\n"); !strings.Contains(text, "simulation.weekly was disarmed") || !strings.Contains(text, why) {
		t.Errorf("want the schedule and the reason, got:\n%s", text)
	}
	if got := newStatusJSON(s).Disarmed["weekly"]; got != why {
		t.Errorf("the JSON gives the reason as %q", got)
	}
}
