//go:build unix

package e2e

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// empty takes away the blocks that a workspace starts with.
func (w *workspace) empty() {
	w.t.Helper()
	for _, name := range []string{"common.sim.hcl", "provider.sim.hcl"} {
		must(w.t, os.Remove(filepath.Join(w.dir, name)))
	}
}

// startMarketplace runs the example's service for the length of the test, and returns its URL.
func startMarketplace(t *testing.T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "service")
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, moduleRoot+"/examples/rideshare/service").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	service := exec.Command(binary, "-listen", "127.0.0.1:0")
	stdout, err := service.StdoutPipe()
	must(t, err)
	must(t, service.Start())
	t.Cleanup(func() {
		must(t, service.Process.Kill())
		_ = service.Wait() // it reports the kill
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(url)
}

func TestRideshareCompletesRidesWithoutErrors(t *testing.T) {
	t.Parallel()
	url := startMarketplace(t)
	w := newWorkspace(t)
	w.empty()
	must(t, os.CopyFS(w.dir, os.DirFS(moduleRoot+"/examples/rideshare")))
	must(t, os.RemoveAll(filepath.Join(w.dir, ".simload"))) // from running the example by hand
	w.run(exitOK, "validate")
	w.run(exitOK, "fmt", "-check")

	w.apply(exitOK, "-detach", "-var", "base_url="+url)
	await(t, "ten drop-offs", func() bool { return w.report().Metrics.Action["drop_off"].OK >= 10 })
	w.destroy()
	if m := w.report().Metrics; m.Failed+m.Interrupted > 0 {
		t.Errorf("%d actions failed and %d were interrupted: %v", m.Failed, m.Interrupted, m.Errors)
	}
}

func TestLanguageReferenceExamplesAreValid(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(moduleRoot + "/docs/language.md")
	must(t, err)
	examples := regexp.MustCompile("(?s)```hcl\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(examples) == 0 {
		t.Fatal("found no examples")
	}
	for i, example := range examples {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			w := newWorkspace(t)
			w.empty()
			w.write("example.sim.hcl", example[1])
			w.run(exitOK, "validate")
			w.run(exitOK, "fmt", "-check")
		})
	}
}
