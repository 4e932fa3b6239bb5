package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/load/deadline"
	"github.com/simload/simload/internal/state"
)

const (
	// maxWriteWait is how long to wait for the write of a heartbeat or of the leader lease before sending another. NATS
	// never answers a write that arrives while its servers elect a leader.
	maxWriteWait = 2 * time.Second
	// clockInterval is the time between two comparisons of the agent's clock with a shared store's.
	clockInterval = 10 * time.Second
	// maxUnreadable is how many digests of sources that this agent cannot compile a heartbeat lists.
	maxUnreadable = 16
)

// renewalInterval is the time between two heartbeats, or two renewals of the leader lease. It is a small part of the
// timeout, since only the rest is left for an election in the store. It is over a second only in a rehearsal.
func renewalInterval(timeout time.Duration) time.Duration {
	return max(min(timeout/6, time.Second), timeout/1000)
}

// heartbeat writes an incarnation's record to the store, and keeps its send deadline.
type heartbeat struct {
	inc   *incarnation
	right sendRight
	// record holds the fields that last from one heartbeat to the next. Its slices and maps are replaced, not changed.
	record state.Agent
	// clients counts the active clients, by run.
	clients map[string]int
	timer   *timer
	// writing is set while a heartbeat is being written, and changed if the record has changed since the write began.
	writing, changed bool
	// failing is set if the last heartbeat was not stored.
	everStored, failing bool
	// recovering is set while the embedded agent ends its runs after its send deadline has passed.
	recovering bool
}

func (h *heartbeat) init(inc *incarnation) {
	h.inc, h.clients, h.timer = inc, map[string]int{}, inc.newTimer(h.send)
	h.right = newSendRight(inc.joinedAt, inc.timeout(), inc.sharedStore())
	h.record = inc.node.options.Process
	h.record.ID, h.record.Since = inc.id, inc.joinedAt.UTC()
	h.publishDeadline()
}

func (h *heartbeat) start() {
	h.timer.set(0)
	if h.inc.sharedStore() {
		h.inc.after(clockInterval, h.checkClock)
	}
}

// sendSoon sends the next heartbeat early, because the record has a change that other processes wait for.
func (h *heartbeat) sendSoon() {
	h.changed = true
	if h.inc.started && !h.writing {
		h.timer.set(0)
	}
}

// next returns the heartbeat to write now.
func (h *heartbeat) next() state.Agent {
	record, services := h.record, h.inc.node.services
	record.API, record.Prometheus, record.Proxies = services.API, services.Export, services.Proxies
	record.Timeout, record.SendUntil = h.inc.timeout(), h.right.until().UTC()
	record.Queues = h.inc.queues.holdings()
	if h.right.lapsed() {
		record.Ready = nil // a run that started now would be ended along with the runs from before the lapse
	}
	for _, n := range h.clients {
		record.Clients += n
	}
	return record
}

func (h *heartbeat) send() {
	inc := h.inc
	began, record := inc.now(), h.next()
	if h.right.ended {
		silence := deadline.Overdue(began, h.right.until()) + record.Timeout
		inc.stop(fmt.Errorf("halted, because the agent had no heartbeat for %s", silence.Round(time.Second)))
		return
	}
	if h.right.lapsed() && !h.recovering {
		h.recoverFromLapse()
	}
	h.updateDeadline(func() { h.right.setTimeout(began, record.Timeout) })

	timeout := record.Timeout
	if inc.sharedStore() {
		timeout = min(timeout/2, maxWriteWait)
	}
	h.writing, h.changed = true, false
	put := write("heartbeat", func(ctx context.Context, io IO) error { return io.PutAgent(ctx, &record) })
	request(inc.scope, put.withTimeout(timeout), func(_ none, err error) { h.onWriteResult(began, record.Timeout, err) })
}

func (h *heartbeat) onWriteResult(began time.Time, timeout time.Duration, err error) {
	inc := h.inc
	pause := retryPause
	switch {
	case err == nil:
		h.updateDeadline(func() { h.right.heartbeatStored(began) })
		h.everStored = true
		pause = renewalInterval(timeout)
	case errors.Is(err, state.ErrReplaced) && !h.right.lapsed():
		inc.stop(err)
		return
	case !h.failing:
		inc.logf("heartbeat: %v", err)
	}
	h.writing, h.failing = false, err != nil
	if h.changed {
		pause = 0
	}
	h.timer.set(pause - inc.now().Sub(began))
}

