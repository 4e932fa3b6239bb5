//go:build unix

package e2e

import (
	"slices"
	"testing"
	"time"
)

const eightWorkers = "SIMLOAD_WORKERS=8"

func TestEightWorkersSendWhatOneDoes(t *testing.T) {
	t.Parallel()
	var want []string
	for _, workers := range []string{"SIMLOAD_WORKERS=1", eightWorkers} {
		w := newWorkspace(t).withEnv(workers)
		w.write("random.sim.hcl", `
action "http_request" "pick" {
  path  = "/pick"
  query = { id = self.id, number = random_int(1, 1000000) }
}
behavior "pick" {
  client = client.user
  step "pick" {
    do = [action.pick]
    branch {
      percent = 50
      to      = step.pick
    }
  }
}`)
		w.simulate("pick", "arrivals = 400\ntotal_sessions = 400", "seed = 7")
		w.apply(exitOK)
		w.target.wantEachOnce("/start", 400)
		w.target.wantEachOnce("/stop", 400)
		equal(t, "the report's count", w.report().Metrics.Count, w.target.total())
		var got []string
		for _, r := range w.target.requests("/pick") {
			got = append(got, r.query.Encode())
		}
		slices.Sort(got)
		if want != nil && !slices.Equal(got, want) {
			t.Errorf("eight workers sent %d picks that differ from one worker's %d", len(got), len(want))
		}
		want = got
	}
}

func TestEightWorkersNeverShareAnAccount(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t).withEnv(eightWorkers)
	b := w.newBank()
	ids := w.poolOf(20, cleanCheck)
	w.simulatePooled("touch", churn(16, 400), allowShortfall)
	w.apply(exitOK)
	w.awaitQuiet()
	b.wantExclusiveUse()
	b.wantClean(ids...)
	equal(t, "leases", b.count("/open"), 400)
	equal(t, "the report's count", w.report().Metrics.Count, b.load())
	w.wantPool("accounts", poolCounts{Free: 20})
}

func TestEightWorkersKeepToMaxPerSecondAndStopAtAHalt(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t).withEnv(eightWorkers)
	w.simulate("once", "clients = 64\nspawn_rate = 1000", "limits { max_per_second = 200 }")
	began := time.Now()
	w.apply(exitOK, "-detach")
	w.target.awaitCount("/work", 400)
	w.run(exitOK, "halt")
	sent, allowed := w.target.total(), 200*time.Since(began).Seconds()
	if float64(sent) > allowed {
		t.Errorf("%d requests came, where max_per_second allows %.0f", sent, allowed)
	}
	w.awaitQuiet()
	// A request that was on its way at the halt is counted, whether or not it arrived.
	m := w.report().Metrics
	if total := w.target.total(); total > m.Count || total < m.Count-m.Interrupted || total > sent+m.Interrupted {
		t.Errorf("the server had %d requests at the halt and %d later, and the report says %+v", sent, total, m)
	}
}

func TestABadNumberOfWorkersIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t).withEnv("SIMLOAD_WORKERS=all")
	w.simulate("once", "clients = 1\ntotal_sessions = 1")
	w.apply(exitError).complains("SIMLOAD_WORKERS", "from 1 to 1024")
	w.target.wantUntouched()
}
