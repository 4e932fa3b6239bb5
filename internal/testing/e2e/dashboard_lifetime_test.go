//go:build unix

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	cdptarget "github.com/chromedp/cdproto/target"
	"github.com/chromedp/chromedp"

	"github.com/simload/simload/internal/testing/natstest"
)

func (a apiClient) link() string { return a.url + "/?token=" + a.token }

// awaitLink waits until `simload dashboard` has printed n links, and returns a client with the last.
func (c *command) awaitLink(n int) apiClient {
	c.t.Helper()
	var links [][]string
	printed := eventually(waitLimit, func() bool {
		links = dashboardLink.FindAllStringSubmatch(c.stdout.String(), -1)
		return len(links) >= n
	})
	if !printed {
		c.t.Fatalf("waited %v for link %d: %s", waitLimit, n, c.output())
	}
	return apiClient{t: c.t, url: links[n-1][1], token: links[n-1][2]}
}

// startDashboard runs `simload dashboard` until the test ends, at the latest.
func (w *workspace) startDashboard(flags ...string) *command {
	w.t.Helper()
	c := w.start(append([]string{"dashboard"}, flags...)...)
	w.t.Cleanup(func() {
		_ = c.cmd.Process.Signal(syscall.SIGINT) // it may have ended
		c.exits(exitOK)
	})
	return c
}

// awaitRun waits until the page shows a run in that phase, or with that result.
func (b *browser) awaitRun(id, badge string) {
	b.t.Helper()
	b.awaitText(".verdict", id)
	b.awaitText(".verdict .badge", badge)
}

// haltByButton requires that the button stops the load, and that the page then says so.
func (b *browser) haltByButton(w *workspace) {
	b.t.Helper()
	w.target.awaitMore()
	b.do(chromedp.Click(chromedp.CSS("#halt")))
	b.awaitText("#notices", "Halted by dashboard@127.0.0.1")
	equal(b.t, "the phase after Halt", w.phase(), "halted")
	b.awaitRun(w.runID(), "stopped")
}

func TestAnOpenPageOutlivesItsAgentAndFollowsTheNext(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	w := newWorkspace(t)
	t.Cleanup(w.endProcesses)
	w.simulate("browse", "clients = 3")
	w.write("provider.sim.hcl", fmt.Sprintf(`provider "http" {
  base_url = %q
  headers  = { Authorization = "Bearer seals-the-samples", X-Password = env("PASSWORD") }
}`, w.target.url))
	w.env = append(w.env, "PASSWORD=for-the-agent-alone")
	w.apply(exitOK)
	api := w.dashboardClient()
	link := api.link()
	b.do(chromedp.Navigate(link))
	b.haltByButton(w)

	await(t, "the agent and its provider to exit", func() bool {
		return len(w.status().Agents) == 0 && len(w.processes()) == 1
	})
	if env, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", w.processes()[0].pid)); err == nil {
		wantNoSecrets(t, "the environment of the page's process", string(env), "for-the-agent-alone")
	}
	b.do(chromedp.Reload())
	halted := w.runID()
	b.awaitRun(halted, "stopped")
	_, samples := api.send("GET", "/v1/runs/"+halted+"/samples", "")
	wantContains(t, "the samples, which only the agent's key opens", samples, "/work?id=")

	w.apply(exitOK)
	equal(t, "the link of the next apply", w.dashboardClient().link(), link)
	b.awaitRun(w.runID(), "running")
	b.awaitEmpty("#notices")
	b.goTo("run=" + halted)
	b.awaitText("#notices", "A run of simulation.main is going now")
	b.do(chromedp.Click(chromedp.CSS("#notices a")))
	b.awaitRun(w.runID(), "running")

	// A halt that fails is reported until that load has ended, and the state of the run is not guessed meanwhile.
	must(t, syscall.Kill(w.agent(), syscall.SIGKILL))
	b.awaitRun(w.runID(), "unknown")
	b.do(chromedp.Click(chromedp.CSS("#halt")))
	b.awaitText("#notices", "The halt was not confirmed", "simload halt", "simload dashboard")
	w.apply(exitOK)
	b.awaitRun(w.runID(), "running")
	b.awaitEmpty("#notices")

	// A tab in the background learns the end, although the destroy also ends the link.
	_, err := chromedp.CallBrowser(b.ctx, cdptarget.CreateTarget, cdptarget.CreateTargetParams{URL: "about:blank"})
	must(t, err)
	await(t, "the tab to be hidden", func() bool { return evaluate[bool](b, "document.hidden") })
	w.destroy()
	b.awaitText("title", "main passed")
	b.bringToFront()
	b.awaitRun(w.runID(), "passed")
	b.awaitText("#notices", "This link has ended")
}

