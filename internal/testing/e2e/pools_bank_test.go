//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

// account is one test user, as the server knows it. It begins damaged.
type account struct {
	holder string
	// repaired is set by a fix, and verified by a check that finds the account clean. /open clears both.
	repaired, verified bool
	// broken makes fixes do nothing.
	broken        bool
	checks, holds int
}

func (a *account) clean() bool { return a.repaired && a.holder == "" }

// bank is a server of accounts that records every violation of a pool's guarantees. /open takes and damages an account,
// /use requires that it is held, and /close releases it. /redeem opens and closes. /check says whether it is clean, and
// /fix makes it so.
type bank struct {
	t *testing.T

	mu         sync.Mutex
	accounts   map[string]*account
	arrived    map[string]int // by path
	violations []string
	// checksWhileHeld counts checks and fixes of a held account, which are right only if its holder died.
	checksWhileHeld int
	// refusal, if set, is the status of every answer.
	refusal int
	// stalls holds, for a path, the count past which requests get no answer and have no effect.
	stalls  map[string]int
	stalled int
}

// newBank points the workspace at a new bank, and writes the blocks that call it.
func (w *workspace) newBank() *bank {
	w.t.Helper()
	b := &bank{t: w.t, accounts: map[string]*account{}, arrived: map[string]int{}, stalls: map[string]int{}}
	w.setBaseURL(startServer(w.t, b))
	w.write("bank.sim.hcl", bankBlocks)
	return b
}

func (b *bank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path, id, holder := r.URL.Path, r.FormValue("id"), r.FormValue("holder")
	switch refusal, stall := b.admit(path); {
	case stall:
		<-r.Context().Done()
	case refusal != 0:
		w.WriteHeader(refusal)
	case path == "/redeem":
		b.update("/open", id, holder)
		pause(5 * time.Millisecond) // long enough for a second holder to overlap
		b.update("/close", id, holder)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"clean":%t}`, b.update(path, id, holder))
	}
}

func (b *bank) admit(path string) (refusal int, stall bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.arrived[path]++
	b.arrived[everything]++
	if after, ok := b.stalls[path]; ok && b.arrived[path] > after {
		b.stalled++
		return 0, true
	}
	return b.refusal, false
}

func (b *bank) update(path, id, holder string) (clean bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	a := b.find(id)
	switch path {
	case "/check", "/fix":
		if a.holder != "" {
			b.checksWhileHeld++
		}
		if path == "/check" {
			a.verified, a.checks = a.clean(), a.checks+1
		} else if !a.broken {
			a.repaired, a.holder = true, ""
		}
	case "/open":
		if a.holder != "" || !a.verified {
			b.violations = append(b.violations, fmt.Sprintf("%s was given %s as %+v", holder, id, *a))
		}
		a.holder, a.repaired, a.verified, a.holds = holder, false, false, a.holds+1
	case "/use", "/close":
		if a.holder != holder {
			b.violations = append(b.violations, fmt.Sprintf("%s sent %s for %s, held by %q", holder, path, id, a.holder))
		}
		if path == "/close" {
			a.holder = ""
		}
	}
	return a.clean()
}

func (b *bank) find(id string) *account {
	if b.accounts[id] == nil {
		b.accounts[id] = new(account)
	}
	return b.accounts[id]
}

// locked calls f with the bank's mutex held.
func (b *bank) locked(f func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	f()
}

func (b *bank) account(id string) (a account) {
	b.locked(func() { a = *b.find(id) })
	return a
}

func (b *bank) setBroken(id string, broken bool) { b.locked(func() { b.find(id).broken = broken }) }

func (b *bank) count(path string) (n int) {
	b.locked(func() { n = b.arrived[path] })
	return n
}

func (b *bank) total() int { return b.count(everything) }

// load counts the requests that clients, and not checks, have made.
func (b *bank) load() int { return b.count("/open") + b.count("/use") + b.count("/close") }

func (b *bank) awaitCount(path string, atLeast int) {
	b.t.Helper()
	await(b.t, fmt.Sprintf("%d requests for %q", atLeast, path), func() bool { return b.count(path) >= atLeast })
}

// stall lets that many more requests for the path through, and holds the rest.
func (b *bank) stall(path string, after int) {
	b.locked(func() { b.stalls[path] = b.arrived[path] + after })
}

func (b *bank) awaitStall() {
	b.t.Helper()
	await(b.t, "a request to be held", func() (held bool) {
		b.locked(func() { held = b.stalled > 0 })
		return held
	})
}

func (b *bank) resume() { b.locked(func() { clear(b.stalls) }) }

func (b *bank) wantClean(ids ...string) {
	b.t.Helper()
	for _, id := range ids {
		if a := b.account(id); !a.clean() {
			b.t.Errorf("%s is not clean at the server: %+v", id, a)
		}
	}
}

func (b *bank) wantNoViolation() {
	b.t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.violations) > 0 {
		b.t.Errorf("%d breaches; the first: %s", len(b.violations), b.violations[0])
	}
}

// wantExclusiveUse also requires that no held account was checked or fixed. It is for runs in which no holder died.
func (b *bank) wantExclusiveUse() {
	b.t.Helper()
	b.wantNoViolation()
	b.mu.Lock()
	defer b.mu.Unlock()
	equal(b.t, "checks and fixes of a held account", b.checksWhileHeld, 0)
}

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

// churn returns a load whose clients change accounts after every session, for total sessions.
func churn(clients, total int) string {
	return fmt.Sprintf("clients = %d\nsessions_per_client = 1\ntotal_sessions = %d", clients, total)
}

// allowShortfall is for runs that are meant to wait for items.
const allowShortfall = `threshold "delivered" { condition = metrics.sessions.dropped == 0 }`

type poolCounts struct{ Free, Leased, Dirty, Restoring, Quarantined, Spent int }

func (w *workspace) pool(name string) poolCounts {
	w.t.Helper()
	c := w.run(exitOK, "status", "-json")
	found, ok := decode[struct{ Pools map[string]poolCounts }](c).Pools[name]
	if !ok {
		w.t.Fatalf("want the pool %q: %s", name, c)
	}
	return found
}

func (w *workspace) wantPool(name string, want poolCounts) {
	w.t.Helper()
	if got := w.pool(name); got != want {
		w.t.Errorf("pool.%s: got %+v, want %+v", name, got, want)
	}
}

func (w *workspace) awaitPool(name string, want poolCounts) {
	w.t.Helper()
	if !eventually(waitLimit, func() bool { return w.pool(name) == want }) {
		w.t.Fatalf("pool.%s: got %+v, want %+v", name, w.pool(name), want)
	}
}
