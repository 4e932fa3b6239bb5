package compile_test

import (
	"fmt"
	"strings"
	"testing"
)

// sending has one client that logs in, and then sends an action with these arguments.
func sending(arguments string) string {
	return `
variable "plain" { default = "plain-value" }
pool "users" {
  items = [{ id = "ann", pin = "pin-value", city = "Oslo" }]
  key   = "id"
}
client "c" {
  state    = { a = null, b = null, session = null, role = null }
  on_start = [action.login]
}
action "http_request" "login" {
  set = { a = result.json.a, b = "Bearer ${result.json.b}", session = result.json, role = result.json.role }
}
action "http_request" "send" {
  ` + arguments + `
}
behavior "b" {
  client = client.c
  step "s" { do = [action.send] }
}
simulation "s" {
  params = { key = "param-value" }
  population "p" {
    behaviors = { b = 1 }
    pool      = pool.users
    clients   = 1
  }
}`
}

func TestCredentialsAreTracedToWhereTheyComeFrom(t *testing.T) {
	for arguments, want := range map[string]string{
		`query = { page_token = state.a, city = self.item.city }`:              "",
		`bearer = env("TOKEN")`:                                                "",
		`bearer = "Token ${env("TOKEN")}"`:                                     "",
		`bearer = state.a`:                                                     "state.a result.json.a",
		`headers = { Authorization = state.b }`:                                "state.b result.json.b",
		`headers = { X-Api-Key = state.session.key }`:                          "state.session.key result.json.key",
		`bearer = state.role == "x" ? state.a : upper(state.b)`:                "state.a state.b result.json.a result.json.b",
		`path = "/a?role=${state.role}&access_token=${state.a}"`:               "state.a result.json.a",
		`json = merge({ user = state.role }, { password = state.a })`:          "state.a result.json.a",
		"let = { t = state.a }\nbearer = let.t":                                "state.a result.json.a",
		"for_each = state.session.keys\nbearer = each.value.t":                 "state.session.keys.*.t result.json.keys.*.t",
		`json = { token = { username = self.item.id, code = self.item.pin } }`: "item.pin sealed",
		"take = { u = pool.users }\njson = { secret = let.u.pin }":             "item.pin sealed",
		`bearer = var.plain`:                                                   "plain-value sealed",
		`bearer = try(env("TOKEN"), "fallback")`:                               "fallback sealed",
		`bearer = param.key`:                                                   "param-value sealed",
		`json = { user = "ann", password = "written" }`:                        "written sealed",
		`path = "/?user=ann&password=written"`:                                 "written sealed",
		`headers = { Authorization = hmac_sha256("key", state.role) }`:         "sealed",
	} {
		prog := mustBuild(t, sending(arguments))
		sim := prog.Simulations[0]
		client := sim.Populations[0].Client
		var found []string
		for slot, paths := range client.Credentials {
			for _, path := range paths {
				found = append(found, strings.Join(append([]string{"state", client.StateNames[slot]}, path...), "."))
			}
		}
		for _, path := range actionNamed(t, sim, "login").Credentials {
			found = append(found, "result."+strings.Join(path, "."))
		}
		for _, column := range prog.Pools[0].Sensitive {
			found = append(found, "item."+column)
		}
		if found = append(found, sim.Secrets...); prog.HoldsSecrets {
			found = append(found, "sealed")
		}
		if got := strings.Join(found, " "); got != want {
			t.Errorf("%s\ngot  %s\nwant %s", arguments, got, want)
		}
	}
}

func TestAPlanShowsNoCredentialInAnotherPlace(t *testing.T) {
	sim := mustBuild(t,
		sending("bearer = var.plain\nquery = { copy = var.plain }\njson = { password = \"abc\" }")).Simulations[0]
	if text := fmt.Sprint(sim.Definitions); strings.Contains(text, "plain-value") || strings.Contains(text, `"abc"`) {
		t.Errorf("a credential is in %s", text)
	}
}

func TestTracingEndsInStateThatIsSetFromItself(t *testing.T) {
	client := mustBuild(t,
		sending("bearer = state.session\nset = { session = state.session.next }")).Simulations[0].Populations[0].Client
	prints(t, "[false false false true]", client.Sensitive)
}
