package clustersim

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// This file holds the figures that runs report of their queue against the target's own record.

const (
	// Two values count as ordered only if they were put putMargin apart, which allows for a handover. Their takes are
	// compared within takeMargin, which allows for the way to the target.
	putMargin  = 600 * ms
	takeMargin = 100 * ms
	// ageMargin is how far the mean age may be from the target's. An age leaves out the time in the network.
	ageMargin = 40 * ms
)

// generation has the runs that shared the queue, in the order in which they ended, and the values that they put.
type generation struct {
	runs   []*usage
	values []*queuedValue
	// The sums of the runs' figures, and what the last one says is left.
	put, taken, dropped, lost, left int64
}

// usage is what a run reports of the queue.
type usage struct {
	*run
	record *state.Run
	totals *metrics.Totals
	queue  *metrics.Queue
}

func (l *generation) has(run string) bool {
	return slices.ContainsFunc(l.runs, func(u *usage) bool { return u.id == run })
}

// checkFlow waits for values to reach the takers again, once the load has converged. Unless a backlog is in the way,
// one of them must have been put since.
func (w *world) checkFlow() {
	if w.shape.queue.capacity == 0 || w.shape.ends() || w.broken != "" {
		return
	}
	began, earlier := w.now, len(w.target.values)
	flows := w.await(recoveryLimit, func() bool {
		if w.shape.queue.backlog {
			return w.target.lastTakeAt > began
		}
		return slices.ContainsFunc(w.target.values[earlier:], (*queuedValue).wasSeen)
	})
	if !flows {
		w.fail(valuesFlow, "the last value was taken at %s", w.target.lastTakeAt)
	}
}

func (w *world) checkQueue() {
	if w.shape.queue.capacity == 0 || w.broken != "" {
		return
	}
	for _, l := range w.generations() {
		if slices.ContainsFunc(l.runs, func(u *usage) bool { return u.lostData }) {
			continue
		}
		for _, u := range l.runs {
			w.checkUsage(u)
		}
		w.checkBalance(l)
		w.checkLoss(l)
		w.checkCapacity(l)
		w.checkOrder(l)
	}
}

func (w *world) generations() (generations []*generation) {
	byID := map[int64]*generation{}
	byEnd := func(a, b *run) int { return cmp.Compare(a.endOrder, b.endOrder) }
	for _, r := range slices.SortedStableFunc(slices.Values(w.target.runs), byEnd) {
		record := w.store.Runs[r.id]
		if record == nil || record.Queues[queueName].ID == 0 {
			continue
		}
		id := record.Queues[queueName].ID
		if byID[id] == nil {
			byID[id] = new(generation)
			generations = append(generations, byID[id])
		}
		totals, _ := w.store.SavedTotals(context.Background(), r.id) // it cannot fail
		l, q := byID[id], totals.Metrics.WithAccounts(record.QueueAccounts).Queue(queueName)
		level, _ := q.Level()
		l.runs = append(l.runs, &usage{r, record, totals, q})
		l.put, l.taken, l.dropped, l.lost = l.put+q.Put, l.taken+q.Taken, l.dropped+q.Dropped, l.lost+q.Lost
		l.left = level.Depth
	}
	for _, l := range generations {
		l.values = slices.DeleteFunc(slices.Clone(w.target.values), func(v *queuedValue) bool { return !l.has(v.putBy.run) })
	}
	return generations
}

// checkUsage compares what a run's agents counted with what they did. Without gaps, the only leeway is for a reply or
// a call that the end of the run cut off. With gaps, an agent that did not finish may also have counted too little.
// So may one with a gap of its own, since a reply that comes to a dropped client puts nothing.
func (w *world) checkUsage(u *usage) {
	hasGaps := len(u.record.Gaps) > 0
	isCounted := func(p participant) bool {
		last := u.totals.Progress[p.agent]
		return !hasGaps || last.Stage == state.StageDone && len(last.Gaps) == 0
	}
	var leastPut, mostPut, leastTaken, mostTaken int64
	var ages time.Duration
	for _, v := range w.target.values {
		if v.putBy.run == u.id {
			mostPut++
			leastPut += count(isCounted(v.putBy))
		}
		if v.takenBy.run == u.id {
			mostTaken++
			leastTaken += count(isCounted(v.takenBy) && v.wasSeen())
		}
		if v.takenBy.run == u.id && v.wasSeen() {
			ages += v.seenAt - v.putAt
		}
	}
	leastPut -= u.totals.Metrics.Total().Interrupted
	account := u.record.QueueAccounts[queueName]
	if put, taken := u.queue.Put-account.Unreported, u.queue.Taken; put < leastPut || put > mostPut ||
		taken < leastTaken || taken > mostTaken || !hasGaps && account.Lost+account.Unreported > 0 {
		w.fail(valuesCounted, "%s counts %d put and %d taken, with gaps %v; the target saw %d to %d and %d to %d",
			u.id, put, taken, u.record.Gaps, leastPut, mostPut, leastTaken, mostTaken)
	}
	if leastTaken == 0 || leastTaken < mostTaken || leastPut < mostPut {
		return
	}
	w.counts["exact queue count"]++
	mean := time.Duration(*u.queue.Age.Distribution().Mean * float64(ms))
	if want := ages / time.Duration(leastTaken); w.target.wasCalm(0, u.stopBy) && (mean-want).Abs() > ageMargin+want/100 {
		w.fail(valuesCounted, "the mean age in %s is %s, and the target saw %s", u.id, mean, want)
	}
}

