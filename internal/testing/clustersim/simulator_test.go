package clustersim

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/testing/compiletest"
)

var (
	seeds = flag.Uint64("seeds", 300, "how many seeds to simulate")
	first = flag.Uint64("from", 1, "the first seed; with -seeds 1, its whole trace is printed")
)

// traceTail is how much of a failure's trace is printed among other seeds, and mostFailures when a worker gives up.
const (
	traceTail    = 40
	mostFailures = 3
)

func compileAll(t *testing.T) map[string]*program.Program {
	programs := map[string]*program.Program{}
	for config, source := range sources() {
		programs[config] = compiletest.Program(t, source)
	}
	return programs
}

// passes plays a seed, and if it fails plays it again for its trace.
func passes(t *testing.T, seed uint64, programs map[string]*program.Program) bool {
	t.Helper()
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
		t.Errorf("seed %d breaks %q: %s\nreplay it with: %s\n%s", seed, o.broken, o.how, replay, strings.Join(trace[max(len(trace)-traceTail, 0):], "\n"))
	}
	return o.broken == ""
}

func TestSeeds(t *testing.T) {
	before := debug.SetGCPercent(1000) // a seed keeps next to nothing
	t.Cleanup(func() { debug.SetGCPercent(before) })
	workers := min(uint64(runtime.GOMAXPROCS(0)), *seeds)
	for worker := range workers {
		t.Run(fmt.Sprint("worker", worker), func(t *testing.T) {
			t.Parallel()
			programs, failures := compileAll(t), 0
			for n := worker; n < *seeds && failures < mostFailures; n += workers {
				if !passes(t, *first+n, programs) {
					failures++
				}
			}
		})
	}
}

func TestSeedsReplayExactlyAndMeetEveryKindOfTrouble(t *testing.T) {
	programs, happened := compileAll(t), map[string]int{}
	for seed := range uint64(30) {
		once, again := simulate(seed, programs, true), simulate(seed, programs, true)
		if !slices.Equal(once.trace, again.trace) {
			t.Errorf("seed %d gave two traces, of %d and %d lines", seed, len(once.trace), len(again.trace))
		}
		for kind, n := range once.happened {
			happened[kind] += n
		}
	}
	kinds := []string{"apply", "destroy", "halt", "expiry", "release", "repeat", "lapse", "lost run", "term", "request", "exact count"}
	for _, f := range faults {
		kinds = append(kinds, f.name)
	}
	for _, kind := range kinds {
		if happened[kind] == 0 {
			t.Errorf("no seed had any %s", kind)
		}
	}
}
