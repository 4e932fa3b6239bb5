package hclspec_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/planner"
)

var shopWithModule = files{
	"main.sim.hcl": `
variable "region" { default = "eu" }
provider "http" { base_url = "http://127.0.0.1:1" }
provider "http" {
  alias    = "other"
  base_url = "http://127.0.0.1:1"
}
action "http_request" "a" {}
action "http_request" "b" {}
queue "one" {}
queue "two" {}
action "simload_set" "drain" { take = { x = queue.one, y = queue.two } }
action "simload_set" "fill" { put = { one = 1, two = 2 } }
module "shop" {
  source    = "./shop"
  providers = { http.old = http, http.new = http.other, http = http }
  region    = var.region
  first     = [action.a, action.b]
  queues    = { out = queue.one }
}
module "texts" {
  source   = "./texts"
  for_each = { eu = "hello", us = "howdy" }
  text     = each.value
}
action "http_request" "greet" { path = "/${module.texts[param.region].text}" }
client "me" { state = { token = "t" } }
behavior "mine" {
  client = client.me
  step "s" { do = [action.a, action.b, action.fill, action.drain, action.greet, module.shop.behavior.browse] }
}
simulation "day" {
  params = { region = "us" }
  population "p" {
    behaviors = { mine = 1 }
    clients   = 1
  }
  dynamic "threshold" {
    for_each = { "shop.list" = 200 }
    content { condition = metrics.action[threshold.key].latency_ms.p95 < threshold.value }
  }
}`,
	"shop/main.sim.hcl": `
variable "region" {}
variable "first" {}
variable "queues" {}
client "own" {
  state = { token = null }
  defaults "http_request" { query = { v = "1" } }
}
action "http_request" "list" {
  path = "/${var.region}/${self.id}"
  json = { id = self.id, text = file("body.txt") }
  put  = { (var.queues[lower("OUT")]) = 1 }
}
behavior "browse" {
  client = client.own
  step "first" {
    do   = var.first
    next = step.list
  }
  step "list" { do = [action.list] }
}
simulation "own" {
  population "p" {
    behaviors = { browse = 1 }
    clients   = 1
  }
  route "r" {
    percent   = 10
    providers = { http.old = http.new }
  }
}`,
	"shop/body.txt":      "body",
	"texts/main.sim.hcl": "variable \"text\" {}\noutput \"text\" { value = var.text }",
}

func TestPlansShowChangesThroughModules(t *testing.T) {
	desiredBy := func(from files) planner.Desired {
		cfg, diags := loadWorkspace("", from)
		desired, more := describe(cfg)
		if diags = diags.Extend(more); diags.HasErrors() {
			t.Fatal(diags.Errs())
		}
		return desired
	}
	stored, _ := json.Marshal(desiredBy(shopWithModule))
	current := applied(t, stored)
	for _, edit := range []struct{ file, from, to, shows string }{
		{"main.sim.hcl", "", "", ""},
		{"main.sim.hcl", `default = "eu"`, `default = "us"`, "action.shop.list"},
		{"main.sim.hcl", "http = http }", "http = http.other }", "action.shop.list"},
		{"main.sim.hcl", "= [action.a, action.b]", "= [action.b, action.a]", "behavior.shop.browse"},
		{"main.sim.hcl", "= [action.a, action.b]", "= [[action.a, action.b]]", "behavior.shop.browse"},
		{"main.sim.hcl", "out = queue.one", "out = queue.two", "action.shop.list"},
		{"main.sim.hcl", `"howdy"`, `"hi"`, "action.greet"},
		{"main.sim.hcl", "= 200", "= 300", "threshold.shop.list"},
		{"main.sim.hcl", "http.old = http, http.new = http.other", "http.old = http.other, http.new = http", "route.r"},
		{"shop/main.sim.hcl", `"region" {}`, `"region" { sensitive = true }`, "module.shop.var.region.sensitive"},
		{"shop/body.txt", "body", "other", "action.shop.list"},
		{"shop/main.sim.hcl", `v = "1"`, `v = "2"`, "client.shop.own"},
	} {
		edited := maps.Clone(shopWithModule)
		edited[edit.file] = strings.Replace(edited[edit.file], edit.from, edit.to, 1)
		plan := planner.Diff(desiredBy(edited), current, time.Time{})
		if plan.Empty() != (edit.shows == "") || !strings.Contains(plan.Text(false), edit.shows) {
			t.Errorf("%q in place of %q should change %q:\n%s", edit.to, edit.from, edit.shows, plan.Text(false))
		}
	}
}
