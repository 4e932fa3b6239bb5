package engine

import (
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/state"
)

func TestOpenLoadCoversOnlyTheTimeInWhichAPopulationWasOpen(t *testing.T) {
	w := start(t, pages("", "arrivals = 2.5"), takes(450*ms))
	w.until(4 * time.Second)
	w.update(simulation(t, pages("", "arrivals = 10")))
	w.until(5550 * ms)
	w.update(simulation(t, pages("", "clients = 3")))
	w.until(9 * time.Second)
	w.drain()
	open := w.totals.Metrics.Sessions("p").Open
	near(t, "wanted", open.Wanted, 4*2.5+1.55*10, 1e-9)
	near(t, "started", float64(open.Started), open.Wanted, 1)
	var active int64
	for _, s := range w.samples {
		if s.Second < 5 && s.Elapsed == time.Duration(s.Second+1)*time.Second {
			active += int64(s.Populations["p"].Active)
		}
	}
	equal(t, "client-seconds", open.Active, active)
}

func TestBranchesKeepTheirCountsAndPathsThroughAnApply(t *testing.T) {
	const taken, untaken = "branch {\npercent = 100\nto = step.b\n}\n", "branch {\nwhen = self.id < 0\nto = step.b\n}\n"
	source := func(branches string) string {
		return strings.Replace(pages("", "clients = 1"), `step "get" { do = [action.get] }`,
			"step \"a\" {\ndo = [action.get]\n"+branches+"}\nstep \"b\" {}", 1)
	}
	w := start(t, source(taken), takes(100*ms))
	declared := simulation(t, source(taken)).Declared
	for i, branches := range []string{untaken + taken, untaken + strings.Replace(taken, "100", "50 + 50", 1)} {
		w.until(time.Duration(i+1) * time.Second)
		sim := simulation(t, source(branches))
		w.update(sim)
		declared = declared.Merge(sim.Declared)
	}
	w.until(3 * time.Second)
	w.drain()
	var counts []int64
	for _, e := range w.totals.Metrics.Summarize(0, declared).Flow["visit"].Edges {
		if e.Kind == state.EdgeBranch {
			counts = append(counts, e.Count)
		}
	}
	same(t, "the branches' counts", counts, 0, int64(len(w.log)))
	equal(t, "paths", w.totals.Metrics.Coverage(declared).Paths.Distinct, 1)
}
