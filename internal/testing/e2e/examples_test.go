//go:build unix

package e2e

import (
	"bufio"
	"fmt"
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
	for _, left := range []string{".simload", ".simload.lock.hcl", "bin", "published.git"} { // left by a run by hand
		must(w.t, os.RemoveAll(filepath.Join(w.dir, left)))
	}
	if _, err := os.Stat(examplesDir + "provider-" + name); err == nil {
		buildExample(w.t, "provider-"+name, filepath.Join(w.dir, "bin", "simload-provider-"+name))
		w.run(exitOK, "init")
	}
	if _, err := os.Stat(filepath.Join(w.dir, "publish.sh")); err == nil {
		requireGit(w.t)
		mustRun(w.t, exec.Command("sh", filepath.Join(w.dir, "publish.sh")))
		w.run(exitOK, "init")
	}
}

func buildExample(t *testing.T, folder, binary string) {
	t.Helper()
	mustRun(t, exec.Command("go", "build", "-buildvcs=false", "-o", binary, examplesDir+folder))
}

// startService runs an example's service for the length of the test, requires
// it to stop cleanly, and returns the flag that points the example at it.
func startService(t *testing.T, example string, flags ...string) string {
	t.Helper()
	return startServiceWithEnv(t, example, nil, flags...)
}

func startServiceWithEnv(t *testing.T, example string, env []string, flags ...string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "service")
	buildExample(t, example+"/service", binary)
	service := exec.Command(binary, append(flags, "-listen", "127.0.0.1:0")...)
	service.Env = append(baseEnv(), env...)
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
	w.awaitPool("drivers", poolCounts{Free: 50, Leased: 50})
	w.destroy()
	if m := w.report().Metrics; m.Failed+m.Interrupted > 0 {
		t.Errorf("%d actions failed and %d were interrupted: %v", m.Failed, m.Interrupted, m.Errors)
	}
	w.run(exitOK, "report").prints("✓ no_old_ride_returns", "✓ someone_rides")
	w.wantPool("riders", poolCounts{Free: 199, Quarantined: 1})
	w.wantPool("drivers", poolCounts{Free: 100})
	w.run(exitOK, "pool", "status").
		prints("no_orphaned_ride", "valid_card", "approved_for_region", "rider-66", "can_log_in", "403")
}

// This test checks latencies, so it does not run in parallel with others.
func TestFrozenServerHasItsTrueP90InThreeModels(t *testing.T) {
	service := startService(t, "frozen-server")
	w := newWorkspaceWith(t, noRaceBinary, t.TempDir())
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
	searches := m.Action["search"].OK
	if searches <= m.Behavior["browse"].Count || m.Action["view_product"].OK <= searches {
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

// stageResult is what `test -json` says of one of the example's tests.
type stageResult struct {
	Cases    int
	Failures []struct {
		Message  string
		Injected []struct{ Dependency, Call, Kind string }
	}
	Faults struct {
		Cases []struct {
			Injected []struct{ Kind string }
			Observed struct {
				Attempts           int
				BackoffMs          []float64 `json:"backoff_ms"`
				GaveUpAfterMs      float64   `json:"gave_up_after_ms"`
				CircuitOpenedAfter int       `json:"circuit_opened_after"`
				RecoveredAfterMs   float64   `json:"recovered_after_ms"`
			}
		}
	}
}

// faultsExample starts the marketplace behind proxies on free ports, and sets the example's variables to match.
func faultsExample(t *testing.T, serviceFlags ...string) *workspace {
	t.Helper()
	var proxies []string
	for _, name := range []string{"pricing", "tariffs", "payments"} {
		address := unusedAddress(t)
		serviceFlags = append(serviceFlags, "-"+name, "http://"+address)
		proxies = append(proxies, fmt.Sprintf("%s = %q", name, address))
	}
	url := strings.TrimPrefix(startService(t, "rideshare", serviceFlags...), "-var=base_url=")
	w := newWorkspace(t)
	w.copyExample("faults")
	w.env = append(w.env, "SIMLOAD_VAR_base_url="+url, "SIMLOAD_VAR_proxies={"+strings.Join(proxies, ", ")+"}")
	return w
}

func (w *workspace) runStage(code int, name string) stageResult {
	w.t.Helper()
	return decode[struct{ Tests []stageResult }](w.run(code, "test", "-json", "-filter", name)).Tests[0]
}

func TestRidesharePassesAllThreeStages(t *testing.T) {
	t.Parallel()
	w := faultsExample(t)
	// None; pricing or payments; pricing with its fallback; pricing with payments.
	equal(t, "isolated cases", w.runStage(exitOK, "isolated").Cases, 1+8+16+16)
	equal(t, "integrated cases", w.runStage(exitOK, "integrated").Cases, 1+8)

	measured := 0
	for _, c := range w.runStage(exitOK, "mechanism").Faults.Cases {
		if len(c.Injected) == 0 {
			continue
		}
		measured++
		kind, got := c.Injected[0].Kind, c.Observed
		equal(t, kind+": attempts", got.Attempts, 3)
		equal(t, kind+": failures that open the breaker", got.CircuitOpenedAfter, 6)
		wantMs(t, kind+": the breaker's rest", got.RecoveredAfterMs, 1750, 4000)
		if kind == "timeout" {
			wantMs(t, "the timeout", got.GaveUpAfterMs, 250, 1000)
			continue
		}
		if len(got.BackoffMs) != 2 {
			t.Fatalf("got the pauses %v, want two", got.BackoffMs)
		}
		wantMs(t, "the first pause", got.BackoffMs[0], 45, 550)
		wantMs(t, "the second pause", got.BackoffMs[1], 95, 600)
	}
	equal(t, "kinds measured", measured, 2)
}

func wantMs(t *testing.T, what string, got, low, high float64) {
	t.Helper()
	if got < low || got > high {
		t.Errorf("%s: got %v ms, want %v to %v", what, got, low, high)
	}
}

func TestIsolatedStageBlamesExactlyTheRideshareBug(t *testing.T) {
	t.Parallel()
	failures := faultsExample(t, "-bug").runStage(exitFailed, "isolated").Failures
	equal(t, "failures", fmt.Sprint(failures),
		"[{A quote must fall back to the list price. [{pricing POST /pricing/fares reset}]}]")
}
