package guardrail

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// maxBuckets bounds a window's memory. A window of more seconds than this advances a bucket at a time, and so covers
// up to one bucket more than its length.
const maxBuckets = 60

// slidingWindow holds the metrics of a run's last seconds.
type slidingWindow struct {
	length time.Duration
	// filter drops the actions that no condition reads, which keeps the window small enough to add up every second.
	filter actionFilter
	// buckets are oldest first. The last one ends at the second through.
	buckets []*bucket
	through int64
	// late holds metrics whose bucket has already left the window. When the window next advances they move to
	// lateIncluded, and count in that one summary.
	late, lateIncluded *metrics.Set
	// loadEnded is set once the load has ended. From then on, no bucket leaves the window.
	loadEnded bool
}

// actionFilter lists the actions that a condition reads by name. keepsAll is set if it may read any action.
type actionFilter struct {
	actions  []string
	keepsAll bool
}

func filterFor(reads [][]string) (f actionFilter) {
	for _, path := range reads {
		if len(path) > 0 && slices.Contains([]string{"population", "route", "apart"}, path[0]) {
			path = path[min(len(path), 2):]
		}
		switch {
		case len(path) == 0 || len(path) == 1 && path[0] == "action":
			f.keepsAll = true
		case path[0] == "action":
			f.actions = append(f.actions, path[1])
		}
	}
	return f
}

// covers reports whether f keeps every action that other needs.
func (f actionFilter) covers(other actionFilter) bool {
	missing := func(action string) bool { return !slices.Contains(f.actions, action) }
	return f.keepsAll || !other.keepsAll && !slices.ContainsFunc(other.actions, missing)
}

func (f actionFilter) merge(into, from *metrics.Set) {
	if f.keepsAll {
		into.Merge(from)
	} else {
		into.MergeKeepingActions(from, f.actions)
	}
}

type bucket struct {
	from    int64
	metrics metrics.Set
}

func (w *slidingWindow) seconds() int64 { return max(int64((w.length+time.Second-1)/time.Second), 1) }

// extend adds what was counted between the window's end and a later second.
func (w *slidingWindow) extend(through int64, counted *metrics.Set) {
	width := (w.seconds() + maxBuckets - 1) / maxBuckets
	if n := len(w.buckets); n == 0 || w.through-w.buckets[n-1].from >= width {
		w.buckets = append(w.buckets, &bucket{from: w.through})
	}
	w.filter.merge(&w.buckets[len(w.buckets)-1].metrics, counted)
	w.through = through
	for !w.loadEnded && len(w.buckets) > 1 && w.buckets[1].from <= through-w.seconds() {
		w.buckets = slices.Delete(w.buckets, 0, 1)
	}
}

// addLate adds the metrics of a second that the window has already passed.
func (w *slidingWindow) addLate(second int64, counted *metrics.Set) {
	for _, b := range slices.Backward(w.buckets) {
		if b.from <= second && (w.loadEnded || second > w.through-w.seconds()) {
			w.filter.merge(&b.metrics, counted)
			return
		}
	}
	if w.late == nil {
		w.late = new(metrics.Set)
	}
	w.filter.merge(w.late, counted)
}

// windowSummary holds a window's figures at one moment, as JSON text.
type windowSummary struct {
	text []byte
	err  error
	// covered is the time that the figures cover. full is set if that is the window's whole length.
	covered time.Duration
	full    bool
	overdue int64
	// stalledQueues is as in readiness.
	stalledQueues []string
}

// summarize returns the figures that are read, with rates over the time up to until. An overdue attempt, which has been
// in flight for longer than the window, counts as a failure that took the window's length.
func (w *slidingWindow) summarize(
	until time.Duration, overdue []state.Overdue, names state.Declared, reads [][]string,
) *windowSummary {
	from := w.through
	if len(w.buckets) > 0 {
		from = w.buckets[0].from
	}
	covered := max(until-time.Duration(from)*time.Second, 0)
	var sum metrics.Set
	projection := metrics.NewProjection(reads)
	for _, b := range w.buckets {
		projection.Merge(&sum, &b.metrics)
	}
	if w.lateIncluded != nil {
		projection.Merge(&sum, w.lateIncluded)
	}
	r := &windowSummary{covered: covered, full: int64(covered/time.Second) >= w.seconds()}
	r.stalledQueues = countStalledValues(&sum, w.length)
	readsApart := slices.ContainsFunc(reads, func(path []string) bool { return len(path) == 0 || path[0] == "apart" })
	for _, o := range overdue {
		if o.Window != w.length || o.Apart && !readsApart {
			continue
		}
		key := metrics.Key{Population: o.Population, Route: o.Route, Action: o.Action}
		if o.Apart {
			key.Auxiliary = metrics.ApartName(o.Action)
		}
		series := sum.Series(key)
		series.Failed, r.overdue = series.Failed+o.Count, r.overdue+o.Count
		for range o.Count {
			series.Latency.Record(w.length)
			series.Service.Record(w.length)
		}
	}
	r.text, r.err = json.Marshal(projection.Summarize(&sum, covered, names))
	return r
}
