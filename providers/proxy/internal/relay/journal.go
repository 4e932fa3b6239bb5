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
	// settleTime is how long a read of the log waits for open calls, as a caller can get its response before it is logged.
	settleTime = 20 * time.Millisecond
)

// entry is one call in the log. simload decodes it into proxymsg.Call, which must have the same fields.
type entry struct {
	Dependency    string    `sim:"dependency" doc:"The dependency's name."`
	Method        string    `sim:"method" doc:"The request's method."`
	Path          string    `sim:"path" doc:"Its path, with ids replaced by {id}."`
	Occurrence    int       `sim:"occurrence" doc:"Which call of that method and path it is, from 1."`
	Digest        string    `sim:"digest" doc:"The same for a request and its retry."`
	RunID         string    `sim:"run" doc:"Its X-Simload-Run."`
	Start         string    `sim:"start" doc:"When it came, in RFC 3339."`
	End           *string   `sim:"end" doc:"When it ended; null while it is open."`
	Status        int       `sim:"status" doc:"What the caller was answered; 0 for nothing."`
	Injected      faultKind `sim:"injected" doc:"The kind of its fault, if any."`
	GaveUp        bool      `sim:"gave_up" doc:"Whether the caller left first."`
	UpstreamError string    `sim:"upstream_error" doc:"Why the upstream gave no answer."`
}

type caseLog struct {
	Calls   []entry `sim:"calls" doc:"The case's calls, in the order that they came."`
	Dropped int     `sim:"dropped" doc:"How many calls did not fit in the log."`
}

// journal is the log of one fault case. A call that outlasts its case still writes to that case's journal.
type journal struct {
	dependency string
	began      time.Time

	mu      sync.Mutex
	log     caseLog
	seen    map[[2]string]int // counts the calls by method and path
	pending int
	settled chan struct{} // closed when no call is open
}

func newJournal(dependency string) *journal {
	j := &journal{dependency: dependency, began: time.Now(), seen: map[[2]string]int{}, settled: make(chan struct{})}
	close(j.settled)
	return j
}

// now returns the case's start plus monotonic time, so that a step of the wall clock cannot distort a measurement.
func (j *journal) now() string { return j.began.Add(time.Since(j.began)).Format(time.RFC3339Nano) }

// add numbers a call, and appends it to the log if there is room.
func (j *journal) add(c *proxiedCall) {
	endpoint := [2]string{truncate(c.req.Method), c.path()}
	j.mu.Lock()
	defer j.mu.Unlock()
	full := len(j.log.Calls) == maxEntries
	c.occurrence = j.seen[endpoint] + 1
	if c.occurrence > 1 || !full {
		j.seen[endpoint] = c.occurrence
	}
	if full {
		j.log.Dropped++
		return
	}
	j.pending++
	if j.pending == 1 {
		j.settled = make(chan struct{})
	}
	c.journal, c.logIndex = j, len(j.log.Calls)
	j.log.Calls = append(j.log.Calls, entry{
		Dependency: j.dependency, Method: endpoint[0], Path: endpoint[1], Occurrence: c.occurrence, RunID: truncate(c.runID),
		Start: j.now(),
	})
}

// updateLog copies the call's current state to its entry in the log, if it has one.
func (c *proxiedCall) updateLog(ended bool) {
	j := c.journal
	if j == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	e := &j.log.Calls[c.logIndex]
	e.Digest = c.body.digest()
	e.Status, e.Injected, e.GaveUp, e.UpstreamError = c.status, c.injected, c.callerGaveUp, c.upstreamError
	if ended {
		e.End = new(j.now())
		j.pending--
		if j.pending == 0 {
			close(j.settled)
		}
	}
}

func (r *Relay) calls(context.Context, none) (caseLog, error) {
	j := r.journal.Load()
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

// totals is the result of the action "counts". simload decodes it into proxymsg.Counts, which has the same fields.
type totals struct {
	Calls             int64            `sim:"calls" doc:"All calls."`
	WithRunHeader     int64            `sim:"marked" doc:"Calls with an X-Simload-Run."`
	Injected          int64            `sim:"injected" doc:"Calls that got a fault."`
	ByRule            map[string]int64 `sim:"by_rule" doc:"Calls that got a fault, by the rule's id."`
	UpstreamErrors    int64            `sim:"upstream_errors" doc:"Calls that the upstream did not answer."`
	LastUpstreamError string           `sim:"last_upstream_error" doc:"The latest such error."`
	Overflowed        int64            `sim:"overflowed" doc:"Calls that met one of the proxy's limits."`
}

// counters count the calls since the proxy started.
type counters struct {
	calls, withRunHeader, overflowed atomic.Int64

	mu     sync.Mutex
	totals totals
}

func (t *counters) addInjected(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.totals.Injected++
	if id != "" {
		t.totals.ByRule[id]++
	}
}

func (t *counters) addUpstreamError(reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.totals.UpstreamErrors++
	t.totals.LastUpstreamError = reason
}

// prune drops the counts of rules that are no longer in force, once there are more than maxRuleIDs.
func (t *counters) prune(rules []rule) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.totals.ByRule) > maxRuleIDs {
		maps.DeleteFunc(t.totals.ByRule, func(id string, _ int64) bool {
			return !slices.ContainsFunc(rules, func(r rule) bool { return r.ID == id })
		})
	}
}

func (r *Relay) counts(context.Context, none) (totals, error) {
	t := &r.counters
	t.mu.Lock()
	defer t.mu.Unlock()
	snapshot := t.totals
	snapshot.ByRule = maps.Clone(snapshot.ByRule)
	snapshot.Calls = t.calls.Load()
	snapshot.WithRunHeader = t.withRunHeader.Load()
	snapshot.Overflowed = t.overflowed.Load()
	return snapshot, nil
}
