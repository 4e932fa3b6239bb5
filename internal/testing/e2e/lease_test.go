//go:build unix

package e2e

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

type lease struct {
	ID      string
	Item    map[string]string
	Expires time.Time
}

type leases struct{ Leases []lease }

type poolStatus struct {
	Pools map[string]struct {
		poolCounts
		Outside    int
		Closed     bool
		Fixes      map[string]int
		Quarantine []struct{ Key, Reason string }
	}
	API *struct {
		URL       string
		TokenFile *string `json:"token_file"`
	}
}

// newLeaseWorkspace applies a pool of n checked accounts, and no simulation.
func newLeaseWorkspace(t *testing.T, n int) (*workspace, *bank) {
	t.Helper()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(n, cleanCheck)
	w.applyPools()
	return w, b
}

// applyPools applies, and destroys when the test ends, since an active lease would keep the agent alive after a halt.
func (w *workspace) applyPools() {
	w.t.Helper()
	w.apply(exitOK)
	w.t.Cleanup(func() { w.destroy() })
}

func (w *workspace) acquire(flags ...string) []lease {
	w.t.Helper()
	return decode[leases](w.run(exitOK, append([]string{"lease", "acquire", "accounts", "-json"}, flags...)...)).Leases
}

func (w *workspace) poolStatus() poolStatus {
	w.t.Helper()
	return decode[poolStatus](w.run(exitOK, "pool", "status", "-json"))
}

func TestPoolsAloneAreCheckedByApplyAndThenServed(t *testing.T) {
	t.Parallel()
	w, b := newLeaseWorkspace(t, 3)
	b.wantClean("a0", "a1", "a2")
	agent := w.agent()
	p := w.poolStatus().Pools["accounts"]
	equal(t, "counts", p.poolCounts, poolCounts{Free: 3})
	equal(t, "fixes", p.Fixes["is_clean"], 3)

	w.write("broken.sim.hcl", "{")
	held := w.acquire()[0]
	if left := time.Until(held.Expires); left < 4*time.Minute || left > 5*time.Minute {
		t.Errorf("the lease lasts %v, want the default of 5m", left)
	}
	renewed := decode[leases](w.run(exitOK, "lease", "renew", held.ID, "-for", "1d", "-json")).Leases[0]
	equal(t, "renewed for a day", time.Until(renewed.Expires).Round(time.Hour), 24*time.Hour)
	w.run(exitError, "lease", "release", "unheard-of", held.ID).says("unheard-of: no such lease", "Released "+held.ID)
	w.awaitPool("accounts", poolCounts{Free: 3})
	equal(t, "the agent", w.agent(), agent)
}

func TestExpiredLeaseIsCheckedBeforeItIsFreeAndCannotBeUsedLate(t *testing.T) {
	t.Parallel()
	w, b := newLeaseWorkspace(t, 1)
	b.stall("/check", 0)
	late := w.acquire("-for", "200ms")[0]
	b.locked(func() { b.find("a0").repaired = false })
	b.awaitStall()
	w.awaitPool("accounts", poolCounts{Restoring: 1})
	w.run(exitError, "lease", "acquire", "accounts").complains("0 free")
	w.run(exitError, "lease", "renew", late.ID).complains("expired")

	// Only killing the agent ends the stalled check.
	w.killAgent()
	b.resume()
	w.acquire("-wait")
	b.wantClean("a0")
	w.run(exitError, "lease", "release", late.ID).complains("expired")
	w.leaseClient().wantError("POST", "/v1/pools/accounts/leases/"+late.ID+"/renew", "", 410, "no_lease")
	w.wantPool("accounts", poolCounts{Leased: 1})
}

func TestAcquireIsAllOrNothingAndWaitsOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	w, _ := newLeaseWorkspace(t, 3)
	held := w.acquire("-count", "2")
	w.run(exitError, "lease", "acquire", "accounts", "-count", "2").complains("2 wanted", "1 free")
	w.run(exitError, "lease", "acquire", "accounts", "-count", "2", "-wait=100ms").complains("Waiting", "1 free")
	w.run(exitError, "lease", "acquire", "accounts", "-count", "4", "-wait").complains("ask for fewer")
	w.awaitPool("accounts", poolCounts{Free: 1, Leased: 2})

	waiting := w.start("lease", "acquire", "accounts", "-count", "2", "-wait", "-json")
	w.run(exitOK, "lease", "release", held[0].ID)
	ids := []string{held[1].Item["id"]}
	for _, l := range decode[leases](waiting.exits(exitOK)).Leases {
		ids = append(ids, l.Item["id"])
	}
	slices.Sort(ids)
	equal(t, "the items held", fmt.Sprint(ids), "[a0 a1 a2]")
}

