package overview_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/output/overview"
	"github.com/simload/simload/internal/testing/compiletest"
)

const config = `
variable "secret" {
  default   = 424242
  sensitive = true
}
locals {
  limits = { get = 5, "odd ${"$"}{name}" = -1.5 }
  both   = { open = 7, hidden = var.secret }
}
queue "q" {}
action "http_request" "get" {
  bearer = "written-token"
  put    = { q = var.secret }
}
behavior "b" {
  step "s" {
    do   = [action.get]
    fail = "not written-token"
  }
}
curve "day" {
  stages   = [{ to = 9, over = "12h" }, { to = 0, over = "12h" }]
  repeat   = true
  timezone = "America/Chicago"
}
curve "once" { stages = [{ to = 3, over = "1m" }] }
simulation "s" {
  for_each = { get = 5 }
  population "daily" {
    behaviors = { b = 1 }
    arrivals  = curve.day
  }
  population "rising" {
    behaviors = { b = 1 }
    clients   = curve.once
  }
  population "flat" {
    behaviors = { b = 1 }
    clients   = 2
  }
  threshold "keyed" { condition = metrics.action[each.key].count < each.value }
  threshold "looped" {
    condition = alltrue([
      for name, most in local.limits : metrics.count - 1 < most # a comment
      if name == "get"
    ])
  }
  threshold "filed" { condition = metrics.count < tonumber(file("${each.key}.txt")) }
  threshold "open" { condition = "${metrics.count}" != "${local.both.open}" }
  threshold "queued" { condition = metrics.queue.q.left < 6 }
  threshold "hidden" { condition = metrics.count < local.both.hidden }
}`

func TestAnOverviewJudgesAndDrawsLikeItsConfiguration(t *testing.T) {
	files := fstest.MapFS{"main.sim.hcl": {Data: []byte(config)}, "get.txt": {Data: []byte("6")}}
	cfg, diags := hclspec.Load(files, hclspec.Options{})
	program, more := compile.Compile(cfg, compiletest.Schemas())
	if diags = diags.Extend(more); diags.HasErrors() {
		t.Fatal(diags)
	}
	made, err := overview.New(cfg, program)
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(made)
	var stored overview.Overview
	err = json.Unmarshal(text, &stored)
	if err != nil || strings.Contains(string(text), "424242") || strings.Contains(string(text), "written-token") {
		t.Fatalf("got %s (%v)", text, err)
	}

	want := program.Simulations[0]
	got := stored.Simulations[want.Name]
	for i, p := range got.Workload().Populations {
		if !p.Load.Equal(want.Populations[i].Load) || p.Model != want.Populations[i].Model {
			t.Errorf("population %s differs", p.Name)
		}
	}
	thresholds := got.CompileThresholds()
	if len(thresholds) != 9 {
		t.Fatalf("got %d thresholds", len(thresholds))
	}
	for i, threshold := range thresholds {
		if (threshold.Condition == nil) != (threshold.Name == "hidden") {
			t.Fatalf("%s is stored as %+v", threshold.Name, got.Thresholds[i])
		} else if threshold.Condition != nil {
			wantSameVerdicts(t, threshold, want.Thresholds[i])
		}
	}
}

func wantSameVerdicts(t *testing.T, got, want *program.Threshold) {
	if !slices.EqualFunc(got.Condition.Reads(), want.Condition.Reads(), slices.Equal) ||
		got.BuiltIn != want.BuiltIn {
		t.Errorf("%s reads %v, want %v", got.Name, got.Condition.Reads(), want.Condition.Reads())
	}
	for _, count := range "45678" {
		const summary = `{"count":N,"action":{"get":{"count":N}},"queue":{"q":{"left":N}}}`
		figures := value.Parse(strings.ReplaceAll(summary, "N", string(count)))
		held, err := got.Condition.StrictBool(&expr.Env{Result: figures})
		wanted, wantedErr := want.Condition.StrictBool(&expr.Env{Result: figures})
		if held != wanted || (err == nil) != (wantedErr == nil) {
			t.Errorf("%s at %c: got %v (%v), want %v (%v)", got.Name, count, held, err, wanted, wantedErr)
		}
	}
}