func count(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// checkBalance checks that the figures add up. The agents count what is left, and the coordinator what is lost.
// A value that one run reported as lost counts as put again if it turns up later.
func (w *world) checkBalance(l *generation) {
	last := l.runs[len(l.runs)-1]
	if l.put != l.taken+l.dropped+l.left+l.lost || l.put > int64(len(l.values))+l.lost {
		w.fail(valuesAddUp, "up to %s, %d were put, %d taken, %d dropped, %d left and %d lost; the target gave %d",
			last.id, l.put, l.taken, l.dropped, l.left, l.lost, len(l.values))
	}
	for _, v := range l.values {
		if v.wasSeen() && !l.has(v.takenBy.run) {
			w.fail(valuesAddUp, "%s took a value of %s, which was reported as left", v.takenBy.run, v.putBy.run)
		}
	}
	for _, u := range l.runs {
		isUnsettled := func(g state.Gap) bool {
			return strings.Contains(g.Reason, "did not say in time") || strings.Contains(g.Reason, "could not pass")
		}
		if i := slices.IndexFunc(u.record.Gaps, isUnsettled); i >= 0 && w.target.wasCalm(u.stopBy-3*w.timeout, u.stopBy) {
			w.fail(valuesFlow, "%s did not settle: %s", u.id, u.record.Gaps[i].Reason)
		}
	}
}

// checkLoss checks that values are lost only with an agent that did not leave gracefully, and that no run passes then.
func (w *world) checkLoss(l *generation) {
	failed := false
	for _, u := range l.runs {
		for _, agent := range slices.Sorted(maps.Keys(u.agents)) {
			p := w.machineOf[agent].process
			failed = failed || !w.target.leftGracefully[agent] && (p.agent != agent || p.dead)
		}
		if u.queue.Lost > 0 && u.record.Result == state.ResultPassed {
			w.fail(noValueLost, "%s passed with %d lost values", u.id, u.queue.Lost)
		}
	}
	for _, u := range l.runs {
		if account := u.record.QueueAccounts[queueName]; !failed && account.Lost+account.Unreported > 0 {
			w.fail(noValueLost, "%s has the account %+v, and no agent failed", u.id, account)
		}
	}
	w.counts["value lost"] += int(l.lost)
	w.counts["value dropped"] += int(l.dropped)
}

// checkCapacity checks that values are dropped only if the target's record shows that the queue was full, and that
// no more are left than it holds, besides those that were on their way to a taker.
func (w *world) checkCapacity(l *generation) {
	shape, peak := w.shape.queue, 0
	for _, v := range l.values {
		depth := 0
		for _, other := range l.values {
			depth += int(count(other.putAt <= v.putAt+putMargin && other.seenAt > v.putAt))
		}
		peak = max(peak, depth)
		if peak > shape.capacity {
			break
		}
	}
	last := l.runs[len(l.runs)-1]
	settled := last.record.Phase == state.Finished && w.target.wasCalm(0, last.stopBy)
	if l.dropped > 0 && peak <= shape.capacity || settled && l.left > int64(shape.capacity+takers) {
		w.fail(withinCapacity, "up to %s, %d were dropped and %d left; the capacity is %d, and at most %d were waiting",
			last.id, l.dropped, l.left, shape.capacity, peak)
	}
}

// checkOrder checks that no value overtook an older one, unless a fault delayed that. If none was dropped, lost or
// taken without being sent, then a value that was never taken must not have been overtaken either.
func (w *world) checkOrder(l *generation) {
	var seen int64
	var lastTakeAt time.Duration
	for _, v := range l.values {
		if v.wasSeen() {
			seen, lastTakeAt = seen+1, max(lastTakeAt, v.seenAt)
		}
	}
	allAreLeft := seen+l.left == int64(len(l.values))
	for _, older := range l.values {
		if !older.wasSeen() && !allAreLeft || !w.target.wasCalm(older.putAt, older.putAt+putMargin) {
			continue
		}
		waitedUntil := min(older.seenAt, lastTakeAt)
		for _, newer := range l.values {
			if newer.putAt > older.putAt+putMargin && newer.seenAt < waitedUntil-takeMargin &&
				w.target.wasCalm(newer.seenAt, newer.seenAt+takeMargin) {
				w.fail(oldestFirst, "a value put at %s was taken at %s, and one put at %s still waited at %s",
					newer.putAt, newer.seenAt, older.putAt, waitedUntil)
			}
		}
	}
}
