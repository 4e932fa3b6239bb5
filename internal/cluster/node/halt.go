package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

const (
	// maxHaltReason is in characters. Every spec holds a copy of the reason, and the workspace record's size is limited.
	maxHaltReason = 500
	// haltOverdueAfter is how long a halt may take before the agent stops sending without waiting for the store.
	haltOverdueAfter = 500 * time.Millisecond
	// haltAttemptTimeout bounds one attempt to record a halt, since NATS never answers a write during its own election.
	haltAttemptTimeout = 5 * time.Second
	// HaltWait is how long the caller of a halt waits for it to be recorded, and then for the runs to end.
	HaltWait          = 3 * time.Second
	freeSpaceInterval = time.Second
)

// SetHalt sets the workspace's halt latch, and records who asked for it and why.
func SetHalt(w *state.Workspace, now time.Time, by, reason string) {
	halt := &state.Halt{By: by, At: now.UTC(), Reason: fmt.Sprintf("%.*s", maxHaltReason, reason)}
	summary := "halted"
	if reason != "" {
		summary += ": " + halt.Reason
	}
	w.LastHalt = halt
	w.Latch(state.Stop{Reason: summary, At: halt.At, Halt: true, Request: halt, Early: true})
}

// haltRequest is a halt in progress. It continues even if its caller gives up or the incarnation ends.
type haltRequest struct {
	scope
	Halt
	overdue, logged bool
}

func (n *Node) halt(e Halt) {
	h := &haltRequest{scope: n.processScope.child(), Halt: e}
	n.pendingHalts++
	h.after(haltOverdueAfter, func() {
		h.overdue = true
		n.addOverdueHalts(1)
	})
	h.record()
}

func (n *Node) addOverdueHalts(delta int) {
	n.overdueHalts += delta
	if inc := n.activeIncarnation(); inc != nil {
		inc.heartbeat.publishDeadline()
	}
}

// record keeps trying until the store has the halt.
func (h *haltRequest) record() {
	now := h.now()
	request(h.scope, changeOp("halt", func(w *state.Workspace) bool {
		SetHalt(w, now, h.By, h.Reason)
		return true
	}).withTimeout(haltAttemptTimeout), func(halted *state.Workspace, err error) {
		if err == nil {
			h.emit(Reply{func() { h.Recorded(halted.LastHalt) }})
			h.awaitEnd(halted)
			return
		}
		if !h.logged {
			h.logged = true
			h.logf("the halt by %s is not recorded yet: %v", h.By, err)
		}
		h.after(retryPause, h.record)
	})
}

// awaitEnd waits for the end of the runs that existed when the halt was recorded.
func (h *haltRequest) awaitEnd(halted *state.Workspace) {
	var records *state.Records
	check := func(err error) {
		isRunning := func(spec state.RunSpec) bool { return !records.Run(&spec).Phase.Ended() }
		if err != nil || !slices.ContainsFunc(halted.Specs, isRunning) {
			h.finish(err == nil)
		}
	}
	h.after(HaltWait, func() { h.finish(false) })
	h.watch(viewOf(""), func(r *state.Records, err error) {
		records = r
		check(err)
	}, func(u state.Update) { check(records.Apply(u)) })
}

func (h *haltRequest) finish(ended bool) {
	h.end()
	h.node.pendingHalts--
	if h.overdue {
		h.node.addOverdueHalts(-1)
	}
	h.emit(Reply{func() { h.Confirmed(ended) }})
}

// checkFreeSpace drains every run and disarms every schedule while the store is nearly full. If a shared store is too
// full to record even that, no guardrail could stop the load either, so the agent halts.
func (inc *incarnation) checkFreeSpace(wasLow bool) {
	check := write("room", func(ctx context.Context, io IO) error { return io.CheckFreeSpace(ctx) })
	request(inc.scope, check.withoutStore(), func(_ none, spaceErr error) {
		isLow := errors.Is(spaceErr, state.ErrNearlyFull) || errors.Is(spaceErr, state.ErrDiskLow)
		checkAgain := func() { inc.after(freeSpaceInterval, func() { inc.checkFreeSpace(isLow) }) }
		if !isLow {
			if !errors.Is(spaceErr, errors.ErrUnsupported) {
				checkAgain()
			}
			return
		}
		if !wasLow {
			inc.logf("no load may run: %v", spaceErr)
		}
		drain := changeOp("drain all", func(w *state.Workspace) bool { return drainAll(w, spaceErr.Error()) })
		// The store does not answer a write for which the disk has no room.
		request(inc.scope, drain.withTimeout(state.EmbeddedTimeout), func(_ *state.Workspace, err error) {
			if errors.Is(err, state.ErrFull) && inc.node.pendingHalts == 0 {
				inc.node.halt(Halt{"agent " + inc.id, spaceErr.Error(), func(*state.Halt) {}, func(bool) {}})
			} else if err != nil && !inc.sharedStore() {
				inc.logf("%v, and draining failed: %v", spaceErr, err)
			}
			checkAgain()
		})
	})
}

func drainAll(w *state.Workspace, reason string) (changed bool) {
	changed = len(w.Schedules) > 0 || slices.ContainsFunc(w.Specs, func(s state.RunSpec) bool { return s.Stop == nil })
	w.DisarmAll(reason)
	w.StopAll(state.Stop{Reason: reason, Early: true})
	return changed
}
