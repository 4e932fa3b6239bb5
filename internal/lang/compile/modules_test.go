package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/condition"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

func mustBuildFiles(t *testing.T, files map[string]string) *program.Program {
	t.Helper()
	prog, diags := build(files)
	if len(diags) > 0 {
		t.Fatal(render(diags))
	}
	return prog
}

// requestsOf returns each action of a simulation with its provider and its arguments, for a client with that state.
func requestsOf(t *testing.T, sim *program.Simulation, state ...value.Value) (lines []string) {
	t.Helper()
	for _, a := range sim.Actions {
		args, err := a.Args.EncodeAll(&expr.Env{State: state})
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, fmt.Sprintf("%s %s %s", a.Name, a.Provider.Name, args))
	}
	return lines
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestProvidersArePassedThroughModules(t *testing.T) {
	prog := mustBuildFiles(t, map[string]string{
		"main.sim.hcl": `
provider "http" {}
provider "http" { alias = "billing" }
provider "http" { alias = "canary" }
provider "http" { alias = "cdn" }
module "plain" { source = "./leaf" }
module "outer" {
  source    = "./outer"
  providers = { http = http.billing, http.new = http.canary }
}
simulation "s" {
  population "p" {
    behaviors = { "plain.b" = 1, "outer.same.b" = 1, "outer.swapped.b" = 1 }
    clients   = 1
  }
}`,
		"outer/main.sim.hcl": `
module "same" { source = "../leaf" }
module "swapped" {
  source    = "../leaf"
  providers = { http = http.new, "http.cdn" = http }
}
simulation "own" {
  population "p" {
    behaviors = { "same.b" = 1 }
    clients   = 1
  }
  route "new" {
    percent   = 10
    providers = { http = http.new }
  }
}`,
		"leaf/main.sim.hcl": `
action "http_request" "api" {}
action "http_request" "image" { provider = http.cdn }
behavior "b" {
  step "s" { do = [action.api, action.image] }
}`,
	})
	const get = ` {"method":"GET"}`
	wantLines(t, requestsOf(t, prog.Simulation("s")),
		"outer.same.api http.billing"+get, "outer.same.image http.cdn"+get,
		"outer.swapped.api http.canary"+get, "outer.swapped.image http.billing"+get,
		"plain.api http"+get, "plain.image http.cdn"+get)
	routed := prog.Simulation("outer.own").Routes[0].Providers
	if len(routed) != 1 || routed["http.billing"].Name != "http.canary" {
		t.Errorf("the route has %v", routed)
	}
}

func TestABehaviorOfAModuleRunsForAnotherClient(t *testing.T) {
	for name, population := range map[string]string{
		"called":    `behaviors = { mine = 1 }`,
		"mixed":     `behaviors = { mine = 1, "shop.browse" = 1 }`,
		"by client": "client = client.me\nbehaviors = { \"shop.browse\" = 1, plain = 1 }",
	} {
		prog := mustBuildFiles(t, map[string]string{
			"main.sim.hcl": `
module "shop" { source = "./shop" }
client "me" {
  state = { extra = 1, token = null }
  defaults "http_request" { headers = { A = "me", B = "me", C = "me" } }
}
action "http_request" "home" {}
behavior "plain" {
  step "s" { do = [action.home] }
}
behavior "mine" {
  client = client.me
  step "s" { do = [module.shop.behavior.browse, action.home] }
}
simulation "s" {
  population "p" {
    ` + population + `
    clients = 1
  }
}`,
			"shop/main.sim.hcl": `
client "own" {
  state = { token = null, unused = 0 }
  defaults "http_request" { headers = { for name in ["B", "c"] : name => state.token } }
}
action "http_request" "list" { headers = { C = "action" } }
behavior "inner" {
  client = client.own
  step "s" { do = [action.list] }
}
behavior "browse" {
  client = client.own
  step "s" { do = [behavior.inner] }
}`,
		})
		t.Run(name, func(t *testing.T) {
			wantLines(t, requestsOf(t, prog.Simulation("s"), value.Int(1), value.String("shop")),
				`shop.list http {"method":"GET","headers":{"A":"me","B":"shop","C":"action"}}`,
				`home http {"method":"GET","headers":{"A":"me","B":"me","C":"me"}}`)
		})
	}
}

