package node

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/state"
)

// departure takes a signalled agent out of a cluster. It hands over its shards and then its queued values, and
// drains the runs that no peer can take.
type departure struct {
	inc *incarnation
	// records includes the heartbeats.
	records *state.Records
	// busy is set while it changes the workspace.
	busy bool
}

func (inc *incarnation) leave() {
	inc.logf("agent %s %s, and is leaving; a second signal stops its load at once", inc.id, inc.node.leaveReason)
	inc.heartbeat.record.Leaving = true
	inc.heartbeat.sendSoon()
	d := &departure{inc: inc}
	inc.watch(IO.Watch, func(records *state.Records, err error) {
		d.records = records
		d.advance(err)
	}, func(u state.Update) { d.advance(d.records.Apply(u)) })
}

func (d *departure) advance(err error) {
	inc := d.inc
	if err != nil {
		inc.stop(err)
		return
	}
	// Until the store has a heartbeat that says that it is leaving, the agent may still be assigned shards.
	self := d.records.Agents[inc.id]
	if d.busy || self == nil || !self.Leaving {
		return
	}
	peers := peersOf(self, d.records.Agents)
	isLast := len(peers) == 0 && self.Refused == ""
	ended, holdsShards := endedRuns(d.records), false
	// stranded holds the runs in which the agent has shards that no peer can take.
	stranded := map[string]bool{}
	for id := range ended {
		if run := d.records.Runs[id]; run != nil && run.HasAssignment(inc.id) {
			holdsShards = true
			stranded[id] = !slices.ContainsFunc(peers, func(a *state.Agent) bool { return a.CannotRun[id] == "" })
		}
	}
	mustDrain := func(spec state.RunSpec) bool {
		return spec.Stop == nil && (isLast && !ended[spec.Run] || stranded[spec.Run])
	}
	switch w := d.records.Workspace; {
	case slices.ContainsFunc(w.Specs, mustDrain) || isLast && len(w.Schedules) > 0:
		d.drain(mustDrain, isLast)
	case isLast && runsAndPoolsIdle(d.records), !isLast && !holdsShards:
		inc.queues.close(func() { inc.stop(errGracefulStop) })
	}
}

func (d *departure) drain(mustDrain func(state.RunSpec) bool, isLast bool) {
	stop := state.Stop{Reason: "its last agent " + d.inc.node.leaveReason, Early: true}
	old := d.records.Workspace
	d.busy = true
	d.inc.changeWorkspace("drain stranded runs", func(w *state.Workspace) bool {
		if isLast {
			w.LoseSchedules()
		}
		for i, spec := range w.Specs {
			if mustDrain(spec) {
				w.Specs[i].RequestStop(stop)
			}
		}
		return true
	}, func(w *state.Workspace, err error) {
		d.busy = false
		if err != nil {
			d.inc.stop(err)
		} else if d.records.Workspace == old { // otherwise the watch has delivered a newer record
			d.records.Workspace = w
		}
	})
}

// peersOf returns the other agents that are alive, take load and are not leaving.
// The time of the agent's own last heartbeat serves as the store's clock.
func peersOf(self *state.Agent, agents map[string]*state.Agent) (peers []*state.Agent) {
	for id, a := range agents {
		if id != self.ID && !a.Leaving && a.Refused == "" && !a.Expired(self.Seen.Sub(a.Seen)) {
			peers = append(peers, a)
		}
	}
	return peers
}

// runsAndPoolsIdle reports whether every run has ended, and no pool has items that are leased or dirty.
func runsAndPoolsIdle(records *state.Records) bool {
	for _, p := range records.Pools {
		if p.Busy {
			return false
		}
	}
	return records.RunsEnded()
}

// signOffTimeout bounds each of the last writes of an incarnation.
const signOffTimeout = 3 * time.Second

// rollbackReason is why a run ends when its store goes back to an earlier copy.
const rollbackReason = "the store went back to an earlier copy of its data"

// signOff tells a shared store that an incarnation has stopped, and stores its last samples. Then the node exits if it
// is leaving, and otherwise joins again.
func (inc *incarnation) signOff() {
	n := inc.node
	lastHeartbeat := inc.heartbeat.next()
	lastHeartbeat.SendUntil = earlier(lastHeartbeat.SendUntil, inc.now().UTC())
	lastHeartbeat.Gone, lastHeartbeat.Leaving, lastHeartbeat.Clients, lastHeartbeat.Ready = true, inc.graceful(), 0, nil
	if !inc.graceful() {
		for i := range inc.publisher.queue {
			inc.publisher.queue[i].MarkInterrupted()
		}
	}
	if n.leaveReason != "" {
		inc.writeLast(lastHeartbeat, true)
		return
	}
	// An agent that is not leaving waits until the store answers, since it needs the store to join again anyway.
	waiting, dataLost := n.processScope.child(), errors.Is(inc.stopCause, state.ErrReplaced)
	proceed := func(sameWorkspace bool) {
		waiting.end()
		n.onLeave = func() {}
		if dataLost || !sameWorkspace { // the agent did not serve the runs that the store has now
			lastHeartbeat.SendUntil = lastHeartbeat.Since
		}
		inc.writeLast(lastHeartbeat, sameWorkspace)
	}
	n.onLeave = func() { proceed(true) }
	inc.awaitStore(waiting, dataLost, proceed)
}

