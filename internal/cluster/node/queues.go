package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/simload/simload/internal/base/termfmt"
	"github.com/simload/simload/internal/cluster/sharedqueue"
	"github.com/simload/simload/internal/state"
)

const (
	// queueInterval is the least time between two rounds of moving values. It makes batches of what comes meanwhile.
	queueInterval = 2 * time.Millisecond
	// batchTimeout is how long to wait for the answer to a batch before sending it again. A peer that has failed to
	// answer gets slowBatchTimeout, in case it is only slow.
	batchTimeout     = time.Second
	slowBatchTimeout = 4 * time.Second
	// batchFailureDelay is how long a peer may fail to answer before that is logged.
	batchFailureDelay = 5 * time.Second
)

var errUnknownQueue = errors.New("the agent does not have the queue")

// queues is an incarnation's part of the queues of a cluster. It moves values between its engine and its peers.
// The embedded agent has no use for it, since its engine holds the queues itself.
type queues struct {
	inc *incarnation
	// parts holds the latest generation of each queue that the agent has had to do with, by name.
	parts map[string]*queuePart
	// waiting counts the engine's clients that wait, by queue.
	waiting map[string]int
	// sealed is set once the agent has prepared a sealed configuration.
	sealed    bool
	listening bool

	// timer begins the next round, at roundAt. That is zero while none is due. lastRound is when the last began.
	timer              *timer
	roundAt, lastRound time.Time
	// failingSince holds when each peer began to fail to answer, or the zero time once that is logged.
	failingSince map[string]time.Time

	// strays were put by a run whose record does not list their queue yet.
	strays []stray
	// endings are the runs whose last samples wait for the owners' answers.
	endings []*ending
	// onClosed is set while the agent waits to leave. closeTimer limits that wait.
	onClosed   func()
	closeTimer *timer
}

// queuePart is the agent's part of one generation of a queue.
type queuePart struct {
	*sharedqueue.Queue
	id int64
	// poll is the last poll that a heartbeat was sent for.
	poll int
	// wasOwner is set if the agent was the owner in the last status.
	wasOwner bool
}

func (qs *queues) init(inc *incarnation) {
	qs.inc, qs.parts, qs.failingSince = inc, map[string]*queuePart{}, map[string]time.Time{}
	qs.waiting, qs.timer = map[string]int{}, inc.newTimer(qs.round)
}

func (qs *queues) names() []string { return slices.Sorted(maps.Keys(qs.parts)) }

// update follows the statuses in the records of the unfinished runs. A queue that none of them lists is discarded.
func (qs *queues) update() {
	inc := qs.inc
	var latest map[string]state.QueueStatus
	var involved []string
	for _, spec := range inc.records.Workspace.Specs {
		run := inc.records.Runs[spec.Run]
		if run == nil || run.Phase.Ended() {
			continue
		}
		for name, status := range run.Queues {
			if latest == nil {
				latest = map[string]state.QueueStatus{}
			}
			if status.Supersedes(latest[name]) {
				latest[name] = status
			}
			if run.HasAssignment(inc.id) || status.Owner == inc.id || slices.Contains(status.Former, inc.id) {
				involved = append(involved, name)
			}
		}
	}
	if len(latest)+len(qs.parts)+len(qs.endings)+len(qs.strays) == 0 {
		return
	}
	qs.discardEnded(latest)
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		if qs.parts[name] != nil || slices.Contains(involved, name) {
			qs.setStatus(name, latest[name])
		}
	}
	qs.placeStrays()
	qs.scheduleRound(0)
}

// discardEnded discards each queue that has a later generation, or whose runs have all ended. The views of two runs
// may come in either order, so a queue stays while a run that uses it has no view yet.
func (qs *queues) discardEnded(latest map[string]state.QueueStatus) {
	records := qs.inc.records
	maps.DeleteFunc(qs.parts, func(name string, part *queuePart) bool {
		if status, listed := latest[name]; listed {
			return status.ID > part.id
		}
		return !slices.ContainsFunc(records.Workspace.Specs, func(spec state.RunSpec) bool {
			return slices.Contains(spec.Declared.Queues, name) && !records.Run(&spec).Phase.Ended()
		})
	})
}

func (qs *queues) setStatus(name string, status state.QueueStatus) {
	part := qs.parts[name]
	if part == nil {
		part = &queuePart{Queue: sharedqueue.New(qs.inc.id, status), id: status.ID}
		part.SetWaiting(qs.waiting[name])
		qs.parts[name] = part
		qs.listen()
	}
	if status.ID != part.id {
		return
	}
	part.SetStatus(status)
	if part.IsOwner() && !part.wasOwner {
		qs.inc.logf("agent %s holds queue.%s", qs.inc.id, termfmt.Safe(name))
	}
	part.wasOwner = part.IsOwner()
	if status.Poll > part.poll {
		part.poll = status.Poll
		qs.inc.heartbeat.sendSoon()
	}
}

// holdings returns what the heartbeat says of the queues.
func (qs *queues) holdings() map[string]state.QueueHoldings {
	if len(qs.parts) == 0 {
		return nil
	}
	all := make(map[string]state.QueueHoldings, len(qs.parts))
	for name, part := range qs.parts {
		all[name] = part.Holdings()
	}
	return all
}

