package planner_test

import (
	"time"

	"github.com/simload/simload/internal/planner"
)

func steer(p planner.Population, start float64, perMinute planner.Load, settle time.Duration,
	most string) planner.Population {
	p.Load, p.Settings = planner.Load{Number: start}, []planner.Setting{setting("max_clients", most)}
	p.Target = &planner.Target{Outcome: "dropoffs", PerMinute: perMinute, Settle: settle}
	return p
}

func govern(s planner.Simulation, perSecond string) {
	s.Definitions["limits"] = []planner.Setting{setting("max_per_second", perSecond)}
	s.Definitions["guardrail.errors"] = []planner.Setting{setting("condition", "metrics.error_rate < 0.05")}
	s.Definitions["route.branch"] = []planner.Setting{setting("percent", "10")}
	s.Definitions["notify.slack"] = []planner.Setting{{Name: "url", Text: "(sensitive)", Digest: perSecond}}
}

func init() {
	plain := planner.Load{Number: 3000}
	cases["target_create"] = func(s *scene) {
		s.fresh, s.riders = true, steer(s.riders, 5, plain, time.Minute, "500")
		govern(s.want, "100")
	}
	cases["target_gained"] = func(s *scene) { s.riders = steer(s.riders, 50, plain, time.Minute, "500") }
	cases["target_lost"] = func(s *scene) {
		s.run.Applied.Populations["riders"] = steer(s.riders, 50, plain, time.Minute, "500")
	}
	cases["target_changed"] = func(s *scene) {
		s.run.Applied.Populations["riders"] = steer(s.riders, 5, plain, time.Minute, "500")
		s.riders = steer(s.riders, 10, peak(4000, time.Hour), 2*time.Minute, "900")
	}
	cases["governing_changed"] = func(s *scene) {
		govern(s.run.Applied, "100")
		govern(s.want, "200")
		delete(s.want.Definitions, "guardrail.errors")
		delete(s.run.Applied.Definitions, "route.branch")
	}
}
