package compile_test

import (
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/traffic"
	"github.com/simload/simload/internal/testing/compiletest"
)

const marketplace = `
variable "base_url" { default = "http://127.0.0.1:8080" }
provider "http" { base_url = var.base_url }
locals { centre = { lat = 41.88, lon = -87.63 } }

action "http_request" "login" {
  method = "POST"
  path   = "/login"
  json   = { id = "${self.population}-${self.id}" }
  set    = { token = result.json.token }
}
action "http_request" "sync" {
  path = "/me/ride"
  set  = { ride = result.json.ride }
}
action "http_request" "move" {
  json = state.ride == null ? state.position : move_toward(state.position, state.ride.next_stop, 500)
  set  = { position = result.json }
}
action "http_request" "finish" {
  when     = state.ride != null
  path     = "/rides/${state.ride.id}/finish"
  expect   = contains([200, 409], result.status) && result.json.fare.total > 0
  set      = { ride = null }
  outcomes = { dropoff = 1, revenue = result.json.fare }
}
action "http_request" "spare" {}

client "rider" {
  state    = { token = null, ride = null }
  on_start = [action.login]
  defaults "http_request" { bearer = state.token }
  background "sync" {
    every = "500ms"
    do    = [action.sync]
  }
}
client "driver" {
  state    = { token = null, ride = null, position = self.origin }
  on_start = [action.login]
}

behavior "ride" {
  client = client.rider
  step "book" { do = [behavior.wait_for_driver] }
}
behavior "wait_for_driver" {
  step "wait" {
    wait {
      until      = try(state.ride.status, "gone") != "requested"
      timeout    = "5s"
      on_timeout = step.give_up
    }
    think = uniform("200ms", "1s")
    branch {
      percent = param.cancel_percent
      to      = step.give_up
    }
  }
  step "give_up" { fail = "no driver came" }
}
behavior "drive" {
  client = client.driver
  step "go" {
    do   = [[action.move, action.sync], action.finish]
    next = step.go
  }
}

curve "rush" { stages = [{ to = 50, over = "10s" }, { hold = "20s" }, { to = 0, over = "5s" }] }
simulation "city" {
  params = { cancel_percent = 10 }
  population "riders" {
    behaviors = { ride = 65, wait_for_driver = 0 }
    clients   = curve.rush
  }
  population "drivers" {
    behaviors = { drive = 1 }
    clients   = 50
    area {
      center   = local.centre
      radius_m = 3000
    }
  }
  threshold "errors" { condition = metrics.outcome.dropoff.per_minute > 100 }
}
`

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func TestMarketplace(t *testing.T) {
	sim := compiletest.Program(t, marketplace).Simulation("city")
	drivers, riders := sim.Populations[0], sim.Populations[1]
	equal(t, "end", sim.End, 35*time.Second)
	equal(t, "grace", sim.Grace, 30*time.Second)
	equal(t, "riders at 5s", riders.Load.At(5*time.Second), 25)
	equal(t, "riders' mix", len(riders.Mix), 1)
	equal(t, "spawn rate", drivers.SpawnRate, 100)
	equal(t, "area", drivers.AreaSetting.Text, "3000 m around 41.88, -87.63")
	equal(t, "actions", sim.Declared.Actions, map[string][]string{
		"riders": {"login", "sync"}, "drivers": {"finish", "login", "move", "sync"},
	})
	equal(t, "outcomes", sim.Declared.Outcomes, []string{"dropoff", "revenue"})

	// One action, bound to each client's own slots and defaults.
	forRider, forDriver := riders.Client.OnStart.Steps[0].Do[0].Actions[0],
		drivers.Client.OnStart.Steps[0].Do[0].Actions[0]
	equal(t, "token slots", []int{forRider.Set[0].Slot, forDriver.Set[0].Slot}, []int{1, 2})
	equal(t, "rider's varying", forRider.Args.Block.Varying, []string{"bearer", "json"})
	equal(t, "driver's varying", forDriver.Args.Block.Varying, []string{"json"})
	for i, a := range sim.Actions {
		equal(t, a.Name+"'s index", a.Index, i)
	}
	step := drivers.Mix[0].Behavior.Steps[0]
	equal(t, "side by side", len(step.Do[0].Actions), 2)
	equal(t, "reads", step.Do[1].Actions[0].Reads, [][]string{{"json", "fare"}, {"status"}})
}

func TestThresholdsNeedNoSchemas(t *testing.T) {
	cfg, _ := hclspec.Load(fstest.MapFS{"main.sim.hcl": {Data: []byte(marketplace)}}, hclspec.Options{})
	thresholds, diags := compile.Thresholds(cfg, "city")
	var got []string
	for _, th := range thresholds {
		got = append(got, th.Name+": "+th.Source)
	}
	equal(t, "diagnostics", render(diags), "")
	equal(t, "thresholds", got, []string{
		"delivered: metrics.sessions.dropped == 0 && metrics.sessions.shortfall <= 0.01",
		"errors: metrics.outcome.dropoff.per_minute > 100",
		"sessions: metrics.sessions.behavior_failure_rate <= 0.01",
	})
	_, diags = compile.Thresholds(cfg, "cty")
	equal(t, "diagnostics", render(diags),
		"Unknown simulation: There is no simulation named \"cty\". Did you mean \"city\"?\n")
}

func TestEnd(t *testing.T) {
	plain := strings.Replace(marketplace, "curve.rush", "5", 1)
	equal(t, "with no curve", mustBuild(t, plain).Simulations[0].End, traffic.Never)
	timed := strings.Replace(marketplace, "params =", "duration = \"7s\"\nparams =", 1)
	equal(t, "with a duration", mustBuild(t, timed).Simulations[0].End, 7*time.Second)
}

func TestValidations(t *testing.T) {
	checks := mustBuild(t, marketplace).Validations
	// The settings, login and sync for each client, move, finish and spare.
	equal(t, "checks", len(checks), 8)
	equal(t, "settings", string(checks[0].Block.Constants), `{"base_url":"http://127.0.0.1:8080"}`)
	report := schema.Report{Diagnostics: []schema.Diagnostic{
		{Summary: "A", Detail: "a", At: []string{"path", "deeper"}},
		{Summary: "B", Detail: "b", At: []string{"unwritten"}, Warning: true},
	}}
	equal(t, "diagnostics", render(checks[1].Args.Diagnostics(report)),
		"main.sim.hcl:8: A: a\nmain.sim.hcl:6: warning: B: b\n")
}