func TestReferencesPassThroughVariablesAndOutputs(t *testing.T) {
	prog := mustBuildFiles(t, map[string]string{
		"main.sim.hcl": `
curve "ramp" { stages = [{ to = 2, over = "1s" }] }
action "http_request" "first" {}
module "city" {
  source   = "./city"
  for_each = toset(["a", "b"])
  before   = each.key == "a" ? [action.first] : []
  load     = curve.ramp
}
simulation "s" {
  population "p" {
    for_each  = module.city
    behaviors = { (module.city[each.key].behavior.ride) = 1 }
    pool      = module.city[each.key].pool.riders["x"]
    clients   = each.value.size
  }
  population "q" {
    for_each  = module.city["a"].pools
    behaviors = { "city[\"a\"].ride" = 1 }
    pool      = each.value
    clients   = module.city["a"].shape
  }
}`,
		"city/main.sim.hcl": `
variable "before" {}
variable "load" {}
pool "riders" {
  for_each = toset(["x"])
  items    = [for i in range(9) : { id = i }]
  key      = "id"
}
action "http_request" "book" {}
behavior "ride" {
  step "s" { do = concat(var.before, [action.book]) }
}
output "size" { value = 3 }
output "shape" { value = var.load }
output "pools" { value = pool.riders }`,
	})
	var got []string
	for _, p := range prog.Simulation("s").Populations {
		line := fmt.Sprint(p.Name, " ", p.Pool.Name, " ", p.Curve, " ", p.Load.At(1e9))
		for _, entry := range p.Mix[0].Behavior.Steps[0].Do {
			line += " " + entry.Actions[0].Name
		}
		got = append(got, line)
	}
	wantLines(t, got, `p["a"] city["a"].riders["x"]  3 first city["a"].book`,
		`p["b"] city["b"].riders["x"]  3 city["b"].book`, `q["x"] city["a"].riders["x"] ramp 2 first city["a"].book`)
}

func TestConditionsInAModuleReadItsOwnFigures(t *testing.T) {
	prog := mustBuildFiles(t, map[string]string{
		"main.sim.hcl": "module \"shop\" { source = \"./shop\" }\naction \"http_request\" \"list\" {}",
		"shop/main.sim.hcl": `
action "http_request" "list" {}
behavior "browse" {
  step "s" { do = [action.list] }
}
simulation "s" {
  for_each = { a = ["list"] }
  population "action" {
    behaviors = { browse = 1 }
    clients   = 1
  }
  threshold "literal" { condition = metrics.population.action.action.list.count == 7 }
  threshold "each_key" { condition = alltrue([for name in keys(metrics.action) : metrics.action[name].count == 7]) }
  threshold "loop" { condition = alltrue([for name in ["list"] : lookup(metrics.action, name, null).count == 7]) }
  threshold "nested" { condition = alltrue([for p in metrics.population : p.action.list.count == 7]) }
  threshold "parentheses" { condition = (metrics.action).list.count == 7 }
  threshold "splat" { condition = sum(values(metrics.population)[*].action.list.count) == 7 }
  threshold "reason" { condition = metrics.sessions.failures["action.list failed"] == 7 }
  dynamic "threshold" {
    for_each = { for name in each.value : name => 7 }
    content { condition = metrics.action[threshold.key].count == threshold.value }
  }
}`,
	})
	env := &expr.Env{Result: value.Parse(`{"action": {"shop.list": {"count": 7}},
		"sessions": {"failures": {"action.shop.list failed": 7}},
		"population": {"action": {"action": {"shop.list": {"count": 7}}}}}`)}
	var sources []string
	for _, threshold := range prog.Simulation(`shop.s["a"]`).Thresholds {
		if threshold.BuiltIn {
			continue
		}
		sources = append(sources, threshold.Source)
		for _, compiled := range []*program.Threshold{threshold, condition.FromStored(threshold.Stored())} {
			if holds, err := compiled.Condition.Bool(env); !holds {
				t.Errorf("%s does not hold: %v", threshold.Name, err)
			}
		}
	}
	if len(sources) != 8 || sources[1] != `metrics.action["list"].count == 7` {
		t.Errorf("the thresholds are %q", sources)
	}
}

