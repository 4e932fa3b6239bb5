//go:build unix

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// filesOf returns the blocks with a title on a page of the module.
func filesOf(t *testing.T, page string) map[string]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(moduleRoot, page))
	must(t, err)
	_, files := blocksOf(string(text))
	return files
}

// manualsBank is the service that the manual's provider talks to. Its accounts start empty.
type manualsBank struct {
	mu                            sync.Mutex
	balances                      map[string]int
	payments, overdrafts, refills int
}

func (b *manualsBank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	defer b.mu.Unlock()
	user := r.FormValue("user")
	amount, _ := strconv.Atoi(r.FormValue("amount"))
	switch r.Method + " " + r.URL.Path {
	case "POST /pay":
		b.payments++
		if b.balances[user] -= amount; b.balances[user] < 0 {
			b.overdrafts++
		}
	case "PUT /balance":
		b.refills++
		b.balances[user] = amount
	case "GET /balance":
	default:
		w.WriteHeader(http.StatusNotFound)
	}
	fmt.Fprintf(w, `{"balance": %d}`, b.balances[user])
}

func TestTheManualsProviderRunsFromAModuleOfItsOwn(t *testing.T) {
	t.Parallel()
	files := filesOf(t, "docs/write-a-provider.md")
	if lines := strings.Count(files["main.go"], "\n"); lines == 0 || lines > 60 {
		t.Errorf("the program has %d lines, want at most 60", lines)
	}
	bank := &manualsBank{balances: map[string]int{}}
	server := httptest.NewServer(bank)
	t.Cleanup(server.Close)

	parent := t.TempDir()
	checkout, err := filepath.Abs(moduleRoot)
	must(t, err)
	must(t, os.Symlink(checkout, filepath.Join(parent, "simload")))
	w := newWorkspaceWith(t, usualBinary, filepath.Join(parent, "bank"))
	w.empty()
	for name, content := range files {
		w.write(name, content)
	}
	install := exec.Command("sh", "-e", "install.sh")
	install.Dir = w.dir
	// The checkout's own build has verified these modules, so the checksum database need not be reached.
	install.Env = append([]string{"GOSUMDB=off"}, w.env...)
	install.Env = append(install.Env, "PATH="+filepath.Dir(w.binary)+":"+os.Getenv("PATH"))
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	w.wantValidAndFormatted()

	url := "-var=url=" + server.URL
	w.run(exitOK, "plan", url).prints(strings.TrimPrefix(server.URL, "http://"))
	w.apply(exitOK, url)
	w.awaitQuiet()
	equal(t, "the report's payments", w.report().Metrics.Action["buy"].OK, 300)
	w.wantPool("users", counts{Free: 100})
	w.run(exitOK, "pool", "status").prints("check.credit: 200")

	bank.mu.Lock()
	defer bank.mu.Unlock()
	equal(t, "the bank's payments", bank.payments, 300)
	equal(t, "overdrafts", bank.overdrafts, 0)
	equal(t, "refills: one for each account, and one after each lease", bank.refills, 100+100)
}
