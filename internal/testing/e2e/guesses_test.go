//go:build unix

package e2e

import "testing"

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
	w.shell("SIMLOAD_VAR_SITE=test").apply(exitError).complains("SIMLOAD_VAR_SITE", "SIMLOAD_VAR_site")
	w.write("test.auto.simvars", `stie = "test"`)
	w.apply(exitError).complains("test.auto.simvars line 1")
	w.target.wantUntouched()

	w.write("test.auto.simvars", `site = "test"`)
	w.shell("SIMLOAD_VAR_of_another_folder=1").apply(exitOK)
	equal(t, "requests", w.target.count("/test"), 1)
}

func TestLoadThatWouldBeLeftOutOrEndedUnaskedIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("steps.sim.hcl", "behavior \"both\" {\nstep \"a\" { do = [action.work] }\nstep \"b\" { do = [action.slow] }\n}\n")
	w.simulate("both", "clients = 1")
	w.run(exitError, "plan").complains("Unreachable step", "next = step.b")
	w.simulate("once", "clients = 1")
	w.run(exitOK, "plan").complains("Unreachable step")
	w.run(exitError, "plan", "-destroy", "-replace", "simulation.main").complains("-replace cannot be used with -destroy")
}

func TestAFileWithItsExtensionInCapitalsIsNotLeftOutSilently(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]string{"more.sim.HCL": "plan", "site.AUTO.simvars": "plan", "more.SimTest.hcl": "test"} {
		w := newWorkspace(t)
		w.simulate("once", "clients = 1")
		w.write(name, "# nothing\n")
		w.run(exitError, command).complains(name + " is not read")
	}
}
