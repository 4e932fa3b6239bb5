//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"syscall"
)

func (c *canaryTest) runCommands() {
	c.startLoad()
	c.watchLoad()
	c.useItems()
	c.useAPI()
	c.changeSecret()
	c.recordFiles()
	c.run(exitOK, "halt", "-reason", "enough")
	c.awaitNotices(`"event":"end"`, "*stopped*")
	c.allowing(dashboardToken).run(exitOK, "status", "-watch")
	c.runInBothForms(exitOK, "destroy", "-auto-approve")
	applied := c.report().Run
	c.serveDashboard(applied)
	c.whileSearching(func() {
		c.writeReports(applied)
		c.runWithoutConfiguration()
		c.runWithoutStore()
	})
	c.runInBothForms(exitOK, "compare", applied, "main")
	c.run(exitOK, "repair")
	c.useWorkspaces()
}

// useWorkspaces makes and deletes a workspace, unless the backend block names one, so that no other can be selected.
func (c *canaryTest) useWorkspaces() {
	c.runInBothForms(exitOK, "workspace", "list")
	current := strings.TrimSpace(c.run(exitOK, "workspace", "show").stdout.String())
	if current != "default" {
		c.run(exitError, "workspace", "new", "other").complains("backend block")
		c.run(exitOK, "workspace", "select", current)
		c.run(exitError, "workspace", "delete", current).complains("current one")
		return
	}
	c.run(exitOK, "workspace", "new", "other")
	c.run(exitOK, c.withVariables("plan")...).prints("workspace other")
	c.run(exitOK, "workspace", "select", "default")
	c.run(exitOK, "workspace", "delete", "other")
}

func (c *canaryTest) runWithoutConfiguration() {
	c.runInBothForms(exitOK, "version")
	c.run(exitOK, "completion", "bash")
	c.run(exitOK, "keygen")
	c.run(exitOK, "import", "har", "imported/visit.har")
	c.run(exitOK, "import", "openapi", "imported/api.yaml")
	c.run(exitOK, "import", "curl", c.target.url, "-u", "ada:"+c.canaries.plant("imported curl"))
	c.run(exitOK, "providers", "new", "bank")
}

func (c *canaryTest) runWithoutStore() {
	c.run(exitOK, "init")
	c.run(exitOK, "fmt", "-check")
	c.runInBothForms(exitOK, "providers")
	c.runInBothForms(exitOK, "providers", "schema")
	c.run(exitOK, "providers", "schema", "-markdown")
	c.runInBothForms(exitOK, c.withVariables("validate")...)
	c.runInBothForms(exitError, "validate", "-chdir", "refused").complains("must not hold a username or password")
	c.run(exitOK, c.withVariables("graph")...)
	c.run(exitOK, c.withVariables("graph", "-format", "mermaid")...)
	c.runInBothForms(exitFailed, c.withVariables("rehearse", "-for", "2s", "-trace", "trace.jsonl")...)
	c.run(exitFailed, c.withVariables("rehearse", "-for", "2s", "-seeds", "2")...)
}

func (c *canaryTest) withVariables(args ...string) []string {
	return append(args, "-var-file", "named.simvars", "-var", "by_flag="+c.canaries.plant("-var"))
}

func (c *canaryTest) startLoad() {
	c.runInBothForms(exitOK, c.withVariables("plan", "-out", "first.plan")...)
	c.run(exitOK, "apply", "first.plan").complains("Dashboard: ")
	c.awaitNotices(`"event":"breach"`, "result.json.healthy == 1`")
	await(c.t, "a failed session and the collector's complaint in the report", func() bool {
		text := c.run(exitOK, "report", "-json").stdout.String()
		return strings.Contains(text, "the target said") && strings.Contains(text, "over quota")
	})
}

func (c *canaryTest) awaitNotices(texts ...string) {
	for _, text := range texts {
		await(c.t, "a notice with "+text, func() bool { return strings.Contains(c.notices.String(), text) })
	}
}

func (c *canaryTest) watchLoad() {
	// status is meant to print the dashboard's link, with its token.
	status := c.allowing(dashboardToken).runInBothForms(exitOK, "status")
	link := dashboardLink.FindStringSubmatch(status.stdout.String())
	if link == nil {
		c.t.Fatalf("no link in %s", status)
	}
	c.canaries.add(dashboardToken, link[2])
	dashboard := apiClient{t: c.t, url: link[1], token: link[2]}
	for _, path := range []string{"/?token=" + link[2], "/v1/status", "/v1/runs/" + c.runID()} {
		c.callAPI(dashboard, "GET", path, "", http.StatusOK)
	}
	for _, address := range c.prometheus {
		c.record("the Prometheus export", scrape(c.t, address))
	}
}

