package main

import (
	"io"
	"os"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == reapCommand {
		main()
		return
	}
	m.Run()
}

func TestCPUOfAnOrphanIsCounted(t *testing.T) {
	// The kernel ends the background loop once it has used a second of CPU.
	cpu, err := treeCPU(t.Context(), []string{"sh", "-c", "(ulimit -t 1; while :; do :; done) >/dev/null 2>&1 &"})
	if err != nil || cpu < 500*time.Millisecond {
		t.Errorf("counted %v of the orphan's second (%v)", cpu, err)
	}
}

func TestFailedToolGivesNoFigure(t *testing.T) {
	if cpu, err := treeCPU(t.Context(), []string{"sh", "-c", "exit 3"}); err == nil {
		t.Errorf("got %v and no error", cpu)
	}
}

func TestLimitIsOnCPUForEachRequest(t *testing.T) {
	wrk := result{"wrk", 1000, time.Second}
	for requests, passes := range map[int64]bool{250: true, 249: false} {
		if err := judge(io.Discard, wrk, result{"simload", requests, time.Second}); (err == nil) != passes {
			t.Errorf("%d requests for the CPU of wrk's 1000: got %v", requests, err)
		}
	}
}
