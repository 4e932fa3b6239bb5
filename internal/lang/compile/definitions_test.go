package compile_test

import (
	"strings"
	"testing"

	"github.com/simload/simload/internal/lang/program"
)

const secretVariable = "variable \"key\" {\ndefault = \"hunter2\"\nsensitive = true\n}\n"

func settingsOf(t *testing.T, source, data string) map[string]program.Setting {
	t.Helper()
	prog, diags := build(map[string]string{"main.sim.hcl": source, "a.bin": data})
	if len(diags) > 0 {
		t.Fatal(render(diags))
	}
	settings := map[string]program.Setting{}
	for _, d := range prog.Simulations[0].Definitions {
		for _, s := range d.Settings {
			settings[d.Address+" "+s.Name] = s
		}
	}
	return settings
}

func TestDefinitionsHideSecrets(t *testing.T) {
	source := secretVariable + `provider "http" { base_url = "http://me:hunter2@127.0.0.1" }` + "\n" +
		oneAction("http_request", `bearer = "hunter2"; headers = merge(state.map, { cookie = "hunter2" })`,
			`path = "/${var.key}"; headers = { Authorization = "hunter2", Accept = "a", Key = var.key }; json = { k = `+
				`var.key, n = state.n }`)
	source = strings.Replace(source, `simulation "s" {`,
		"simulation \"s\" {\nparams = { open = 1, key = \"${var.key}!\" }", 1)
	texts := map[string]string{}
	for name, s := range settingsOf(t, source, "") {
		texts[name] = s.Text
	}
	equal(t, "texts", texts, map[string]string{
		"provider.http base_url":                 `"http://me:(sensitive)@127.0.0.1"`,
		"action.a type":                          "http_request",
		"action.a path":                          "(sensitive)",
		"action.a headers.Authorization":         "(sensitive)",
		"action.a headers.Accept":                `"a"`,
		"action.a headers.Key":                   "(sensitive)",
		"action.a json":                          "{ k = var.key, n = state.n }",
		"client.c state":                         `{"map":null,"n":null,"none":null,"text":null}`,
		"client.c defaults.http_request.bearer":  "(sensitive)",
		"client.c defaults.http_request.headers": "(sensitive)",
		"behavior.b start":                       "step.s",
		"behavior.b client":                      "client.c",
		"behavior.b step.s.do":                   "[action.a]",
		"threshold.sessions condition":           "metrics.sessions.failure_rate <= 0.01",
		"threshold.errors condition":             "metrics.error_rate <= 0.01",
		"threshold.delivered condition":          "metrics.sessions.dropped == 0 && metrics.sessions.shortfall <= 0.01",
	})
	equal(t, "sensitive params", mustBuild(t, source).Simulations[0].ParamSensitive, []bool{true, false})
}

func TestDigestsFollowMeaning(t *testing.T) {
	source := secretVariable + "locals { l = 1 }\n" + oneAction("queue_put", "",
		`topic = var.key; owner = { name = "${state.n}-${local.l}", retain = try(state.none.x, true) }; first {;name = `+
			`"f";file = "a.bin";}`)
	before := settingsOf(t, source, "one")
	for _, c := range []struct{ old, new, data, changed string }{
		{`{ name = "${state.n}-${local.l}", retain = try(state.none.x, true) }`,
			"{ # why\n name=\"${ state.n }-${local.l}\" // so\n\n retain = try(\nstate.none.x,\ntrue,\n)\n}", "one", ""},
		{"hunter2", "hunter3", "one", "action.a topic"},
		{"l = 1", "l = 2", "one", "action.a owner"},
		{"state.none.x", "state.map.x", "one", "action.a owner"},
		{"", "", "two", "action.a first.file"},
	} {
		changed := ""
		for name, s := range settingsOf(t, strings.Replace(source, c.old, c.new, 1), c.data) {
			if s.Digest != before[name].Digest {
				changed += name
			}
		}
		equal(t, "changed by "+c.new, changed, c.changed)
	}
}

func TestDigestFollowsFileFunction(t *testing.T) {
	source := oneAction("http_request", "", `json = { text = file("a.bin"), n = state.n }`)
	if settingsOf(t, source, "one")["action.a json"] == settingsOf(t, source, "two")["action.a json"] {
		t.Error("the digest ignores the file's content")
	}
}

func TestAnErrorDoesNotQuoteASecret(t *testing.T) {
	for _, source := range []string{
		`locals { a = tonumber(var.s) }`,
		`locals { a = file(var.s) }`,
		`locals { a = { for x in [var.s, var.s] : x => 1 } }`,
		`variable "v" {
			default = 1
			validation {
				condition     = tonumber(var.s) > 0
				error_message = "no"
			}
		}`,
		`curve "a" { stages = [{ hold = "1s" }] }
		behavior "b" {
			step "s" { think = "1s" }
		}
		simulation "s" {
			population "p" {
				behaviors = { b = 1 }
				clients   = [curve.a][tonumber(var.s)]
			}
		}`,
	} {
		_, diags := build(map[string]string{
			"main.sim.hcl": source, "s.sim.hcl": "variable \"s\" {\ndefault = \"hunter2\"\nsensitive = true\n}",
		})
		if got := render(diags); len(diags) != 1 || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q", source, got)
		}
	}
}