func TestLeaseOutlastsItsAgent(t *testing.T) {
	t.Parallel()
	w, b := newLeaseWorkspace(t, 1)
	held, token := w.acquire()[0], w.leaseClient().token
	w.killAgent()
	if api := w.poolStatus().API; api != nil || len(w.processes()) > 0 {
		t.Errorf("pool status started an agent, or shows a dead one's address: %+v", api)
	}
	checks := b.count("/check")
	w.run(exitError, "lease", "acquire", "accounts").complains("1 leased")
	w.run(exitOK, "lease", "renew", held.ID)
	equal(t, "checks of a leased item", b.count("/check"), checks)
	equal(t, "the token", w.leaseClient().token, token)
}

func TestLeasingStartsAnAgentAndNoLoad(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(2, cleanCheck)
	w.simulatePooled("linger", "clients = 2", allowShortfall)
	w.apply(exitOK)
	b.awaitCount("/use", 4)
	w.killAgent()

	load := b.load()
	held := w.acquire("-count", "2") // both are dirty, and it is not told to wait
	b.wantClean("a0", "a1")
	w.run(exitOK, "lease", "release", held[0].ID, held[1].ID)
	w.awaitQuiet()
	w.wantPool("accounts", poolCounts{Free: 2})
	equal(t, "requests by clients", b.load(), load)
	equal(t, "the phase", w.phase(), "lost")
}

func TestLeaseSaysWhatToDoWhenThePoolCannotServe(t *testing.T) {
	t.Parallel()
	newWorkspace(t).run(exitError, "lease", "acquire", "accounts").complains("simload apply")
	w, _ := newLeaseWorkspace(t, 2)
	for complaint, args := range map[string]string{
		`Did you mean "accounts"?`: "lease acquire acounts",
		"at least 1":               "lease acquire accounts -count 0",
		"longer than 0s":           "lease acquire accounts -for 0s",
		"unit":                     "lease acquire accounts -for 5",
		"-wait=30s":                "lease acquire accounts -wait 5s",
		"unknown command":          "lease get accounts",
		"no pool named":            "pool status drivers",
		`"a9"`:                     "pool restore accounts a9",
		"not both":                 "pool restore accounts a0 -all",
	} {
		w.run(exitError, strings.Fields(args)...).complains(complaint)
	}
	held := w.acquire()[0]
	w.run(exitOK, "halt")
	w.run(exitError, "lease", "acquire", "accounts", "-wait").complains("halted", "simload apply")
	w.run(exitError, "pool", "restore", "accounts").complains("halted")
	w.run(exitOK, "lease", "release", held.ID)
	w.destroy()
	w.run(exitError, "lease", "acquire", "accounts").complains("destroyed", "simload apply")
	equal(t, "closed", w.poolStatus().Pools["accounts"].Closed, true)
}

func TestAnyKeyCanBeLeasedShownAndRestored(t *testing.T) {
	t.Parallel()
	keys := []string{"-dash", "a/b?c#d %2F", "\x1b[31m<b>", "two\nlines", "日本 *.>"}
	w := newWorkspace(t)
	b := w.newBank()
	var file strings.Builder
	rows := [][]string{{"id"}}
	for _, key := range keys {
		rows = append(rows, []string{key})
	}
	must(t, csv.NewWriter(&file).WriteAll(rows))
	w.writePool(file.String(), cleanCheck)
	w.applyPools()
	for _, key := range keys {
		b.locked(func() { *b.find(key) = account{broken: true} })
	}
	w.run(exitOK, "pool", "restore", "accounts", "-all").prints("5 quarantined", `two\nlines: `, "is_clean")
	for i, key := range keys {
		b.setBroken(key, false)
		p := decode[poolStatus](w.run(exitOK, "pool", "restore", "-json", "accounts", "--", key)).Pools["accounts"]
		equal(t, "quarantined", len(p.Quarantine), len(keys)-i-1)
		equal(t, "the key leased", w.acquire()[0].Item["id"], key)
	}
}

func TestOnlyTheHolderSeesSensitiveColumnsOfItsLease(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.newBank().setBroken("secret-bad", true)
	w.writePool("id,pin\nsecret-good,secret-1\nsecret-bad,secret-2\n", `sensitive = ["id", "pin"]`, cleanCheck)
	w.applyPools()
	holder := w.run(exitOK, "lease", "acquire", "accounts")
	holder.prints(`"pin":"secret-1"`)
	id, _, _ := strings.Cut(holder.stdout.String(), " ")

	api := w.leaseClient()
	_, body := api.send("GET", "/v1/pools/accounts", "")
	seen := body + w.read(".simload/agent.log")
	for _, args := range []string{"pool status", "pool status -json", "pool restore accounts", "status"} {
		c := w.run(exitOK, strings.Fields(args)...)
		c.prints("quarantined")
		seen += c.String()
	}
	wantNoSecrets(t, "what others see", seen, "secret-", id, api.token)
}