func TestDashboardCommandServesHistoryAndGivesWayToOtherCommands(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	w := newWorkspace(t)
	w.run(exitError, "dashboard").complains("nothing has been applied")
	w.applyBrowsing(3)
	applied, lost := w.dashboardClient(), w.runID()
	w.killAgent()
	sent := w.target.total()

	w.write("broken.sim.hcl", "simulation {")
	served := w.startDashboard()
	equal(t, "the link", served.awaitLink(1).link(), applied.link())
	b.do(chromedp.Navigate(applied.link()))
	b.awaitRun(lost, "stopped")
	w.run(exitOK, "repair").omits("agent")
	w.run(exitOK, "status").prints("Nothing is running.")
	apiClient{t: t, url: applied.url, token: w.read(".simload/token")}.wantError("GET", "/v1/pools", "", 503, "not_ready")
	equal(t, "requests since the agent died", w.target.total()-sent, 0)
	equal(t, "processes", len(w.processes()), 1)

	must(t, os.Remove(filepath.Join(w.dir, "broken.sim.hcl")))
	w.apply(exitOK)
	equal(t, "the link of the apply", w.dashboardClient().link(), applied.link())
	b.awaitRun(w.runID(), "running")
	b.haltByButton(w)

	// An agent at another address leaves the page with the command, which then halts by itself.
	await(t, "the agent to exit", func() bool { return len(w.processes()) == 1 })
	w.withEnv("SIMLOAD_LISTEN=" + unusedAddress(t)).apply(exitOK)
	b.awaitRun(w.runID(), "running")
	b.haltByButton(w)

	w.destroy()
	renewed := served.awaitLink(2)
	equal(t, "the page by the link from before the destroy", getStatus(applied.link()), http.StatusUnauthorized)
	applied.wantError("POST", "/v1/halt", "", 401, "unauthorized")
	equal(t, "the page by the new link", getStatus(renewed.link()), http.StatusOK)
}

func TestAWorkspaceMovesWhenItsPortIsTaken(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "clients = 1")
	applyAndHalt := func() (url string) {
		w.apply(exitOK)
		url = w.dashboardClient().url
		w.run(exitOK, "halt")
		w.awaitQuiet()
		return url
	}
	first := applyAndHalt()
	other, err := net.Listen("tcp", strings.TrimPrefix(first, "http://"))
	must(t, err)
	defer other.Close()
	w.run(exitError, "dashboard", "-listen", other.Addr().String()).complains("-listen")
	second := applyAndHalt()
	equal(t, "the address has changed", second != first, true)

	// The command starts beside an agent, and serves the address once that has gone.
	w.apply(exitOK)
	link := w.startDashboard().awaitLink(1)
	equal(t, "the address after that", link.url, second)
	w.run(exitOK, "halt")
	await(t, "the command alone to serve the page", func() bool {
		return len(w.processes()) == 1 && getStatus(link.link()) == http.StatusOK
	})
}

func TestPageFollowsAClusterThroughAnUnconfirmedHalt(t *testing.T) {
	t.Parallel()
	b := newBrowser(t)
	f := newFleet(t, noRaceBinary, natstest.Single(t, natstest.Options{}).URL())
	f.growTo(3)
	f.simulate("visit", steadyLoad)
	f.apply(exitOK)
	f.awaitAllSending()
	b.do(chromedp.Navigate(f.dashboardClient().link())) // the coordinator's
	b.awaitRun(f.runID(), "running")

	frozen := f.memberWithRole(follower)
	must(t, syscall.Kill(frozen.pid(), syscall.SIGSTOP))
	b.do(chromedp.Click(chromedp.CSS("#halt")))
	b.awaitText("#notices", "not every agent has confirmed it")
	b.awaitTextThat("#halt", "is ready again", func(label string) bool { return label == "Halt" })
	wantContains(t, "the notices after the answer", b.text("#notices"), "not every agent has confirmed it")
	must(t, syscall.Kill(frozen.pid(), syscall.SIGCONT))
	b.awaitText("#notices", "Halted by dashboard@")
	equal(t, "notices once the halt is confirmed", len(b.texts("#notices p")), 1)

	elsewhere := f.otherMachine().startDashboard("-backend", f.url, "-workspace", f.name)
	b.do(chromedp.Navigate(elsewhere.awaitLink(1).link()))
	b.awaitRun(f.runID(), "stopped")
	f.apply(exitOK)
	b.awaitRun(f.runID(), "running")
	b.awaitEmpty("#notices")
	b.haltByButton(f.workspace)
}
