//go:build unix

package e2e

import (
	"fmt"
	"strings"
)

const bankBlocks = `
action "http_request" "check" {
  path  = "/check"
  query = { id = self.item.id }
  set   = { clean = result.json.clean }
}
action "http_request" "fix" {
  path  = "/fix"
  query = { id = self.item.id }
}
action "http_request" "open" {
  path  = "/open"
  query = { id = self.item.id, holder = "${self.run}/${self.id}" }
}
action "http_request" "use" {
  path  = "/use"
  query = { id = self.item.id, holder = "${self.run}/${self.id}" }
}
action "http_request" "close" {
  path  = "/close"
  query = { id = self.item.id, holder = "${self.run}/${self.id}" }
}
client "holder" {
  state    = { clean = false }
  on_start = [action.open]
  on_stop  = [action.close]
}
behavior "touch" {
  client = client.holder
  step "use" { do = [action.use] }
}
behavior "linger" {
  client = client.holder
  step "use" {
    do    = [action.use]
    think = "50ms"
  }
}
`

const cleanCheck = `client = client.holder
  check "is_clean" {
    do      = [action.check]
    healthy = state.clean
    fix     = [action.fix]
  }`

// writePool writes pool.accounts, whose items are the rows of accounts.csv.
func (w *workspace) writePool(csv string, settings ...string) {
	w.t.Helper()
	w.write("accounts.csv", csv)
	w.write("pool.sim.hcl", fmt.Sprintf(`pool "accounts" {
  items = csv("accounts.csv")
  key   = "id"
  %s
}
`, strings.Join(settings, "\n  ")))
}

// poolOf writes a pool of the accounts a0, a1 and so on, and returns their ids.
func (w *workspace) poolOf(n int, settings ...string) (ids []string) {
	w.t.Helper()
	for i := range n {
		ids = append(ids, fmt.Sprint("a", i))
	}
	w.writePool("id\n"+strings.Join(ids, "\n")+"\n", settings...)
	return ids
}

// simulatePooled is simulate for a population that leases from pool.accounts.
func (w *workspace) simulatePooled(behavior, load string, settings ...string) {
	w.t.Helper()
	w.simulate(behavior, "pool = pool.accounts\n"+load, settings...)
}

// churn has the clients change accounts after every session, until total have been had.
func churn(clients, total int) string {
	return fmt.Sprintf("clients = %d\nsessions_per_client = 1\ntotal_sessions = %d", clients, total)
}

// anyShortfall is for runs that are meant to wait for items.
const anyShortfall = `threshold "delivered" { condition = metrics.sessions.dropped == 0 }`

type counts struct{ Free, Leased, Dirty, Restoring, Quarantined, Spent int }

func (w *workspace) pool(name string) counts {
	w.t.Helper()
	c := w.run(exitOK, "status", "-json")
	found, ok := decode[struct{ Pools map[string]counts }](c).Pools[name]
	if !ok {
		w.t.Fatalf("want the pool %q: %s", name, c)
	}
	return found
}

func (w *workspace) wantPool(name string, want counts) {
	w.t.Helper()
	if got := w.pool(name); got != want {
		w.t.Errorf("pool.%s: got %+v, want %+v", name, got, want)
	}
}

func (w *workspace) awaitPool(name string, want counts) {
	w.t.Helper()
	if !eventually(patience, func() bool { return w.pool(name) == want }) {
		w.t.Fatalf("pool.%s: got %+v, want %+v", name, w.pool(name), want)
	}
}
