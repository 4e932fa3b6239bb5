package clustersim

import (
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/state"
)

// This file checks that the cluster recovers once all faults have ended.

// steadyTime is how long the load must have been at its level to count as converged.
const steadyTime = 2 * time.Second

// checkGuardrail waits for the guardrail to act on a run whose target is failing, and then lets the target recover.
func (w *world) checkGuardrail() {
	if spec := w.latestSpec(); w.target.failing && w.isUpdatable(spec) && !w.target.run(spec.Run).lostData {
		acted := w.await(recoveryLimit, func() bool {
			phase := w.store.Run(spec).Phase
			return phase == state.Holding || phase.Ended()
		})
		if r := w.store.Run(spec); !acted || r.Result == state.ResultPassed {
			w.fail(guardrailHolds, "%s is %s (%s), although its target is failing", r.ID, r.Phase, r.Result)
		}
	}
	w.target.failing = false
}

// ensureRun applies again if the faults have left no run, or no schedule, that can go on.
func (w *world) ensureRun() {
	if w.target.dataLost {
		w.advance(2 * w.timeout) // for the agents to notice
		w.destroy()
	}
	isWanted := func() bool {
		return len(w.store.Records.Workspace.Schedules) > 0 || !w.shape.scheduled && w.isUpdatable(w.latestSpec())
	}
	if !isWanted() {
		w.apply()
	}
	// An agent may still miss its send deadline because of a fault that has ended, and a guardrail may still be breached.
	w.advance(w.timeout)
	if w.shape.onBreach != "" || w.target.counts["halt over HTTP"] > 0 {
		w.advance(2 * w.timeout)
	}
	w.await(recoveryLimit, w.hasEstablishedLeader)
	if spec := w.latestSpec(); !isWanted() && (w.shape.scheduled || spec.Stop != nil || w.store.Run(spec).Stop != nil) {
		w.recordEvent("apply again", "")
		w.apply()
	}
}

// hasEstablishedLeader reports whether a leader has taken over earlier terms' runs and just renewed its lease.
func (w *world) hasEstablishedLeader() bool {
	l := w.store.Lease
	return w.embedded || l != nil && !l.Resigned && l.PreviousLeader == "" && w.trueTime().Sub(l.Seen) < w.timeout/4
}

// checkConvergence waits for the latest run to be at its level, or at its own end.
func (w *world) checkConvergence() {
	if earlier := w.latestSpec(); w.shape.scheduled {
		fired := w.await(time.Minute+recoveryLimit, func() bool {
			return w.latestSpec() != nil && (earlier == nil || w.latestSpec().Run != earlier.Run)
		})
		if !fired {
			w.fail(converges, "the schedule does not fire")
		}
	}
	if w.broken != "" {
		return
	}
	began, spec := w.now, w.latestSpec()
	converged := w.await(recoveryLimit, func() bool {
		r := w.store.Run(spec)
		if w.shape.ends() {
			return r.Phase == state.Finished && r.Stop == nil
		}
		return w.now > began+steadyTime && r.Revision == spec.Revision && (r.Settled || w.shape.curved) &&
			w.isAtLevel(w.target.run(spec.Run))
	})
	if r := w.store.Run(spec); !converged {
		w.fail(converges, "%s is %s at revision %d of %d, with %v %s",
			r.ID, r.Phase, r.Revision, spec.Revision, r.Populations, r.Reason)
	}
}

func (w *world) isAtLevel(r *run) bool {
	level := r.levels[len(r.levels)-1].level
	if !w.shape.open {
		return r.clientsPresentAt(w.now-steadyTime) == level && r.clientsPresentAt(w.now-steadyTime/2) == level
	}
	// Clocks differ, so arrivals are counted by number: none is missing, and they took as long as they should.
	last := r.newestClient - level/2
	first := last - level*int(steadyTime/time.Second)
	for id := first; id <= last; id++ {
		if r.clients[strconv.Itoa(id)] == nil {
			return false
		}
	}
	began, ended := r.clients[strconv.Itoa(first)].first, r.clients[strconv.Itoa(last)].first
	return w.now-ended < time.Second && (ended-began-steadyTime).Abs() <= 2*state.MaxSkew
}

