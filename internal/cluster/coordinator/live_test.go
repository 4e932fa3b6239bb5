package coordinator

import (
	"math"
	"testing"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

func TestAGuardrailsStatusGivesTheMargin(t *testing.T) {
	none := math.Inf(1)
	// The error rate is 0.1, of 100 requests a second.
	for condition, want := range map[string]struct {
		holds  bool
		margin float64
	}{
		"metrics.error_rate < 0.4":                             {true, 0.75},
		"0.4 > metrics.error_rate":                             {true, 0.75},
		"(metrics.error_rate <= 0.05)":                         {false, -1},
		"metrics.per_second >= 80":                             {true, 0.25},
		"metrics.error_rate < 0.4 && metrics.per_second > 80":  {true, 0.25},
		"metrics.error_rate < 0.05 || metrics.per_second > 80": {true, 0.25},
		"metrics.error_rate < 0.4 && metrics.error_rate == 0":  {false, none},
		"metrics.error_rate > 0":                               {true, none},
	} {
		g := guardedBy(t, guardrailBlock(condition, "2s", "notify"))
		g.seconds(1, 0, 0)
		if r := g.want("r", state.Running).Guardrails[0]; r.Holds != nil || r.Name != "g" || r.Condition != condition {
			t.Errorf("%s: with nothing to read, got %+v", condition, r)
		}
		g.seconds(3, 90, 10)
		r, margin := g.want("r", state.Running).Guardrails[0], none
		if r.Margin != nil {
			margin = math.Round(*r.Margin*1e6) / 1e6
		}
		if r.Holds == nil || *r.Holds != want.holds || margin != want.margin || len(r.Figures) == 0 {
			t.Errorf("%s: got %+v with margin %v, want %+v", condition, r, margin, want)
		}
	}
}

func TestAHoldStopsTheCurvePosition(t *testing.T) {
	g := guardedBy(t, `duration = "60s"`)
	g.seconds(10, 1, 0, func(s *metrics.Sample) { s.Metrics.Sessions("users").Started = 3 })
	c := g.want("r", state.Running).Position
	if *c.Left != 50*time.Second || c.At != 10*time.Second || c.Arrivals["users"] != (state.Arrivals{
		Wanted: 1, Started: 3,
	}) || c.Outline[0] != 255 {
		t.Errorf("after 10 s, got %+v", c)
	}
	g.seconds(5, 1, 0, func(s *metrics.Sample) {
		s.Snapshot = state.Snapshot{
			ScheduledUpdate: state.ScheduledUpdate{Serial: 1, Revision: 1, Hold: true}, HeldAt: 10 * time.Second,
		}
	})
	if c := g.want("r", state.Running).Position; *c.Left != 50*time.Second || c.At != 10*time.Second {
		t.Errorf("held for 5 s, got %+v", c)
	}
}
