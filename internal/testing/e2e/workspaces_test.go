//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/simload/simload/internal/testing/natstest"
)

// in returns the same folder as seen from a shell whose SIMLOAD_WORKSPACE is name.
func (w *workspace) in(name string) *workspace { return w.withEnv("SIMLOAD_WORKSPACE=" + name) }

// varyBaseURL makes the provider's address the variable url, whose default is the folder's own target.
func (w *workspace) varyBaseURL() {
	w.write("provider.sim.hcl", fmt.Sprintf(
		"variable \"url\" { default = %q }\nprovider \"http\" { base_url = var.url }\n", w.target.url))
}

// addWorkspace makes and selects a workspace whose variables point at a target of its own, and returns that target.
func (w *workspace) addWorkspace(name string) *target {
	w.t.Helper()
	own := newTarget(w.t)
	w.varyBaseURL()
	w.write("workspaces/"+name+".simvars", fmt.Sprintf("url = %q\n", own.url))
	w.run(exitOK, "workspace", "new", name).prints(`Created and switched to workspace "` + name + `"`)
	return own
}

func TestWorkspacesRunSideBySide(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	staging, prod := w.addWorkspace("staging"), w.addWorkspace("prod")
	w.write("named.sim.hcl", `
locals { env = upper(simload.workspace) }
action "http_request" "named" { path = "/${local.env}/${simload.workspace}/${self.population}" }
behavior "named" {
  step "s" {
    do    = [action.named]
    think = "20ms"
  }
}`)
	w.simulate("named", "clients = 2")
	w.run(exitOK, "workspace", "list").prints("  default\n* prod\n  staging\n")

	// A saved plan goes to its own workspace or nowhere, and carries the variables file.
	w.run(exitOK, "plan", "-workspace", "staging", "-out", "saved").
		prints("In workspace staging:", staging.url, `simload apply -workspace staging "saved"`)
	must(t, os.Remove(filepath.Join(w.dir, "workspaces", "staging.simvars")))
	w.run(exitError, "apply", "saved").complains("planned for workspace staging", "names prod")
	w.run(exitError, "apply", "-workspace", "default", "saved").complains("planned for workspace staging")
	w.in("staging").run(exitOK, "apply", "saved").prints("`simload destroy -workspace staging`")
	w.apply(exitOK).prints("In workspace prod:", "is running in workspace prod")
	staging.awaitCount("/STAGING/staging/users", 20)
	prod.awaitCount("/PROD/prod/users", 20)

	w.in("default").run(exitOK, "status").prints("Nothing is running in workspace default.",
		"Workspace prod has an agent running", "`simload status -workspace staging`")
	w.in("default").run(exitError, "destroy").complains("prod, staging")
	for _, args := range [][]string{{"status", "-json"}, {"plan", "-json"}, {"runs", "-json"}, {"report", "-json"}} {
		status := decode[struct{ Workspace string }](w.run(exitOK, args...))
		equal(t, "the workspace of "+args[0], status.Workspace, "prod")
	}

	w.in("staging").destroy().prints("workspace staging")
	equal(t, "staging's count", w.in("staging").report().Metrics.Count, staging.total())
	prod.awaitMore()
	w.destroy()
	w.awaitQuiet()
	equal(t, "prod's count", w.report().Metrics.Count, prod.count("/PROD/prod/users"))
	equal(t, "prod's requests", prod.total(), prod.count("/PROD/prod/users"))
	w.target.wantUntouched()
	w.run(exitOK, "runs", "-workspace", "default").prints("Nothing has run in workspace default.")
}

func TestThePageAndTheNoticesNameTheirWorkspace(t *testing.T) {
	w := newUnruly(t) // its provider is installed once, for every workspace
	b, slack, plain := newBrowser(t), newWebhook(t, nil), newWebhook(t, nil)
	t.Cleanup(w.endProcesses)
	w.applyUnruly()
	w.run(exitOK, "workspace", "new", "prod")
	w.simulate("hitting", "arrivals = 10", slack.block("slack"), plain.block("webhook"))
	w.apply(exitOK)
	await(t, "the notices", func() bool { return len(slack.notices()) > 0 && len(plain.notices()) > 0 })
	wantContains(t, "the notice", slack.notices()[0].Text, "`main` in workspace `prod` has started")
	equal(t, "the notice's command", plain.notices()[0].Halt.Command, "simload halt -workspace prod")

	b.do(chromedp.Navigate(w.dashboardClient().link()))
	b.awaitText(".brand", "simload / prod")
	b.haltByButton(w)
	equal(t, "the phase in the default workspace", w.in("default").phase(), "running")
	await(t, "the agent to hand the page over", func() bool { return len(w.status().Agents) == 0 })
	await(t, "the page to be served again", func() bool { return getStatus(evaluate[string](b, "location.origin")) != 0 })
	b.do(chromedp.Reload())
	b.awaitText("title", "main stopped · prod · simload")
	w.in("default").destroy()
}

