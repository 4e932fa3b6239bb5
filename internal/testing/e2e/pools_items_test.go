//go:build unix

package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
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
	w.awaitPool("accounts", counts{Free: 3, Leased: 1})
	w.run(exitOK, "plan", "-detailed-exitcode")
	kept, edited := b.account("kept").checks, b.account("edited").checks

	w.writePool("id,tier\nnew1,free\nedited,gold\nkept,free\nnew2,free\nnew3,free\n", cleanCheck)
	equal(t, "the plan", w.changes()["pool.accounts"], "update")
	w.run(exitOK, "plan").prints("+ 3 items", `"new1"`, "~ 1 item", `"edited"`, "- 2 items", `"held", "dropped"`)
	w.apply(exitOK)
	w.awaitPool("accounts", counts{Free: 5, Leased: 1})
	b.awaitCount("/use", b.count("/use")+3)
	equal(t, "clients started", b.count("/open"), 1)
	equal(t, "checks of the item that did not change", b.account("kept").checks, kept)
	equal(t, "checks of the item that did", b.account("edited").checks, edited+1)

	w.destroy()
	w.wantPool("accounts", counts{Free: 5})
	b.wantClean("new1", "new2", "new3")
	b.wantOrderly()
}

func TestBadKeysNameTheFileAndRow(t *testing.T) {
	t.Parallel()
	for name, bad := range map[string]struct {
		csv  string
		want []string
	}{
		"duplicate": {"id,tier\nann,1\nbob,1\ncat,1\nbob,2\n", []string{`"bob"`, "accounts.csv line 3", "accounts.csv line 5"}},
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
	w.wantPool("accounts", counts{Free: len(ids)})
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
	w.serve(func(rw http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.FormValue("pin"), secret) {
			received.Store(true)
		}
		_, _ = fmt.Fprintf(rw, "your pin is %s", r.FormValue("pin"))
	})
	w.write("secret.sim.hcl", secretBlocks)
	w.writePool("id,pin\nann,hunter2-a\nbad,hunter2-b\n", secretCheck)
	w.simulatePooled("sign_in", churn(1, 2), anyShortfall)
	shown := []*command{w.run(exitOK, "plan"), w.run(exitOK, "plan", "-json"), w.apply(exitFailed)}
	w.wantPool("accounts", counts{Free: 1, Quarantined: 1})
	equal(t, "the target got the pin", received.Load(), true)
	w.run(exitOK, "lease", "acquire", "accounts", "-for", "1m", "-json").prints("hunter2-a")

	w.writePool("id,pin\nann,hunter2-c\nbad,hunter2-b\n", secretCheck)
	for _, args := range [][]string{{"plan"}, {"status"}, {"pool", "status"}, {"report"}} {
		shown = append(shown, w.run(exitOK, args...), w.run(exitOK, append(args, "-json")...))
	}
	for _, c := range append(shown, w.destroy()) {
		if strings.Contains(c.String(), secret) {
			t.Errorf("showed a pin: %s", c)
		}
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
	w.serve(func(rw http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(rw, "your pin is %s", r.FormValue("pin"))
	})
	w.write("secret.sim.hcl", secretBlocks)
	w.writePool("id,pin\nann,hunter2\n", secretCheck)
	w.simulatePooled("sign_in", "clients = 1")
	c := w.run(exitFailed, "try", "sign_in")
	if c.prints("ann", "misread"); strings.Contains(c.String(), "hunter2") {
		t.Errorf("showed the pin: %s", c)
	}
}
