//go:build unix

package e2e

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/natstest"
)

// movesOf plans, and returns the action for simulation.main followed by the plan's changes of target.
func (w *workspace) movesOf(flags ...string) (text string) {
	w.t.Helper()
	plan := decode[struct {
		Changes []struct{ Address, Action string }
		Moves   []struct {
			Address  string
			From, To []string
		} `json:"target_changes"`
	}](w.run(exitOK, append([]string{"plan", "-json"}, flags...)...))
	for _, c := range plan.Changes {
		if c.Address == "simulation.main" {
			text = c.Action
		}
	}
	for _, m := range plan.Moves {
		text += fmt.Sprintf("; %s %v %v", m.Address, m.From, m.To)
	}
	return text
}

// The pool's checks go to the new target at once, through the provider block that the draining run uses too.
func TestARunThatMovesIsReplacedAndDrainsAtItsOldTarget(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	staging, prod := w.target, newTarget(t)
	w.varyBaseURL()
	w.write("prod.simvars", fmt.Sprintf("url = %q\n", prod.url))
	w.write("pool.sim.hcl", `
pool "users" {
  items = [{ id = 1 }, { id = 2 }]
  key   = "id"
  check "exists" { do = [action.check] }
}
action "http_request" "check" { path = "/check" }
behavior "long" {
  client = client.user
  step "s" { do = [action.slow, action.slow, action.slow, action.slow, action.slow, action.slow] }
}`)
	w.simulate("long", "clients = 3")
	w.apply(exitOK)
	first := w.runID()

	plan := w.run(exitOK, "plan", "-var-file", "prod.simvars")
	want := "This plan changes where live load goes.\n\n  simulation.main\n" +
		"      from " + staging.url + "\n      to   " + prod.url
	if !strings.HasPrefix(plan.stdout.String(), want) {
		t.Errorf("want the plan to begin with %q: %s", want, plan)
	}
	plan.prints("-/+ simulation.main", "forces replacement", "Its items are checked and fixed there.")
	plan.omits("in place")
	prod.wantUntouched()

	staging.awaitCount("/slow", staging.count("/slow")+1)
	w.apply(exitOK, "-var-file", "prod.simvars")
	prod.awaitCount("/check", 2)
	staging.wantEachOnce("/stop", 3)
	old := decode[report](w.run(exitOK, "report", first, "-json"))
	equal(t, "the old run's count", old.Metrics.Count, staging.total()-staging.count("/check"))
	equal(t, "on_stop at the new target", prod.count("/stop"), 0)
	w.run(exitOK, "destroy", "-var-file", "prod.simvars")
	w.awaitQuiet()
	equal(t, "the new run's count", w.report().Metrics.Count, prod.total()-prod.count("/check"))
}

const movableBlocks = `
variable "a" {}
variable "b" {}
variable "base" { default = "a" }
variable "fixed" { default = "a" }
variable "built" { default = "a" }
variable "picked" { default = "a" }
variable "param" { default = "a" }
variable "route" { default = "a" }
variable "percent" { default = 0 }
variable "path" { default = "" }
variable "prefix" { default = "" }
variable "hidden" {
  default   = null
  sensitive = true
}
locals { url = { a = var.a, b = var.b } }

provider "http" {
  base_url      = "${local.url[var.base]}${var.prefix}"
  allowed_hosts = [trimprefix(var.a, "http://"), trimprefix(var.b, "http://")]
  headers       = { X-Path = var.path }
}
provider "http" {
  alias    = "other"
  base_url = local.url[var.route]
}
provider "http" {
  alias    = "env"
  base_url = env("TARGET")
}
provider "http" {
  alias    = "secret"
  base_url = var.hidden
}

action "http_request" "fixed" { url = "${local.url[var.fixed]}/fixed${var.path}" }
action "http_request" "built" { url = "${local.url[var.built]}/${self.id}${var.path}?next=${var.b}" }
action "http_request" "picked" { url = format("%s/%d", pick([local.url[var.picked]]), self.id) }
action "http_request" "param" { url = "${param.url}/${self.id}" }
action "http_request" "env" {
  provider = http.env
  path     = "/env"
}
action "http_request" "secret" {
  provider = http.secret
  path     = "/secret"
}
behavior "all" {
  step "s" {
    do    = [action.work, action.fixed, action.built, action.picked, action.param, action.env, action.secret]
    think = "1s"
  }
}
simulation "main" {
  params = { url = local.url[var.param] }
  population "users" {
    behaviors = { all = 1 }
    clients   = 1
  }
  route "branch" {
    percent   = 10 + var.percent
    providers = { http = http.other }
  }
}
`

