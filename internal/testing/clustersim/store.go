package clustersim

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/load/pool"
	"github.com/simload/simload/internal/metrics"
	"github.com/simload/simload/internal/state"
)

// checkEvery is how often a watch asks whether it has missed anything.
const checkEvery = 250 * ms

// records is the store. It loses nothing that it has taken, and what it holds is never changed in place.
type records struct {
	*state.Records
	world *world
	// log is every write, in order, and history every sample.
	log     []entry
	history []metrics.Sample
	// delivered holds, by agent, how many of its samples the history has.
	delivered map[string]int
	totals    map[string]*metrics.Totals
	terms     pool.Settings
	pages     []pool.Page
	watches   []*watch
}

// entry is a write to a record or, if it has a sequence, a sample.
type entry struct {
	state.Update
	sequence uint64
}

func newRecords(w *world) *records {
	r := &records{Records: state.NewRecords(), world: w, delivered: map[string]int{}, totals: map[string]*metrics.Totals{}}
	r.Workspace.HeartbeatTimeout = w.timeout
	return r
}

// recoded copies a record by way of JSON, as all that agents know must survive that.
func recoded[T any](record *T) *T {
	copied := new(T)
	text, err := json.Marshal(record)
	if err == nil {
		err = json.Unmarshal(text, copied)
	}
	if err != nil {
		panic(err)
	}
	return copied
}

func copyTotals(t *metrics.Totals) *metrics.Totals {
	c := &metrics.Totals{Sum: metrics.Sum{Sequence: t.Sequence}, First: t.First, Elapsed: t.Elapsed, Progress: maps.Clone(t.Progress)}
	c.Metrics.Merge(&t.Metrics)
	return c
}

func (r *records) write(u state.Update) {
	_ = r.Apply(u) // it returns the update's error, and a write has none
	r.append(entry{Update: u})
}

func (r *records) append(e entry) {
	r.log = append(r.log, e)
	mark := len(r.log)
	r.watches = slices.DeleteFunc(r.watches, (*watch).ended)
	for _, w := range r.watches {
		if w.wants(e) {
			w.carry(func() { w.do(func() { w.reach(mark) }) })
		}
	}
}

func (r *records) putAgent(a state.Agent) {
	a.Seen = r.world.trueTime()
	r.write(state.Update{Agent: &a})
}

// putSample takes an agent's nth sample, unless it has it.
func (r *records) putSample(n int, s metrics.Sample) {
	if n > r.delivered[s.Agent] {
		r.delivered[s.Agent], r.history = n, append(r.history, s)
		r.world.note("sample of %s from %s: second %d, stage %d, revision %d, hand %d, %v", s.Run, s.Agent, s.Second, s.Stage, s.Revision, s.Assignment, s.Populations)
		r.append(entry{sequence: uint64(len(r.history))})
	}
}

func (r *records) putLease(l state.LeaderLease) {
	l.Seen = r.world.trueTime()
	r.write(state.Update{Lease: &l})
}

// change edits the workspace as a command does, by a compare-and-set that has won.
func (r *records) change(edit func(*state.Workspace)) {
	w := recoded(r.Workspace)
	edit(w)
	r.write(state.Update{Workspace: w})
}

// snapshot is the store as it was at one moment.
type snapshot struct {
	*state.Records
	// mark is the length of the log.
	mark int
}

func (r *records) snapshot() snapshot {
	s := *r.Records
	s.Runs, s.Agents, s.Pools = maps.Clone(s.Runs), maps.Clone(s.Agents), maps.Clone(s.Pools)
	return snapshot{&s, len(r.log)}
}

// watch gives the writes after a snapshot to a reader, in order and once each.
type watch struct {
	*scope
	next int
	// all is set to hear of heartbeats and samples too.
	all  bool
	hear func(entry)
}

func (s *scope) watch(from snapshot, all bool, hear func(entry)) {
	w := &watch{scope: s, next: from.mark, all: all, hear: hear}
	s.store.watches = append(s.store.watches, w)
	w.check()
}

func (w *watch) wants(e entry) bool { return w.all || e.Agent == nil && e.sequence == 0 }

func (w *watch) reach(mark int) {
	for w.next < mark && !w.ended() {
		e := w.store.log[w.next]
		if w.next++; w.wants(e) {
			w.hear(e)
		}
	}
}

func (w *watch) check() {
	asked, mark := w.clock(), 0
	w.ask(time.Second, atStore(func() { mark = len(w.store.log) }), func(answered bool) {
		if answered {
			w.reach(mark)
			w.do(func() { w.hear(entry{Update: state.Update{Current: asked}}) })
		}
		w.after(checkEvery, w.check)
	})
}