func TestDynamicBlocks(t *testing.T) {
	prog := mustBuild(t, `
locals { stops = [{ name = "b", then = ["c", "done"] }, { name = "c", then = ["done"] }] }
action "queue_put" "send" {
  topic = "t"
  part { name = "first" }
  dynamic "part" {
    for_each = toset(["x", "y"])
    iterator = letter
    content { name = "${letter.key}${letter.value}${self.id}" }
  }
}
behavior "walk" {
  step "a" { next = step.b }
  dynamic "step" {
    for_each = local.stops
    labels   = [step.value.name]
    content {
      do   = [action.send]
      next = step.done
      dynamic "branch" {
        for_each = step.value.then
        content {
          percent = 10 * step.key + branch.key
          to      = step[branch.value]
        }
      }
    }
  }
  step "done" {}
}
simulation "s" {
  for_each = { one = 1, two = 2 }
  dynamic "population" {
    for_each = range(each.value)
    labels   = ["p${population.key}"]
    content {
      behaviors = { walk = 1 }
      clients   = each.value + population.value
    }
  }
}`)
	var got []string
	for _, sim := range prog.Simulations {
		for _, p := range sim.Populations {
			got = append(got, fmt.Sprint(sim.Name, " ", p.Name, " ", p.Load.At(0)))
		}
	}
	for _, step := range prog.Simulations[0].Populations[0].Mix[0].Behavior.Steps {
		for _, branch := range step.Branches {
			percent, _ := branch.Percent.Constant()
			got = append(got, fmt.Sprint(step.Name, " ", percent, " ", branch.To.Name, " ", step.Next.Name))
		}
	}
	wantLines(t, append(got, requestsOf(t, prog.Simulations[0])...),
		`s["one"] p0 1`, `s["two"] p0 2`, `s["two"] p1 3`, "b 0 c done", "b 1 done done", "c 10 done done",
		`send queue {"topic":"t","part":[{"name":"first","retain":true},`+
			`{"name":"xx0","retain":true},{"name":"yy0","retain":true}]}`)
}

func TestSecretsAreFoundInModulesAndDynamicBlocks(t *testing.T) {
	for name, call := range map[string]string{
		"sensitive variable": `pin = "s3cr3t-text"`,
		"credential":         `token = "s3cr3t-text"`,
		"iterator":           `keys = ["s3cr3t-text"]`,
	} {
		prog := mustBuildFiles(t, map[string]string{
			"main.sim.hcl": "module \"m\" {\nsource = \"./m\"\n" + call + "\n}",
			"m/main.sim.hcl": `
variable "pin" {
  default   = null
  sensitive = true
}
variable "token" { default = null }
variable "keys" { default = [] }
action "http_request" "a" {
  json   = { n = self.id, x = var.pin }
  bearer = var.token
}
action "queue_put" "b" {
  topic = "t"
  dynamic "part" {
    for_each = var.keys
    content {
      name = "n"
      key  = part.value
    }
  }
}
behavior "b" {
  step "s" { do = [action.a, action.b] }
}
simulation "s" {
  population "p" {
    behaviors = { b = 1 }
    clients   = 1
  }
}`,
		})
		sim := prog.Simulations[0]
		if !prog.HoldsSecrets || !slices.Contains(sim.Secrets, "s3cr3t-text") ||
			strings.Contains(fmt.Sprint(sim.Definitions), "s3cr3t") {
			t.Errorf("%s: sealed is %v, with the secrets %q and %v", name, prog.HoldsSecrets, sim.Secrets, sim.Definitions)
		}
	}
}

