//go:build unix

package e2e

import (
	"strings"
	"testing"
)

func TestEveryProblemIsReportedAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("typos.sim.hcl", `action "http_request" "guarded" {
  when = state.tokn == null
  path = "/"
}
behavior "typos" {
  client = client.user
  step "first" { do = [action.guarded] }
  step "second" { do = [action.wrk] }
}`)
	w.simulate("typos", "clients = 1", "duration = 30")
	for _, args := range [][]string{{"validate"}, {"plan"}, {"apply", "-auto-approve"}} {
		w.run(exitError, args...).complains(
			"typos.sim.hcl line 2", "when = state.tokn == null", `Did you mean "token"?`,
			"typos.sim.hcl line 8", "do = [action.wrk]", `Did you mean "work"?`,
			"main.sim.hcl line 2", "duration = 30", `"30s"`)
	}
	w.target.wantUntouched()
}

func TestUnusableFilesAreNamed(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{
		"binary":           "\x00\xff\xfe\x01PK\x03\x04",
		"cut short":        `behavior "cut" { step "a" { do = [`,
		"nested too deep":  "locals { a = " + strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000) + " }",
		"locals in a ring": "locals {\n  a = local.b\n  b = local.a\n}",
		"unknown block":    `populace "users" {}`,
		"missing argument": `dependency "pricing" { listen = "127.0.0.1:19001" }`,
		"unknown argument": `action "http_request" "odd" { pth = "/" }`,
		"declared twice":   `action "http_request" "work" { path = "/" }`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.simulate("once", "arrivals = 1", `duration = "1s"`)
			w.write("bad.sim.hcl", text+"\n")
			w.apply(exitError).complains("bad.sim.hcl")
			w.target.wantUntouched()
		})
	}
}

func TestApplyRefusesAFileThatIsNotAPlan(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("notes.txt", "not a plan")
	w.run(exitError, "apply", "notes.txt").complains("notes.txt")
}

func TestUnreachableTargetIsOneMessage(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	address := refusingAddress(t)
	w.setBaseURL("http://" + address)
	w.simulate("once", "arrivals = 100", `duration = "1s"`)
	apply := w.apply(exitFailed)
	apply.prints("refused", address)
	for _, output := range []string{apply.stdout.String(), apply.stderr.String()} {
		if strings.Count(output, "connection refused") > 1 {
			t.Errorf("the failure is repeated: %s", apply)
		}
	}
	equal(t, "refused attempts", w.report().Metrics.Errors["connection_refused"], 100)
}

func TestLoadThatCannotBeReachedIsAnError(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.setBaseURL("http://" + refusingAddress(t))
	w.simulate("browse", "clients = 5")
	w.apply(exitError).complains("refused")
}

func TestHourlyCountsNeedTheirUnit(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("orders.csv", "at,orders\n2030-05-01 10:00,4\n2030-05-01 11:00,12\n2030-05-01 12:00,4\n")
	w.write("curve.sim.hcl", "curve \"orders\" {\n series {\n file = \"orders.csv\"\n compress_to = \"1s\"\n}\n}\n")
	w.simulate("once", "arrivals = curve.orders")
	w.run(exitError, "validate").complains(`per = "1h"`)
	w.apply(exitError).complains(`per = "1h"`, `per = "500ms"`, "main.sim.hcl line 5")
	w.target.wantUntouched()

	w.simulate("once", "arrivals = curve.orders\nper = \"500ms\"")
	w.apply(exitOK)
	w.target.wantEachOnce("/work", 16)
}

func TestAMisspeltVariableDoesNotFallBackToItsDefault(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("site.sim.hcl", `
variable "site" { default = "live" }
action "http_request" "site" { path = "/${var.site}" }
behavior "site" {
  step "visit" { do = [action.site] }
}`)
	w.simulate("site", "clients = 1\ntotal_sessions = 1")
	w.write("test.simvars", `stie = "test"`)
	w.apply(exitError, "-var-file", "test.simvars").complains("test.simvars line 1", `Did you mean "site"?`)
	w.run(exitError, "try", "site", "-var-file", "test.simvars").complains(`"stie"`)
	w.withEnv("SIMLOAD_VAR_SITE=test").apply(exitError).complains("SIMLOAD_VAR_SITE", "SIMLOAD_VAR_site")
	w.write("test.auto.simvars", `stie = "test"`)
	w.apply(exitError).complains("test.auto.simvars line 1")
	w.target.wantUntouched()

	w.write("test.auto.simvars", `site = "test"`)
	w.withEnv("SIMLOAD_VAR_of_another_folder=1").apply(exitOK)
	equal(t, "requests", w.target.count("/test"), 1)
}

func TestUnreachableStepsAndReplaceWithDestroyAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("steps.sim.hcl",
		"behavior \"both\" {\nstep \"a\" { do = [action.work] }\nstep \"b\" { do = [action.slow] }\n}\n")
	w.simulate("both", "clients = 1")
	w.run(exitError, "plan").complains("Unreachable step", "next = step.b")
	w.simulate("once", "clients = 1")
	w.run(exitOK, "plan").complains("Unreachable step")
	w.run(exitError, "plan", "-destroy", "-replace", "simulation.main").complains("-replace cannot be used with -destroy")
}

func TestAFileWithItsExtensionInCapitalsIsNotLeftOutSilently(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]string{
		"more.sim.HCL": "plan", "site.AUTO.simvars": "plan", "more.SimTest.hcl": "test",
	} {
		w := newWorkspace(t)
		w.simulate("once", "clients = 1")
		w.write(name, "# nothing\n")
		w.run(exitError, command).complains(name + " is not read")
	}
}
