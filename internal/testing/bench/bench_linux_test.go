package main

import (
	"io"
	"math"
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
	if testing.Short() {
		t.Skip("it burns a second of CPU")
	}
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

func TestAMissedTargetFailsTheBenchmark(t *testing.T) {
	for value, passes := range map[float64]bool{2.2: true, 2.21: false, math.NaN(): false} {
		upper, lower := &bench{}, &bench{}
		upper.atMost("cost", "%g", value, 2.2)
		lower.atLeast("speed", "%g", -value, -2.2)
		if (printFigures(io.Discard, upper.figures) == nil) != passes ||
			(printFigures(io.Discard, lower.figures) == nil) != passes {
			t.Errorf("%g against a limit of 2.2 should pass: %t", value, passes)
		}
	}
}

func TestAnUnknownScenarioIsRefused(t *testing.T) {
	if chosen, err := choose(scenarios, "cost,start"); err != nil || len(chosen) != 2 {
		t.Errorf("two names gave %d scenarios (%v)", len(chosen), err)
	}
	if _, err := choose(scenarios, "cost,speed"); err == nil {
		t.Error("an unknown name was accepted")
	}
}
