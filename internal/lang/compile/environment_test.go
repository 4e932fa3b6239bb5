package compile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/lang/expr"
	"github.com/simload/simload/internal/lang/program"
)

func envReadsOf(t *testing.T, action, simulation string) program.EnvReads {
	t.Helper()
	prog, diags := build(map[string]string{"main.sim.hcl": fmt.Sprintf(`
variable "secret" {
  default   = "HIDDEN"
  sensitive = true
}
provider "http" {
  alias    = "other"
  base_url = env("OTHER_URL")
}
action "http_request" "unused" { json = env("UNUSED") }
action "http_request" "a" {
  %s
}
behavior "b" {
  step "s" { do = [action.a] }
}
simulation "s" {
  params = { city = "OSLO" }
  %s
  population "p" {
    behaviors = { b = 1 }
    clients   = 1
  }
}`, action, simulation)})
	if diags.HasErrors() {
		t.Fatal(render(diags))
	}
	return prog.EnvReads(func(name string) (string, bool) {
		text, set := map[string]string{"SET": "yes", "EMPTY": ""}[name]
		return text, set
	})
}

func TestWhichVariablesAreReadAndWhichAreMissing(t *testing.T) {
	for _, c := range []struct{ action, simulation, read, missing string }{
		{`json = 1`, "", "", ""},
		{`json = [env("SET"), env("EMPTY")]`, "", "EMPTY SET", ""},
		{`path = "/${env("A")}/${env("B")}"`, "", "A B", "A B"},
		{`path = "/${self.id}/${env("A")}"`, "", "A", "A"},
		{`json = [try(env("A"), 1), can(env("B")), try(env("C"), self.id)]`, "", "A B C", ""},
		{`json = try(env("SET"), env("A"))`, "", "SET", ""},
		{`json = try(env("A"), env("B"))`, "", "A B", "B"},
		{`json = can(env("A")) ? env("A") : self.id`, "", "A", ""},
		{`json = env("SET") == "yes" ? self.id : env("A")`, "", "SET", ""},
		{`json = param.city == "OSLO" ? "${self.id}${env("A")}" : env("B")`, "", "A", "A"},
		{`json = self.id > 5 ? env("A") : 1`, "", "A", "A"},
		{"let = { has = can(env(\"A\")) }\njson = let.has ? env(\"A\") : 1", "", "A", ""},
		{"when = false\njson = env(\"A\")", "", "", ""},
		{"when = try(env(\"A\"), \"\") != \"\"\njson = env(\"B\")", "", "A", ""},
		{`json = env("KEY_${param.city}")`, `route "r" {` + "\npercent = 1\nparams = { city = \"ROME\" }\n}",
			"KEY_OSLO KEY_ROME", "KEY_OSLO KEY_ROME"},
		{`json = [for name in ["A", "SET"] : env(name)]`, "", "A SET", "A"},
		{`json = env("KEY_${self.id}")`, "", "KEY_*", ""},
		{`json = [for name in [self.run] : env(name)]`, "", "*", ""},
		{`json = [{ yes = self.id }][*][env("SET")]`, "", "SET", ""},
		{`expect = result.status == env("A")`, "", "A", "A"},
		{`mock { latency = env("A") }`, "", "", ""},
		{`provider = http.other`, "", "OTHER_URL", "OTHER_URL"},
		{``, `route "r" {` + "\npercent = 1\nproviders = { http = http.other }\n}", "OTHER_URL", "OTHER_URL"},
		{``, `notify "webhook" { url = env("HOOK") }`, "HOOK", "HOOK"},
	} {
		reads := envReadsOf(t, c.action, c.simulation)
		read := reads.Selection().Names
		for _, prefix := range reads.Selection().Prefixes {
			read = append(read, prefix+"*")
		}
		missing := slices.DeleteFunc(slices.Clone(reads), func(r expr.EnvRead) bool { return !r.Missing }).Selection().Names
		if strings.Join(read, " ") != c.read || strings.Join(missing, " ") != c.missing {
			t.Errorf("%+v: reads %v, of which %v are missing", c, read, missing)
		}
	}
}

func TestAMissingVariableIsNamedUnlessItsNameIsSecret(t *testing.T) {
	got := render(envReadsOf(t, "json = {\na = env(\"TOKEN\")\nb = env(var.secret)\n}", "").MissingErrors())
	if !strings.Contains(got, "main.sim.hcl:13: Environment variable is not set: env() reads TOKEN,") ||
		!strings.Contains(got, "main.sim.hcl:14: ") || strings.Contains(got, "HIDDEN") {
		t.Errorf("got:\n%s", got)
	}
}