// listen begins to receive the peers' batches.
func (qs *queues) listen() {
	if qs.listening {
		return
	}
	qs.listening = true
	inc := qs.inc
	retry(inc.scope, write("serve queues", func(_ context.Context, io IO) error {
		return io.ServeQueues(inc.ctx, inc.id, func(b sharedqueue.Batch, reply func(sharedqueue.Answer, error)) {
			io.Post(callback{inc.scope, func() { qs.receive(b, reply) }})
		})
	}), func(_ none, err error) {
		if err != nil {
			inc.stop(fmt.Errorf("halted, because the queues could not be served: %w", err))
		}
	})
}

func (qs *queues) receive(b sharedqueue.Batch, reply func(sharedqueue.Answer, error)) {
	answer, err := sharedqueue.Answer{}, errUnknownQueue
	for _, part := range qs.parts {
		if part.id == b.Queue {
			answer, err = part.Receive(qs.inc.now(), b)
		}
	}
	qs.inc.emit(Reply{func() { reply(answer, err) }})
	qs.scheduleRound(0)
}

// scheduleRound has a round begin after a delay, or as soon after that as queueInterval allows.
func (qs *queues) scheduleRound(delay time.Duration) {
	now := qs.inc.now()
	delay = max(delay, min(queueInterval-now.Sub(qs.lastRound), queueInterval), 0)
	if at := now.Add(delay); qs.roundAt.IsZero() || at.Before(qs.roundAt) {
		qs.roundAt = at
		qs.timer.set(delay)
	}
}

// round sends what is due to the peers, and then exchanges values with the engine.
func (qs *queues) round() {
	qs.roundAt, qs.lastRound = time.Time{}, qs.inc.now()
	qs.flush()
	qs.exchangeWithEngine()
}

func (qs *queues) flush() {
	now := qs.inc.now()
	for _, name := range qs.names() {
		part := qs.parts[name]
		if qs.sealed {
			part.Seal()
		}
		if qs.onClosed != nil && !part.IsOwner() {
			part.Close()
		}
		batches, wakeAt := part.Flush(now)
		for _, b := range batches {
			qs.send(part, b)
		}
		if !wakeAt.IsZero() {
			qs.scheduleRound(wakeAt.Sub(now))
		}
	}
	qs.publishSettledEndings()
	qs.leaveIfClosed()
}

func (qs *queues) send(part *queuePart, b sharedqueue.Batch) {
	inc := qs.inc
	result := resultOf(inc.scope, func(answer sharedqueue.Answer, err error) {
		if err == nil {
			part.Answered(inc.now(), b, answer)
			delete(qs.failingSince, b.To)
		} else {
			part.Failed(inc.now(), b)
			qs.noteFailure(b.To, err)
		}
		qs.scheduleRound(0)
	})
	timeout := batchTimeout
	if _, failing := qs.failingSince[b.To]; failing {
		timeout = slowBatchTimeout
	}
	requestWith(inc.scope, read("queue batch", func(ctx context.Context, io IO) (sharedqueue.Answer, error) {
		io.CallQueue(ctx, b, func(answer sharedqueue.Answer, err error) { io.Post(result(answer, err)) })
		return sharedqueue.Answer{}, errPending
	}).withTimeout(timeout), result)
}

// noteFailure logs, once, that a peer has not answered for some time.
func (qs *queues) noteFailure(peer string, err error) {
	switch since, failing := qs.failingSince[peer]; {
	case !failing:
		qs.failingSince[peer] = qs.inc.now()
	case !since.IsZero() && qs.inc.now().Sub(since) >= batchFailureDelay:
		qs.failingSince[peer] = time.Time{}
		qs.inc.logf("queued values cannot be exchanged with agent %s: %v", peer, err)
	}
}

// peerLimit is how long to wait for a peer. If it has died, it has expired by then, and has a successor.
func (qs *queues) peerLimit() time.Duration { return 2 * (qs.inc.timeout() + state.ExpiryMargin) }

// close calls done once the agent can leave without the loss of a value. It must have no shards.
func (qs *queues) close(done func()) {
	if qs.onClosed == nil {
		qs.onClosed = done
		qs.flush()
	}
}

// leaveIfClosed ends the wait of close. An owner stays until it has a successor, or its queue's runs have ended. Any
// other agent gives up on a peer that does not answer.
func (qs *queues) leaveIfClosed() {
	if qs.onClosed == nil {
		return
	}
	closed, isOwner := len(qs.endings) == 0, false
	for _, part := range qs.parts {
		closed, isOwner = closed && part.Closed(), isOwner || part.IsOwner()
	}
	switch {
	case closed:
		qs.onClosed()
	case !isOwner && qs.closeTimer == nil:
		qs.closeTimer = qs.inc.newTimer(func() {
			qs.inc.logf("agent %s could not hand over its queued values in time", qs.inc.id)
			qs.onClosed()
		})
		qs.closeTimer.set(qs.peerLimit())
	}
}
