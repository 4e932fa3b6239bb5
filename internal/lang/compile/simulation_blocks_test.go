package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
)

const unattended = `
provider "http" { base_url = "http://127.0.0.1:1" }
provider "http" {
  alias    = "laptop"
  base_url = "http://127.0.0.1:2"
}
action "http_request" "home" {
  path     = "/"
  outcomes = { visit = 1 }
}
action "http_request" "slo" { path = "/slo" }
behavior "b" {
  step "s" { do = [action.home] }
}
curve "rate" { stages = [{ to = 600, over = "10m" }] }
pool "users" {
  items = [for i in range(300) : { id = i }]
  key   = "id"
}
simulation "s" {
  params = { branch = "main", size = 1 }
  limits {
    max_clients    = 400
    max_per_second = 100
    max_duration   = "10m"
  }
  population "closed" {
    behaviors = { b = 1 }
    pool      = pool.users
    clients   = 5
  }
  population "open" {
    behaviors = { b = 1 }
    arrivals  = 6000
    per       = "1m"
  }
  population "steered" {
    behaviors   = { b = 1 }
    pool        = pool.users
    max_clients = 50
    scale       = 2
    target {
      outcome    = "visit"
      per_minute = curve.rate
    }
  }
  guardrail "errors" { condition = metrics.error_rate < 0.05 }
  guardrail "users" {
    probe     = action.slo
    every     = "2s"
    condition = result.json.ratio > 0.9
  }
  route "mine" {
    percent   = 10
    providers = { http = http.laptop }
    params    = { branch = "fix" }
  }
  schedule { cron = "@daily" }
  notify "slack" { url = "http://127.0.0.1:3/s3cret" }
  notify "webhook" { url = env("HOOK") }
}
`

func TestUnattendedBlocks(t *testing.T) {
	prog := mustBuild(t, unattended)
	s := prog.Simulations[0]
	prints(t, "10m0s true {400 100 10m0s} {@daily UTC 0s} 55", s.End, s.EndsWithPopulations, s.Limits, *s.Schedule,
		prog.Pools[0].Peak)
	p, g, r := s.Populations[2], s.Guardrails[0], s.Routes[0]
	prints(t, "1 1200 10s", p.Load.At(0), p.Target.PerMinute.At(s.End), p.Target.Settle)
	prints(t, "10s 1 halt", g.Window, g.MinSamples, g.OnBreach)
	prints(t, `["fix" 1] http.laptop [default mine]`, r.Params, r.Providers["http"].Name, s.Declared.Routes)

	probe := s.Guardrails[1].Probe.Backgrounds[0].Do.Steps[0].Do[0].Actions[0]
	timeout, _ := probe.Timeout.Constant()
	prints(t, `"2s" [[json ratio]] true []`, timeout, probe.Reads, s.Actions[probe.Index] == probe,
		s.Declared.Timings["slo"])
}

func TestPlansSeeUnattendedBlocks(t *testing.T) {
	before := mustBuild(t, unattended).Simulations[0]
	if strings.Contains(fmt.Sprint(before.Definitions), "s3cret") ||
		!slices.Contains(before.Secrets, "http://127.0.0.1:3/s3cret") {
		t.Errorf("the webhook's address is not kept secret: %v, %v", before.Definitions, before.Secrets)
	}
	for address, edit := range map[string][2]string{
		"limits": {"= 400", "= 401"}, "guardrail.errors": {"0.05", "0.06"}, "action.slo": {"/slo", "/sli"},
		"route.mine": {`"fix"`, `"fax"`}, "provider.http.laptop": {":2", ":4"}, "schedule": {"@daily", "@hourly"},
		"notify.slack": {"s3cret", "other"},
	} {
		var changed []string
		for _, d := range mustBuild(t, strings.Replace(unattended, edit[0], edit[1], 1)).Simulations[0].Definitions {
			if !slices.ContainsFunc(before.Definitions, func(old program.Definition) bool {
				return fmt.Sprint(old) == fmt.Sprint(d)
			}) {
				changed = append(changed, d.Address)
			}
		}
		prints(t, "["+address+"]", changed)
	}
}

func TestAtLevel(t *testing.T) {
	s := mustBuild(t, unattended).Simulations[0]
	at, err := s.AtLevel("closed", 250, 2*time.Second)
	if err != nil {
		t.Fatal(err)
	}
	prints(t, "250 5s {3s 0s} true 0 251", at.Populations[0].Load.At(0), at.End, at.Thresholds[0].Window,
		at.Schedule == nil, len(at.Notify), at.MinFreeItems["users"])
	prints(t, "5 {0s 0s} 6", s.Populations[0].Load.At(0), s.Thresholds[0].Window, s.MinFreeItems["users"])
	if at, err = s.AtLevel("open", 120, time.Second); err != nil {
		t.Fatal(err)
	}
	prints(t, "2 1s", at.Populations[1].Load.At(0), at.End)

	for _, c := range []struct {
		population string
		level      float64
		hold       time.Duration
		want       string
	}{
		{"close", 1, time.Second, `Did you mean "closed"`},
		{"steered", 1, time.Second, "target block"},
		{"closed", 0, time.Second, "above 0"},
		{"closed", 251, time.Second, "pool.users needs 301"},
		{"closed", 400, time.Second, "max_clients = 400"},
		{"open", 6001, time.Second, "max_per_second = 100"},
		{"open", 1, time.Hour, "max_duration"},
	} {
		if _, err := s.AtLevel(c.population, c.level, c.hold); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}
