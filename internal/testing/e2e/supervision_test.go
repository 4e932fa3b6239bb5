//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const unrulyActions = `simload {
  required_providers {
    unruly = { path = "unruly" }
  }
}

action "unruly_hit" "hit" { id = uuid() }

behavior "hitting" {
  step "hit" { do = [action.hit] }
}
`

var unrulyBinary = sync.OnceValues(func() (string, error) {
	binary := filepath.Join(filepath.Dir(noRaceBinary), "unruly")
	out, err := exec.Command("go", "build", "-buildvcs=false", "-o", binary, "./testdata/unruly").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w\n%s", err, out)
	}
	return binary, nil
})

// newUnruly makes the test parallel, and returns a workspace that uses testdata/unruly, a provider that can be made to
// fail. The provider is not yet installed.
func newUnruly(t *testing.T) *workspace {
	t.Helper()
	t.Parallel()
	w := newWorkspace(t)
	w.write("unruly.sim.hcl", unrulyActions)
	w.aimUnruly(w.target.url)
	w.simulate("hitting", "arrivals = 100")
	w.rebuildUnruly("")
	return w
}

func (w *workspace) aimUnruly(url string) {
	w.write("aim.sim.hcl", fmt.Sprintf("provider \"unruly\" { url = %q }\n", url))
}

// rebuildUnruly overwrites the provider's file in place. Each suffix gives another checksum.
func (w *workspace) rebuildUnruly(suffix string) {
	w.t.Helper()
	binary, err := unrulyBinary()
	must(w.t, err)
	content, err := os.ReadFile(binary)
	must(w.t, err)
	w.writeProgram("unruly", string(content)+suffix)
}

func (w *workspace) writeProgram(name, content string) {
	w.t.Helper()
	// A child that another test forks meanwhile would hold the file open, and so keep it from running.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	w.write(name, content)
	must(w.t, os.Chmod(filepath.Join(w.dir, name), 0o700))
}

func (w *workspace) applyUnruly() {
	w.t.Helper()
	w.run(exitOK, "init")
	w.apply(exitOK)
	w.target.awaitMore()
}

func (w *workspace) lastHit() request {
	hits := w.target.requests("/hit")
	return hits[len(hits)-1]
}

// signalUnruly signals the process that is sending, and returns its id.
func (w *workspace) signalUnruly(s syscall.Signal) string {
	w.t.Helper()
	sender := w.lastHit().query.Get("pid")
	pid, err := strconv.Atoi(sender)
	must(w.t, err)
	must(w.t, syscall.Kill(pid, s))
	return sender
}

// awaitNewProcess returns the first request from a process other than the one with that id.
func (w *workspace) awaitNewProcess(pid string) request {
	w.t.Helper()
	await(w.t, "another process to send", func() bool { return w.lastHit().query.Get("pid") != pid })
	hits := w.target.requests("/hit")
	return hits[slices.IndexFunc(hits, func(r request) bool { return r.query.Get("pid") != pid })]
}

func (w *workspace) awaitLogged(text string, times int) {
	w.t.Helper()
	await(w.t, fmt.Sprintf("%q in the agent's log", text), func() bool {
		return strings.Count(w.read(".simload/agent.log"), text) >= times
	})
}

// wantOneGap ends the run, and checks its report against what the target saw.
func (w *workspace) wantOneGap() {
	w.t.Helper()
	w.target.awaitMore()
	equal(w.t, "the phase", w.phase(), "running")
	w.destroyIncomplete()
	w.awaitQuiet()
	r, seen := w.report(), w.target.count("/hit")
	w.target.wantEachOnce("/hit", seen)
	if len(r.Gaps) != 1 || r.Gaps[0].For <= 0 || r.Result != "stopped" {
		w.t.Errorf("got the result %q with the gaps %v, want stopped with one", r.Result, r.Gaps)
	}
	if seen < r.Metrics.OK || seen > r.Metrics.Count {
		w.t.Errorf("the target saw %d requests, and the report has %+v", seen, r.Metrics.figures)
	}
}

func TestKilledOutsideProviderIsBackWithinThreeSeconds(t *testing.T) {
	w := newUnruly(t)
	w.applyUnruly()
	w.writeProgram("unruly", "half built")
	killed := time.Now()
	away := w.awaitNewProcess(w.signalUnruly(syscall.SIGKILL)).at.Sub(killed)
	t.Log("away for", away)
	if away > 3*time.Second {
		t.Error("the load came back too late")
	}
	w.awaitLogged("signal: killed; it last printed:\nDEBUG waking", 1)
	w.wantOneGap()
}

func TestFrozenProviderIsReplaced(t *testing.T) {
	w := newUnruly(t)
	w.applyUnruly()
	w.awaitNewProcess(w.signalUnruly(syscall.SIGSTOP))
	w.awaitLogged("stopped responding", 1)
	w.wantOneGap()
}

func TestProviderThatCrashesInALoopIsTriedUntilItStarts(t *testing.T) {
	w := newUnruly(t)
	w.applyUnruly()
	w.write("mood", "crash")
	pid := w.signalUnruly(syscall.SIGKILL)
	w.awaitLogged("out of luck", 3)
	w.write("mood", "")
	w.awaitNewProcess(pid)
	w.wantOneGap()
}

func TestApplyFixesTheSettingsOfAProviderThatIsDown(t *testing.T) {
	w := newUnruly(t)
	w.applyUnruly()
	w.write("mood", "allergic to "+w.target.url)
	pid := w.signalUnruly(syscall.SIGKILL)
	w.awaitLogged("exit status 8", 1)
	w.awaitLogged("sneezing", 1)
	w.aimUnruly(strings.Replace(w.target.url, "http", "HTTP", 1))
	w.apply(exitOK)
	w.awaitNewProcess(pid)
	w.wantOneGap()
}

func TestApplyReplacesABinaryThatKeepsCrashing(t *testing.T) {
	w := newUnruly(t)
	w.applyUnruly()
	w.write("mood", "crash as "+w.lastHit().query.Get("binary"))
	pid := w.signalUnruly(syscall.SIGKILL)
	w.awaitLogged("out of luck", 1)
	w.rebuildUnruly("mended")
	w.run(exitOK, "init", "-upgrade")
	w.apply(exitOK)
	w.awaitNewProcess(pid)
	await(t, "the gap in the report", func() bool { return len(w.report().Gaps) > 0 })
	gap := w.report().Gaps[0].For
	w.target.awaitCount("/hit", w.target.count("/hit")+400)
	w.wantOneGap()
	// The first reading may be a sample or two behind, and four seconds of load have followed.
	if last := w.report().Gaps[0].For; last > gap+3 {
		t.Errorf("the gap grew from %.1f s to %.1f s while the load was back", gap, last)
	}
}

func TestPanicInAHandlerFailsOnlyItsCall(t *testing.T) {
	w := newUnruly(t)
	w.applyUnruly()
	pid := w.lastHit().query.Get("pid")
	w.write("mood", "panic")
	await(t, "a failed call", func() bool { return w.report().Metrics.Errors["provider_panic"] > 0 })
	w.write("mood", "")
	w.target.awaitMore()
	equal(t, "the process that sends", w.lastHit().query.Get("pid"), pid)
	equal(t, "gaps", len(w.report().Gaps), 0)
}

func TestDamagedCopyIsNeverStarted(t *testing.T) {
	w := newUnruly(t)
	w.applyUnruly()
	kept := ".simload/providers/" + w.lastHit().query.Get("binary")
	must(t, os.Remove(filepath.Join(w.dir, kept)))
	w.writeProgram(kept, w.read("unruly")+"x")
	w.signalUnruly(syscall.SIGKILL)
	w.awaitLogged("has changed", 2)
}

func TestProviderLogsFollowTheLevel(t *testing.T) {
	w := newUnruly(t)
	w.write("mood", "fine")
	w.run(exitOK, "init")
	equal(t, "standard error without a level", w.run(exitOK, "validate").stderr.String(), "")
	w.env = append(w.env, "SIMLOAD_LOG=warn")
	equal(t, "standard error", w.run(exitOK, "validate").stderr.String(), "provider unruly: WARN feeling fine\n")
	w.apply(exitOK)
	w.awaitLogged("provider unruly: WARN feeling fine", 1)
	w.destroy()
	w.env = append(w.env, "SIMLOAD_LOG=loud")
	w.run(exitError, "validate").complains(`SIMLOAD_LOG is "loud"`)
}