func TestMistypedWorkspaceIsAnError(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.addWorkspace("staging")
	w.simulate("once", "clients = 1")
	for _, command := range []string{
		"plan", "apply -auto-approve", "destroy", "halt", "status", "runs", "report", "samples", "pool status",
		"lease acquire x", "repair", "dashboard", "try once", "test", "workspace show",
	} {
		w.run(exitError, append(strings.Fields(command), "-workspace", "stagign")...).
			complains(`no workspace named "stagign"`, `Did you mean "staging"?`)
	}
	w.in("Staging").run(exitError, "status").complains(`"Staging"`, "from SIMLOAD_WORKSPACE")
	w.run(exitOK, "validate", "-workspace", "stagign").complains(`no workspace named "stagign"`)
	w.run(exitError, "workspace", "select", "stagign").complains("simload workspace new stagign")
	w.run(exitError, "workspace", "new", "Staging").complains("only in case")
	w.run(exitError, "workspace", "new", "staging").complains("exists already")
	w.run(exitError, "workspace", "new", "../up").complains("cannot name a workspace")
	w.in("staging").run(exitError, "workspace", "select", "default").complains("SIMLOAD_WORKSPACE")
	equal(t, "the list", w.run(exitOK, "workspace", "list").stdout.String(), "  default\n* staging\n")
	w.target.wantUntouched()

	w.write(".simload/selected_workspace", "\x00")
	w.run(exitError, "status").complains("simload workspace select")
	w.run(exitOK, "workspace", "select", "-or-create", "ci").prints("Created")
	w.run(exitOK, "workspace", "show").prints("ci\n")
}

func TestHaltStopsEveryWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 2")
	for _, name := range []string{"damaged", "frozen", "healthy", "unused"} {
		own := w.addWorkspace(name)
		if name == "frozen" || name == "healthy" {
			w.apply(exitOK)
			own.awaitMore()
		}
	}
	w.in("default").apply(exitOK)
	w.run(exitOK, "halt", "-workspace", "healthy").omits("frozen", "default")
	w.target.awaitMore()
	w.in("healthy").apply(exitOK)

	w.in("frozen").freezeAgent(0)
	w.write(".simload/workspaces.d/damaged/format_version", "99\n")
	w.write(".simload/selected_workspace", "not a name")
	w.write("main.sim.hcl", "simulation {{{")
	halted := w.in("no such name").run(exitError, "halt")
	halted.complains("workspace damaged: ", "could not be recorded")
	halted.prints("in workspace frozen did not answer", "from workspace frozen", "from workspace healthy",
		"from workspace default", "from workspace unused", "-workspace healthy` has its figures")
	w.awaitQuiet()
	// The frozen agent is killed after a second. No other workspace's halt may begin only then.
	haltedAt := func(name string) string {
		return decode[struct{ Halt struct{ At string } }](w.in(name).run(exitOK, "status", "-json")).Halt.At
	}
	frozen, healthy := haltedAt("frozen"), haltedAt("healthy")
	wasSlowItself := strings.Contains(halted.output(), "in workspace healthy did not answer") // on a loaded machine
	if healthy == "" || healthy >= frozen && !wasSlowItself {
		t.Errorf("the frozen workspace was halted at %s, and the healthy one at %q", frozen, healthy)
	}
}

func TestHaltStopsEmbeddedLoadWhicheverStoreTheEnvironmentNames(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	staging, url := w.addWorkspace("staging"), "nats://"+refusingAddress(t)
	w.simulate("browse", "clients = 1")
	w.apply(exitOK)
	w.run(exitError, "halt", "-backend", url).complains("`simload halt -backend embedded` halts it")
	staging.awaitMore()
	w.withEnv("SIMLOAD_BACKEND="+url).run(exitError, "halt").
		says("Nothing is sent from workspace staging until", "the halt was not recorded")
	w.awaitQuiet()
}

func TestHaltReachesATryInAnotherWorkspace(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	staging := w.addWorkspace("staging")
	w.simulate("stuck", "clients = 1")
	trying := w.start("try", "stuck")
	staging.awaitCount("/hang", 1)
	w.run(exitOK, "workspace", "select", "default")
	w.run(exitError, "workspace", "delete", "staging").complains("another simload command is using it")
	w.in("gone").run(exitOK, "halt")
	trying.exits(exitStopped).prints("halted in workspace staging")
}

