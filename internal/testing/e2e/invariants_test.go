//go:build unix

package e2e

import "testing"

const counting = `
client "counter" {
  state     = { status = 0, token = "hunter2-token" }
  sensitive = ["token"]

  invariant "never_500" { always = state.status != 500 }
  invariant "answered" { sometimes = state.status == 200 && previous.status == 0 }
  invariant "teapot" { sometimes = state.status == 418 }
}

action "http_request" "ask" {
  path   = self.id % 2 == 0 ? "/fail" : "/ok"
  expect = result.status > 0
  set    = { status = result.status }
}

behavior "ask" {
  client = client.counter
  step "ask" {
    do         = [action.ask]
    on_failure = step.sulk
  }
  step "sulk" { think = "1s" }
}
`

func TestInvariantsFailARunAndCoverageNamesWhatItMissed(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("counting.sim.hcl", counting)
	w.simulate("ask", "arrivals = 10", `duration = "1s"`)
	const reason = "invariant never_500 did not hold; invariant teapot never came true"
	w.apply(exitFailed).
		prints(reason, "client 0 of population.users", "state.status: 0 -> 500", "state.token: (sensitive)",
			"1 of 2 steps and 0 of 1 branch reached; 1 distinct path", "step ask.sulk")

	r := decode[struct {
		Invariants map[string]string
		Findings   []struct{ Checked, Violated int }
	}](w.run(exitOK, "report", "-json", "-junit", "junit.xml", "-markdown", "report.md"))
	equal(t, "verdicts", r.Invariants["answered"]+r.Invariants["never_500"]+r.Invariants["teapot"], "passedfailedfailed")
	equal(t, "checks", r.Findings[1].Checked, w.target.total())
	equal(t, "violations", r.Findings[1].Violated, w.target.count("/fail"))
	tried := w.run(exitFailed, "try", "ask")
	tried.prints("1 violation in 1 check", "The session completed")
	wantContains(t, "junit.xml", w.read("junit.xml"), `name="client.counter.invariant.teapot"`,
		`<failure message="never true in 10 checks"`)
	wantContains(t, "report.md", w.read("report.md"), "`state.status: 0 -> 500`", "`ask.ask: on_failure to sulk`")
}

// Only one client, and so one agent, can make "answered" true.
func invariantsAreGlobal(t *testing.T, url string) {
	f := newFleet(t, usualBinary, url)
	f.growTo(2)
	f.write("counting.sim.hcl", counting)
	f.replaceIn("counting.sim.hcl", "previous.status == 0", "self.id == 7")
	f.simulate("ask", "arrivals = 20", `duration = "1s"`)
	f.apply(exitFailed).prints("✓ answered", "true in 1 of 20 checks", "10 violations in 20 checks", "1 distinct path")
	equal(t, "the target's failures", f.target.count("/fail"), 10)
}
