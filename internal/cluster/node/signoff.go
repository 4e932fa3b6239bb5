package node

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// signOffTimeout bounds each of the last writes of an incarnation.
const signOffTimeout = 3 * time.Second

// rollbackReason is why a run ends when its store goes back to an earlier copy.
const rollbackReason = "the store went back to an earlier copy of its data"

// signOff tells a shared store that an incarnation has stopped, and stores its last samples. Then the node exits if it
// is leaving, and otherwise joins again.
func (inc *incarnation) signOff() {
	n := inc.node
	last := inc.heartbeat.next()
	last.SendUntil = earlier(last.SendUntil, inc.now().UTC())
	last.Gone, last.Leaving, last.Clients, last.Ready = true, inc.graceful(), 0, nil
	if !inc.graceful() {
		for i := range inc.publisher.queue {
			inc.publisher.queue[i].MarkInterrupted()
		}
	}
	if n.leaveReason != "" {
		inc.writeLast(last, true)
		return
	}
	// An agent that stays waits for the store, without which it could not join again either.
	waiting := n.process.child()
	proceed := func(sameWorkspace bool) {
		waiting.end()
		n.onLeave = func() {}
		inc.writeLast(last, sameWorkspace)
	}
	n.onLeave = func() { proceed(true) }
	inc.awaitStore(waiting, errors.Is(inc.cause, state.ErrReplaced), proceed)
}

// writeLast leaves out the samples if the store no longer has the workspace that they belong to.
func (inc *incarnation) writeLast(last state.Agent, sameWorkspace bool) {
	n := inc.node
	logFailure := func(what string, err error) {
		if err != nil {
			inc.logf("agent %s could not %s: %v", inc.id, what, err)
		}
	}
	put := write("last heartbeat", func(ctx context.Context, h IO) error { return h.PutAgent(ctx, &last) })
	resign := write("resign", func(ctx context.Context, h IO) error { return h.ResignFor(ctx, inc.id) })
	if !sameWorkspace {
		inc.publisher.queue = nil
	}
	flushing := n.process.child()
	flushed := func(err error) {
		flushing.end()
		logFailure("store its last figures", err)
		retry(n.process, put.within(signOffTimeout), func(_ none, err error) {
			logFailure("store its last heartbeat", err)
			if inc.graceful() {
				n.rejoinOrExit()
				return
			}
			retry(n.process, resign.within(signOffTimeout), func(_ none, err error) {
				logFailure("give up the lease", err)
				n.rejoinOrExit()
			})
		})
	}
	flushing.after(signOffTimeout, func() { flushed(context.DeadlineExceeded) })
	inc.publisher.flush(flushing, signOffTimeout, flushed)
}

func (n *Node) rejoinOrExit() {
	n.current = nil
	n.onLeave = func() { n.exit(Exit{}) }
	if n.leaveReason != "" {
		n.onLeave()
		return
	}
	n.process.after(rejoinPause, n.join)
}

// awaitStore waits until the store answers, and deals with a rollback of it. dataLost is set if the store is known to
// have lost data. done is told whether the store still has the workspace that the incarnation followed.
func (inc *incarnation) awaitStore(s scope, dataLost bool, done func(sameWorkspace bool)) {
	tryAgain := func() { s.after(rejoinPause, func() { inc.awaitStore(s, dataLost, done) }) }
	wentBack := read("check heartbeat", func(ctx context.Context, h IO) (bool, error) {
		return h.HeartbeatRolledBack(ctx, inc.id)
	})
	request(s, wentBack, func(wentBack bool, err error) {
		if err != nil {
			tryAgain()
			return
		}
		dataLost = dataLost || wentBack
		request(s, reopenOp(inc.records.Workspace, inc.confirmed, dataLost), func(sameWorkspace bool, err error) {
			if err != nil && !errors.Is(err, state.ErrNewerFormat) {
				tryAgain()
				return
			}
			done(sameWorkspace)
		})
	})
}

// reopenOp opens the store again, and compares its workspace with the one that the agent knew. After a rollback it
// stops the load that the earlier copy has brought back, and marks the ledgers as damaged.
func reopenOp(known *state.Workspace, confirmed time.Time, dataLost bool) operation[bool] {
	return read("reopen", func(ctx context.Context, h IO) (sameWorkspace bool, err error) {
		if err := h.Reopen(ctx); err != nil {
			return true, err
		}
		w, err := h.Workspace(ctx)
		if err != nil || w.Lineage != known.Lineage {
			return false, err
		}
		if rolledBack := dataLost || w.Serial < known.Serial; !rolledBack {
			return true, nil
		}
		stop := changeOp("", func(w *state.Workspace) bool { return stopAppliedBefore(w, confirmed) })
		if _, err := stop.do(ctx, h); err != nil {
			return true, err
		}
		for _, name := range slices.Sorted(maps.Keys(known.Pools)) {
			if err := h.MarkLedgerDamaged(ctx, name); err != nil {
				return true, err
			}
		}
		return true, nil
	})
}

// stopAppliedBefore stops the runs and schedules that a rollback may have brought back, since a halt or a destroy may
// be among what was lost. What was applied after the given time is left alone.
func stopAppliedBefore(w *state.Workspace, confirmed time.Time) (changed bool) {
	for i := range w.Specs {
		spec := &w.Specs[i]
		halted := spec.Stop != nil && spec.Stop.Halt
		if !halted && spec.CreatedAt.Before(confirmed) {
			spec.RequestStop(state.LostStop(rollbackReason))
			changed = true
		}
	}
	for _, s := range w.Schedules {
		if s.Spec.CreatedAt.Before(confirmed) {
			w.LoseSchedules()
			return true
		}
	}
	return changed
}
