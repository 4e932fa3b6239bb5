package clustersim

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/testing/compiletest"
)

var (
	seeds    = flag.Uint64("seeds", 300, "how many seeds to simulate; with -short, a tenth of them")
	first    = flag.Uint64("from", 1, "the first seed; with -seeds 1, its whole trace is printed")
	failures = flag.Int64("failures", 5, "after how many failures to give up")
	only     = flag.String("shape", "", "play only the seeds whose configuration has this `text` in its name")
)

// traceTail is how many lines of a failure's trace are printed among other seeds.
const traceTail = 40

func TestMain(m *testing.M) {
	debug.SetGCPercent(1000) // a seed keeps next to nothing
	m.Run()
}

func compileAll(t *testing.T) map[string]*program.Program {
	programs := map[string]*program.Program{}
	for config, source := range sources() {
		programs[config] = compiletest.Program(t, source)
	}
	return programs
}

func tail(trace []string) string { return strings.Join(trace[max(len(trace)-traceTail, 0):], "\n") }

// checkSeed plays a seed, and if it fails plays it again for its trace. It reports whether the seed passed.
func checkSeed(t *testing.T, seed uint64, programs map[string]*program.Program) bool {
	t.Helper()
	if !strings.Contains(newWorld(seed, programs, false).shape.name, *only) {
		return true
	}
	replay := fmt.Sprintf("make simulate FROM=%d SEEDS=1", seed)
	defer func() {
		if cause := recover(); cause != nil {
			panic(fmt.Sprintf("seed %d: %v\nreplay it with: %s", seed, cause, replay))
		}
	}()
	o := simulate(seed, programs, *seeds == 1)
	if *seeds == 1 {
		t.Log("\n" + strings.Join(o.trace, "\n"))
	}
	if o.broken != "" {
		trace := simulate(seed, programs, true).trace
		t.Errorf("seed %d breaks %q: %s\nreplay it with: %s\n%s", seed, o.broken, o.detail, replay, tail(trace))
	}
	return o.broken == ""
}

func TestSeeds(t *testing.T) {
	count := *seeds
	if testing.Short() {
		count /= 10
	}
	var failed atomic.Int64
	workers := min(uint64(runtime.GOMAXPROCS(0)), count)
	for worker := range workers {
		t.Run(fmt.Sprint("worker", worker), func(t *testing.T) {
			t.Parallel()
			programs := compileAll(t)
			for n := worker; n < count && failed.Load() < *failures; n += workers {
				passed := checkSeed(t, *first+n, programs)
				if !passed {
					failed.Add(1)
				}
			}
		})
	}
}

func TestSeedsReplayExactlyAndCoverEveryKindOfFault(t *testing.T) {
	if testing.Short() {
		t.Skip("it plays 100 seeds twice")
	}
	programs, counts := compileAll(t), map[string]int{}
	for seed := range uint64(100) {
		once, again := simulate(seed, programs, true), simulate(seed, programs, true)
		if !slices.Equal(once.trace, again.trace) {
			t.Errorf("seed %d gave two traces, of %d and %d lines", seed, len(once.trace), len(again.trace))
		}
		for kind, n := range once.counts {
			counts[kind] += n
		}
	}
	kinds := []string{
		"apply", "apply again", "destroy", "halt", "halt over HTTP", "expiry", "release", "repeat", "new leader",
		"request", "exact count", "firing", "failing target", "breach", "rollback noticed",
		"value taken", "value dropped", "value lost", "exact queue count", "queue handover", "repeated batch",
	}
	for _, f := range faults {
		kinds = append(kinds, f.name)
	}
	for _, kind := range kinds {
		if counts[kind] == 0 {
			t.Errorf("no seed had any %s", kind)
		}
	}
}
