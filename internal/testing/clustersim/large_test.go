package clustersim

import (
	"flag"
	"fmt"
	"testing"
	"time"

	"github.com/simload/simload/internal/lang/program"
	"github.com/simload/simload/internal/state"
	"github.com/simload/simload/internal/testing/compiletest"
)

var largeSeeds = flag.Uint64("large-seeds", 0, "how many seeds to simulate with 500 agents, beginning at -from")

const manyAgents = 500

// largeShapes have enough load for manyAgents.
var largeShapes = []shape{
	{name: "many arrivals", levels: []int{300, 400}, open: true},
	{name: "many clients", levels: []int{500, 700}, paced: true},
	{name: "many counted", levels: []int{500, 700}, paced: true, totalSessions: 8000},
	{name: "many with a pool", levels: []int{200, 300}, poolItems: 6000},
	{name: "many with a guardrail", levels: []int{300, 400}, open: true, onBreach: state.OnBreachHalt},
	{
		name: "many with a queue", levels: []int{100, 150}, open: true,
		queue: queueShape{capacity: 100_000, think: ms, backlog: true},
	},
}

// newLargeWorld returns a world with many agents of several sizes, in which nothing has been applied.
func newLargeWorld(t testing.TB, seed uint64, s shape, agents int) *world {
	programs := map[string]*program.Program{}
	for _, level := range s.levels {
		programs[s.config(level)] = compiletest.Program(t, s.source(level))
	}
	w := newWorld(seed, programs, false)
	w.shape, w.coreChoices = s, []int{2, 4, 8}
	for range agents {
		w.addMachine(w.allowedSkew())
	}
	return w
}

// agentsWithShards counts the agents that hold shards of the latest run.
func (w *world) agentsWithShards() (n int) {
	for _, a := range w.store.Run(w.latestSpec()).Assignments {
		if a.Shards.Len() > 0 {
			n++
		}
	}
	return n
}

func TestFiveHundredAgents(t *testing.T) {
	if testing.Short() {
		t.Skip("it simulates 500 agents")
	}
	w := newLargeWorld(t, 1, largeShapes[0], manyAgents)
	w.advance(time.Second)
	w.applyLevel(w.shape.levels[0])
	w.advance(2 * time.Second)
	if n := w.agentsWithShards(); n != manyAgents {
		t.Errorf("%d agents began the run", n)
	}
	firstLeader := leader(w)
	for i, m := range w.machines[:40] {
		if m != firstLeader {
			faults[i%faultsOfOneMachine].inject(m, w.between(w.timeout/2, 2*w.timeout))
		}
	}
	w.schedule(time.Second, func() { w.applyLevel(w.shape.levels[1]) })
	w.schedule(2*time.Second, func() { firstLeader.restart(w.timeout, 0) })
	w.schedule(faultPhase-w.now+w.timeout, func() {
		if n := w.agentsWithShards(); n != manyAgents {
			t.Errorf("%d agents have shards after the faults", n)
		}
	})
	if o := w.runToEnd(); o.broken != "" {
		t.Fatalf("it breaks %q: %s", o.broken, o.detail)
	}
	if r := w.store.Run(w.latestSpec()); len(w.target.runs) != 1 || r.Epoch < 2 || r.Revision != 2 || len(r.Gaps) == 0 {
		t.Errorf("want one run that outlasts its leader and has gaps; got %d, the last in term %d at revision %d with %v",
			len(w.target.runs), r.Epoch, r.Revision, r.Gaps)
	}
}

func TestLargeSeeds(t *testing.T) {
	if *largeSeeds == 0 {
		t.Skip("a seed takes seconds: run it with -large-seeds 10")
	}
	for seed := *first; seed < *first+*largeSeeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			w := newLargeWorld(t, seed, largeShapes[seed%uint64(len(largeShapes))], manyAgents)
			w.planFaults()
			if o := w.runToEnd(); o.broken != "" {
				t.Errorf("%s breaks %q: %s", w.shape.name, o.broken, o.detail)
			}
		})
	}
}
