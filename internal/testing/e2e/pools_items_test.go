//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

func TestEditedItemsArePlannedAndAHeldOneLeavesWhenGivenBack(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.writePool("id,tier\nheld,free\n", cleanCheck)
	w.simulatePooled("linger", "clients = 1")
	equal(t, "the first plan", w.changes()["pool.accounts"], "create")
	w.apply(exitOK)
	b.awaitCount("/open", 1)
	w.writePool("id,tier\nheld,free\nkept,free\nedited,free\ndropped,free\n", cleanCheck)
	w.apply(exitOK)
	w.awaitPool("accounts", poolCounts{Free: 3, Leased: 1})
	w.run(exitOK, "plan", "-detailed-exitcode")
	kept, edited := b.account("kept").checks, b.account("edited").checks

	w.writePool("id,tier\nnew1,free\nedited,gold\nkept,free\nnew2,free\nnew3,free\n", cleanCheck)
	equal(t, "the plan", w.changes()["pool.accounts"], "update")
	w.run(exitOK, "plan").prints("+ 3 items", `"new1"`, "~ 1 item", `"edited"`, "- 2 items", `"held", "dropped"`)
	w.apply(exitOK)
	w.awaitPool("accounts", poolCounts{Free: 5, Leased: 1})
	b.awaitCount("/use", b.count("/use")+3)
	equal(t, "clients started", b.count("/open"), 1)
	equal(t, "checks of the item that did not change", b.account("kept").checks, kept)
	equal(t, "checks of the item that did", b.account("edited").checks, edited+1)

	w.destroy()
	w.wantPool("accounts", poolCounts{Free: 5})
	b.wantClean("new1", "new2", "new3")
	b.wantExclusiveUse()
}

func TestBadKeysNameTheFileAndRow(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]struct {
		csv  string
		want []string
	}{
		"duplicate": {"id,tier\nann,1\nbob,1\ncat,1\nbob,2\n",
			[]string{`"bob"`, "accounts.csv line 3", "accounts.csv line 5"}},
		"empty":     {"id,tier\nann,1\nbob,1\n,1\n", []string{"Empty key", "accounts.csv line 4"}},
		"no column": {"name,tier\nann,1\n", []string{`"id"`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorkspace(t)
			w.writePool(bad.csv)
			for _, command := range []string{"validate", "plan"} {
				w.run(exitError, command).says(append(bad.want, "accounts.csv")...)
			}
		})
	}
}

func TestAnyTextIsAKey(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	ids := []string{"a.b", "*", ">", "../x y", "Zoë 🚕", "-all", "two\nlines", "${x}", strings.Repeat("k", 2000)}
	w.writePool("id\n\""+strings.Join(ids, "\"\n\"")+"\"\n", cleanCheck)
	w.apply(exitOK)
	b.wantClean(ids...)
	w.wantPool("accounts", poolCounts{Free: len(ids)})
}

const secretBlocks = `
client "member" { state = { said = null } }
action "http_request" "sign_in" {
  path  = "/sign_in"
  query = { id = self.item.id, pin = self.item.pin }
  set   = { said = result.body }
}
action "http_request" "misread" {
  path = "/sign_in"
  set  = { said = tonumber(self.item.pin) }
}
behavior "sign_in" {
  client = client.member
  step "in" { do = [action.sign_in, action.misread] }
}
`

// The check of the account "bad" fails in an expression whose error would quote the pin.
const secretCheck = `sensitive = ["pin"]
  client = client.member
  check "signs_in" {
    do      = [action.sign_in]
    healthy = self.item.id == "bad" ? tonumber(self.item.pin) > 0 : true
  }`

func TestSensitiveColumnsAreShownOnlyToTheHolderOfALease(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	w := newWorkspace(t)
	var received atomic.Bool
	w.serveSerially(func(rw http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.FormValue("pin"), secret) {
			received.Store(true)
		}
		_, _ = fmt.Fprintf(rw, "your pin is %s", r.FormValue("pin"))
	})
	w.write("secret.sim.hcl", secretBlocks)
	w.writePool("id,pin\nann,hunter2-a\nbad,hunter2-b\n", secretCheck)
	w.simulatePooled("sign_in", churn(1, 2), allowShortfall)
	shown := []*command{w.run(exitOK, "plan"), w.run(exitOK, "plan", "-json"), w.apply(exitFailed)}
	w.wantPool("accounts", poolCounts{Free: 1, Quarantined: 1})
	equal(t, "the target got the pin", received.Load(), true)
	w.run(exitOK, "lease", "acquire", "accounts", "-for", "1m", "-json").prints("hunter2-a")

	w.writePool("id,pin\nann,hunter2-c\nbad,hunter2-b\n", secretCheck)
	for _, args := range [][]string{{"plan"}, {"status"}, {"pool", "status"}, {"report"}} {
		shown = append(shown, w.run(exitOK, args...), w.run(exitOK, append(args, "-json")...))
	}
	for _, c := range append(shown, w.destroy()) {
		c.omits(secret)
	}
	w.awaitQuiet()
	logs, err := fs.Glob(os.DirFS(w.dir), ".simload/*.log")
	must(t, err)
	if len(logs) == 0 {
		t.Error("found no log")
	}
	for _, name := range logs {
		equal(t, "a pin in "+filepath.Base(name), strings.Contains(w.read(name), secret), false)
	}
}

