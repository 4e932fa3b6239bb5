package compile_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/simload/simload/internal/base/schema"
	"github.com/simload/simload/internal/base/value"
	"github.com/simload/simload/internal/lang/compile"
	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/hclspec"
	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/lang/traffic"
)

const idle = "behavior \"b\" {\n step \"s\" { think = \"1s\" }\n}\n"

// prints compares values by their text, with a space between each.
func prints(t *testing.T, want string, values ...any) {
	t.Helper()
	if got := strings.TrimSpace(fmt.Sprintln(values...)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func simulationOf(t *testing.T, populations ...string) *program.Simulation {
	t.Helper()
	source := idle + `curve "once" { stages = [{ to = 5, over = "1m" }] }
curve "again" {
  stages = [{ to = 5, over = "1m" }]
  repeat = true
}
simulation "s" {
`
	for i, p := range populations {
		source += fmt.Sprintf("population \"p%d\" {\nbehaviors = { b = 1 }\n%s\n}\n", i, strings.ReplaceAll(p, ";", "\n"))
	}
	return mustBuild(t, source+"}").Simulations[0]
}

func TestWorkloadSettings(t *testing.T) {
	sim := simulationOf(t, `arrivals = 120; per = "1m"; scale = 2; spacing = "poisson"`,
		`clients = 5; scale = 0.5; max_clients = 2`,
		`clients = 1; pace = "5s"; sessions_per_client = 3; total_sessions = 7`)
	open, closed, paced := sim.Populations[0], sim.Populations[1], sim.Populations[2]
	prints(t, "4 1m0s true 100000 10s", open.Load.At(0), open.Per, open.Poisson, open.MaxClients, open.MaxWait)
	prints(t, "3 2 5s 3 7", closed.Load.At(0), closed.MaxClients, paced.Pace, paced.SessionsPerClient, paced.TotalSessions)
	prints(t, "[p1] [b]", sim.Declared.Unpaced, sim.Declared.Behaviors)
}

func TestWhenASimulationEnds(t *testing.T) {
	for want, populations := range map[string][]string{
		"false false true": {"clients = 1"},
		"true true false":  {"clients = 1", "arrivals = curve.once"},
		"true true true":   {"arrivals = curve.again; total_sessions = 3", "arrivals = curve.once"},
	} {
		sim := simulationOf(t, populations...)
		prints(t, want, sim.Ends(), sim.EndsWithPopulations, sim.End == traffic.Never)
	}
	prints(t, "false", simulationOf(t, "arrivals = curve.once", "arrivals = curve.again").Ends())
}

const shop = `
variable "password" {
  default   = "hunter2"
  sensitive = true
}
provider "http" { alias = "auth" }
client "unread" { shared = true }
client "vault" {
  shared    = true
  state     = { key = "opensesame" }
  sensitive = ["key"]
}
client "oauth" {
  shared   = true
  state    = { token = null, n = 0 }
  on_start = [action.token]
}
action "http_request" "token" {
  provider = http.auth
  set      = { token = "${client.vault.state.key}!" }
}
client "user" { state = { a = null, b = null, c = null, plain = 1, sent = 1 } }
action "simload_set" "copy" {
  let = { x = state.b }
  set = { a = let.x, b = client.oauth.state.token, c = param.pw, plain = client.oauth.state.n }
}
action "http_request" "get" {
  for_each = [1, 2]
  parallel = 2
  when     = each.value > 1
  bearer   = "bearer-${state.sent}"
  headers  = merge({ Authorization = "Basic abc${state.sent}" }, { Accept = "text" })
  json     = { user = "bob", nested = [state.plain, state.a] }
  measures = { size = result.json.size }
  retry { when = result.status == 503 }
  impatience { after = "1s" }
}
behavior "inner" {
  step "s" { do = [action.copy, action.get] }
}
behavior "visit" {
  client = client.user
  step "s" { do = [behavior.inner] }
}
simulation "s" {
  params = { pw = "${var.password}x" }
  seed   = 7
  population "p" {
    behaviors = { visit = 1 }
    clients   = 3
  }
}
` + idle

func actionNamed(t *testing.T, sim *program.Simulation, name string) *program.Action {
	t.Helper()
	for _, a := range sim.Actions {
		if a.Name == name {
			return a
		}
	}
	t.Fatalf("no action %s", name)
	return nil
}

func TestRetriesAndSharedClients(t *testing.T) {
	sim := mustBuild(t, shop).Simulations[0]
	get := actionNamed(t, sim, "get")
	prints(t, "2 3 1 [[json size] [status]] http", get.Parallel, get.Retry.Attempts, get.Impatience.Refreshes, get.Reads,
		get.Provider.Name)
	prints(t, "map[p:[get]] [inner visit] [size]", sim.Declared.Actions, sim.Declared.Behaviors, sim.Declared.Measures)
	prints(t, "2 vault oauth http.auth", len(sim.Shared), sim.Shared[0].Name, sim.Shared[1].Name,
		actionNamed(t, sim, "token").Provider.Name)
	v, err := actionNamed(t, sim, "copy").Set[1].Value.Eval(&expr.Env{
		Shared: [][]value.Value{nil, {value.Int(0), value.Int(9)}},
	})
	prints(t, "9 <nil>", v, err)

}

func TestSecretsAreFollowed(t *testing.T) {
	sim := mustBuild(t, shop).Simulations[0]
	prints(t, "[true true true false true] [false true] [opensesame hunter2x hunter2]",
		sim.Populations[0].Client.Sensitive, sim.Shared[1].Sensitive, sim.Secrets)
	env := &expr.Env{State: []value.Value{value.String("derived"), {}, {}, value.Int(1), value.Int(1)}}
	prints(t, "[Basic abc1 bearer-1 derived abc1]", actionNamed(t, sim, "get").Args.Secrets(env))
	if text := fmt.Sprint(sim.Definitions); strings.Contains(text, "opensesame") || strings.Contains(text, "hunter2") {
		t.Errorf("a secret is in %s", text)
	}
}

func TestAProviderCannotQuoteASecret(t *testing.T) {
	checks := mustBuild(t, `action "http_request" "a" { bearer = "a\"b" }`).Validations
	diags := checks[1].Args.Diagnostics(schema.Report{
		Diagnostics: []schema.Diagnostic{{Summary: `Bad a"b`, Detail: `"a\"b" is bad.`}},
	})
	prints(t, `Bad (sensitive) "(sensitive)" is bad.`, diags[0].Summary, diags[0].Detail)
}

func TestTry(t *testing.T) {
	cfg, _ := hclspec.Load(fstest.MapFS{"main.sim.hcl": {Data: []byte(shop)}}, hclspec.Options{})
	for behavior, want := range map[string]string{"inner": "s p user [pw] 2 1 1", "b": "try try  [] 0 1 1"} {
		sim, diags := compile.Try(cfg, schemas(), behavior, "")
		if diags.HasErrors() {
			t.Fatal(render(diags))
		}
		p := sim.Populations[0]
		prints(t, want, sim.Name, p.Name, p.Client.Name, sim.ParamNames, len(sim.Shared), p.Load.At(0), p.TotalSessions)
	}
	_, diags := compile.Try(cfg, schemas(), "visti", "")
	prints(t, `Unknown behavior: There is no behavior named "visti". Did you mean "visit"?`, render(diags))
}

func TestForEach(t *testing.T) {
	source := idle + `
curve "daily" {
  for_each = { east = 1, west = 2 }
  stages   = [{ to = each.value }, { hold = "1m" }]
}
simulation "city" {
  for_each = toset(["east", "west"])
  population "own" {
    behaviors = { b = 1 }
    arrivals  = curve.daily[each.key]
  }
  population "all" {
    for_each  = curve.daily
    behaviors = { b = 1 }
    clients   = each.value
  }
  threshold "t" {
    condition = metrics.population["all[\"${each.key}\"]"].count > 0
    after     = "5s"
  }
}`
	sim := mustBuild(t, source).Simulation(`city["west"]`)
	first, own := sim.Populations[0], sim.Populations[2]
	prints(t, `all["east"] daily["east"] daily["west"] 2`, first.Name, first.Curve, own.Curve, own.Load.At(1))
	cfg, _ := hclspec.Load(fstest.MapFS{"main.sim.hcl": {Data: []byte(source)}}, hclspec.Options{})
	thresholds, diags := compile.Thresholds(cfg, sim.Name)
	if diags.HasErrors() {
		t.Fatal(render(diags))
	}
	prints(t, `[[population all["west"] count]] {5s 0s}`, thresholds[3].Condition.Reads(), thresholds[3].Window)
}

func TestAnIncludedActionFillsItsOwnTemplate(t *testing.T) {
	prog, diags := build(map[string]string{
		"main.sim.hcl": "simload { include = [\"team\"] }\nsimulation \"s\" {\npopulation \"p\" {\nbehaviors = { b = 1 }\n" +
			"clients = 1\n}\n}",
		"team/a.sim.hcl": "behavior \"b\" {\nstep \"s\" { do = [action.a] }\n}\n" +
			`action "http_request" "a" { json = templatefile("body.tpl", { id = self.id }) }`,
		"team/body.tpl": "user ${id}",
	})
	if len(diags) > 0 {
		t.Fatal(render(diags))
	}
	args, err := prog.Simulations[0].Actions[0].Args.AppendVarying(nil, &expr.Env{Self: expr.Identity{ID: 4}})
	prints(t, `{"json":"user 4"} <nil>`, string(args), err)
}
