//go:build unix

package e2e

import (
	"fmt"
	"testing"
)

func TestSeriesDeliversItsIntegral(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	// As a spreadsheet saves it: a byte-order mark, and CRLF.
	w.write("demand.csv", "\ufeffat,n\r\n2030-01-01 00:00,999\r\n2030-01-01 01:00,10\r\n2030-01-01 02:00,70\r\n"+
		"2030-01-01 04:00,23\r\n2030-01-01 05:00,999\r\n")
	w.write("curve.sim.hcl", `
curve "demand" {
  series {
    file        = "demand.csv"
    time        = "at"
    value       = "n"
    from        = "2030-01-01 01:00"
    until       = "2030-01-01 04:00"
    compress_to = "3s"
    peak        = 140
  }
}`)
	const integral = (20+140)/2*1 + (140+46)/2*2
	w.simulate("once", "arrivals = curve.demand")
	w.run(exitOK, "plan").prints(fmt.Sprint(integral))
	w.apply(exitOK)
	w.finalReport()
	w.target.wantEachOnce("/work", integral)
}

func TestInstancesAreTargetedAndReplacedOneAtATime(t *testing.T) {
	t.Parallel()
	const east, west = `city["east"]`, `city["west"]`
	w := newWorkspace(t)
	w.write("main.sim.hcl", `
simulation "city" {
  for_each = { east = 2, west = 3 }
  population "users" {
    behaviors = { browse = 1 }
    clients   = each.value
  }
}`)
	w.apply(exitOK, "-target", "simulation."+east)
	equal(t, "simulations after a targeted apply", len(w.status().Simulations), 1)
	equal(t, "the plan for the other", w.changes()["simulation."+west], "create")

	w.apply(exitOK)
	w.target.awaitCount("/start", 5)
	before := w.status().Simulations
	w.apply(exitOK, "-replace", "simulation."+west)
	after := w.status().Simulations
	equal(t, "the run that was left alone", after[east].Run, before[east].Run)
	if after[west].Run == before[west].Run {
		t.Error("the replaced simulation kept its run")
	}
	w.target.awaitCount("/start", 8)
	equal(t, "clients stopped by the replacement", w.target.count("/stop"), 3)

	w.run(exitOK, "destroy", "-auto-approve", "-target", "simulation."+east)
	after = w.status().Simulations
	equal(t, "the destroyed one", after[east].Phase, "finished")
	equal(t, "the other", after[west].Phase, "running")
	equal(t, "clients stopped in all", w.target.count("/stop"), 5)
	w.run(exitError, "plan", "-target", `simulation.city["north"]`).complains("north")
}

func TestIncludedFolderReadsItsOwnFilesAndUsesAnAlias(t *testing.T) {
	t.Parallel()
	w, other := newWorkspace(t), newTarget(t)
	w.write("settings.sim.hcl", fmt.Sprintf(`
simload { include = ["teams/*"] }
provider "http" {
  alias    = "other"
  base_url = %q
}`, other.url))
	w.write("teams/search/terms.csv", "term\nkettle\n")
	w.write("teams/search/search.sim.hcl", `
action "http_request" "search" {
  provider = http.other
  path     = "/search/${csv("terms.csv")[0].term}"
}
behavior "both" {
  step "ask" { do = [[action.work, action.search]] }
}`)
	w.simulate("both", "clients = 2\ntotal_sessions = 7")
	w.apply(exitOK)
	equal(t, "requests to the default provider", w.target.total(), 7)
	equal(t, "requests to the alias", other.total(), 7)
	equal(t, "searches", other.count("/search/kettle"), 7)
}

func TestThresholdJudgesOnlyItsWindow(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("warm.sim.hcl", `
action "http_request" "warm_up" { url = self.id < 5 ? "/fail" : "/work" }
behavior "warm_up" {
  step "ask" { do = [action.warm_up] }
}`)
	threshold := func(name, window string) string {
		return fmt.Sprintf("threshold %q {\n%s\ncondition = metrics.failed == 0 && metrics.ok > 0\n}", name, window)
	}
	w.simulate("warm_up", "arrivals = 20", `duration = "4s"`,
		threshold("early", `until = "2s"`), threshold("late", `after = "2s"`), threshold("whole", ""))
	w.apply(exitFailed)
	r := w.finalReport()
	equal(t, "early", r.Thresholds["early"], "failed")
	equal(t, "late", r.Thresholds["late"], "passed")
	equal(t, "whole", r.Thresholds["whole"], "failed")
}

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
	equal(t, "the route's count", m.Route["mine"].Count, laptop.total())
	equal(t, "the route's action", m.Route["mine"].Action["visit"].Count, laptop.total())
	equal(t, "the default route's count", m.Route["default"].Count, w.target.total())
	equal(t, "the total", m.Count, w.target.total()+laptop.total())
}