// confirm records that, at a time, the agent had the store's current workspace record.
func (h *heartbeat) confirm(at time.Time) {
	h.updateDeadline(func() { h.right.confirm(at) })
}

// updateDeadline applies a change to the right to send, and publishes the new send deadline.
func (h *heartbeat) updateDeadline(change func()) {
	old := h.right.until()
	change()
	if !h.right.until().Equal(old) {
		h.publishDeadline()
	}
}

// publishDeadline emits the send deadline. While the store is slow to record a halt, the deadline is now.
func (h *heartbeat) publishDeadline() {
	until := h.right.until()
	if h.inc.node.overdueHalts > 0 {
		until = h.inc.now()
	}
	h.inc.emit(SetDeadline{until})
}

// recoverFromLapse ends the embedded agent's runs after its send deadline has passed, as in a freeze or with a stalled
// disk. The agent may send again only once they have ended.
func (h *heartbeat) recoverFromLapse() {
	inc := h.inc
	h.recovering = true
	request(inc.scope, read("end lapsed runs", stopStartedRuns), func(allEnded bool, err error) {
		if err != nil {
			inc.logf("%s, and its runs could not be ended: %v", deadline.GapReason, err)
		}
		if allEnded {
			h.updateDeadline(func() { h.right.recover(inc.now()) })
			h.sendSoon()
		}
		h.recovering = h.right.lapsed()
		if h.recovering {
			inc.after(retryPause, h.recoverFromLapse)
		}
	})
}

// stopStartedRuns stops, as lost, the runs that have started. It reports whether all of them had ended already.
func stopStartedRuns(ctx context.Context, io IO) (allEnded bool, err error) {
	records, err := io.Read(ctx)
	if err != nil {
		return false, nil //nolint:nilerr // the heartbeat reports an unreachable store, and ends the agent
	}
	isSending := func(spec state.RunSpec) bool {
		phase := records.Run(&spec).Phase
		return phase != state.Starting && !phase.Ended()
	}
	if !slices.ContainsFunc(records.Workspace.Specs, isSending) {
		return true, nil
	}
	_, err = changeOp("", func(w *state.Workspace) (changed bool) {
		for i, spec := range w.Specs {
			if isSending(spec) && (spec.Stop == nil || !spec.Stop.Halt) {
				w.Specs[i].RequestStop(state.LostStop(deadline.GapReason))
				changed = true
			}
		}
		return changed
	}).do(ctx, io)
	return false, err
}

func (h *heartbeat) countClients(p state.Progress) {
	clients := 0
	for _, level := range p.Populations {
		clients += level.Active
	}
	if h.clients[p.Run] != clients && p.Stage != state.StageRamping {
		h.sendSoon()
	}
	h.clients[p.Run] = clients
	if clients == 0 {
		delete(h.clients, p.Run)
	}
}

// setUnreadable records whether this agent fails to compile the sources with a digest.
func (h *heartbeat) setUnreadable(config string, unreadable bool) {
	if slices.Contains(h.record.Unreadable, config) == unreadable {
		return
	}
	configs := slices.DeleteFunc(slices.Clone(h.record.Unreadable), func(c string) bool { return c == config })
	if unreadable {
		configs = append(configs, config)
	}
	h.record.Unreadable = configs[max(0, len(configs)-maxUnreadable):]
	h.sendSoon()
}

// clockReading is the store's clock, read at some moment between the agent's times before and after.
type clockReading struct{ before, store, after time.Time }

func (inc *incarnation) readClock(done func(clockReading, error)) {
	before := inc.now()
	now := read("clock", func(ctx context.Context, io IO) (time.Time, error) { return io.Now(ctx) })
	request(inc.scope, now, func(store time.Time, err error) { done(clockReading{before, store, inc.now()}, err) })
}

func (h *heartbeat) checkClock() {
	h.inc.readClock(func(c clockReading, err error) {
		if err == nil { // the heartbeat deals with a store that fails
			h.updateClockRefusal(c)
		}
		h.inc.after(clockInterval, h.checkClock)
	})
}

func (h *heartbeat) updateClockRefusal(c clockReading) {
	inc, old := h.inc, h.record.Refused
	h.record.Refused = c.refusalReason(old)
	switch refused := h.record.Refused; {
	case refused == old:
		return
	case old == "":
		inc.logf("agent %s takes no load: %s", inc.id, refused)
	case refused == "":
		inc.logf("agent %s takes load again: its clock agrees with the store's", inc.id)
	}
	h.sendSoon()
	inc.updateServices()
}

