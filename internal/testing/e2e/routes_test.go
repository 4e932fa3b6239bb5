//go:build unix

package e2e

import (
	"fmt"
	"testing"
)

func TestRouteSendsAStickyShareElsewhere(t *testing.T) {
	t.Parallel()
	w, laptop := newWorkspace(t), newTarget(t)
	w.write("route.sim.hcl", fmt.Sprintf(`
provider "http" {
  alias    = "laptop"
  base_url = %q
}

action "http_request" "visit" {
  path  = "/visit"
  query = { id = self.id, branch = param.branch }
}

behavior "visit" {
  step "visit" {
    do    = [action.visit]
    think = "200ms"
  }
}
`, laptop.url))
	w.simulate("visit", "clients = 50", `duration = "3s"`, `params = { branch = "main" }`, `route "mine" {
    percent   = 10
    providers = { http = http.laptop }
    params    = { branch = "fix" }
  }`, `threshold "mine" { condition = metrics.route.mine.action.visit.failed == 0 }`)
	w.apply(exitOK).prints("Routes", "  default ", "  mine ")
	w.awaitQuiet()

	branches, clients := map[string]string{}, map[string]int{}
	for branch, server := range map[string]*target{"main": w.target, "fix": laptop} {
		for _, r := range server.requests(everything) {
			equal(t, "the param", r.query.Get("branch"), branch)
			if id := r.query.Get("id"); branches[id] == "" {
				branches[id] = branch
				clients[branch]++
			} else if branches[id] != branch {
				t.Fatalf("client %s reached both servers", id)
			}
		}
	}
	equal(t, "clients on the route", clients["fix"], 5)
	equal(t, "the other clients", clients["main"], 45)

	m := decode[struct {
		Metrics struct {
			Count int
			Route map[string]struct {
				Count  int
				Action map[string]figures
			}
		}
	}](w.run(exitOK, "report", "-json")).Metrics
	equal(t, "the route's count", m.Route["mine"].Count, laptop.count(everything))
	equal(t, "the route's action", m.Route["mine"].Action["visit"].Count, laptop.count(everything))
	equal(t, "the default route's count", m.Route["default"].Count, w.target.count(everything))
	equal(t, "the total", m.Count, w.target.count(everything)+laptop.count(everything))
}