// writeLast stores the queued samples and the last heartbeat, and gives up the leader lease after a failure. It drops
// the samples if the store no longer has their workspace.
func (inc *incarnation) writeLast(lastHeartbeat state.Agent, sameWorkspace bool) {
	n := inc.node
	logFailure := func(what string, err error) {
		if err != nil {
			inc.logf("agent %s could not %s: %v", inc.id, what, err)
		}
	}
	put := write("last heartbeat", func(ctx context.Context, io IO) error { return io.PutAgent(ctx, &lastHeartbeat) })
	resign := write("resign", func(ctx context.Context, io IO) error { return io.ResignFor(ctx, inc.id) })
	if !sameWorkspace {
		inc.publisher.queue = nil
	}
	flushing := n.processScope.child()
	flushed := func(err error) {
		flushing.end()
		logFailure("store its last figures", err)
		retry(n.processScope, put.withTimeout(signOffTimeout), func(_ none, err error) {
			logFailure("store its last heartbeat", err)
			if inc.graceful() {
				n.rejoinOrExit()
				return
			}
			retry(n.processScope, resign.withTimeout(signOffTimeout), func(_ none, err error) {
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
	n.processScope.after(rejoinPause, n.join)
}

// awaitStore waits until the store answers, and handles a rollback (a store that was restored from a backup). dataLost
// is set if the store is known to have lost data. done is told whether the store still has the workspace that the
// incarnation followed.
func (inc *incarnation) awaitStore(s scope, dataLost bool, done func(sameWorkspace bool)) {
	tryAgain := func() { s.after(rejoinPause, func() { inc.awaitStore(s, dataLost, done) }) }
	wentBack := read("check heartbeat", func(ctx context.Context, io IO) (bool, error) {
		return io.HeartbeatRolledBack(ctx, inc.id)
	})
	request(s, wentBack, func(wentBack bool, err error) {
		if err != nil {
			tryAgain()
			return
		}
		dataLost = dataLost || wentBack
		request(s, reopenOp(inc.records.Workspace, inc.confirmedAt, dataLost), func(sameWorkspace bool, err error) {
			if err != nil && !errors.Is(err, state.ErrNewerFormat) {
				tryAgain()
				return
			}
			done(sameWorkspace)
		})
	})
}

// reopenOp opens the store again, and compares its workspace with the one that the agent knew. After a rollback it
// stops the load that the backup has brought back, and marks the ledgers as damaged.
func reopenOp(known *state.Workspace, confirmedAt time.Time, dataLost bool) operation[bool] {
	return read("reopen", func(ctx context.Context, io IO) (sameWorkspace bool, err error) {
		if err := io.Reopen(ctx); err != nil {
			return true, err
		}
		w, err := io.Workspace(ctx)
		if err != nil || w.Lineage != known.Lineage {
			return false, err
		}
		if rolledBack := dataLost || w.Serial < known.Serial; !rolledBack {
			return true, nil
		}
		stop := changeOp("", func(w *state.Workspace) bool { return stopAppliedBefore(w, confirmedAt) })
		if _, err := stop.do(ctx, io); err != nil {
			return true, err
		}
		for _, name := range slices.Sorted(maps.Keys(known.Pools)) {
			if err := io.MarkLedgerDamaged(ctx, name); err != nil {
				return true, err
			}
		}
		return true, nil
	})
}

// stopAppliedBefore stops the runs and schedules that a rollback may have brought back, since it may have undone a halt
// or a destroy. That includes a run that such a schedule has started since. Later applies are left alone.
func stopAppliedBefore(w *state.Workspace, confirmedAt time.Time) (changed bool) {
	for i := range w.Specs {
		spec := &w.Specs[i]
		appliedAt := spec.CreatedAt
		if s, scheduled := w.Schedules[spec.Simulation]; scheduled {
			appliedAt = earlier(appliedAt, s.Spec.CreatedAt)
		}
		if halted := spec.Stop != nil && spec.Stop.Halt; !halted && appliedAt.Before(confirmedAt) {
			spec.RequestStop(state.LostStop(rollbackReason))
			changed = true
		}
	}
	for _, s := range w.Schedules {
		if s.Spec.CreatedAt.Before(confirmedAt) {
			w.LoseSchedules()
			return true
		}
	}
	return changed
}
