//go:build unix

package e2e

import (
	"bufio"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const examplesDir = moduleRoot + "/examples/"

// copyExample makes the workspace a copy of that example, and installs its provider if it has one.
func (w *workspace) copyExample(name string) {
	w.t.Helper()
	w.empty()
	must(w.t, os.CopyFS(w.dir, os.DirFS(examplesDir+name)))
	for _, left := range []string{".simload", ".simload.lock.hcl", "bin"} { // by running the example by hand
		must(w.t, os.RemoveAll(filepath.Join(w.dir, left)))
	}
	if _, err := os.Stat(examplesDir + "provider-" + name); err == nil {
		buildExample(w.t, "provider-"+name, filepath.Join(w.dir, "bin", "simload-provider-"+name))
		w.run(exitOK, "init")
	}
}

func buildExample(t *testing.T, folder, binary string) {
	t.Helper()
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, examplesDir+folder).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// startService runs an example's service for the length of the test, requires
// it to stop cleanly, and returns the flag that points the example at it.
func startService(t *testing.T, example string, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "service")
	buildExample(t, example+"/service", binary)
	service := exec.Command(binary, append(flags, "-listen", "127.0.0.1:0")...)
	stdout, err := service.StdoutPipe()
	must(t, err)
	must(t, service.Start())
	t.Cleanup(func() {
		must(t, service.Process.Signal(syscall.SIGTERM))
		must(t, service.Wait())
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return "-var=base_url=" + strings.TrimSpace(url)
}

func TestEveryExampleIsValidAndFormatted(t *testing.T) {
	t.Parallel()
	mains, err := filepath.Glob(examplesDir + "*/main.sim.hcl")
	must(t, err)
	if len(mains) == 0 {
		t.Fatal("found no examples")
	}
	for _, main := range mains {
		name := filepath.Base(filepath.Dir(main))
		t.Run(name, func(t *testing.T) {
			w := newWorkspace(t)
			w.copyExample(name)
			w.wantValidAndFormatted()
		})
	}
}

func TestRideshareCompletesRidesWithoutErrors(t *testing.T) {
	t.Parallel()
	service := startService(t, "rideshare")
	w := newWorkspace(t)
	w.copyExample("rideshare")
	w.apply(exitOK, "-detach", service)
	await(t, "ten drop-offs", func() bool { return w.report().Metrics.Action["drop_off"].OK >= 10 })
	w.awaitPool("drivers", counts{Free: 50, Leased: 50})
	w.destroy()
	if m := w.report().Metrics; m.Failed+m.Interrupted > 0 {
		t.Errorf("%d actions failed and %d were interrupted: %v", m.Failed, m.Interrupted, m.Errors)
	}
	w.run(exitOK, "report").prints("✓ no_old_ride_returns", "✓ someone_rides")
	w.wantPool("riders", counts{Free: 199, Quarantined: 1})
	w.wantPool("drivers", counts{Free: 100})
	w.run(exitOK, "pool", "status").prints("no_orphaned_ride", "valid_card", "approved_for_region", "rider-66", "can_log_in", "403")
}

// The bounds are on time itself, so this test does not run beside others.
func TestFrozenServerHasItsTrueP90InThreeModels(t *testing.T) {
	service := startService(t, "frozen-server")
	w := newWorkspaceWith(t, plainBinary, t.TempDir())
	w.copyExample("frozen-server")
	w.apply(exitOK, service)
	for _, model := range []string{"open", "capped", "paced"} {
		if p90 := w.metricsOf(model).Latency.P90; math.Abs(p90-2100) > 105 {
			t.Errorf("%s: got a p90 of %v ms, want 2100 within 5%%", model, p90)
		}
	}
	equal(t, "open requests", w.metricsOf("open").Count, 900)
	equal(t, "capped requests", w.metricsOf("capped").Count, 900)
	if paced := w.metricsOf("paced"); paced.Sessions.Missed < 250 || paced.Count+paced.Sessions.Missed > 910 {
		t.Errorf("paced: %d sent and %d missed, want about 610 and 290", paced.Count, paced.Sessions.Missed)
	}
	if closed := w.metricsOf("closed").Latency; closed.P90 > 1000 || closed.Max < 2500 {
		t.Errorf("closed: got %+v, want the freeze in the max and not in the p90", closed)
	}
}

func TestShopOutlastsItsFirstToken(t *testing.T) {
	t.Parallel()
	service := startService(t, "shop")
	w := newWorkspace(t)
	w.copyExample("shop")
	w.apply(exitOK, service, "-var", "duration=7s")
	m := w.metricsOf("shop")
	equal(t, "failed requests", m.Failed, 0)
	equal(t, "logins", m.Action["log_in"].OK, 20)
	equal(t, "logouts", m.Action["log_out"].OK, 20)
	equal(t, "checkouts, against orders", m.Behavior["checkout"].Count, m.Action["place_order"].OK)
	equal(t, "token requests among the load's", m.Action["fetch_token"].Count, 0)
	if tokens := m.Apart["client.oauth"].OK; tokens < 3 || tokens >= 20 {
		t.Errorf("fetched %d tokens, want one every 2 s for all the shoppers", tokens)
	}
	if searches := m.Action["search"].OK; searches <= m.Behavior["browse"].Count || m.Action["view_product"].OK <= searches {
		t.Errorf("want several pages for a search and several products for a page: %+v", m.Action)
	}
}

func TestNewYearsEveDeliversItsCurve(t *testing.T) {
	t.Parallel()
	service := startService(t, "rideshare")
	w := newWorkspace(t)
	w.copyExample("new-years-eve")
	w.apply(exitOK, service, "-var", "compress_to=3s", "-var", "peak=100")
	m := w.metricsOf("new_years_eve")
	// The window's 12 trapezoids add up to 136,000, are 0.25 s wide, and are scaled by 100 / 20,000.
	equal(t, "riders", m.Action["login"].OK, 170)
	equal(t, "completed sessions", m.Sessions.Completed, 170)
	equal(t, "failed requests", m.Failed, 0)
}
