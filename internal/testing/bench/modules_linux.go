package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing/fstest"
	"time"
)

// serviceModule is what a team might ship. It calls a login module, and each instance has other values and a secret.
const serviceModule = `
variable "name" { type = string }
variable "key" { sensitive = true }
module "login" {
  source = "../login"
  realm  = var.name
}
pool "users" {
  items = [for i in range(10) : { id = "${var.name}-${i}" }]
  key   = "id"
  check "signs_in" { do = [action.health] }
}
client "user" {
  state    = { token = null, order = null }
  on_start = [module.login.action.sign_in]
  defaults "http_request" { bearer = state.token }
}
action "http_request" "health" { path = "/${var.name}/health" }
action "http_request" "list" {
  path    = "/${var.name}/products"
  headers = { X-Key = var.key }
}
action "http_request" "order" {
  method   = "POST"
  path     = "/${var.name}/orders"
  json     = { user = self.item.id, count = random_int(1, 3) }
  set      = { order = result.json.id }
  outcomes = { orders = 1 }
}
behavior "buy" {
  client = client.user
  step "list" {
    do    = [action.list]
    think = "1s"
    branch {
      percent = 30
      to      = step.order
    }
  }
  step "order" { do = [action.order] }
}
output "p95_ms" { value = { list = 200, order = 300 } }
`

const loginModule = `
variable "realm" { type = string }
action "http_request" "sign_in" {
  method = "POST"
  path   = "/${var.realm}/sessions"
  set    = { token = result.json.token }
}
`

const moduleCalls = `
provider "http" { base_url = "http://127.0.0.1:9" }
module "service" {
  source   = "./service"
  for_each = toset([for i in range(COUNT) : "s${i}"])
  name     = each.key
  key      = "secret-of-${each.key}"
}
`

// moduleLayouts are the ways in which a configuration gives load to all the instances.
var moduleLayouts = []struct{ name, text string }{
	{"one simulation", `
simulation "all" {
  duration = "1m"
  population "users" {
    for_each  = module.service
    behaviors = { (module.service[each.key].behavior.buy) = 1 }
    pool      = module.service[each.key].pool.users
    arrivals  = 1
  }
  dynamic "threshold" {
    for_each = module.service
    content {
      condition = metrics.action["service[\"${threshold.key}\"].list"].latency_ms.p95 < threshold.value.p95_ms.list
    }
  }
}`},
	{"a simulation for each", `
simulation "service" {
  for_each = module.service
  duration = "1m"
  population "users" {
    behaviors = { (module.service[each.key].behavior.buy) = 1 }
    pool      = module.service[each.key].pool.users
    arrivals  = 1
  }
  dynamic "threshold" {
    for_each = each.value.p95_ms
    content { condition = metrics.action["service[\"${each.key}\"].${threshold.key}"].latency_ms.p95 < threshold.value }
  }
}`},
}

// modules measures how the time of a plan grows with the instances of a module. A plan sends nothing.
func (b *bench) modules() error {
	for _, layout := range moduleLayouts {
		few, many := series{}, series{}
		for round := range b.rounds {
			var err error
			if few[round], err = b.planSeconds(20, layout.text); err != nil {
				return err
			}
			if many[round], err = b.planSeconds(200, layout.text); err != nil {
				return err
			}
		}
		b.record(many.describe("plan of 200 module instances, "+layout.name, "%.2f"), "%.2f s", many.median())
		b.atMost("that, over a plan of 20", "%.1f ×", many.median()/few.median(), 12)
	}
	return nil
}

func (b *bench) planSeconds(instances int, layout string) (float64, error) {
	w := b.newWorkspace(strings.Replace(moduleCalls, "COUNT", fmt.Sprint(instances), 1)+layout, b.bothCores()...)
	modules := fstest.MapFS{
		"service/main.sim.hcl": {Data: []byte(serviceModule)}, "login/main.sim.hcl": {Data: []byte(loginModule)},
	}
	if err := errors.Join(w.err, os.CopyFS(w.folder, modules)); err != nil {
		return 0, err
	}
	began := time.Now()
	text, err := w.run("plan")
	took := time.Since(began)
	last := fmt.Sprintf(`action.service["s%d"].order`, instances-1)
	if err == nil && !strings.Contains(string(text), last) {
		err = fmt.Errorf("the plan lacks %s", last)
	}
	return took.Seconds(), err
}
