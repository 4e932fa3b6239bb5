//go:build unix

package e2e

import "testing"

const creditsPool = `
action "http_request" "enter" { path = "/users/${self.item.id}/${self.item.credit}" }
behavior "entering" {
  step "enter" { do = [action.enter] }
}
`

// poolFrom has two sessions use up a pool that reads users.csv.
func poolFrom(w *workspace, settings string) {
	w.write("pool.sim.hcl", creditsPool+`pool "users" {
  items = csv("users.csv", { `+settings+` })
  key   = "id"
  reuse = false
}
`)
	w.simulate("entering", "arrivals = 20\ntotal_sessions = 2\npool = pool.users")
}

func TestAPoolLeasesEveryRowOfAFileWithoutAHeaderButItsTotals(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("users.csv", "ana,10\nben,20\nTotal,30\n")
	poolFrom(w, `columns = ["id", "credit"]`)
	w.run(exitError, "apply", "-auto-approve").complains("users.csv line 3: this looks like a row of totals")
	poolFrom(w, `columns = ["id", "credit"], footer_rows = 1`)
	w.run(exitOK, "apply", "-auto-approve")
	equal(t, "requests for ana", w.target.count("/users/ana/10"), 1)
	equal(t, "requests for ben", w.target.count("/users/ben/20"), 1)
	w.write("users.csv", "ana,10\nana,20\nTotal,30\n")
	w.run(exitError, "validate").complains(`users.csv line 2 has the key "ana", as users.csv line 1`)
}

func TestASeriesPlaysCountsFromAWebServersLog(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.simulate("browse", "arrivals = curve.day\nper = \"1h\"")
	w.write("hours.txt", "   1200 04/Mar/2026:23\n   2400 05/Mar/2026:01\n")
	w.write("curve.sim.hcl", `curve "day" {
  series {
    file      = "hours.txt"
    separator = " "
    columns   = ["value", "time"]
  }
}
`)
	w.run(exitOK, "plan").prints("3,600")
}
