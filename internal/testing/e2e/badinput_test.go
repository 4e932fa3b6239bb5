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

func TestFileThatIsNoPlanIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("notes.txt", "not a plan")
	w.run(exitError, "apply", "notes.txt").complains("notes.txt")
}

func TestUnreachableTargetIsOneMessage(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	address := refusingAddress(t)
	w.aimAt("http://" + address)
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
	w.aimAt("http://" + refusingAddress(t))
	w.simulate("browse", "clients = 5")
	w.apply(exitError).complains("refused")
}