func TestDeletingAWorkspaceLosesNothingSilently(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	data := t.TempDir()
	w.env = append(w.env, "SIMLOAD_DATA_DIR="+data)
	w.addWorkspace("empty")
	w.addWorkspace("staging")
	staging := w.in("staging")
	refuses := func(reason string, flags ...string) {
		t.Helper()
		w.run(exitError, append([]string{"workspace", "delete", "staging"}, flags...)...).complains(reason)
	}
	refuses("is selected", "-force")
	w.run(exitOK, "workspace", "select", "default")
	w.run(exitError, "workspace", "delete", "default").complains("cannot be deleted")
	w.run(exitOK, "workspace", "delete", "empty")

	w.write("pool.sim.hcl", "pool \"codes\" {\nitems = [{ id = 1 }, { id = 2 }]\nkey = \"id\"\nreuse = false\n}\n")
	w.simulate("browse", "clients = 1")
	staging.apply(exitOK)
	staging.run(exitOK, "lease", "acquire", "codes", "-wait")
	refuses("it has load and leases; first run `simload destroy -workspace staging`", "-force")
	staging.destroy()
	w.simulate("browse", "clients = 1", `duration = "1s"`, `schedule { cron = "0 0 1 1 *" }`)
	staging.apply(exitOK)
	refuses("it has schedules", "-force")
	staging.destroy()
	refuses("the history of 1 run\n  the record of 1 spent item in pool.codes\n")
	w.run(exitOK, "workspace", "delete", "-force", "staging").prints("1 spent item")
	left, err := os.ReadDir(filepath.Join(data, "workspaces.d"))
	must(t, err)
	equal(t, "folders left", len(left), 0)
	staging.run(exitError, "status").complains(`no workspace named "staging"`)
}

func TestTwoWorkspacesCannotShareAPort(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	prod := w.addWorkspace("prod")
	w.addWorkspace("staging")
	w.simulate("browse", "clients = 1")
	export := fmt.Sprintf("simload {\nexport \"prometheus\" { listen = %q }\n}\n", unusedAddress(t))
	dependency := fmt.Sprintf("dependency \"pay\" {\nlisten = %q\nupstream = %q\n}\n", unusedAddress(t), w.target.url)
	listen := "SIMLOAD_LISTEN=" + unusedAddress(t)
	w.write("ports.sim.hcl", export+dependency)
	w.withEnv(listen).apply(exitOK)

	for blocks, purpose := range map[string]string{export: `export "prometheus"`, dependency: "dependency.pay"} {
		w.write("ports.sim.hcl", blocks)
		w.in("prod").apply(exitError).complains("workspace staging uses that port for " + purpose)
	}
	w.write("ports.sim.hcl", "")
	w.in("prod").withEnv(listen).apply(exitError).complains("SIMLOAD_LISTEN", "workspace staging uses that port")
	prod.wantUntouched()
	w.destroy()
}

func TestWorkspacesOnASharedStore(t *testing.T) {
	t.Parallel()
	servers := natstest.Single(t, natstest.Options{})
	w := newWorkspace(t)
	backend := func(argument string) {
		w.write("backend.sim.hcl", fmt.Sprintf("variable \"env\" { default = \"staging\" }\n"+
			"simload {\nbackend \"nats\" {\nurl = %q\n%s\n}\n}\n", servers.URL(), argument))
	}
	backend("")
	w.simulate("browse", "clients = 2")
	targets, agents := map[string]*target{}, map[string]*command{}
	for _, name := range []string{"staging", "prod"} {
		targets[name] = w.addWorkspace(name)
		agents[name] = w.start("agent", "-backend", servers.URL(), "-workspace", name)
		t.Cleanup(func() { _ = agents[name].cmd.Process.Kill() }) // it has ended, unless the test failed
		w.apply(exitOK).prints("In workspace " + name + " at ")
	}
	targets["staging"].awaitMore()
	targets["prod"].awaitMore()
	w.run(exitOK, "workspace", "list").prints("  default\n* prod\n  staging\n")
	for _, command := range []string{"status", "runs", "pool status", "destroy", "halt"} {
		w.in("prdo").run(exitError, strings.Fields(command)...).complains("nothing has been applied to workspace prdo")
	}
	w.run(exitError, "workspace", "select", "prdo").complains(`Did you mean "prod"?`)

	// The block's argument and the selection must agree. Without a selection, the block chooses the variables file.
	backend("workspace = var.env")
	w.run(exitError, "plan").complains("the backend block names workspace staging, but prod is selected")
	w.run(exitOK, "workspace", "select", "staging")
	w.run(exitOK, "plan").prints("In workspace staging at ", "No changes.")
	w.run(exitOK, "plan", "-workspace", "prod").prints("In workspace prod at ", "No changes.")
	backend(`workspace = "${simload.workspace}-2"`)
	w.run(exitError, "plan").complains("depends on itself")

	w.write("backend.sim.hcl", "simload {{{")
	w.run(exitError, "workspace", "delete", "-force", "prod").complains("it has load")
	w.run(exitOK, "halt").says("Nothing is sent from workspace staging", "-workspace prod` halts it")
	targets["prod"].awaitMore()
	w.in("prod").destroy()
	equal(t, "prod's count", w.in("prod").report().Metrics.Count, targets["prod"].total())
	w.run(exitError, "workspace", "delete", "-force", "prod").complains("it has 1 agent")
	for _, agent := range agents {
		agent.signal(syscall.SIGTERM)
		agent.exits(exitOK)
	}
	w.run(exitError, "workspace", "delete", "prod").complains("the history of 1 run")
	w.run(exitOK, "workspace", "delete", "-force", "prod")
	equal(t, "the list", w.run(exitOK, "workspace", "list").stdout.String(), "  default\n* staging\n")
	w.target.wantUntouched()
}