func TestReferencesAsKeysAndOptionalModules(t *testing.T) {
	prog := mustBuildFiles(t, map[string]string{
		"main.sim.hcl": `
queue "jobs" {}
module "m" {
  source   = "./m"
  for_each = { a = 1 }
  jobs     = queue.jobs
}
locals { off = length(module.m) > 1 ? [module.m["b"].action.work] : [] }
behavior "own" {
  step "s" { do = concat(local.off, false ? [module.m["b"].action.work] : [module.m["a"].action.work]) }
}
simulation "s" {
  population "merged" {
    behaviors = merge({ (module.m["a"].behavior.b) = 2 }, { own = 1 })
    clients   = 1
  }
  population "looped" {
    behaviors = { for m in module.m : m.b => 1 }
    clients   = 1
  }
  dynamic "threshold" {
    for_each = { jobs = queue.jobs }
    content { condition = metrics.queue[threshold.value].put == 7 }
  }
}`,
		"m/main.sim.hcl": `
variable "jobs" {}
action "http_request" "work" {
  take = { job = var.jobs }
  put  = { for q in [var.jobs] : q => 1 }
}
behavior "b" {
  step "s" { do = [action.work] }
}
simulation "s" {
  population "p" {
    behaviors = { b = 1 }
    clients   = 1
  }
  threshold "jobs" { condition = metrics.queue[var.jobs].put == 7 }
}
output "b" { value = behavior.b }`,
	})
	var got []string
	env := &expr.Env{Result: value.Parse(`{"queue": {"jobs": {"put": 7}}}`)}
	for _, sim := range prog.Simulations {
		for _, p := range sim.Populations {
			for _, w := range p.Mix {
				a := w.Behavior.Steps[0].Do[0].Actions[0]
				got = append(got, fmt.Sprint(p.Name, " ", w.Behavior.Name, " ", w.Weight, " ", a.Name, " ", a.Put[0].Queue.Name))
			}
		}
		jobs := sim.Thresholds[slices.IndexFunc(sim.Thresholds, func(t *program.Threshold) bool { return t.Name == "jobs" })]
		for _, compiled := range []*program.Threshold{jobs, condition.FromStored(jobs.Stored())} {
			if holds, err := compiled.Condition.Bool(env); !holds {
				t.Errorf("the threshold of %s does not hold: %v", sim.Name, err)
			}
		}
	}
	wantLines(t, got, `p m["a"].b 1 m["a"].work jobs`, `looped m["a"].b 1 m["a"].work jobs`,
		`merged m["a"].b 2 m["a"].work jobs`, `merged own 1 m["a"].work jobs`)
}

func TestAParamThatHoldsASecretIsSensitive(t *testing.T) {
	sim := mustBuild(t, `
variable "key" { default = "s3cr3t-text" }
action "http_request" "a" { bearer = var.key }
behavior "b" {
  step "s" { do = [action.a] }
}
simulation "s" {
  params = { a = { note = "it is ${var.key}" }, b = "plain text" }
  population "p" {
    behaviors = { b = 1 }
    clients   = 1
  }
}`).Simulations[0]
	if !slices.Equal(sim.ParamSensitive, []bool{true, false}) {
		t.Errorf("got %v", sim.ParamSensitive)
	}
}

func TestWhatIsSwitchedOffIsStillSealed(t *testing.T) {
	const off = "module \"m\" {\nsource = \"./m\"\nfor_each = {}\n}\naction \"http_request\" \"used\" {}\n"
	for text, sealed := range map[string]bool{
		`action "http_request" "a" { bearer = state.token }`:                                            false,
		`client "c" { state = { token = null } }`:                                                       false,
		`action "http_request" "a" { bearer = "open" }`:                                                 true,
		`action "http_request" "a" { headers = { "Authorization" = var.header } }`:                      true,
		`action "http_request" "a" { path = "/?api_key=${var.key}" }`:                                   true,
		`action "other_call" "a" { pin = 1234 }`:                                                        true,
		"variable \"pin\" {\ndefault = 1\nsensitive = true\n}":                                          true,
		"client \"c\" { state = { t = \"open\" } }\naction \"http_request\" \"a\" { bearer = state.t }": true,
		`module "inner" { source = "../inner" }`:                                                        true,
	} {
		prog := mustBuildFiles(t, map[string]string{
			"main.sim.hcl": off, "m/main.sim.hcl": text, "inner/main.sim.hcl": `locals { body = { password = "open" } }`,
		})
		if prog.HoldsSecrets != sealed {
			t.Errorf("with %s, sealed is %v", text, prog.HoldsSecrets)
		}
	}
	emptyDynamic := mustBuild(t, `
client "c" {
  dynamic "defaults" {
    for_each = []
    labels   = ["http_request"]
    content { bearer = "open" }
  }
}`)
	if !emptyDynamic.HoldsSecrets {
		t.Error("the content of an empty dynamic block is not sealed")
	}
}
