package main

import (
	"io"
	"math"
	"os"
	"strings"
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
	j, err := startJob(t.Context(), []string{"sh", "-c", "(ulimit -t 1; while :; do :; done) >/dev/null 2>&1 &"})
	if err != nil {
		t.Fatal(err)
	}
	var whileRunning time.Duration
	for running := true; running; {
		select {
		case <-j.ended:
			running = false
		case <-time.After(20 * time.Millisecond):
			cpu, _ := j.cpu() // it fails if a process exits meanwhile
			whileRunning = max(whileRunning, cpu)
		}
	}
	if err := j.wait(); err != nil || min(whileRunning, j.finalCPU()) < 500*time.Millisecond {
		t.Errorf("of the orphan's second, counted %v as it ran and %v after (%v)", whileRunning, j.finalCPU(), err)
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

func TestARatioIsTheQuotientOfItsPrintedMedians(t *testing.T) {
	// The median of the rounds' ratios would be 1.5. The dividend has no fourth round, so that has no ratio.
	q := divide(series{0: 12.004, 1: 30, 2: 9}, series{0: 8, 1: 10, 2: 10, 3: 6})
	const want = "cost: 12.00 / 9.00 µs (rounds from 0.90 to 3.00)"
	if got := q.describe("cost", "µs"); got != want || q.value() != 12.0/9 {
		t.Errorf("got %q and %g", got, q.value())
	}
}

func TestWorkThatWasNotDoneIsRefused(t *testing.T) {
	for _, c := range []struct {
		work   work
		served count
		passes bool
	}{
		{work{}, count{Requests: 100, Connections: 1}, true},
		{work{}, count{Requests: 100, Connections: 1, Unexpected: 1}, false},
		{work{reconnects: true}, count{Requests: 100, Connections: 100}, true},
		{work{reconnects: true}, count{Requests: 100, Connections: 99}, false},
	} {
		if err := checkServed(c.work, c.served); (err == nil) != c.passes {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

type idleServer struct{}

func (idleServer) count() (count, error) { return count{}, nil }

func TestAToolThatSendsNothingGivesNoFigure(t *testing.T) {
	b := &bench{ctx: t.Context(), settings: settings{seconds: 1}}
	_, err := b.measureSteadyState(idleServer{}, []string{"true"})
	if err == nil || !strings.Contains(err.Error(), "no request") {
		t.Errorf("got %v", err)
	}
}

func TestAChosenWorkBringsTheWorkOfWrkThatItIsComparedWith(t *testing.T) {
	http2, err := choose(works, "http2")
	if err != nil {
		t.Fatal(err)
	}
	b := &bench{settings: settings{works: http2}}
	var chosen []string
	for _, w := range works {
		for _, tool := range tools {
			if b.isChosen(tool, w) {
				chosen = append(chosen, tool.name+" "+w.name)
			}
		}
	}
	if got := strings.Join(chosen, ", "); got != "wrk https, simload http2, base http2, h2load http2, k6 http2" {
		t.Errorf("got %s", got)
	}
}

func TestSamplesCanStillBeEditedOut(t *testing.T) {
	if _, err := editedSources("../../.."); err != nil {
		t.Error(err)
	}
}
