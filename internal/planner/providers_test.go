package planner

import (
	"strings"
	"testing"
)

func TestATargetedPlanDoesNotMoveAnotherSimulationsProvider(t *testing.T) {
	aimedAt := func(url string) Simulation {
		return Simulation{Definitions: map[string][]Setting{"provider.http": {{Name: "base_url", Text: url, Digest: url}}}}
	}
	running := func(phase string) Current {
		return Current{Simulations: map[string]CurrentRun{"b": {Phase: phase, Applied: aimedAt("staging")}}}
	}
	for name, c := range map[string]struct {
		url     string
		current Current
		refused bool
	}{
		"running":   {"production", running("running"), true},
		"armed":     {"production", Current{Armed: map[string]Simulation{"b": aimedAt("staging")}}, true},
		"ended":     {"production", running("finished"), false},
		"unchanged": {"staging", running("running"), false},
	} {
		d := Desired{
			Simulations: map[string]Simulation{"a": aimedAt(c.url), "b": aimedAt(c.url)}, Only: []string{"simulation.a"},
		}
		err := d.Validate(c.current)
		if (err != nil) != c.refused ||
			c.refused && !strings.Contains(err.Error(), "base_url of provider.http, which simulation.b") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