func (c *canaryTest) serveDashboard(run string) {
	served, samples := c.start("dashboard"), "/v1/runs/"+run+"/samples"
	dashboard := served.awaitLink(1)
	c.canaries.add(dashboardToken, dashboard.token)
	for _, path := range []string{"/?token=" + dashboard.token, "/v1/status", "/v1/runs/" + run, samples} {
		c.callAPI(dashboard, "GET", path, "", http.StatusOK)
	}
	served.signal(syscall.SIGINT)
	// Like status, it is meant to print the link with its token.
	c.recordCommand(served.exits(exitOK), []string{dashboardToken})
}

func (c *canaryTest) useItems() {
	// try is meant to show a reply, apart from its credentials.
	c.allowing(accountBody).run(exitFailed, c.withVariables("try", "send_all")...).prints("< refused", "state.said")
	c.runInBothForms(exitFailed, c.withVariables("test", "-junit", "tests.xml")...).prints("The values differ.")
	c.runInBothForms(exitOK, "pool", "status").prints("quarantined", "refused")
	c.runInBothForms(exitOK, "pool", "restore", "cards", c.canaries.plant("quarantined key"))
	c.run(exitOK, "pool", "unspend", "cards", c.canaries.plant("quarantined key"))
	holder := c.allowing(leasedColumns...)
	for _, form := range [][]string{{"cards"}, {"riders", "-json"}} {
		acquired := holder.run(exitOK, append([]string{"lease", "acquire", "-wait"}, form...)...)
		id := c.leaseIn(acquired.stdout.String())
		holder.run(exitOK, append([]string{"lease", "renew", id}, form[1:]...)...)
		c.run(exitOK, append([]string{"lease", "release", id}, form[1:]...)...)
	}
}

// leaseIn returns the id of the lease in an answer, and requires that the answer includes the leased item.
func (c *canaryTest) leaseIn(answer string) string {
	id := regexp.MustCompile(`^[^\s{]+|"id": ?"([^"]+)"`).FindStringSubmatch(answer)
	if id == nil || len(c.canaries.search([]byte(answer))) == 0 {
		c.t.Fatalf("want a lease and its item in %q", answer)
	}
	if id[1] != "" {
		return id[1]
	}
	return id[0]
}

func (c *canaryTest) useAPI() {
	api := apiClient{t: c.t, url: c.poolStatus().API.URL, token: c.canaries.plant("SIMLOAD_TOKEN")}
	for _, path := range []string{"/v1/status", "/v1/pools", "/v1/pools/cards"} {
		c.callAPI(api, "GET", path, "", http.StatusOK)
	}
	keys := fmt.Sprintf(`{"keys": [%q]}`, c.canaries.plant("quarantined key"))
	c.callAPI(api, "POST", "/v1/pools/cards/restore", keys, http.StatusAccepted)
	const leases = "/v1/pools/riders/leases"
	id := c.leaseIn(c.callAPI(api, "POST", leases, `{"wait": "30s"}`, http.StatusCreated, leasedColumns...))
	c.callAPI(api, "POST", leases+"/"+id+"/renew", "", http.StatusOK, leasedColumns...)
	c.callAPI(api, "DELETE", leases+"/"+id, "", http.StatusOK)
}

// changeSecret replaces one secret with another, so that plans and the report show a change.
func (c *canaryTest) changeSecret() {
	changed := c.canaries.plant("changed variable")
	bearer := c.canaries.plant("changed bearer")
	change := []string{"-var", "by_flag=" + changed, "-var", "for_param=" + changed, "-var", "unmarked=" + bearer}
	if c.backend != "" {
		c.env = append(c.env, "SIMLOAD_BACKEND="+c.backend)
	}
	c.runInBothForms(exitOK, append(c.withVariables("plan", "-out", "second.plan"), change...)...).
		prints("its value changed")
	c.run(exitOK, append(c.withVariables("apply", "-auto-approve", "-json"), change...)...)
	await(c.t, "the changed variable to be sent", func() bool { return strings.Contains(c.received.String(), changed) })
}

func (c *canaryTest) writeReports(run string) {
	c.runInBothForms(exitOK, "runs")
	c.runInBothForms(exitOK, "samples", run, "-failed").prints("< refused", "(sensitive)")
	c.runInBothForms(exitOK, "samples", run, "-slowest", "1000")
	c.runInBothForms(exitOK, "samples", "-pool", "cards").prints("pool.cards")
	c.runInBothForms(exitOK, "report", run).prints("has_no_token", "in_credit", "the target said", "status_500")
	for _, format := range []string{"html", "markdown", "junit", "csv", "hlog"} {
		c.run(exitOK, "report", run, "-"+format, "report."+format)
	}
}

// whileSearching runs a search, and calls meanwhile during it to save time.
func (c *canaryTest) whileSearching(meanwhile func()) {
	args := c.withVariables("search", "main", "-population", "riders", "-min", "1", "-max", "2",
		"-hold", "1s", "-rest", "0s")
	// Without a terminal or -auto-approve, search prints its plan and exits.
	c.run(exitError, args...).complains("-auto-approve")
	search := c.start(append(args, "-auto-approve", "-json")...)
	meanwhile()
	c.recordCommand(search.exits(exitFailed), nil)
}
