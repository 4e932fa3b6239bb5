//go:build unix

package e2e

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

func TestCompareJudgesTheTailOfAShortRun(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	var degraded atomic.Bool
	w := newWorkspace(t)
	w.aimAt(startServer(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		delay := 400 * time.Millisecond
		if served.Add(1)%4 == 0 && degraded.Load() {
			delay = 2500 * time.Millisecond
		}
		time.Sleep(delay)
	})))
	w.simulate("once", "arrivals = 80", `duration = "1s"`)
	w.apply(exitOK)
	w.write("baseline.json", w.run(exitOK, "report", "-json").stdout.String())

	degraded.Store(true)
	w.apply(exitOK)
	equal(t, "requests", served.Load(), 160)
	w.run(exitFailed, "compare", "baseline.json", "main", "-fail-over", "100%").prints("REGRESSED", "work (p95, p99)")
}
