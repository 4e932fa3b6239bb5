package coordinator

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// maxSlices bounds a window's memory. A window of more seconds than this moves
// on a slice at a time, and so reaches back by up to a slice more than its length.
const maxSlices = 60

// window holds the figures of a run's last seconds.
type window struct {
	length time.Duration
	// focus keeps a window of many series small enough to add up every second.
	focus focus
	// slices are oldest first, and the last ends at the second through.
	slices  []*slice
	through int64
	// stragglers came too late for their own second. They count in the next reading, as due.
	stragglers, due *metrics.Set
	// closed is set once the load has ended. From then on, no slice leaves the window.
	closed bool
}

// focus is the actions that a condition reads by name, unless it may read any.
type focus struct {
	actions []string
	any     bool
}

func focusOf(reads [][]string) (f focus) {
	for _, path := range reads {
		if len(path) > 0 && slices.Contains([]string{"population", "route", "apart"}, path[0]) {
			path = path[min(len(path), 2):]
		}
		switch {
		case len(path) == 0 || len(path) == 1 && path[0] == "action":
			f.any = true
		case path[0] == "action":
			f.actions = append(f.actions, path[1])
		}
	}
	return f
}

// covers reports whether figures kept for f will do for other.
func (f focus) covers(other focus) bool {
	return f.any || !other.any && !slices.ContainsFunc(other.actions, func(a string) bool { return !slices.Contains(f.actions, a) })
}

func (f focus) merge(into, from *metrics.Set) {
	if f.any {
		into.Merge(from)
	} else {
		into.MergeNamed(from, f.actions)
	}
}

type slice struct {
	from  int64
	tally metrics.Set
}

func (w *window) seconds() int64 { return max(secondsBegun(w.length), 1) }

// extend adds what was counted between the window's end and a later second.
func (w *window) extend(through int64, t *metrics.Set) {
	width := (w.seconds() + maxSlices - 1) / maxSlices
	if n := len(w.slices); n == 0 || w.through-w.slices[n-1].from >= width {
		w.slices = append(w.slices, &slice{from: w.through})
	}
	w.focus.merge(&w.slices[len(w.slices)-1].tally, t)
	w.through = through
	for !w.closed && len(w.slices) > 1 && w.slices[1].from <= through-w.seconds() {
		w.slices = slices.Delete(w.slices, 0, 1)
	}
}

// amend adds figures of a second that the window has gone past.
func (w *window) amend(second int64, t *metrics.Set) {
	for _, s := range slices.Backward(w.slices) {
		if s.from <= second && (w.closed || second > w.through-w.seconds()) {
			w.focus.merge(&s.tally, t)
			return
		}
	}
	if w.stragglers == nil {
		w.stragglers = new(metrics.Set)
	}
	w.focus.merge(w.stragglers, t)
}

// admitStragglers reports whether the next reading has any.
func (w *window) admitStragglers() bool {
	w.due, w.stragglers = w.stragglers, nil
	return w.due != nil
}

// snapshot is a window's figures at one moment.
type snapshot struct {
	text []byte
	err  error
	// covered is the time that the figures are of, and whole tells that it fills the window.
	covered time.Duration
	whole   bool
	overdue int64
}

// read counts each overdue attempt as one that failed after the window's length.
// It has only the figures that are read.
func (w *window) read(overdue []state.Overdue, names state.Declared, reads [][]string) *snapshot {
	return w.summarize(time.Duration(w.through-w.slices[0].from)*time.Second, overdue, names, reads)
}

func (w *window) summarize(
	covered time.Duration, overdue []state.Overdue, names state.Declared, reads [][]string,
) *snapshot {
	var sum metrics.Set
	excerpt := metrics.NewProjection(reads)
	for _, s := range w.slices {
		excerpt.Merge(&sum, &s.tally)
	}
	if w.due != nil {
		excerpt.Merge(&sum, w.due)
	}
	r := &snapshot{covered: covered, whole: int64(covered/time.Second) >= w.seconds()}
	for _, o := range overdue {
		if o.Window != w.length {
			continue
		}
		s := sum.Series(metrics.Key{Population: o.Population, Route: o.Route, Action: o.Action})
		s.Failed, r.overdue = s.Failed+o.Count, r.overdue+o.Count
		for range o.Count {
			s.Latency.Record(w.length)
			s.Service.Record(w.length)
		}
	}
	r.text, r.err = json.Marshal(excerpt.Summarize(&sum, covered, names))
	return r
}

// readToEnd reads a closed window, with all that the drain added. Its rates are over the time until the load ended.
func (w *window) readToEnd(loadEnded time.Duration, names state.Declared, reads [][]string) *snapshot {
	from := w.through
	if len(w.slices) > 0 {
		from = w.slices[0].from
	}
	return w.summarize(max(loadEnded-time.Duration(from)*time.Second, 0), nil, names, reads)
}