func TestEveryWayToMoveLoadIsPlanned(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	a, other, hidden := w.target.url, newTarget(t), newTarget(t)
	w.write("provider.sim.hcl", movableBlocks)
	w.write("a.auto.simvars", fmt.Sprintf("a = %q\nb = %q\nhidden = %q\n", a, other.url, hidden.url))
	w.env = append(w.env, "TARGET="+a)
	w.apply(exitOK)

	moved := fmt.Sprintf("replace; simulation.main [%s] [%s]", a, other.url)
	for _, variable := range []string{"base", "fixed", "built", "picked", "param", "route"} {
		equal(t, "the plan for var."+variable, w.movesOf("-var", variable+"=b"), moved)
	}
	equal(t, "the plan for env()", w.withEnv("TARGET="+other.url).movesOf(), moved)
	secretMove := []string{"-var", "hidden=" + newTarget(t).url}
	equal(t, "the plan for a secret", w.movesOf(secretMove...), "replace; simulation.main [(sensitive)] [(sensitive)]")
	w.run(exitError, append([]string{"destroy"}, secretMove...)...).omits(strings.TrimPrefix(hidden.url, "http://"))

	equal(t, "the plan for a path and a header", w.movesOf("-var", "path=/v2"), "update")
	equal(t, "the plan for a final slash", w.movesOf("-var", "prefix=/"), "update")
	equal(t, "the plan for a path in base_url", w.movesOf("-var", "prefix=/prod"),
		fmt.Sprintf("replace; simulation.main [%s] [%[1]s/prod]", a))
	w.run(exitError, "destroy", "-var", "prefix=/prod").complains(a + "/prod")
	equal(t, "the plan for a path in env()", w.withEnv("TARGET="+a+"/prod").movesOf(),
		fmt.Sprintf("replace; simulation.main [%s] [%[1]s/(sensitive)]", a))
	equal(t, "the plan for a route's share", w.movesOf("-var", "percent=10"), "update")
	other.wantUntouched()

	// Without the key, the variables cannot be compared, and the load stops all the same.
	w.withEnv("XDG_CONFIG_HOME="+t.TempDir()).run(exitOK, "destroy", "-var", "base=b").complains("were not checked")
}

func TestDestroyRefusesVariablesThatPointElsewhere(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	staging, prod := w.addWorkspace("staging"), newTarget(t)
	w.write("workspaces/staging.simvars", "# The address is given to each command.\n")
	w.write("prod.simvars", fmt.Sprintf("url = %q\n", prod.url))
	w.write("size.sim.hcl", `variable "clients" { default = 2 }`)
	w.simulate("browse", "clients = var.clients")
	start := func() {
		t.Helper()
		w.apply(exitOK, "-var", "url="+staging.url)
	}
	start()
	for _, command := range []string{"destroy", "plan -destroy", "apply -destroy -auto-approve"} {
		w.run(exitError, append(strings.Fields(command), "-var-file", "prod.simvars")...).complains(
			"simulation.main sends to "+staging.url+", and the variables point at "+prod.url,
			"\n  simload destroy -workspace staging\n")
	}
	w.run(exitOK, "plan", "-destroy", "-var", "url="+staging.url+"/").prints("- simulation.main")
	w.withEnv("SIMLOAD_VAR_clients=9").run(exitOK, "plan", "-destroy").prints("- simulation.main")
	staging.awaitMore()
	equal(t, "on_stop before any destroy", staging.count("/stop"), 0)

	// The command that the refusal gives works in the same shell.
	shell := w.withEnv("SIMLOAD_VAR_url=" + prod.url).onPath()
	lines := strings.Split(strings.TrimSpace(shell.run(exitError, "destroy").stderr.String()), "\n")
	advised := exec.Command("sh", "-c", lines[len(lines)-1])
	advised.Dir, advised.Env = w.dir, shell.env
	mustRun(t, advised)
	staging.wantEachOnce("/stop", 2)

	start()
	shell.run(exitOK, "halt", "-var-file=prod.simvars").prints("was stopped")
	start()
	w.write("main.sim.hcl", "simulation {{{")
	w.run(exitOK, "destroy", "-var-file", "prod.simvars").complains("The variables were not checked")
	w.awaitQuiet()
	prod.wantUntouched()
}

func TestAnotherDatabaseOnOneServerIsAnotherTarget(t *testing.T) {
	t.Parallel()
	w, server := newWorkspace(t), refusingAddress(t)
	w.write("sql.sim.hcl", fmt.Sprintf(`
variable "database" { default = "staging" }
variable "password" { default = "first-password" }
provider "sql" {
  driver = "postgres"
  dsn    = "postgres://me:${var.password}@%s/${var.database}"
}
action "sql_query" "q" { query = "select 1" }
behavior "query" {
  step "s" { do = [action.q] }
}`, server))
	w.simulate("query", "clients = 1", `duration = "1s"`, `schedule { cron = "0 0 1 1 *" }`)
	w.apply(exitOK)
	equal(t, "the plan for a password", w.movesOf("-var", "password=second-password"), "update")
	equal(t, "the plan for a database", w.movesOf("-var", "database=prod"),
		fmt.Sprintf("update; simulation.main [postgres://%s/staging] [postgres://%[1]s/prod]", server))
	w.destroy()
}

// The agents of a cluster have their own environments, so only the expression can be compared.
func TestAMoveOnASharedStoreIgnoresTheCommandsEnvironment(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.env = append(w.env, "SIMLOAD_BACKEND="+natstest.Single(t, natstest.Options{}).URL())
	w.write("provider.sim.hcl", `
variable "name" { default = "STAGING" }
variable "path" { default = "" }
provider "http" { base_url = "${env(var.name)}${var.path}" }`)
	w.simulate("once", "clients = 1", `duration = "1s"`, `schedule { cron = "0 0 1 1 *" }`)
	agent := w.withEnv("STAGING=" + w.target.url).start("agent")
	t.Cleanup(func() {
		_ = agent.cmd.Process.Kill() // it may have ended
		agent.wait()
	})
	w.apply(exitOK)
	equal(t, "the plan in another shell", w.withEnv("STAGING="+newTarget(t).url).movesOf(), "")
	equal(t, "the plan for a path", w.movesOf("-var", "path=/prod"),
		"update; simulation.main [(an address from env STAGING)] [(an address from env STAGING)]")
	equal(t, "the plan for another name", w.movesOf("-var", "name=PROD"),
		"update; simulation.main [(an address from env STAGING)] [(an address from env PROD)]")
	w.run(exitError, "destroy", "-var", "name=PROD").complains("simload destroy\n")
	w.destroy()
}
