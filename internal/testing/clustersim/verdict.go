package clustersim

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// steady is how long the load must have been right to count as converged.
const steady = 2 * time.Second

// awaitConvergence waits for the latest run to be at its level, or at its own end.
func (w *world) awaitConvergence() {
	healed, order := w.now, w.store.Workspace.Latest("main")
	l := w.target.run(order.Run)
	if !w.await(func() bool {
		r := w.store.Run(order)
		if w.shape.ends() {
			return r.Phase == state.Finished && r.Stop == nil
		}
		return w.now > healed+steady && r.Settled && r.Revision == order.Revision && w.atLevel(l)
	}) {
		r := w.store.Run(order)
		w.fail(converges, "%s is %s at revision %d of %d, with %v %s", r.ID, r.Phase, r.Revision, order.Revision, r.Populations, r.Reason)
	}
}

func (w *world) atLevel(l *load) bool {
	level := l.plans[len(l.plans)-1].level
	if !w.shape.open {
		return l.present(w.now-steady) == level && l.present(w.now-steady/2) == level
	}
	// Clocks differ, so arrivals are counted by number: none is missing, and they took as long as they should.
	last := l.newest - level/2
	first := last - level*int(steady/time.Second)
	for id := first; id <= last; id++ {
		if l.clients[strconv.Itoa(id)] == nil {
			return false
		}
	}
	began, ended := l.clients[strconv.Itoa(first)].first, l.clients[strconv.Itoa(last)].first
	return w.now-ended < time.Second && (ended-began-steady).Abs() <= 2*state.MaxSkew
}

// awaitRest destroys everything, and waits for the runs to end and the items to be free.
func (w *world) awaitRest() {
	if w.broken != "" {
		return
	}
	if w.destroy(); !w.await(w.store.RunsEnded) {
		w.fail(converges, "a run does not end when it is destroyed")
	}
	if w.shape.items > 0 && !w.await(w.allFree) {
		w.fail(comesBack, "the pool is left with %+v", w.store.Pools[poolName])
	}
	for _, key := range slices.Sorted(maps.Keys(w.target.items)) {
		if user := w.target.items[key].user; user != "" {
			w.fail(restored, "%s is free as %s left it", key, user)
		}
	}
	w.pass(time.Second) // for anything that is still being sent
}

func (w *world) allFree() bool {
	record := w.store.Pools[poolName]
	return record != nil && !record.Busy && record.Counts == state.ItemCounts{Free: w.shape.items} &&
		!slices.ContainsFunc(w.store.pages[0].Slots, func(s pool.Slot) bool { return s.State != pool.Free })
}

// checkLevels comes last, as a client is known to have been there only once it is seen again.
func (w *world) checkLevels() {
	for _, l := range w.target.runs {
		for _, id := range slices.Sorted(maps.Keys(l.clients)) {
			at := l.clients[id].first
			// Clients that a lower level has no place for have their grace.
			if n, most := l.present(at), l.ceiling(at-grace, at); !w.shape.open && n > most {
				w.fail(withinPlan, "%s had %d clients at %s, where its plans allow %d", l.id, n, at, most)
			}
		}
	}
}

// checkCounts compares each run's figures with the target's. A gap excuses
// attempts that were lost or cut short, and never an answer that was counted twice.
func (w *world) checkCounts() {
	if w.broken != "" {
		return
	}
	for _, l := range w.target.runs {
		r, sum := w.store.Runs[l.id], w.store.totals[l.id].Metrics.Total()
		switch {
		case r.Live.Count != sum.Count():
			w.fail(countedOnce, "the record of %s has %d attempts, and its totals %d", l.id, r.Live.Count, sum.Count())
		case sum.OK+sum.Failed > l.requests || len(r.Gaps) == 0 && sum.Count() != l.requests:
			w.fail(countedOnce, "%s counts %d attempts, %d of them interrupted, with gaps %v; the target saw %d", l.id, sum.Count(), sum.Interrupted, r.Gaps, l.requests)
		case len(r.Gaps) == 0 && l.requests > 0:
			w.happened["exact count"]++
		}
		if w.shape.total > 0 && r.Phase == state.Finished && r.Stop == nil {
			w.checkTotal(r)
		}
	}
}

// checkTotal holds a run that came to its end to total_sessions. Each lost agent may take with it the
// sessions that it had claimed and not started.
func (w *world) checkTotal(r *state.Run) {
	started, claimed := map[string]int64{}, map[string]int64{}
	for _, s := range w.store.history {
		if s.Run == r.ID {
			started[s.Agent] += s.Metrics.Sessions(populationName).Started
			claimed[s.Agent] = max(claimed[s.Agent], s.Statuses[populationName].Claimed)
		}
	}
	var total, forfeited int64
	for _, n := range started {
		total += n
	}
	for agent := range r.Sharing.Charged {
		forfeited += max(claimed[agent]-started[agent], 0)
	}
	if total+forfeited < int64(w.shape.total) {
		w.fail(converges, "%s started %d sessions of %d, and lost agents forfeited %d",
			r.ID, total, w.shape.total, forfeited)
	}
}