// refusalReason says why an agent with this clock must refuse load, or is empty. If the reading was too slow to decide,
// it returns the previous reason.
func (c clockReading) refusalReason(previous string) string {
	const format = "its clock is at least %s %s the store's, and %s is the most allowed; set both by NTP"
	switch minSkew, maxSkew := c.before.Sub(c.store), c.after.Sub(c.store); {
	case minSkew > state.MaxSkew:
		return fmt.Sprintf(format, minSkew.Round(time.Millisecond), "ahead of", state.MaxSkew)
	case maxSkew < -state.MaxSkew:
		return fmt.Sprintf(format, -maxSkew.Round(time.Millisecond), "behind", state.MaxSkew)
	case minSkew >= -state.MaxSkew && maxSkew <= state.MaxSkew:
		return ""
	}
	return previous
}

// sendRight computes an incarnation's send deadline. Its times are on the agent's own clock.
//
// The agent may send for one heartbeat timeout after the earlier of two times: its last stored heartbeat, and its last
// confirmation that it has the store's current workspace record. So an agent stops by itself when it is cut off, and
// also when its writes succeed but it would miss a halt.
type sendRight struct {
	sharedStore bool
	timeout     time.Duration
	// byHeartbeat and byConfirmation are the deadlines that follow from those two times.
	byHeartbeat, byConfirmation time.Time
	// lapsedAt is when the deadline passed. It is zero until then.
	lapsedAt time.Time
	// ended is set once the incarnation is over for good.
	ended bool
}

// newSendRight gives a new incarnation one timeout to store its first heartbeat. Until then it has no shards.
func newSendRight(now time.Time, timeout time.Duration, shared bool) sendRight {
	until := now.Add(timeout)
	return sendRight{sharedStore: shared, timeout: timeout, byHeartbeat: until, byConfirmation: until}
}

// until is the send deadline. Once the deadline has passed, only recover moves it.
func (r *sendRight) until() time.Time {
	if r.lapsed() {
		return r.lapsedAt
	}
	return earlier(r.byHeartbeat, r.byConfirmation)
}

// checkLapse records, at the start of each step, whether the deadline has passed. Setting the clock back undoes
// nothing.
//
// On a shared store the incarnation ends with the lapse. The embedded agent also serves proxies, leases and schedules
// that no other agent can take over, so it has state.LostAfter in which to recover.
func (r *sendRight) checkLapse(now time.Time) {
	if deadline.Overdue(now, r.until()) >= 0 {
		r.lapsedAt = r.until()
	}
	if r.lapsed() {
		limit := r.lapsedAt.Add(max(state.LostAfter-r.timeout, 0))
		r.ended = r.ended || r.sharedStore || deadline.Overdue(now, limit) >= 0
	}
}

func (r *sendRight) lapsed() bool { return !r.lapsedAt.IsZero() }

// recover lets the embedded agent send again. The caller must first have ended its runs.
// It has no effect until a heartbeat and a confirmation have come since the lapse.
func (r *sendRight) recover(now time.Time) {
	if !r.ended && deadline.Overdue(now, earlier(r.byHeartbeat, r.byConfirmation)) < 0 {
		r.lapsedAt = time.Time{}
	}
}

// setTimeout is called before a heartbeat with this timeout is written. A shorter timeout applies at once, because
// other agents may act on it before the write is known to have succeeded.
func (r *sendRight) setTimeout(now time.Time, timeout time.Duration) {
	r.timeout = timeout
	r.byHeartbeat = earlier(r.byHeartbeat, now.Add(timeout))
	r.byConfirmation = earlier(r.byConfirmation, now.Add(timeout))
}

// heartbeatStored records a successful heartbeat. This agent counts the timeout from when the write began and other
// agents from when it ended, so it stops sending before they consider it lost.
func (r *sendRight) heartbeatStored(began time.Time) { r.byHeartbeat = began.Add(r.timeout) }

// confirm records that the agent had the store's current workspace record at a time.
func (r *sendRight) confirm(at time.Time) {
	if until := at.Add(r.timeout); until.After(r.byConfirmation) {
		r.byConfirmation = until
	}
}

func earlier(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