// checkDestroy destroys everything, and waits for the runs to end and the items to be free.
func (w *world) checkDestroy() {
	if w.broken != "" {
		return
	}
	w.destroy()
	ended := w.await(recoveryLimit, w.store.RunsEnded)
	if !ended {
		w.fail(converges, "a run does not end when it is destroyed")
	}
	freed := w.await(recoveryLimit, func() bool { return w.shape.poolItems == 0 || w.allItemsFree() })
	if !freed {
		w.fail(itemsComeBack, "the pool is left with %+v", w.store.Pools[poolName])
	}
	for _, key := range slices.Sorted(maps.Keys(w.target.items)) {
		if usedBy := w.target.items[key].usedBy; usedBy != "" && !w.target.dataLost {
			w.fail(restored, "%s is free as %s left it", key, usedBy)
		}
	}
	w.advance(time.Second) // for anything that is still being sent
}

func (w *world) allItemsFree() bool {
	status := w.store.Pools[poolName]
	if status == nil || status.Busy {
		return false
	}
	if w.target.dataLost { // an item may have been used while it was being repaired, which quarantines it
		return status.Counts.Free+status.Counts.Quarantined == w.shape.poolItems
	}
	return status.Counts == state.ItemCounts{Free: w.shape.poolItems} &&
		!slices.ContainsFunc(w.store.Slots(poolName), func(s pool.Slot) bool { return s.State != pool.Free })
}

// checkLevels comes last, since a client is known to have been present only once it is seen again.
func (w *world) checkLevels() {
	for _, r := range w.target.runs {
		if w.shape.open || r.lostData {
			continue
		}
		for _, id := range slices.Sorted(maps.Keys(r.clients)) {
			at := r.clients[id].first
			// After the level is lowered, the extra clients may stay for the grace period.
			if n, limit := r.clientsPresentAt(at), math.Ceil(w.target.maxLevel(r, at-grace, at)); float64(n) > limit {
				w.fail(withinPlan, "%s had %d clients at %s, where its plans allow %.0f", r.id, n, at, limit)
			}
		}
	}
}

// checkCounts compares each run's figures with the target's. A run with a gap may have lost or interrupted attempts,
// but must never count an answer twice.
func (w *world) checkCounts() {
	for _, r := range w.target.runs {
		if w.broken != "" || r.lostData {
			continue
		}
		record := w.store.Runs[r.id]
		totals, _ := w.store.SavedTotals(context.Background(), r.id) // it cannot fail
		switch sum := totals.Metrics.Total(); {
		case record.Live.Count != sum.Count():
			w.fail(countedOnce, "the record of %s has %d attempts, and its totals %d", r.id, record.Live.Count, sum.Count())
		case sum.OK+sum.Failed > r.requests || len(record.Gaps) == 0 && sum.Count() != r.requests:
			w.fail(countedOnce, "%s counts %d attempts, %d of them interrupted, with gaps %v; the target saw %d",
				r.id, sum.Count(), sum.Interrupted, record.Gaps, r.requests)
		case len(record.Gaps) == 0 && r.requests > 0:
			w.counts["exact count"]++
		}
		if w.shape.totalSessions > 0 && record.Phase == state.Finished && record.Stop == nil {
			w.checkTotalSessions(record)
		}
	}
}

// checkTotalSessions checks that a finished run started total_sessions sessions, apart from those that lost agents had
// claimed (reserved in a sample) and not started.
func (w *world) checkTotalSessions(r *state.Run) {
	var total, forfeited int64
	started, claimed := map[string]int64{}, map[string]int64{}
	for _, s := range w.store.Samples {
		if s.Run == r.ID {
			total += s.Metrics.Sessions(populationName).Started
			started[s.Agent] += s.Metrics.Sessions(populationName).Started
			claimed[s.Agent] = max(claimed[s.Agent], s.Statuses[populationName].Claimed)
		}
	}
	for agent := range r.Sharing.Charged {
		forfeited += max(claimed[agent]-started[agent], 0)
	}
	if total+forfeited < int64(w.shape.totalSessions) {
		w.fail(converges, "%s started %d sessions of %d, and lost agents forfeited %d", r.ID, total, w.shape.totalSessions,
			forfeited)
	}
}