func TestTryMasksSensitiveColumns(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.serveSerially(func(rw http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(rw, "your pin is %s", r.FormValue("pin"))
	})
	w.write("secret.sim.hcl", secretBlocks)
	w.writePool("id,pin\nann,hunter2\n", secretCheck)
	w.simulatePooled("sign_in", "clients = 1")
	c := w.run(exitFailed, "try", "sign_in")
	c.prints("ann", "misread")
	c.omits("hunter2")
}

func TestOutdatedChecksNeedAFlagOrGiveAWarning(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	old := w.newBank()
	w.poolOf(2, cleanCheck)
	const byVariable = "variable \"url\" {}\nprovider \"http\" { base_url = var.url }\n"
	w.write("provider.sim.hcl", byVariable)
	w.apply(exitOK, "-var", "url="+startServer(t, old))
	restore := func(code int, flags ...string) *command {
		t.Helper()
		before := old.count("/check")
		c := w.run(code, append([]string{"pool", "restore", "accounts", "-all"}, flags...)...)
		equal(t, "whether the applied target was checked", old.count("/check") > before, code == exitOK)
		return c
	}

	// What the pool does not use may change, and the variables are those that were applied.
	w.simulate("once", "arrivals = 1")
	restore(exitOK)

	for _, edit := range [][3]string{
		{"accounts.csv", "id\na0\n", "its items"},
		{"pool.sim.hcl", "", "do not declare it"},
		{"provider.sim.hcl", `provider "http" { base_url = "` + w.target.url + `" }`, "provider.http"},
		{"provider.sim.hcl", "variable \"other\" {}\nprovider \"http\" { base_url = var.other }\n", "provider.http"},
	} {
		applied := w.read(edit[0])
		w.write(edit[0], edit[1])
		restore(exitError).complains(edit[2], "simload apply", "-as-applied")
		w.write(edit[0], applied)
	}

	w.replaceIn("bank.sim.hcl", `"/fix"`, `"/mend"`)
	restore(exitError).complains("action.fix")
	restore(exitOK, "-as-applied").complains("as it was last applied", "action.fix")
	w.run(exitError, "lease", "acquire", "accounts").complains("action.fix", "-as-applied")
	w.run(exitOK, "lease", "acquire", "accounts", "-as-applied").complains("as it was last applied")

	w.write("pool.sim.hcl", "pool {{{")
	restore(exitOK).complains("as it was last applied", "the files have errors")
	files, err := filepath.Glob(filepath.Join(w.dir, "*.sim.hcl"))
	must(t, err)
	for _, name := range files {
		must(t, os.Remove(name))
	}
	restore(exitOK).complains("as it was last applied", "no configuration")
	w.destroy().complains("The checks of pool.accounts run as they were applied")
	old.wantClean("a0", "a1")
	w.target.wantUntouched()
}

func TestDestroyFailsAndNamesChecksThatCannotRun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	b := w.newBank()
	w.poolOf(2, cleanCheck)
	w.write("provider.sim.hcl", `provider "http" { base_url = env("BANK_URL") }`)
	without := w.env
	w.env = append(slices.Clip(w.env), "BANK_URL="+startServer(t, b))
	w.apply(exitOK)
	lease, _, _ := strings.Cut(w.run(exitOK, "lease", "acquire", "accounts").stdout.String(), " ")
	w.run(exitOK, "halt")
	w.run(exitOK, "lease", "release", lease)
	w.awaitQuiet()

	w.env = without
	w.run(exitError, "destroy", "-auto-approve").complains("pool.accounts could not be checked", "BANK_URL")
	w.awaitQuiet()
	w.run(exitOK, "pool", "status").prints("1 dirty", "BANK_URL")
}
