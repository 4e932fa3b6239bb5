package relay

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxEntries = 10_000
	maxRuleIDs = 1000
	// settleTime covers the moment between a caller having its answer and the handler noting that.
	settleTime = 20 * time.Millisecond
)

// entry is the provider's side of model.ProxiedCall.
type entry struct {
	Dependency    string  `sim:"dependency" doc:"The dependency's name."`
	Method        string  `sim:"method" doc:"The request's method."`
	Path          string  `sim:"path" doc:"Its path, with ids folded."`
	Occurrence    int     `sim:"occurrence" doc:"Which call of that name it is, from 1."`
	Digest        string  `sim:"digest" doc:"The same for a request and its retry."`
	Run           string  `sim:"run" doc:"Its X-Simload-Run."`
	Start         string  `sim:"start" doc:"When it came, in RFC 3339."`
	End           *string `sim:"end" doc:"When it ended; null while it is open."`
	Status        int     `sim:"status" doc:"What the caller was answered; 0 for nothing."`
	Injected      kind    `sim:"injected" doc:"The kind of its fault, if any."`
	GaveUp        bool    `sim:"gave_up" doc:"Whether the caller left first."`
	UpstreamError string  `sim:"upstream_error" doc:"Why the upstream gave no answer."`
}

type caseLog struct {
	Calls   []entry `sim:"calls" doc:"The case's calls, in the order that they came."`
	Dropped int     `sim:"dropped" doc:"How many more there were."`
}

// journal is the log of one case. A call that outlasts its case writes to the old one.
type journal struct {
	dependency string
	began      time.Time

	mu      sync.Mutex
	log     caseLog
	seen    map[[2]string]int
	pending int
	// settled is closed when no call is open.
	settled chan struct{}
}

func newJournal(dependency string) *journal {
	j := &journal{dependency: dependency, began: time.Now(), seen: map[[2]string]int{}, settled: make(chan struct{})}
	close(j.settled)
	return j
}

// now is the wall clock as of the case's start, so that a step of it cannot distort a measurement.
func (j *journal) now() string { return j.began.Add(time.Since(j.began)).Format(time.RFC3339Nano) }

// add numbers a call, and gives it a place in the log if there is room.
func (j *journal) add(c *call) {
	name := [2]string{clip(c.req.Method), c.path()}
	j.mu.Lock()
	defer j.mu.Unlock()
	full := len(j.log.Calls) == maxEntries
	if c.occurrence = j.seen[name] + 1; c.occurrence > 1 || !full {
		j.seen[name] = c.occurrence
	}
	if full {
		j.log.Dropped++
		return
	}
	if j.pending++; j.pending == 1 {
		j.settled = make(chan struct{})
	}
	c.journal, c.place = j, len(j.log.Calls)
	j.log.Calls = append(j.log.Calls, entry{
		Dependency: j.dependency, Method: name[0], Path: name[1], Occurrence: c.occurrence, Run: clip(c.run), Start: j.now(),
	})
}

// note copies what is known of a call into the log, if it has a place there.
func (c *call) note(ended bool) {
	j := c.journal
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	e := &j.log.Calls[c.place]
	e.Digest, e.Status, e.Injected, e.GaveUp, e.UpstreamError = c.body.digest(), c.status, c.injected, c.gaveUp, c.upstreamError
	if ended {
		e.End = new(j.now())
		if j.pending--; j.pending == 0 {
			close(j.settled)
		}
	}
}

func (r *Relay) calls(context.Context, none) (caseLog, error) {
	j := r.current.Load()
	if j == nil {
		return caseLog{}, nil
	}
	j.mu.Lock()
	settled := j.settled
	j.mu.Unlock()
	select {
	case <-settled:
	case <-time.After(settleTime):
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return caseLog{slices.Clone(j.log.Calls), j.log.Dropped}, nil
}

// totals is the provider's side of model.ProxyCounts.
type totals struct {
	Calls             int64            `sim:"calls" doc:"All calls."`
	Marked            int64            `sim:"marked" doc:"Those with an X-Simload-Run."`
	Injected          int64            `sim:"injected" doc:"Those that got a fault."`
	ByRule            map[string]int64 `sim:"by_rule" doc:"The same, by the rule's id."`
	UpstreamErrors    int64            `sim:"upstream_errors" doc:"Those that the upstream did not answer."`
	LastUpstreamError string           `sim:"last_upstream_error" doc:"Why it last did not."`
	Overflowed        int64            `sim:"overflowed" doc:"Those that met one of the proxy's limits."`
}

// tally counts from the proxy's start.
type tally struct {
	calls, marked, overflowed atomic.Int64

	mu     sync.Mutex
	faults totals
}

func (t *tally) injected(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.faults.Injected++; id == "" {
		return
	}
	if t.faults.ByRule == nil {
		t.faults.ByRule = map[string]int64{}
	}
	t.faults.ByRule[id]++
}

func (t *tally) upstreamFailed(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults.UpstreamErrors++
	t.faults.LastUpstreamError = reason
}

// makeRoom forgets the ids of all other rules, once there are too many.
func (t *tally) makeRoom(rules []rule) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.faults.ByRule) > maxRuleIDs {
		maps.DeleteFunc(t.faults.ByRule, func(id string, _ int64) bool {
			return !slices.ContainsFunc(rules, func(r rule) bool { return r.ID == id })
		})
	}
}

func (r *Relay) counts(context.Context, none) (totals, error) {
	t := &r.tally
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.faults
	all.ByRule = maps.Clone(all.ByRule)
	all.Calls, all.Marked, all.Overflowed = t.calls.Load(), t.marked.Load(), t.overflowed.Load()
	return all, nil
}
